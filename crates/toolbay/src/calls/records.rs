//! The calls in the store: reading and changing their records, and waiting for one to change.

use std::{
    future::ready,
    sync::{Arc, OnceLock},
};

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::RwLock;

use super::{
    pollers::{Poller, Pollers},
    waiting::Waiting,
};
use crate::{
    Access, CallDetails, Code, Emission, Error, Event, EventType, Id, Measurement, Result, Status,
    engine::{Busy, Services},
    pipeline::{HeldBack, Results},
    store::{CallState, Change, JoinKeys, Listed, Query, Record, Revision, Stage, Updated},
};

/// Reads and writes the records of calls.
pub struct Records {
    pub(super) services: Arc<Services>,
    pub(super) results: Arc<Results>,
    pub(crate) waiting: Waiting,
    pub(crate) held_back: HeldBack,
    pollers: Arc<Pollers>,
    /// Starts to send a call's notices. It is set if the engine has a `notify`.
    pub(crate) notice_sender: OnceLock<Box<dyn Fn(Id) + Send + Sync>>,
    /// Read-locked while results are being marked as delivered.
    marking: RwLock<()>,
}

/// The same for an id that doesn't exist and one that belongs to another tenant.
pub(super) fn not_found(id: Id) -> Error {
    Error::new(Code::NotFound, format!("No call has the id {id}. Finished calls are forgotten after a while."))
}

impl Records {
    pub(super) fn new(services: &Arc<Services>, results: &Arc<Results>) -> Arc<Self> {
        Arc::new(Self {
            services: services.clone(),
            results: results.clone(),
            waiting: Waiting::default(),
            held_back: HeldBack::default(),
            pollers: Pollers::new(services),
            notice_sender: OnceLock::new(),
            marking: RwLock::default(),
        })
    }

    /// A call's record.
    pub async fn get(&self, id: Id, access: &Access) -> Result<Record> {
        Some(self.load(id).await?).filter(|record| access.reaches(&record.call.identity)).ok_or_else(|| not_found(id))
    }

    /// As [`Records::get`], whoever owns the call.
    pub(crate) async fn load(&self, id: Id) -> Result<Record> {
        self.find(id).await?.ok_or_else(|| not_found(id))
    }

    pub(crate) async fn find(&self, id: Id) -> Result<Option<Record>> {
        Ok(self.services.store.get(id).await?.inspect(|record| self.observe(record)))
    }

    /// Those of the calls that no longer wait for a decision, each with its record if it has one.
    pub(crate) async fn decided(&self, ids: Vec<Id>) -> Result<Vec<(Id, Option<Record>)>> {
        const READS_AT_ONCE: usize = 16;
        let read = |id| self.find(id).map_ok(move |record| (id, record));
        let is_pending = |record: &Record| matches!(record.stage, Stage::Pending);
        let reads = stream::iter(ids).map(read).buffered(READS_AT_ONCE);
        reads.try_filter(|(_, record)| ready(!record.as_ref().is_some_and(is_pending))).try_collect().await
    }

    /// Records, oldest first. One that is damaged is left out, with a warning the first time.
    pub async fn list(&self, access: &Access, query: Query) -> Result<Vec<Record>> {
        // A store narrows only by tenant, so its own limit would count records that are out of reach.
        let (limit, narrows) = (query.limit, matches!(access, Access::Matching(_)));
        let query = Query { tenant: access.tenant().map(str::to_owned), limit: limit.filter(|_| !narrows), ..query };
        let Listed { mut records, damaged } = self.services.store.list(query).await?;
        records.retain(|record| access.reaches(&record.call.identity));
        records.drain(..records.len().saturating_sub(limit.unwrap_or(usize::MAX)));
        self.warn_of_damaged(damaged);
        Ok(records)
    }

    pub(super) fn warn_of_damaged(&self, ids: Vec<String>) {
        for id in ids {
            let message =
                format!("The record of call {id:?} is damaged, so lists leave it out. Restore or delete its row.");
            self.services.listeners.warn_once("TOOLBAY_STORE", message);
        }
        self.services.warn_of_damaged_rows();
    }

    /// Sets [`Record::key_id`], if the call is stored.
    pub async fn set_key(&self, id: Id, key_id: String) -> Result<()> {
        self.services.store.update(id, Change::SetKey(key_id), Vec::new()).await.map(drop)
    }

    /// How many calls have yet to start: those that wait for a decision, and those that are approved.
    pub async fn count_waiting(&self) -> Result<(usize, usize)> {
        self.services.shutdown.check_open()?;
        let open = self.services.store.open_calls().await?;
        let count = |state| open.iter().filter(|call| call.state == state).count();
        Ok((count(CallState::Undecided), count(CallState::Approved)))
    }

    /// Stores a new record, unless `keys` find one that it repeats. Gives whichever is stored.
    pub(crate) async fn insert(&self, mut record: Record, keys: JoinKeys) -> Result<Record> {
        if let Some(script) = record.call.parent_id.filter(|_| !record.call.held_for.is_empty()) {
            record.key_id = self.find(script).await?.and_then(|script| script.key_id);
        }
        let keys = if record.call.parent_id.is_some() { JoinKeys::of_inner_call(record.id()) } else { keys };
        if keys.is_preapproved {
            // Whether it joins depends on what the model has been given, and callers don't wait until that is stored.
            drop(self.marking.write().await);
        }
        let stored = self.services.store.insert_or_join(record, keys).await?;
        self.services.prune_if_due();
        Ok(stored)
    }

    /// Changes a call that isn't running here. If that ends it, `tool_result` fires.
    pub(crate) async fn change(&self, id: Id, change: Change) -> Result<Updated> {
        self.change_and_save(id, change, Vec::new()).await
    }

    /// The same, and saves new documents atomically with a change that applies.
    pub(crate) async fn change_and_save(&self, id: Id, change: Change, documents: Vec<Revision>) -> Result<Updated> {
        let is_decision = matches!(change, Change::Decide { .. });
        let updated = self.note_updated(id, self.services.store.update_and_save(id, change, documents).await?)?;
        if updated.applied && is_decision {
            self.services.listeners.measure(|| Measurement::of_decision(&updated.record));
        }
        if updated.applied && updated.record.stage.status().is_final() {
            self.announce_result(&updated.record);
        }
        Ok(updated)
    }

    pub(super) async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Updated> {
        self.note_updated(id, self.services.store.update(id, change, emissions).await?)
    }

    fn note_updated(&self, id: Id, updated: Option<Updated>) -> Result<Updated> {
        let updated = updated.ok_or_else(|| not_found(id))?;
        if updated.applied {
            self.notify(id);
        }
        self.observe(&updated.record);
        Ok(updated)
    }

    /// Notes that the model has been given these results, so that an equal call from now on is a new one.
    pub async fn mark_delivered(&self, results: impl IntoIterator<Item = (Id, Status)>) {
        let _busy = Busy::new(&self.services);
        let _marking = self.marking.read().await;
        for (id, _) in results.into_iter().filter(|(_, status)| status.is_final() && *status != Status::Unknown) {
            // If this fails, one more repeat gets the result, and is told that nothing ran.
            let _marked = self.update(id, Change::Deliver, Vec::new()).await;
        }
    }

    /// Sees each record that is read or changed. Fires `tool_result`, once, for one that was waiting here and has expired.
    fn observe(&self, record: &Record) {
        if !record.stage.is_waiting() {
            self.held_back.forget(record.id());
            if self.waiting.remove(record.id()) && matches!(record.stage, Stage::Expired) {
                self.announce_result(record);
            }
        }
    }

    fn announce_result(&self, record: &Record) {
        let event = || Event::Result {
            seq: record.next_seq,
            result: self.results.for_record(record),
            details: CallDetails::of(record),
        };
        self.services.listeners.emit(EventType::ToolResult, event);
        // An operator's resolution only corrects a call that has ended before.
        if record.resolution.is_none() {
            self.services.listeners.measure(|| Measurement::of_call(&self.results.for_record(record), true, None));
        }
        self.send_notices(record);
    }

    /// Starts to send what the store has written for a call that has just been parked, or has ended.
    pub(crate) fn send_notices(&self, record: &Record) {
        if let Some(send) = self.notice_sender.get().filter(|_| record.parked && record.notified.is_some()) {
            send(record.id());
        }
    }

    /// Wakes the call's pollers.
    pub(crate) fn notify(&self, id: Id) {
        self.pollers.wake(id);
    }

    /// Make it before the first read, so that a change during that read isn't missed.
    pub(crate) fn poller(&self, id: Id) -> Poller<'_> {
        self.pollers.add(id)
    }
}
