//! Gated calls: recording them, deciding them, and starting each at most once.
//!
//! Once a gated call is recorded, the store is the only authority on it. Inline approval, `resume` and a model that
//! repeats itself all go through [`Engine::advance`].

use std::sync::{Arc, atomic::Ordering};

use super::{
    CallOptions, Engine,
    lease::Lease,
    live::{Arrival, Fate},
    registry::Busy,
    road::Gate,
    settle::Subject,
    trip::{Trip, aborted},
    watch::{Found, Patience, not_found},
};
use crate::{
    Access, CallResult, Code, Emission, Error, Event, EventType, Id, Opaque, Outcome, Result, Status, Text,
    clock::now_ms,
    policy::{Approver, Consent, Proposal},
    store::{Change, JoinKeys, Query, Record, Stage, Updated},
};

const PRUNE_EVERY_MS: u64 = 60 * 60 * 1000;
const INLINE_APPROVER: &str = "onApproval";

impl Engine {
    /// Records a gated call, then takes it as far as it can go.
    pub(super) async fn hold(&self, trip: Trip, gate: Gate, options: &CallOptions) -> Arc<CallResult> {
        let approver = self.0.hooks.on_approval.as_deref().filter(|_| matches!(gate, Gate::Ask));
        let call = trip.call.clone();
        let asking = approver.map(|_| Asking::new(self, call.id));
        let admitted = match (trip.stopped(), trip.record(Stage::Pending)) {
            (None, Some(mut record)) => {
                if approver.is_none() {
                    record.park();
                }
                let keys = JoinKeys::of(&record.call, call.call_id.as_deref());
                self.admit(record, keys).await.map_err(Outcome::from)
            }
            (cause, _) => Err(cause.unwrap_or(Outcome::Cancelled)),
        };
        let record = match admitted {
            Ok(record) => record,
            Err(refusal) => return trip.end(refusal).await,
        };

        let _busy = Busy::new(self);
        let cancelled = trip.stopped().is_some() && !self.0.halted.is_cancelled();
        trip.leave();
        let standing = async {
            let record = match approver {
                _ if record.id() != call.id => record,
                _ if cancelled => self.change(call.id, Change::Cancel).await?.record,
                Some(approver) => self.ask(approver, record, options).await?,
                None => {
                    self.announce_parked(&record);
                    record
                }
            };
            drop(asking);
            self.advance(record, options, true).await
        };
        let result = standing.await.unwrap_or_else(|error| {
            Arc::new(self.failed(&Subject::of(self, &call, None, false, &options.locals), error.into()))
        });
        if result.call_id == call.call_id {
            return result;
        }
        // It joined a call with another provider id, and the provider expects an answer to its own.
        Arc::new(CallResult { call_id: call.call_id.clone(), ..CallResult::clone(&result) })
    }

    /// Puts a recorded call to `onApproval`. Someone else may decide it first.
    async fn ask(&self, approver: &dyn Approver, record: Record, options: &CallOptions) -> Result<Record> {
        let id = record.id();
        let decide = |approved, edit| Change::Decide { approved, by: Some(INLINE_APPROVER.into()), reason: None, edit };
        let change = tokio::select! {
            biased;
            () = aborted(options.signal.as_ref()) => Change::Cancel,
            consent = approver.consent(&record.call, &options.locals) => match consent {
                Ok(Consent::Yes(edit)) => decide(true, edit),
                Ok(Consent::No) => decide(false, None),
                Ok(Consent::Later) => Change::Park,
                Err(failure) => {
                    let message = format!("onApproval threw, so call {id} is parked: {}", failure.thrown.message);
                    self.0.audience.warn("TOOLBAY_HOOK", message);
                    Change::Park
                }
            },
            () = self.0.halted.cancelled() => Change::Park,
            decided = self.until_decided(record.clone()) => return decided,
        };
        let parking = matches!(change, Change::Park);
        let Updated { record, applied } = self.change(id, change).await?;
        if parking && applied {
            self.announce_parked(&record);
        }
        Ok(record)
    }

    async fn until_decided(&self, mut record: Record) -> Result<Record> {
        let mut patience = Patience::new(self, record.id());
        while matches!(record.stage, Stage::Pending) {
            patience.pause(&record).await;
            record = self.stored(record.id()).await?;
        }
        Ok(record)
    }

    fn announce_parked(&self, record: &Record) {
        if !self.0.store.is_durable() && !self.0.warned_of_memory.swap(true, Ordering::Relaxed) {
            let message = "A call is parked in memory and won't survive a restart. \
                           Pass createRuntime a `store`, such as \"toolbay.db\", to keep it.";
            self.0.audience.warn("TOOLBAY_MEMORY_STORE", message.to_owned());
        }
        self.0.audience.tell(EventType::ToolAwaitingApproval, || Event::AwaitingApproval(record.call.clone()));
    }

    /// Runs the call if it is approved and the claim is won, waits if someone else is running it, and otherwise
    /// says how it stands. A repeat of a call also waits for an `onApproval` that is still thinking about the original.
    async fn advance(&self, mut record: Record, options: &CallOptions, is_repeat: bool) -> Result<Arc<CallResult>> {
        let id = record.id();
        let mut patience = Patience::new(self, id);
        loop {
            let given_up = self.0.halted.is_cancelled() || options.signal.as_ref().is_some_and(|s| s.is_cancelled());
            match record.stage {
                Stage::Approved if !given_up => match self.claim_and_run(&record, options).await? {
                    Ok(result) => return Ok(result),
                    Err(lost) => {
                        record = lost;
                        continue;
                    }
                },
                Stage::Pending if !given_up && is_repeat && self.0.registry.asking.lock().contains(&id) => {}
                Stage::Running { interim: None, .. } if !given_up => {}
                _ => return Ok(self.result_of(&record)),
            }
            let local_result = async {
                let running_here = self.0.registry.get(id)?;
                running_here.until(|state| state.fate.clone()).await.result()
            };
            tokio::select! {
                biased;
                Some(result) = local_result => return Ok(result),
                () = patience.pause(&record) => {}
                () = aborted(options.signal.as_ref()) => {}
                () = self.0.halted.cancelled() => {}
            }
            record = self.stored(id).await?;
        }
    }

    /// The inner `Err` is the record, if someone else got to it first.
    async fn claim_and_run(&self, record: &Record, options: &CallOptions) -> Result<Result<Arc<CallResult>, Record>> {
        let Proposal { id, name, input, annotations, identity, .. } = record.call.clone();
        let tool = self.0.catalog.get(&name).ok_or_else(|| {
            let message = format!(
                "Call {id} is approved, but this runtime has no tool named {name:?}. Resume it in one that has."
            );
            Error::new(Code::UnknownTool, message)
        })?;
        let trust = record.call.trust.max(self.stored_trust(&identity).await?);
        let call = self.live_call(id, record.call_id.clone(), name, identity);
        let (record, lease) = Lease::claim(self, &call).await?;
        if lease.is_none() {
            return Ok(Err(record));
        }

        call.state().arrival = Some(Arrival { input, annotations, trust: record.call.trust });
        let mut trip = Trip::new(self, call, Some(tool.clone()), options);
        self.0.registry.bell(id).notify_waiters();
        if self.0.halted.is_cancelled() {
            trip.call.interrupt(Outcome::Cancelled);
        }
        (trip.lease, trip.trust, trip.repairs) = (lease, trust, record.repairs.clone());
        trip.decision = record.decision.clone().map(Box::new);
        trip.restart_clock(tool.timeout);
        Ok(Ok(match trip.step(self.revalidate(&tool, record.input(), &options.locals)).await {
            Ok(input) => self.execute(trip, tool, input).await,
            Err(refusal) => trip.end(refusal).await,
        }))
    }

    /// Runs an approved call under the identity that made it. Every other resumer, in any process, gets the same
    /// result. A call that is undecided or over comes back as it is.
    pub async fn resume(&self, id: Id, access: &Access, options: CallOptions) -> Result<Arc<CallResult>> {
        let _busy = Busy::new(self);
        self.0.registry.check_open()?;
        match self.find(id, access).await? {
            Found::Stored(record) => self.advance(*record, &options, false).await,
            Found::Live(call) => {
                call.until(|state| (state.fate.is_some() || state.in_background).then_some(())).await;
                self.get(id, access).await
            }
        }
    }

    /// The calls that wait for a decision, oldest first.
    pub async fn approvals(&self, access: &Access) -> Result<Vec<Proposal>> {
        let records = self.records(access, Query { undecided: true, ..Query::default() }).await?;
        Ok(records.into_iter().map(|record| record.call).collect())
    }

    /// The store's records, oldest first.
    #[doc(hidden)]
    pub async fn records(&self, access: &Access, query: Query) -> Result<Vec<Record>> {
        let tenant = if let Access::Tenant(tenant) = access { Some(tenant.clone()) } else { None };
        self.0.store.list(Query { tenant, ..query }).await
    }

    /// Records a yes, once. An `edit` is validated now if this engine has the tool, and again when it runs.
    pub async fn approve(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        mut edit: Option<Text>,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        let record = self.undecided(id, access).await?;
        if let (Some(input), Some(tool)) = (&edit, self.0.catalog.get(&record.call.name)) {
            edit = Some(self.revalidate(&tool, input, locals).await.map_err(|refusal| {
                let result = self.failed(&Subject::of_record(self, &record, locals), refusal);
                result.error.unwrap_or_else(|| Error::new(Code::InvalidInput, "The edited input is not valid."))
            })?);
        }
        self.decide(id, Change::Decide { approved: true, by, reason: None, edit }).await
    }

    /// Records a no, once. The reason reaches the model.
    pub async fn deny(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        reason: Option<String>,
    ) -> Result<Arc<CallResult>> {
        self.undecided(id, access).await?;
        self.decide(id, Change::Decide { approved: false, by, reason, edit: None }).await
    }

    async fn undecided(&self, id: Id, access: &Access) -> Result<Record> {
        let record = self.record(id, access).await?;
        if matches!(record.stage, Stage::Pending) { Ok(record) } else { Err(already_decided(&record)) }
    }

    async fn decide(&self, id: Id, decision: Change) -> Result<Arc<CallResult>> {
        match self.change(id, decision).await? {
            Updated { record, applied: true } => Ok(self.result_of(&record)),
            Updated { record, applied: false } => Err(already_decided(&record)),
        }
    }

    /// Replaces the status `unknown` with what really happened.
    pub async fn resolve(
        &self,
        id: Id,
        access: &Access,
        outcome: Outcome,
        by: Option<String>,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        let found = self.find(id, access).await?;
        let before = self.standing(&found).await;
        let not_unknown = |status: Status| {
            let status = format!("{status:?}").to_lowercase();
            Error::new(Code::Conflict, format!("Only an unknown call can be resolved, and call {id} is {status}."))
        };
        if before.status != Status::Unknown {
            return Err(not_unknown(before.status));
        }
        let subject = match &found {
            Found::Live(call) => Subject::of(self, call, None, true, locals),
            Found::Stored(record) => Subject::of_record(self, record, locals),
        };
        let (repairs, decision) = (before.repairs.clone(), before.decision.clone());
        let result = Arc::new(CallResult { repairs, decision, ..self.settle(&subject, outcome).await });
        match found {
            Found::Live(call) => call.conclude(Fate::Done(result.clone())),
            Found::Stored(_) => {
                if let Updated { record, applied: false } =
                    self.change(id, Change::Resolve { result: result.clone(), by }).await?
                {
                    return Err(not_unknown(record.stage.status()));
                }
            }
        }
        Ok(result)
    }

    /// Changes a stored call that isn't running here. If that ends it, `tool_result` fires.
    pub(super) async fn change(&self, id: Id, change: Change) -> Result<Updated> {
        let updated = self.update(id, change, Vec::new()).await?;
        let record = &updated.record;
        if updated.applied && record.stage.status().is_final() {
            self.0
                .audience
                .tell(EventType::ToolResult, || Event::Result { seq: record.next_seq, result: self.result_of(record) });
        }
        Ok(updated)
    }

    pub(super) async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Updated> {
        let updated = self.0.store.update(id, change, emissions).await?.ok_or_else(|| not_found(id))?;
        if updated.applied {
            self.0.registry.bell(id).notify_waiters();
        }
        Ok(updated)
    }

    pub(super) async fn admit(&self, record: Record, keys: JoinKeys) -> Result<Record> {
        let admitted = self.0.store.admit(record, keys).await?;
        self.prune_now_and_then();
        Ok(admitted)
    }

    pub(super) fn prune_now_and_then(&self) {
        let now = now_ms();
        let due = |last: u64| (now >= last + PRUNE_EVERY_MS).then_some(now);
        if self.0.pruned_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, due).is_ok() {
            let (store, keep_ms) = (self.0.store.clone(), self.0.limits.keep_records_ms);
            // Whatever it misses, the next round gets.
            tokio::spawn(async move { store.prune(keep_ms).await });
        }
    }
}

fn already_decided(record: &Record) -> Error {
    let what = match (&record.stage, &record.decision) {
        (Stage::Expired, _) => "has expired".to_owned(),
        (Stage::Cancelled, _) => "was cancelled".to_owned(),
        (_, Some(decision)) => {
            let by = decision.by.as_ref().map(|by| format!(" by {by:?}")).unwrap_or_default();
            format!("was already {}{by}", if decision.approved { "approved" } else { "denied" })
        }
        (_, None) => "needed no approval".to_owned(),
    };
    Error::new(Code::AlreadyDecided, format!("Call {} {what}.", record.id()))
}

/// Marks a call as being with `onApproval`, for as long as this is held.
struct Asking<'a>(&'a Engine, Id);

impl<'a> Asking<'a> {
    fn new(engine: &'a Engine, id: Id) -> Self {
        engine.0.registry.asking.lock().insert(id);
        Self(engine, id)
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let registry = &self.0.0.registry;
        registry.asking.lock().remove(&self.1);
        registry.bell(self.1).notify_waiters();
    }
}
