//! Durable call stores and artifact storage.

pub mod artifacts;

use std::sync::Arc;

use toolbay::{Code, Error, Result, artifacts::Artifacts, store::Store};

/// Where an engine keeps things. What is absent stays in memory.
pub struct Storage {
    /// For calls and trust.
    pub store: Option<Arc<dyn Store>>,
    /// For large results.
    pub artifacts: Option<Arc<dyn Artifacts>>,
}

/// The storage that a runtime's `store` and `artifacts` options name. It does no I/O.
pub fn at(store: Option<&str>, artifacts: Option<&str>) -> Result<Storage> {
    if store.is_some() {
        return Err(Error::new(Code::Unsupported, "store: only the memory store is available. Leave `store` out."));
    }
    Ok(Storage { store: None, artifacts: artifacts.map(artifacts::at).transpose()? })
}
