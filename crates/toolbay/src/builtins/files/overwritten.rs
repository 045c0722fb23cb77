//! Writes whose undo found a later write in their place. Undoing that one brings them back, so they are then undone too.
//!
//! They are kept for all engines of this process, and in a durable store for other processes.

use std::{
    io,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;

use super::change::Change;
use crate::{
    DEFAULT_TENANT, Id,
    capped_map::CappedMap,
    engine::Services,
    store::{Address, Revision, Selection},
};

/// All are under the default tenant, since tenants may share a file.
const COLLECTION: &str = "toolbay.overwritten-files";
const MOST_IN_MEMORY: usize = 1024;
const BYTES_IN_MEMORY: usize = 64 * 1024 * 1024;

static IN_MEMORY: LazyLock<Mutex<CappedMap<String, Arc<Change>>>> =
    LazyLock::new(|| Mutex::new(CappedMap::new(MOST_IN_MEMORY, BYTES_IN_MEMORY)));

#[derive(Clone)]
pub struct Overwritten(Option<Arc<Services>>);

impl Overwritten {
    pub fn new(services: Option<&Arc<Services>>) -> Self {
        Self(services.filter(|services| services.store.is_durable()).cloned())
    }

    pub async fn add(&self, change: Arc<Change>) -> io::Result<()> {
        IN_MEMORY.lock().insert(change.key(), change.clone(), change.weight(), drop);
        self.save(change.key(), Some(&change)).await
    }

    pub async fn remove(&self, change: &Change) -> io::Result<()> {
        IN_MEMORY.lock().remove(&change.key());
        self.save(change.key(), None).await
    }

    /// Those whose [key](Change::key) starts so. One may be given twice.
    pub async fn starting_with(&self, prefix: String) -> io::Result<Vec<Arc<Change>>> {
        let mut found: Vec<_> = IN_MEMORY.lock().values().filter(|it| it.key().starts_with(&prefix)).cloned().collect();
        let Some(services) = &self.0 else { return Ok(found) };
        let selection = Selection { prefix, ..Selection::all(COLLECTION, Some(DEFAULT_TENANT)) };
        let documents = services.store.select(selection).await.map_err(io::Error::other)?;
        found.extend(documents.iter().filter_map(|document| serde_json::from_str(&document.json).ok().map(Arc::new)));
        Ok(found)
    }

    async fn save(&self, id: String, change: Option<&Change>) -> io::Result<()> {
        let Some(services) = &self.0 else { return Ok(()) };
        let address = Address::new(COLLECTION, DEFAULT_TENANT, id);
        let keep_ms = Some(services.limits.keep_records_ms.max(services.limits.approval_ms));
        let revision = match change {
            Some(change) => Revision::put(address, serde_json::to_string(change)?, keep_ms),
            None => Revision::delete(address),
        };
        services.store.save(vec![revision], Id::random()).await.map(drop).map_err(io::Error::other)
    }
}
