//! A call as a step: it waits for the transaction's lock, goes through the pipeline like any other, and holds the lock
//! until it is over and, if it failed, undone.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::FusedFuture};
use tokio::{runtime::Handle, sync::oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    OnFailure, Participant, StepResult, Transaction,
    lease::TAKEN_OVER,
    live::{Ending, FailedStep, Lock},
    producer::producer,
    reference::ReferenceDecoder,
    rewind::{self, Plan},
};
use crate::{
    Access, CallOptions, CallRequest, CallResult, Code, Error, Id, Identity, Outcome, Status, Text, Trust,
    results::{self, Policy},
};

const HINTS_KEPT: usize = 32;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
const GAVE_UP: &str = "a step kept failing however far it went back";

/// A step under way. It holds the transaction's lock.
struct ActiveStep {
    participant: Arc<Participant>,
    tool: Text,
    references: Arc<ReferenceDecoder>,
    interruption: CancellationToken,
    _lock: Lock,
}

impl Drop for ActiveStep {
    fn drop(&mut self) {
        self.participant.rewind_done.cancel();
        self.participant.transaction.transactions.steps.lock().remove(&self.participant.call);
    }
}

impl Transaction {
    /// Runs the next step, once the one before is over. Nothing that a model or a tool does makes it fail.
    ///
    /// The step has the transaction's identity. `options` may add what that leaves out, but not another tenant.
    pub async fn call(&self, request: CallRequest, options: CallOptions) -> StepResult {
        let interruption = self.live.state().interruption.clone();
        self.step(request, options, u32::MAX, interruption).await
    }

    /// Runs the calls of one turn of a model as steps, in order. It never waits for an approval, so that the
    /// conversation can go on: calls that would have to are not run, and nor are those after a rewind.
    pub async fn call_turn(&self, calls: Vec<(CallRequest, CallOptions)>) -> Vec<StepResult> {
        let Some(owner) = calls.first().map(|(_, options)| self.identity_of(&options.identity)) else {
            return Vec::new();
        };
        let mut steps: Vec<StepResult> = Vec::new();
        // From now on a rewind cancels all of its calls, and a commit waits for all of them.
        let (interruption, model_turn) = (self.live.state().interruption.clone(), self.live.model_turns.subscribe());
        // After a failure, steps no longer have the numbers that the model expected when it referred to them.
        let (mut first_failure, mut was_rewound) = (u32::MAX, false);
        for (request, options) in calls {
            let (is_parked, next) = (self.is_parked().await, self.live.state().next_step());
            let not_run = |why: &str| Outcome::from(Error::new(Code::Conflict, format!("Not run: {why}")));
            let step = if let Err(ended) = self.live.check_open() {
                self.refuse(request, options, ended.into()).await
            } else if is_parked {
                let why =
                    format!("step {next} is waiting for approval. Make this call again once that has its result.");
                self.refuse(request, options, not_run(&why)).await
            } else if was_rewound {
                self.refuse(request, options, not_run(&format!("steps were undone. Continue from step {next}."))).await
            } else {
                self.optional().step(request, options, first_failure, interruption.clone()).await
            };
            if step.result.status.is_failure() {
                first_failure = first_failure.min(step.step);
            }
            was_rewound |= step.next_step < step.step;
            steps.push(step);
        }
        drop(model_turn);
        let fitted = self.pipeline.fit_turn(steps.iter().map(|step| step.result.clone()).collect(), &owner).await;
        steps.into_iter().zip(fitted).map(|(step, result)| StepResult { result, ..step }).collect()
    }

    /// `first_failure` is the first step that the arguments may not refer to.
    async fn step(
        &self,
        mut request: CallRequest,
        mut options: CallOptions,
        first_failure: u32,
        interruption: CancellationToken,
    ) -> StepResult {
        let tool = self.pipeline.look_up(&mut request);
        let sent = || Text::from(&request.name()[..request.name().floor_char_boundary(128)]);
        let tool = tool.map_or_else(sent, |tool| tool.name.clone());
        let lock = match self.await_lock(&options, &interruption).await {
            Ok(lock) => lock,
            Err(refusal) => {
                if !interruption.is_cancelled() {
                    let number = self.live.state().next_step();
                    self.note_failure(number, &tool, refusal.clone());
                }
                return self.refuse(request, options, refusal.map_or(Outcome::Cancelled, Outcome::from)).await;
            }
        };
        let number = self.live.state().next_step();
        let trust = self.live.state().trust;
        let references = ReferenceDecoder::attach(&mut request, self, first_failure);
        let participant = Participant::new(self.live.clone(), number, request.id, Handle::current());
        self.live.transactions.steps.lock().insert(request.id, participant.clone());
        options.identity = self.identity_of(&options.identity);
        let mut guard = self.pipeline.start(&mut request, &mut options);
        guard.join(participant.clone());

        let ((send_result, first_result), (answer, answered)) = (oneshot::channel(), oneshot::channel());
        tokio::spawn(self.clone().supervise(
            ActiveStep { participant, tool, references, interruption, _lock: lock },
            first_result,
            answer,
        ));
        let result = self.pipeline.run(guard, &request, &options, (trust == Trust::Untrusted).then_some(trust)).await;
        let _receiver_may_be_gone = send_result.send(result.clone());
        answered.await.unwrap_or_else(|_| self.report(result, number))
    }

    /// `Err(None)` if the step was cancelled.
    async fn await_lock(&self, options: &CallOptions, interruption: &CancellationToken) -> Result<Lock, Option<Error>> {
        if options.identity.tenant_id.as_deref().is_some_and(|tenant| tenant != self.identity().tenant()) {
            return Err(
                Error::new(Code::InvalidArgument, "A step can't have another tenant than its transaction.").into()
            );
        }
        let lock = tokio::select! {
            biased;
            () = interruption.cancelled() => return Err(None),
            () = options.aborted() => return Err(None),
            lock = self.live.lock() => lock,
        };
        if self.live.lease.is_lost().await {
            drop(lock);
            self.live.abort(TAKEN_OVER).await;
            return Err(self.live.check_open().err());
        }
        self.live.check_open()?;
        if let Some(FailedStep { step, .. }) = self.live.state().failed {
            let message = format!("Not run: step {step} has failed, so the transaction can't be committed.");
            return Err(Some(Error::new(Code::Conflict, message)));
        }
        Ok(lock)
    }

    /// Keeps the transaction from going on, if this step had to work. One with no `error` was cancelled.
    fn note_failure(&self, step: u32, tool: &Text, error: Option<Error>) {
        if self.live.on_failure == OnFailure::RollBack && !self.is_optional {
            let error = error.unwrap_or_else(|| Error::new(Code::Cancelled, "The call was cancelled."));
            self.live.state().failed.get_or_insert_with(|| FailedStep { step, tool: tool.clone(), error });
        }
    }

    fn identity_of(&self, given: &Identity) -> Identity {
        let (own, given) = (self.identity().clone(), given.clone());
        Identity {
            tenant_id: own.tenant_id,
            user_id: own.user_id.or(given.user_id),
            session_id: own.session_id.or(given.session_id),
            run_id: own.run_id.or(given.run_id),
        }
    }

    async fn refuse(&self, mut request: CallRequest, mut options: CallOptions, why: Outcome) -> StepResult {
        options.identity = self.identity_of(&options.identity);
        let result = self.pipeline.end(self.pipeline.start(&mut request, &mut options), why).await;
        let number = self.live.state().next_step();
        self.report(result, number)
    }

    fn report(&self, result: Arc<CallResult>, step: u32) -> StepResult {
        let mut state = self.live.state();
        let (next_step, hints) = (state.next_step(), state.hints.iter().cloned().collect());
        StepResult { result, step, next_step, hints, undo_errors: std::mem::take(&mut state.undo_errors) }
    }

    /// Waits for a step to complete and handles its failure, even if its caller goes away. `first_result` is the pipeline's.
    async fn supervise(
        self,
        step: ActiveStep,
        first_result: oneshot::Receiver<Arc<CallResult>>,
        answer: oneshot::Sender<StepResult>,
    ) {
        let ActiveStep { participant, .. } = &step;
        let mut answer = Some(answer);
        let completion = async {
            let result = first_result.await.ok()?;
            if result.status.is_final() {
                return Some(result);
            }
            self.note_status(&result);
            participant.progress.lock().was_parked = result.status == Status::Pending;
            let _receiver_may_be_gone = answer.take()?.send(self.report(result, participant.step));
            self.final_result(participant.call).await
        };
        let mut cancelling = pin!(self.pipeline.calls.cancel(participant.call, &Access::Operator).fuse());
        let interrupted = async {
            step.interruption.cancelled().await;
            // If the store can't record the cancellation, stop waiting: the rollback below keeps the step from starting.
            if cancelling.as_mut().await.is_ok() {
                pending::<()>().await;
            }
        };
        let result = tokio::select! {
            result = completion => result,
            () = interrupted => None,
        };

        let is_undone = participant.start_rollback();
        if is_undone && self.live.transactions.services.shutdown.check_open().is_err() {
            self.live.state().failed_while_closing = true;
        }
        if answer.is_none() && step.interruption.is_cancelled() && !cancelling.is_terminated() {
            // The store may have applied it by now, and only this attempt would then announce the result.
            let _may_be_over = cancelling.await;
        }
        let Some(result) = result else {
            if !is_undone && answer.is_none() {
                // It ended `ok` for whoever resumed it or waited on it, and its record has been forgotten since.
                return;
            }
            self.note_failure(participant.step, &step.tool, None);
            let _may_be_over = self.pipeline.calls.cancel(participant.call, &Access::Operator).await;
            return if is_undone {
                participant.rolled_back.cancelled().await
            } else {
                self.live.undo_from(participant.step).await
            };
        };
        self.note_status(&result);
        let has_failed = is_undone || (result.status != Status::Ok && !participant.progress.lock().is_withheld);
        if has_failed {
            let replaced =
                || Error::new(Code::ToolError, "The tool failed, though onToolResult gave a value in its place.");
            self.note_failure(participant.step, &step.tool, result.error.clone().or(result.is_reversed.then(replaced)));
        }
        if has_failed && !is_undone {
            // The step's claim ran out, and an operator has resolved it as failed.
            self.live.undo_from(participant.step).await;
        }
        let result = if has_failed { self.handle_failure(&step, result).await } else { result };
        participant.rewind_done.cancel();
        let (report, participant) = (self.report(result, participant.step), participant.clone());
        // The lock is released first if it can be, so that the caller finds the transaction ready.
        let still_held = (is_undone && !participant.rolled_back.is_cancelled()).then_some(step);
        let _receiver_may_be_gone = answer.map(|answer| answer.send(report));
        if let Some(_step) = still_held {
            participant.rolled_back.cancelled().await;
        }
    }

    /// `None` if the result can't be found out.
    async fn final_result(&self, id: Id) -> Option<Arc<CallResult>> {
        loop {
            match self.pipeline.calls.wait(id, &Access::Operator).await {
                Err(error) if error.code == Code::StoreUnavailable => {
                    self.live
                        .transactions
                        .services
                        .shutdown
                        .halted
                        .run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAILURE))
                        .await?;
                }
                waited => return waited.ok(),
            }
        }
    }

    fn note_status(&self, result: &CallResult) {
        let mut state = self.live.state();
        state.parked = (result.status == Status::Pending).then_some(result.id);
        state.trust = state.trust.max(result.trust);
    }

    async fn is_parked(&self) -> bool {
        let Some(id) = self.live.state().parked else { return false };
        // Its supervisor may not know yet that it has been decided.
        self.pipeline.calls.get(id, &Access::Operator).await.is_ok_and(|result| result.status == Status::Pending)
    }

    /// Notes a failure, rewinds as far as that calls for, and tells the model so.
    async fn handle_failure(&self, step: &ActiveStep, result: Arc<CallResult>) -> Arc<CallResult> {
        let (participant, number) = (&step.participant, step.participant.step);
        let input = participant.progress.lock().input.clone();
        let plan = {
            let state = &mut *self.live.state();
            if result.status != Status::Cancelled && !state.hints.contains(&result.content) {
                state.hints.drain(..(state.hints.len() + 1).saturating_sub(HINTS_KEPT));
                state.hints.push_back(result.content.clone());
            }
            match input.filter(|_| self.live.on_failure == OnFailure::Rewind && !rewind::needs_no_rewind(&result)) {
                Some(input) => {
                    let culprit = producer(&result, &input, &step.references.used(), &state.steps);
                    state.planner.after_failure(number, culprit)
                }
                None => Plan::From(number),
            }
        };
        if plan == Plan::From(number) {
            return result;
        }
        // Calls that wait for the lock rely on what is about to be undone.
        self.live.state().interrupt();
        participant.rolled_back.cancelled().await;
        match plan {
            Plan::From(target) if self.live.check_lease().await.is_ok() => {
                self.live.undo_from(target).await;
                self.with_note(
                    &result,
                    &format!("Step {target} and all after it were undone. Continue from step {target}."),
                )
            }
            _ => {
                self.live.undo_and_end(Ending::aborted(GAVE_UP)).await;
                self.with_note(&result, "The transaction has been rolled back, and can't go on.")
            }
        }
    }

    fn with_note(&self, result: &CallResult, note: &str) -> Arc<CallResult> {
        let policy = self.pipeline.tools.policy(&result.name);
        let room = Policy { inline_bytes: policy.inline_bytes.saturating_sub(note.len() + 1), ..policy };
        let content = results::fit(results::unmarked(&result.content, result.trust), result.trust, &room);
        Arc::new(CallResult { content: format!("{content}\n{note}").into(), ..result.clone() })
    }
}
