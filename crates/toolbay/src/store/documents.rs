//! Small JSON documents, for what is built on the engine and must outlive a process, such as an agent's sessions.

use async_trait::async_trait;
use serde::Deserialize;

use crate::{Id, Result, Text};

/// Where a document is.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    /// What kind of document it is.
    pub collection: String,
    /// Whose it is.
    pub tenant_id: String,
    /// Its name among those.
    pub id: String,
}

impl Address {
    pub(crate) fn new(collection: &str, tenant: &str, id: impl ToString) -> Self {
        Self { collection: collection.into(), tenant_id: tenant.into(), id: id.to_string() }
    }
}

/// A document, as it is stored.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// Where it is.
    pub address: Address,
    /// The save that last wrote it.
    pub version: Id,
    /// JSON text.
    pub json: Text,
}

/// What must be at an address for a save to go ahead.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Expect {
    /// Anything, or nothing.
    #[default]
    Any,
    /// Nothing.
    Absent,
    /// This version.
    Version(Id),
}

impl Expect {
    /// Whether it holds of an address that has this version, or nothing.
    pub fn is_met_by(self, found: Option<Id>) -> bool {
        match self {
            Self::Any => true,
            Self::Absent => found.is_none(),
            Self::Version(version) => found == Some(version),
        }
    }
}

/// One document's part in a save.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Where it is.
    pub address: Address,
    /// What must be there now.
    #[serde(default)]
    pub expect: Expect,
    /// Its new JSON text, or `None` to delete it.
    pub json: Option<Text>,
    /// After this long on the store's clock it is absent, which makes it a lease too. `None` keeps it for good.
    pub keep_ms: Option<u64>,
}

impl Revision {
    /// Writes a document, whatever is there.
    pub(crate) fn put(address: Address, json: impl Into<Text>, keep_ms: Option<u64>) -> Self {
        Self { address, expect: Expect::Any, json: Some(json.into()), keep_ms }
    }

    /// Deletes whatever is there.
    pub(crate) fn delete(address: Address) -> Self {
        Self { address, expect: Expect::Any, json: None, keep_ms: None }
    }

    /// The same, but only if the address has this.
    pub(crate) fn expecting(self, expect: Expect) -> Self {
        Self { expect, ..self }
    }
}

/// Which documents to list.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selection {
    /// What kind they are.
    pub collection: String,
    /// Only this tenant's.
    pub tenant_id: Option<String>,
    /// Only those whose id starts with this.
    pub prefix: String,
    /// Only those whose id sorts after this.
    pub after: Option<String>,
    /// Only the first so many.
    pub limit: Option<usize>,
}

impl Selection {
    /// A whole collection: one tenant's part of it, or else every tenant's.
    pub(crate) fn all(collection: &str, tenant: Option<&str>) -> Self {
        Self { collection: collection.into(), tenant_id: tenant.map(str::to_owned), ..Self::default() }
    }

    /// Where each tenant's part starts. It runs from there for as long as ids have the prefix.
    pub fn lowest_id(&self) -> String {
        let next = self.after.as_ref().filter(|after| **after >= self.prefix).map(|after| format!("{after}\0"));
        next.unwrap_or_else(|| self.prefix.clone())
    }
}

/// The part of a store that keeps documents. Its methods keep the promises of [`Store`](super::Store).
///
/// No text here holds a NUL.
#[async_trait]
pub trait Documents: Send + Sync {
    /// One document. A damaged one is `store_unavailable`.
    async fn load(&self, address: Address) -> Result<Option<Document>>;

    /// The selected documents, by the bytes of their tenant and then of their id. A damaged one is left out, and doesn't
    /// count against the limit.
    async fn select(&self, selection: Selection) -> Result<Vec<Document>>;

    /// Makes revisions at distinct addresses, under a new `version`. If any finds what it doesn't expect, none is made
    /// and the answer is `false`.
    async fn save(&self, revisions: Vec<Revision>, version: Id) -> Result<bool>;
}
