//! Documents. Every use first drops those that have expired.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use parking_lot::MutexGuard;

use super::{MemoryStore, changes::Log};
use crate::{
    Id, Result, Text,
    clock::now_ms,
    store::{Address, Document, Documents, Revision, Selection, WATCHED_COLLECTIONS},
};

#[derive(Default)]
pub struct DocumentMap {
    documents: BTreeMap<Address, Stored>,
    expiries: BTreeSet<(u64, Address)>,
    pub log: Log<Address>,
}

struct Stored {
    version: Id,
    json: Text,
    expires_at: Option<u64>,
}

impl Stored {
    fn at(&self, address: Address) -> Document {
        Document { address, version: self.version, json: self.json.clone() }
    }
}

impl DocumentMap {
    pub fn expire(&mut self, now: u64) {
        while self.expiries.first().is_some_and(|(expires_at, _)| *expires_at <= now)
            && let Some((_, address)) = self.expiries.pop_first()
        {
            self.documents.remove(&address);
        }
    }

    pub fn revise(&mut self, Revision { address, json, keep_ms, .. }: Revision, version: Id, now: u64) {
        if let Some((address, Stored { expires_at: Some(expires_at), .. })) = self.documents.remove_entry(&address) {
            self.expiries.remove(&(expires_at, address));
        }
        let Some(json) = json else { return };
        if WATCHED_COLLECTIONS.contains(&&*address.collection) {
            self.log.add(|| address.clone());
        }
        let expires_at = keep_ms.map(|keep_ms| now.saturating_add(keep_ms));
        self.expiries.extend(expires_at.map(|expires_at| (expires_at, address.clone())));
        self.documents.insert(address, Stored { version, json, expires_at });
    }

    /// A collection's documents, from a tenant and an id on.
    fn starting_at(&self, collection: &str, tenant_id: &str, id: &str) -> impl Iterator<Item = (&Address, &Stored)> {
        let start = Address { collection: collection.into(), tenant_id: tenant_id.into(), id: id.into() };
        self.documents.range(start..).take_while(move |(address, _)| address.collection == collection)
    }

    fn select(&self, selection: &Selection) -> Vec<Document> {
        let Selection { collection, tenant_id, prefix, limit, .. } = selection;
        let lowest_id = selection.lowest_id();
        let tenant_from = |lowest: &str| {
            self.starting_at(collection, lowest, "").next().map(|(address, _)| address.tenant_id.clone())
        };
        let first = tenant_id.clone().or_else(|| tenant_from(""));
        let next = |last: &String| if tenant_id.is_some() { None } else { tenant_from(&format!("{last}\0")) };
        let (mut selected, limit) = (Vec::new(), limit.unwrap_or(usize::MAX));
        for tenant in std::iter::successors(first, next) {
            let part = self
                .starting_at(collection, &tenant, &lowest_id)
                .take_while(|(address, _)| address.tenant_id == tenant && address.id.starts_with(prefix));
            selected.extend(part.take(limit - selected.len()).map(|(address, stored)| stored.at(address.clone())));
            if selected.len() == limit {
                break;
            }
        }
        selected
    }
}

impl MemoryStore {
    fn live_documents(&self) -> MutexGuard<'_, DocumentMap> {
        let mut map = self.documents.lock();
        map.expire(now_ms());
        map
    }
}

#[async_trait]
impl Documents for MemoryStore {
    async fn load(&self, address: Address) -> Result<Option<Document>> {
        Ok(self.live_documents().documents.get(&address).map(|stored| stored.at(address)))
    }

    async fn select(&self, selection: Selection) -> Result<Vec<Document>> {
        Ok(self.live_documents().select(&selection))
    }

    async fn save(&self, revisions: Vec<Revision>, version: Id) -> Result<bool> {
        let mut map = self.live_documents();
        let found = |address| map.documents.get(address).map(|stored: &Stored| stored.version);
        if !revisions.iter().all(|revision| revision.expect.is_met_by(found(&revision.address))) {
            return Ok(false);
        }
        let now = now_ms();
        revisions.into_iter().for_each(|revision| map.revise(revision, version, now));
        Ok(true)
    }
}
