//! An approved call's way back into the pipeline. It starts at most once, and everyone who asks gets its result.

use std::{sync::Arc, time::Instant};

use crate::{
    Access, CallResult, Code, Error, Id, Outcome, Result, Status, Trust,
    approval::edit::{LateCheck, edit_note},
    calls::{Claim, Completion, Found, LiveCall, Nesting},
    engine::Busy,
    pipeline::{CallGuard, CallOptions, Pipeline, Place},
    store::{Record, Stage},
    tools::Tool,
};

/// How an attempt to claim a call ended.
pub(super) enum Race {
    Won(Arc<CallResult>),
    /// Something else happened to the call first, and left it like this.
    Lost(Box<Record>),
}

impl Pipeline {
    pub(crate) async fn resume(
        self: &Arc<Self>,
        id: Id,
        access: &Access,
        options: CallOptions,
    ) -> Result<Arc<CallResult>> {
        let _busy = Busy::new(&self.services);
        let Some(place) = &options.place else { return self.resume_now(id, access, &options).await };
        let result = self.resume_in_order(id, access, place, &options).await;
        place.release();
        result
    }

    async fn resume_in_order(
        self: &Arc<Self>,
        id: Id,
        access: &Access,
        place: &Place,
        options: &CallOptions,
    ) -> Result<Arc<CallResult>> {
        let is_repeat = place.repeats().note_resumed(id);
        let found = self.calls.find(id, access).await?;
        let may_run = match &found {
            Found::Live(_) => true,
            Found::Stored(record) => match (&record.stage, self.approvals.tool_of(record, &self.tools)) {
                // A yes may come at any moment, and the call must not then run ahead of its place.
                (Stage::Pending, _) => false,
                (Stage::Approved, Some(tool)) => tokio::select! {
                    may_start = self.calls.records.held_back.wait(id, place, &tool) => may_start,
                    () = self.given_up(options) => false,
                },
                _ => true,
            },
        };
        // A call that can't run yet stays approved.
        let result =
            if may_run { self.resume_now(id, access, options).await? } else { self.calls.result(&found).await };
        Ok(if is_repeat { self.answer_repeat(&result, found.identity()).await } else { result })
    }

    async fn resume_now(self: &Arc<Self>, id: Id, access: &Access, options: &CallOptions) -> Result<Arc<CallResult>> {
        self.services.shutdown.check_open()?;
        let mut found = self.calls.find(id, access).await?;
        if let Found::Live(call) = &found {
            tokio::select! {
                () = call.until(|state| (state.completion().is_some() || state.is_in_background()).then_some(())) => {}
                () = options.aborted() => {}
            }
            // It may have been on its way to the store.
            if matches!(call.state().completion(), Some(Completion::Stored)) {
                found = self.calls.find(id, access).await?;
            }
        }
        let Nesting { parent_id, is_script } = found.nesting();
        if is_script && let Some(record) = self.calls.records.find(id).await? {
            found = Found::Stored(Box::new(record));
        }
        let result = match found {
            Found::Stored(record) => self.advance(*record, options).await?,
            Found::Live(_) => self.calls.result(&found).await,
        };
        if let Some(script) = parent_id.filter(|_| result.status != Status::Pending) {
            Box::pin(self.continue_parent(script, options)).await;
        }
        Ok(result)
    }

    /// Runs the call if it is approved and the claim is won, waits if someone else is running it, and otherwise gives
    /// its current result.
    pub(crate) async fn advance(
        self: &Arc<Self>,
        mut record: Record,
        options: &CallOptions,
    ) -> Result<Arc<CallResult>> {
        if record.call.is_script {
            return Box::pin(self.continue_script(record, options)).await;
        }
        loop {
            record = match record.stage {
                _ if self.has_given_up(options) => return Ok(self.results.for_record(&record)),
                _ if record.may_be_claimed() => match self.claim_and_run(&record, options).await? {
                    Race::Won(result) => return Ok(result),
                    Race::Lost(record) => *record,
                },
                Stage::Running { interim: None, .. } => return self.follow(record.id(), options).await,
                _ => return Ok(self.results.for_record(&record)),
            };
        }
    }

    /// Waits for the result that the claim's winner gets.
    pub(super) async fn follow(&self, id: Id, options: &CallOptions) -> Result<Arc<CallResult>> {
        let mut poller = self.calls.records.poller(id);
        loop {
            let record = self.calls.records.load(id).await?;
            if self.has_given_up(options) || !matches!(record.stage, Stage::Running { interim: None, .. }) {
                return Ok(self.results.for_record(&record));
            }
            tokio::select! {
                biased;
                Some(result) = self.calls.completion(id) => return Ok(result),
                () = poller.pause(&record) => {}
                () = self.given_up(options) => {}
            }
        }
    }

    pub(super) fn has_given_up(&self, options: &CallOptions) -> bool {
        self.services.shutdown.halted.is_cancelled() || options.is_aborted()
    }

    async fn given_up(&self, options: &CallOptions) {
        self.services.shutdown.halted.run_until_cancelled(options.aborted()).await;
    }

    pub(super) fn tool_to_resume(&self, record: &Record) -> Result<Arc<Tool>> {
        let (id, name) = (record.id(), &record.call.name);
        self.approvals.tool_of(record, &self.tools).ok_or_else(|| {
            let message = format!(
                "Call {id} is approved, but this runtime has no tool named {name:?}. Resume it in one that has."
            );
            Error::new(Code::UnknownTool, message)
        })
    }

    /// Tries to take the right to run a recorded call. It gives the record as it then is, and the winner's guard.
    pub(super) async fn claim(
        self: &Arc<Self>,
        record: &Record,
        tool: Option<Arc<Tool>>,
        trust: Trust,
        options: &CallOptions,
    ) -> Result<(Record, Option<Box<CallGuard>>)> {
        let call = LiveCall::announced(record.call.clone(), record.call_id.clone(), &self.services);
        self.transactions.start_recovery();
        let claim_id = Id::random();
        let claiming = self.calls.claiming.try_lock(claim_id);
        let (record, claim) = Claim::take(&self.calls, &call, claim_id).await?;
        let Some(claim) = claim else { return Ok((record, None)) };
        options.on_claim.inspect(|on_claim| on_claim(&options.locals));

        let mut guard = CallGuard::new(self, call, tool, options);
        guard.resume(claim, &record, trust);
        drop(claiming);
        self.calls.records.notify(record.id());
        Ok((record, Some(guard)))
    }

    pub(super) async fn claim_and_run(self: &Arc<Self>, record: &Record, options: &CallOptions) -> Result<Race> {
        let (id, tool) = (record.id(), self.tool_to_resume(record)?);
        // It waits under `concurrency` while it is still approved, so that a crash meanwhile loses nothing.
        let slot = tokio::select! {
            biased;
            slot = self.concurrency.slot(&tool) => slot,
            () = self.given_up(options) => return Ok(Race::Lost(Box::new(self.calls.records.load(id).await?))),
        };
        if let Some(parked) = self.approvals.reopen_if_lapsed(record).await? {
            return Ok(Race::Lost(Box::new(parked)));
        }
        let unchanged = self.approvals.check_definition(record, &tool);
        let step = self.transactions.participant_of(record)?;
        let mut checked_edit = None;
        if record.edit.is_some() && unchanged.is_ok() {
            let check = tokio::select! {
                check = Box::pin(self.approvals.check_late_edit(record, &tool, &self.tools, options)) => check?,
                () = self.given_up(options) => return Ok(Race::Lost(Box::new(self.calls.records.load(id).await?))),
            };
            match check {
                LateCheck::Passed(edit) => checked_edit = Some((record.edit.clone(), edit.input)),
                LateCheck::Refused(parked) => return Ok(Race::Lost(parked)),
                LateCheck::Skipped => {}
            }
        }
        let trust = record.call.trust.max(self.calls.trust.stored(&record.call.identity).await?);
        // A standing approval answers no quota, and a call that has been claimed can't be parked.
        let mut reservation = None;
        if let Some(standing) = record.decision.as_ref().and_then(|decision| decision.standing_id)
            && self.gates.quotas.deferring(&tool.name).next().is_some()
        {
            reservation = match Box::pin(self.charge_before_claim(record, trust, options)).await {
                Ok(reservation) => reservation,
                Err(quotas) => return Ok(Race::Lost(Box::new(self.approvals.reopen(id, standing, quotas).await?))),
            };
        }
        let (mut record, guard) = self.claim(record, Some(tool.clone()), trust, options).await?;
        let Some(mut guard) = guard else { return Ok(Race::Lost(Box::new(record))) };
        if let Some((_, completed)) = checked_edit.filter(|(checked, _)| *checked == record.edit) {
            (record.edit, record.input_complete, record.edit_passed_hook) = (Some(completed), true, true);
        }
        let writer = guard.claim().map(Claim::writer);
        (guard.slot, guard.reservation) = (slot, reservation);
        step.into_iter().for_each(|step| guard.join(step));
        if self.services.shutdown.halted.is_cancelled() {
            guard.call().interrupt(Outcome::Cancelled);
        }

        guard.start_time_limit(Instant::now());
        let last_checks = async {
            unchanged?;
            let arguments = self.approvals.approved_input(&tool, &record, self.repair, options).await?;
            if let Some(writer) = writer {
                writer.confirm().await?;
            }
            Ok::<_, Outcome>(arguments)
        };
        let checked = guard.race(last_checks).await;
        let input = checked.as_ref().map_or(record.input(), |arguments| &arguments.json);
        guard.metadata.notes.extend(edit_note(&record, input));
        Ok(Race::Won(match checked {
            Ok(arguments) => {
                let input = guard.accept(arguments);
                self.execute(guard, tool, input, options).await
            }
            Err(refusal) => self.end(guard, refusal).await,
        }))
    }
}
