//! Calls that have been made: those in memory and those in the store. Finding, waiting for and cancelling one by its id.

mod access;
mod claim;
mod event_log;
mod events;
mod id_locks;
mod list;
mod live;
mod pollers;
mod records;
mod registry;
mod trust;
mod waiting;

use std::sync::Arc;

pub use self::{
    access::AccessRequest,
    events::Events,
    list::{CallList, ListRequest, Order},
};
pub(crate) use self::{
    claim::{Claim, Writer},
    event_log::{Unchecked, failed_check, outcome_data},
    id_locks::{IdLock, IdLocks},
    live::{Completion, Ending, FinishedCall, LiveCall, Nesting, Snapshot, State, ValidatedInput},
    pollers::Poller,
    records::Records,
    trust::SessionTrust,
};
use self::{records::not_found, registry::Registry};
use crate::{
    Access, CallResult, Id, Identity, Outcome, Result, Status, Trust,
    engine::{Services, closed},
    pipeline::Results,
    store::{Change, Query, Record, Stage},
    tools::Tools,
};

/// An engine's calls.
pub struct Calls {
    pub(crate) registry: Arc<Registry>,
    /// The calls in the store.
    pub records: Arc<Records>,
    /// Which sessions have read untrusted content.
    pub trust: SessionTrust,
    /// Locked by a claim's id, from before the claim is written until its call is in the registry.
    pub(crate) claiming: IdLocks,
    results: Arc<Results>,
    services: Arc<Services>,
}

pub(crate) enum Found {
    Live(Arc<LiveCall>),
    Stored(Box<Record>),
}

impl Found {
    pub fn identity(&self) -> &Identity {
        match self {
            Self::Live(call) => &call.identity,
            Self::Stored(record) => &record.call.identity,
        }
    }

    pub fn nesting(&self) -> Nesting {
        match self {
            Self::Live(call) => call.nesting,
            Self::Stored(record) => Nesting { parent_id: record.call.parent_id, is_script: record.call.is_script },
        }
    }

    /// The trust of what the call gives. A stored call's tool may be absent here, or have changed since.
    pub fn result_trust(&self, tools: &Tools) -> Trust {
        match self {
            Self::Live(call) => tools.result_trust(&call.name),
            Self::Stored(record) => record.result_trust.max(tools.result_trust(&record.call.name)),
        }
    }
}

impl Calls {
    pub(crate) fn new(services: &Arc<Services>, results: &Arc<Results>) -> Arc<Self> {
        Arc::new(Self {
            registry: Registry::new(services),
            records: Records::new(services, results),
            trust: results.trust.clone(),
            claiming: IdLocks::default(),
            results: results.clone(),
            services: services.clone(),
        })
    }

    pub(crate) async fn find(&self, id: Id, access: &Access) -> Result<Found> {
        let is_current = |call: &Arc<LiveCall>| {
            let state = call.state();
            match state.completion() {
                // Any process may resolve a recorded call that is `unknown`, so the store is asked for that one.
                Some(Completion::Done(result)) => !(state.events.is_recorded() && result.status == Status::Unknown),
                Some(Completion::Stored) => false,
                None => true,
            }
        };
        match self.registry.get(id).filter(is_current) {
            Some(call) if access.reaches(&call.identity) => Ok(Found::Live(call)),
            Some(_) => Err(not_found(id)),
            None => Ok(Found::Stored(Box::new(self.records.get(id, access).await?))),
        }
    }

    /// The call's current result, which may not be its last.
    pub(crate) async fn result(&self, found: &Found) -> Arc<CallResult> {
        match found {
            Found::Live(call) => self.results.for_live_call(call).await,
            Found::Stored(record) => self.results.for_record(record),
        }
    }

    pub(crate) async fn get(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        Ok(self.result(&self.find(id, access).await?).await)
    }

    pub(crate) async fn wait(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        let mut poller = self.records.poller(id);
        loop {
            match self.find(id, access).await? {
                Found::Live(call) => {
                    if let Some(result) = call.completion().await {
                        return Ok(result);
                    }
                }
                Found::Stored(record) if record.stage.status().is_final() => {
                    return Ok(self.results.for_record(&record));
                }
                Found::Stored(record) => {
                    self.services
                        .shutdown
                        .halted
                        .run_until_cancelled(poller.pause(&record))
                        .await
                        .ok_or_else(closed)?;
                }
            }
        }
    }

    /// Waits until this engine has no more work to do on a call. `None` if it has none, or leaves the call to the store.
    pub async fn completion(&self, id: Id) -> Option<Arc<CallResult>> {
        self.registry.get(id)?.completion().await
    }

    pub(crate) async fn cancel(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        if let Found::Live(call) = self.find(id, access).await?
            && let Some(result) = call.cancel().await
        {
            return Ok(result);
        }
        let record = self.records.change(id, Change::Cancel).await?.record;
        // This engine may have claimed it meanwhile, and then needn't wait for its next renewal to find out.
        if let Stage::Running { claim, .. } = record.stage {
            drop(self.claiming.lock(claim).await);
            if let Some(call) = self.registry.get(id)
                && let Some(result) = call.cancel().await
            {
                return Ok(result);
            }
        }
        Ok(self.results.for_record(&record))
    }

    /// Interrupts every call in memory, without waiting.
    pub(crate) fn cancel_all(&self) {
        self.registry.open().iter().for_each(|call| call.interrupt(Outcome::Cancelled));
    }

    /// Cancels a session's calls that have yet to start, and deletes its stored results.
    pub async fn end_session(&self, tenant: String, session: String) -> Result<()> {
        let session = Identity { tenant_id: Some(tenant), session_id: Some(session), ..Identity::default() };
        let access = Access::Matching(session);
        for record in self.records.list(&access, Query { status: Some(Status::Pending), ..Query::default() }).await? {
            self.records.change(record.id(), Change::Cancel).await?;
        }
        self.results.storage.delete(&access).await
    }

    /// Reports that the tool of a [detached](crate::Run::detach) run has stopped.
    pub fn tool_stopped(&self, id: Id) {
        self.registry.get(id).inspect(|call| call.note_tool_stopped());
    }
}
