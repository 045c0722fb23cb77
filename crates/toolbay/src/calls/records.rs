//! The engine's dealings with its store: what follows from a write, and when old records go.

use super::watch::not_found;
use crate::{
    Access, Emission, Event, EventType, Id, Result,
    engine::Engine,
    store::{Change, Document, JoinKeys, Listed, Query, Record, Revision, Selection, Updated},
};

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
        for id in damaged {
            let message =
                format!("The record of call {id:?} is damaged, so lists leave it out. Restore or delete its row.");
            self.0.listeners.warn_once("TOOLBAY_STORE", message);
        }
        self.0.warn_of_damaged_rows();
        Ok(records)
    }

    /// As [`Documents::select`](crate::store::Documents::select), with a warning of each that is damaged.
    #[doc(hidden)]
    pub async fn select_documents(&self, selection: Selection) -> Result<Vec<Document>> {
        let selected = self.0.store.select(selection).await?;
        self.0.warn_of_damaged_rows();
        Ok(selected)
    }

    /// As [`Documents::save`](crate::store::Documents::save). Gives the documents' new version, if they were saved.
    #[doc(hidden)]
    pub async fn save_documents(&self, revisions: Vec<Revision>) -> Result<Option<Id>> {
        let version = Id::random();
        let saved = self.0.store.save(revisions, version).await?;
        self.0.prune_if_due();
        // An engine with no tool but `read_result` only administers the store, as `toolbay keys` does.
        if !self.0.transactions.is_recovering() && self.offered_tools().len() > 1 {
            self.0.transactions.start_recovery();
        }
        Ok(saved.then_some(version))
    }

    /// Changes a stored call that isn't running here. If that ends it, `tool_result` fires.
    pub(crate) async fn change(&self, id: Id, change: Change) -> Result<Updated> {
        let updated = self.update(id, change, Vec::new()).await?;
        let record = &updated.record;
        if updated.applied && record.stage.status().is_final() {
            self.announce_result(record);
        }
        Ok(updated)
    }

    pub(crate) fn announce_result(&self, record: &Record) {
        let event = || Event::Result { seq: record.next_seq, result: self.result_of(record) };
        self.0.listeners.emit(EventType::ToolResult, event);
    }

    pub(crate) async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Updated> {
        if matches!(change, Change::Claim { .. }) {
            self.0.transactions.start_recovery();
        }
        let updated = self.0.store.update(id, change, emissions).await?.ok_or_else(|| not_found(id))?;
        if updated.applied {
            self.0.registry.bell(id).notify_waiters();
        }
        self.notice_stage(&updated.record);
        Ok(updated)
    }

    pub(crate) async fn admit(&self, mut record: Record, keys: JoinKeys) -> Result<Record> {
        record.result_trust = self.tool_trust(&record.call.name);
        let admitted = self.0.store.insert_or_join(record, keys).await?;
        self.prune_now_and_then();
        Ok(admitted)
    }

    /// For each use of the store that is more than listing or deciding. The first also starts recovery.
    pub(crate) fn prune_now_and_then(&self) {
        self.0.transactions.start_recovery();
        self.0.prune_if_due();
    }
}
