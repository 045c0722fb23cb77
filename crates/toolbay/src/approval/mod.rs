//! Gated calls: recording them, then asking `onApproval` or parking them.
//!
//! Once a gated call is recorded, the store is the only authority on it. `decision.rs` takes people's answers, and
//! `resume.rs` starts what was approved: inline, by `resume`, or because the model repeats itself.

pub(crate) mod decision;
pub(crate) mod edit;
pub(crate) mod repeats;

use std::sync::Arc;

use crate::{
    CallResult, Code, Event, EventType, Failure, Id, Outcome, Result,
    calls::watch::Patience,
    engine::{Busy, CallOptions, Engine},
    hooks::{Approver, Consent},
    pipeline::{
        gate::Gated,
        guard::{Trip, aborted},
        result::Subject,
    },
    store::{Change, JoinKeys, Record, Stage, Updated},
    transaction::Participant,
};

const INLINE_APPROVER: &str = "onApproval";

/// What becomes of a gated call that turns out to be approved.
#[derive(Clone, Copy)]
pub(crate) enum Then {
    Run,
    Stand,
}

impl Engine {
    /// Records a gated call, then takes it as far as it can go.
    pub(crate) async fn hold(
        &self,
        mut trip: Box<Trip>,
        gated: Gated,
        options: &CallOptions,
        then: Then,
    ) -> Arc<CallResult> {
        let approver = self.0.hooks.on_approval.as_deref().filter(|_| gated.may_ask());
        let call = trip.call.clone();
        let asking = approver.and_then(|_| Reservation::begin(self, call.id));
        let admitted = match (trip.stopped(), trip.record(Stage::Pending)) {
            (None, Some(mut record)) => {
                (record.call.held_for, record.input_complete) = (gated.held_for, true);
                if approver.is_none() {
                    record.park();
                }
                self.admit_gated(record, gated.keys, trip.participant.as_deref(), options).await.map_err(Outcome::from)
            }
            (cause, _) => Err(cause.unwrap_or(Outcome::Cancelled)),
        };
        let record = match admitted {
            Ok(record) => record,
            Err(refusal) => return trip.end(refusal).await,
        };

        let _busy = Busy::new(&self.0.services);
        self.leave_waiting(&record, trip.tool.clone());
        let cancelled = trip.stopped().is_some() && !self.0.shutdown.halted.is_cancelled();
        trip.leave();
        let joined = record.id() != call.id;
        let has_started = joined && !record.stage.is_waiting();
        let may_be_owed = record.result_owed || record.stage.is_waiting();
        let as_found = has_started.then(|| self.result_of(&record));
        let standing = async {
            let mut record = match approver {
                _ if joined && cancelled => return Ok(self.result_of(&record)),
                _ if joined => self.join(record, approver, options).await?,
                _ if cancelled => self.change(call.id, Change::Cancel).await?.record,
                Some(approver) => self.ask(Some(approver), record, options).await?,
                None => {
                    self.announce_parked(&record);
                    record
                }
            };
            // A yes that was being written as the caller gave up must not be left for a repeat to spend.
            if !joined && !record.parked && record.stage.is_waiting() && is_aborted(options) {
                record = self.change(call.id, Change::Cancel).await?.record;
            }
            drop(asking);
            match then {
                Then::Run => self.advance(record, options).await,
                Then::Stand => Ok(self.result_of(&record)),
            }
        };
        // If the store fails now, the model must not be told that a call which has started was not run.
        let result = standing.await.unwrap_or_else(|error| {
            let not_run = || self.failed(&Subject::of(self, &call, None, false, &options.locals), error.into());
            as_found.unwrap_or_else(|| Arc::new(not_run()))
        });
        if !joined || result.id == call.id {
            return result;
        }
        if may_be_owed && !cancelled {
            self.mark_delivered([(result.id, result.status)]).await;
        }
        // The provider expects an answer under the repeat's own id.
        self.answer_repeat(&CallResult { call_id: call.call_id.clone(), ..CallResult::clone(&result) }, &call.identity)
            .await
    }

    async fn admit_gated(
        &self,
        record: Record,
        keys: JoinKeys,
        participant: Option<&Participant>,
        options: &CallOptions,
    ) -> Result<Record> {
        let Some(participant) = participant else { return self.record_or_join(record, keys, options).await };
        participant.record_parking().await?;
        // A step joins nothing: after a rewind, the same call has to run again.
        self.admit(record, JoinKeys::default()).await
    }

    /// A repeat of a call waits for an `onApproval` that is still thinking about the original. If nobody here is
    /// asking, the process that was may have died, so the repeat takes the question over.
    async fn join(&self, original: Record, approver: Option<&dyn Approver>, options: &CallOptions) -> Result<Record> {
        if !is_in_question(&original) {
            return Ok(original);
        }
        let id = original.id();
        let asking = tokio::select! {
            biased;
            () = aborted(options.signal.as_ref()) => None,
            () = self.0.shutdown.halted.cancelled() => None,
            asking = Reservation::in_turn(self, id) => Some(asking),
        };
        let record = self.stored(id).await?;
        if asking.is_some() && is_in_question(&record) { self.ask(approver, record, options).await } else { Ok(record) }
    }

    /// Puts a recorded call to `onApproval`, or parks it if there is none to ask. Someone else may decide it first.
    async fn ask(&self, approver: Option<&dyn Approver>, record: Record, options: &CallOptions) -> Result<Record> {
        let id = record.id();
        let patience = Patience::new(self, id);
        let consent = async {
            let Some(approver) = approver else { return Ok(Change::Park) };
            let by = Some(INLINE_APPROVER.into());
            let (approved, reason, edit) = match approver.consent(&record.call, &options.locals).await? {
                Consent::Later => return Ok(Change::Park),
                Consent::No => (false, None, None),
                Consent::Yes(None) => (true, None, None),
                Consent::Yes(Some(input)) => match self.check_edit(&record, input.clone(), options).await {
                    Ok(edit) => (true, None, edit),
                    Err(error) if error.code == Code::Denied => (false, Some(error.message), None),
                    Err(error) if error.code == Code::PolicyError => return Err(Failure::from(error)),
                    // The call then ends with what is wrong with the edit.
                    Err(_) => (true, None, Some(input.into())),
                },
            };
            Ok(Change::Decide { approved, by, reason, edit })
        };
        let change = tokio::select! {
            biased;
            () = aborted(options.signal.as_ref()) => Change::Cancel,
            consent = consent => consent.unwrap_or_else(|failure| {
                let hook = if failure.code == Code::PolicyError { "onToolCall failed on an edit" } else { "onApproval threw" };
                self.0.listeners.warn("TOOLBAY_HOOK", format!("{hook}, so call {id} is parked: {}", failure.thrown.message));
                Change::Park
            }),
            () = self.0.shutdown.halted.cancelled() => Change::Park,
            decided = self.until_decided(record.clone(), patience) => return Ok(decided),
        };
        let parking = matches!(change, Change::Park);
        let Updated { record, applied } = self.change(id, change).await?;
        if parking && applied {
            self.announce_parked(&record);
        }
        Ok(record)
    }

    /// A store that is away for a moment is no reason to stop waiting for a person's answer.
    async fn until_decided(&self, mut record: Record, mut patience: Patience<'_>) -> Record {
        while matches!(record.stage, Stage::Pending) {
            patience.pause(&record).await;
            record = self.stored(record.id()).await.unwrap_or(record);
        }
        record
    }

    fn announce_parked(&self, record: &Record) {
        if !self.0.store.is_durable() {
            let message = "A call is parked in memory and won't survive a restart. \
                           Pass createRuntime a `store`, such as \"toolbay.db\", to keep it.";
            self.0.listeners.warn_once("TOOLBAY_MEMORY_STORE", message.to_owned());
        }
        self.0.listeners.emit(EventType::ToolAwaitingApproval, || Event::AwaitingApproval(record.call.clone()));
    }
}

pub(crate) fn is_aborted(options: &CallOptions) -> bool {
    options.signal.as_ref().is_some_and(|signal| signal.is_cancelled())
}

/// Whether the call went to `onApproval`, which has not answered.
fn is_in_question(record: &Record) -> bool {
    matches!(record.stage, Stage::Pending) && !record.parked
}

/// Keeps others in this engine waiting, for as long as it is held: on a call's id while `onApproval` is asked, and on
/// a claim until its call is live.
pub(crate) struct Reservation<'a>(&'a Engine, Id);

impl<'a> Reservation<'a> {
    pub fn begin(engine: &'a Engine, id: Id) -> Option<Self> {
        let is_free = engine.0.registry.reserved.lock().insert(id);
        is_free.then(|| Self(engine, id))
    }

    pub async fn in_turn(engine: &'a Engine, id: Id) -> Self {
        loop {
            let rung = engine.0.registry.bell(id).notified();
            match Self::begin(engine, id) {
                Some(asking) => return asking,
                None => rung.await,
            }
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let registry = &self.0.0.registry;
        registry.reserved.lock().remove(&self.1);
        registry.bell(self.1).notify_waiters();
    }
}
