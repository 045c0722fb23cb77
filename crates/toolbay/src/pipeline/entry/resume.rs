//! Starting an approved call at most once, and giving its result to everyone who asks.

use std::sync::Arc;

use crate::{
    Access, CallResult, Code, Error, Id, Outcome, Result,
    approval::{Reservation, edit::edit_note, is_aborted},
    calls::{
        claim::Lease,
        live::{Arrival, Fate},
        watch::{Found, Patience},
    },
    engine::{Busy, CallOptions, Engine, Place},
    hooks::Proposal,
    pipeline::guard::{Trip, aborted},
    store::{Record, Stage},
};

/// How an attempt to claim a call ended.
enum Race {
    Won(Arc<CallResult>),
    /// Something else happened to the call first, and left it like this.
    Lost(Box<Record>),
}

impl Engine {
    /// Runs an approved call under the identity that made it. Every other resumer, in any process, gets the same
    /// result. A call that is undecided or over comes back as it is.
    pub async fn resume(&self, id: Id, access: &Access, options: CallOptions) -> Result<Arc<CallResult>> {
        let _busy = Busy::new(&self.0.services);
        let Some(place) = &options.place else { return self.resume_now(id, access, &options).await };
        let result = self.resume_in_order(id, access, place, &options).await;
        place.release();
        result
    }

    async fn resume_in_order(
        &self,
        id: Id,
        access: &Access,
        place: &Place,
        options: &CallOptions,
    ) -> Result<Arc<CallResult>> {
        let is_repeat = place.repeats().resumes_again(id);
        let found = self.find(id, access).await?;
        let (owner, tool) = match &found {
            Found::Live(call) => (&call.identity, None),
            Found::Stored(record) => {
                (&record.call.identity, self.tool_of(record).filter(|_| matches!(record.stage, Stage::Approved)))
            }
        };
        let may_run = match (tool, &found) {
            (Some(tool), _) => tokio::select! {
                may_start = self.0.held_back.wait(id, place, &tool) => may_start,
                () = aborted(options.signal.as_ref()) => false,
                () = self.0.shutdown.halted.cancelled() => false,
            },
            // A yes may come at any moment, and the call must not then run ahead of its place.
            (None, Found::Stored(record)) => !matches!(record.stage, Stage::Pending),
            (None, Found::Live(_)) => true,
        };
        // A call that can't run yet keeps its yes.
        let result = if may_run { self.resume_now(id, access, options).await? } else { self.standing(&found).await };
        Ok(if is_repeat { self.answer_repeat(&result, owner).await } else { result })
    }

    async fn resume_now(&self, id: Id, access: &Access, options: &CallOptions) -> Result<Arc<CallResult>> {
        self.0.shutdown.check_open()?;
        let mut found = self.find(id, access).await?;
        if let Found::Live(call) = &found {
            tokio::select! {
                () = call.until(|state| (state.fate.is_some() || state.in_background).then_some(())) => {}
                () = aborted(options.signal.as_ref()) => {}
            }
            // It may have been on its way to the store.
            if call.state().fate.as_ref().is_some_and(|fate| matches!(fate, Fate::Stored)) {
                found = self.find(id, access).await?;
            }
        }
        match found {
            Found::Stored(record) => self.advance(*record, options).await,
            Found::Live(call) => Ok(self.interim(&call).await),
        }
    }

    /// Runs the call if it is approved and the claim is won, waits if someone else is running it, and otherwise
    /// says how it stands.
    pub(crate) async fn advance(&self, mut record: Record, options: &CallOptions) -> Result<Arc<CallResult>> {
        loop {
            record = match record.stage {
                _ if self.has_given_up(options) => return Ok(self.result_of(&record)),
                Stage::Approved => match self.claim_and_run(&record, options).await? {
                    Race::Won(result) => return Ok(result),
                    Race::Lost(record) => *record,
                },
                Stage::Running { interim: None, .. } => return self.follow(record.id(), options).await,
                _ => return Ok(self.result_of(&record)),
            };
        }
    }

    /// Waits for what the claimant's own caller gets.
    async fn follow(&self, id: Id, options: &CallOptions) -> Result<Arc<CallResult>> {
        let mut patience = Patience::new(self, id);
        loop {
            let record = self.stored(id).await?;
            if self.has_given_up(options) || !matches!(record.stage, Stage::Running { interim: None, .. }) {
                return Ok(self.result_of(&record));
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
                () = self.0.shutdown.halted.cancelled() => {}
            }
        }
    }

    fn has_given_up(&self, options: &CallOptions) -> bool {
        self.0.shutdown.halted.is_cancelled() || is_aborted(options)
    }

    async fn claim_and_run(&self, record: &Record, options: &CallOptions) -> Result<Race> {
        let Proposal { id, name, input, annotations, identity, held_for, .. } = record.call.clone();
        let tool = self.tool_of(record).ok_or_else(|| {
            let message = format!(
                "Call {id} is approved, but this runtime has no tool named {name:?}. Resume it in one that has."
            );
            Error::new(Code::UnknownTool, message)
        })?;
        let participant = self.0.transactions.participant_of(record)?;
        let trust = record.call.trust.max(self.stored_trust(&identity).await?);
        let call = self.live_call(id, record.call_id.clone(), name, identity);
        let claim = Id::random();
        let claiming = Reservation::begin(self, claim);
        let (record, lease) = Lease::claim(self, &call, claim).await?;
        let Some(lease) = lease else { return Ok(Race::Lost(Box::new(record))) };
        let writer = lease.writer();
        options.on_claim.inspect(|on_claim| on_claim(&options.locals));

        call.state().arrival = Some(Arrival { input, annotations, trust: record.call.trust, held_for });
        let mut trip = Trip::new(self, call, Some(tool.clone()), options);
        if let Some(participant) = participant {
            trip.join(participant);
        }
        drop(claiming);
        self.0.registry.bell(id).notify_waiters();
        if self.0.shutdown.halted.is_cancelled() {
            trip.call.interrupt(Outcome::Cancelled);
        }
        (trip.lease, trip.trust, trip.repairs) = (Some(lease), trust, record.repairs.clone());
        trip.decision = record.decision.clone().map(Box::new);
        trip.restart_clock();
        let last_checks = async {
            let arguments = self.approved_input(&tool, &record, options).await?;
            writer.confirm().await?;
            Ok(arguments)
        };
        let checked = trip.step(last_checks).await;
        trip.notes.extend(edit_note(&record, checked.as_ref().map_or(record.input(), |arguments| &arguments.json)));
        Ok(Race::Won(match checked {
            Ok(arguments) => {
                let input = trip.accept(arguments);
                self.execute(trip, tool, input).await
            }
            Err(refusal) => trip.end(refusal).await,
        }))
    }
}
