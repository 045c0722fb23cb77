//! The engine's dealings with its store: what follows from a write, and when old records go.

use std::sync::atomic::Ordering;

use super::{Engine, watch::not_found};
use crate::{
    Access, Emission, Event, EventType, Id, Result,
    clock::now_ms,
    store::{Change, JoinKeys, Listed, Query, Record, Revision, Updated},
};

const SHORTEST_PRUNE_PAUSE_MS: u64 = 1000;
const LONGEST_PRUNE_PAUSE_MS: u64 = 60 * 60 * 1000;

pub(super) fn prune_pause_ms(keep_ms: u64) -> u64 {
    keep_ms.clamp(SHORTEST_PRUNE_PAUSE_MS, LONGEST_PRUNE_PAUSE_MS)
}

impl Engine {
    /// The store's records, oldest first. One that is damaged is left out, with a warning the first time.
    #[doc(hidden)]
    pub async fn records(&self, access: &Access, query: Query) -> Result<Vec<Record>> {
        // A store narrows only by tenant, so its own limit would count records that are out of reach.
        let (limit, narrows) = (query.limit, matches!(access, Access::Matching(_)));
        let query = Query { tenant: access.tenant().map(str::to_owned), limit: limit.filter(|_| !narrows), ..query };
        let Listed { mut records, damaged } = self.0.store.list(query).await?;
        records.retain(|record| access.reaches(&record.call.identity));
        records.drain(..records.len().saturating_sub(limit.unwrap_or(usize::MAX)));
        for id in damaged.into_iter().filter(|id| self.0.warned_of_damage.lock().insert(id.clone())) {
            let message =
                format!("The record of call {id:?} is damaged, so lists leave it out. Restore or delete its row.");
            self.0.audience.warn("TOOLBAY_STORE", message);
        }
        Ok(records)
    }

    /// As [`Documents::save`](crate::store::Documents::save). Gives the documents' new version, if they were saved.
    #[doc(hidden)]
    pub async fn save_documents(&self, revisions: Vec<Revision>) -> Result<Option<Id>> {
        let version = Id::random();
        let saved = self.0.store.save(revisions, version).await?;
        self.prune_now_and_then();
        Ok(saved.then_some(version))
    }

    /// Changes a stored call that isn't running here. If that ends it, `tool_result` fires.
    pub(super) async fn change(&self, id: Id, change: Change) -> Result<Updated> {
        let updated = self.update(id, change, Vec::new()).await?;
        let record = &updated.record;
        if updated.applied && record.stage.status().is_final() {
            self.announce_result(record);
        }
        Ok(updated)
    }

    pub(super) fn announce_result(&self, record: &Record) {
        let event = || Event::Result { seq: record.next_seq, result: self.result_of(record) };
        self.0.audience.tell(EventType::ToolResult, event);
    }

    pub(super) async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Updated> {
        let updated = self.0.store.update(id, change, emissions).await?.ok_or_else(|| not_found(id))?;
        if updated.applied {
            self.0.registry.bell(id).notify_waiters();
        }
        self.notice_stage(&updated.record);
        Ok(updated)
    }

    pub(super) async fn admit(&self, mut record: Record, keys: JoinKeys) -> Result<Record> {
        record.result_trust = self.tool_trust(&record.call.name);
        let admitted = self.0.store.admit(record, keys).await?;
        self.prune_now_and_then();
        Ok(admitted)
    }

    /// Use of the store drives pruning, so an idle engine has no timer.
    pub(super) fn prune_now_and_then(&self) {
        let (now, keep_ms) = (now_ms(), self.0.limits.keep_records_ms);
        let pause = prune_pause_ms(keep_ms);
        let due = |last: u64| (now.abs_diff(last) >= pause).then_some(now);
        if self.0.pruned_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, due).is_ok() {
            let store = self.0.store.clone();
            // Whatever it misses, the next round gets.
            tokio::spawn(async move { store.prune(keep_ms).await });
        }
    }
}
