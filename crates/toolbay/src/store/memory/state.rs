//! Each tenant's committed values, and the versions by which a conflict is found.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use bytes::Bytes;

use super::MOST_REMEMBERED;

#[derive(Default)]
pub struct State {
    tenants: HashMap<Arc<str>, Tenant>,
    /// By number, which is oldest first.
    tombstones: BTreeMap<u64, Tombstone>,
    deletions: u64,
}

#[derive(Default)]
struct Tenant {
    version: u64,
    /// The version of the latest deletion whose tombstone is gone.
    floor: u64,
    cells: HashMap<Arc<str>, Cell>,
}

struct Cell {
    version: u64,
    content: Content,
}

enum Content {
    Value(Bytes),
    Deleted { tombstone: u64 },
}

struct Tombstone {
    tenant: Arc<str>,
    key: Arc<str>,
    deleted_at: u64,
}

impl State {
    pub fn version(&self, tenant: &str) -> u64 {
        self.tenants.get(tenant).map_or(0, |tenant| tenant.version)
    }

    pub fn value(&self, tenant: &str, key: &str) -> Option<Bytes> {
        match &self.tenants.get(tenant)?.cells.get(key)?.content {
            Content::Value(value) => Some(value.clone()),
            Content::Deleted { .. } => None,
        }
    }

    /// The version at which a key was last written, or may have been.
    pub fn written_at(&self, tenant: &str, key: &str) -> u64 {
        self.tenants.get(tenant).map_or(0, |tenant| tenant.cells.get(key).map_or(tenant.floor, |cell| cell.version))
    }

    pub fn write(&mut self, name: &Arc<str>, writes: Vec<(String, Option<Bytes>)>, now: u64) {
        if writes.is_empty() {
            return;
        }
        let tenant = self.tenants.entry(name.clone()).or_default();
        tenant.version += 1;
        for (key, value) in writes {
            let key: Arc<str> = key.into();
            let content = value.map(Content::Value).unwrap_or_else(|| {
                self.deletions += 1;
                let tombstone = Tombstone { tenant: name.clone(), key: key.clone(), deleted_at: now };
                self.tombstones.insert(self.deletions, tombstone);
                Content::Deleted { tombstone: self.deletions }
            });
            let replaced = tenant.cells.insert(key, Cell { version: tenant.version, content });
            if let Some(Cell { content: Content::Deleted { tombstone }, .. }) = replaced {
                self.tombstones.remove(&tombstone);
            }
        }
        while self.tombstones.len() > MOST_REMEMBERED {
            self.forget_oldest_tombstone();
        }
    }

    pub fn prune(&mut self, cutoff: u64) {
        while self.tombstones.first_key_value().is_some_and(|(_, oldest)| oldest.deleted_at <= cutoff) {
            self.forget_oldest_tombstone();
        }
    }

    fn forget_oldest_tombstone(&mut self) {
        if let Some((_, oldest)) = self.tombstones.pop_first()
            && let Some(tenant) = self.tenants.get_mut(&oldest.tenant)
            && let Some(cell) = tenant.cells.remove(&oldest.key)
        {
            tenant.floor = tenant.floor.max(cell.version);
        }
    }
}
