//! The pipeline's hold on one call. It applies the deadline and the caller's signal, and gathers what the result will
//! need. Dropping it cancels the call, so every call that starts is completed.

use std::{
    future::{Future, poll_fn},
    mem::take,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use tokio::task::yield_now;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::{CallOptions, Pipeline, RepeatKeys, concurrency::Slot, queue::Place, result::ResultContext};
use crate::{
    Approval, CallResult, Code, Decision, Error, Measurement, Opaque, Outcome, Repair, Result, Status, Text, Trust,
    arguments::Arguments,
    calls::{Claim, Completion, Ending, LiveCall, State, ValidatedInput},
    engine::{Busy, Journal},
    hooks::HeldFor,
    quota::Reservation,
    results::no_value,
    script::{InnerCall, Terms},
    store::{JoinKeys, Record, Stage},
    tools::Tool,
    transaction::Participant,
};

pub(crate) struct CallGuard {
    pipeline: Arc<Pipeline>,
    call: Arc<LiveCall>,
    /// `None` if no tool has the call's name.
    tool: Option<Arc<Tool>>,
    caller: Caller,
    progress: Progress,
    /// The session's trust when the call was made.
    pub trust: Trust,
    /// See [`Run::needed_approval`](crate::Run::needed_approval).
    pub needed_approval: bool,
    pub metadata: Metadata,
    pub repeat: RepeatKeys,
    /// Its quotas' charges, until the tool starts.
    pub reservation: Option<Reservation>,
    /// Present while the store has the call as running.
    claim: Option<Claim>,
    /// Present if the call is part of a transaction.
    participant: Option<Arc<Participant>>,
    /// Present if the call is a script.
    pub script: Option<Box<Terms>>,
    /// Present if a script makes the call, and it isn't being resumed.
    inner: Option<Arc<InnerCall>>,
    /// Present if the host keeps metrics.
    began: Option<Instant>,
    /// Present while the call counts towards its tool's `concurrency`.
    pub(super) slot: Option<Slot>,
    _busy: Busy,
}

struct Caller {
    locals: Opaque,
    /// The signal, and the wait for it.
    signal: Option<(CancellationToken, Pin<Box<WaitForCancellationFutureOwned>>)>,
    place: Option<Place>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    NotStarted,
    /// The tool has started, and may be at work even after the call has ended.
    Started,
    /// The tool itself has ended the call.
    Returned,
    Complete,
}

/// What a result carries besides its outcome.
#[derive(Clone, Default)]
pub(crate) struct Metadata {
    pub repairs: Vec<Repair>,
    pub decision: Option<Box<Decision>>,
    /// Lines that the model reads before the result.
    pub notes: Vec<String>,
}

impl CallGuard {
    /// Boxed, since each future that it passes through would otherwise hold a copy.
    pub fn new(
        pipeline: &Arc<Pipeline>,
        call: Arc<LiveCall>,
        tool: Option<Arc<Tool>>,
        options: &CallOptions,
    ) -> Box<Self> {
        let _busy = Busy::new(&pipeline.services);
        pipeline.calls.registry.insert(call.clone());
        let signal = options.signal.clone().map(|signal| (signal.clone(), Box::pin(signal.cancelled_owned())));
        Box::new(Self {
            pipeline: pipeline.clone(),
            script: call.nesting.is_script.then(|| Box::new(Terms::new(&pipeline.tools, options))),
            inner: options.inner.clone(),
            call,
            tool,
            caller: Caller { locals: options.locals.clone(), signal, place: options.place.clone() },
            progress: Progress::NotStarted,
            trust: Trust::Trusted,
            needed_approval: false,
            metadata: Metadata::default(),
            repeat: RepeatKeys::default(),
            reservation: None,
            claim: None,
            participant: None,
            began: pipeline.services.listeners.want_measurements().then(Instant::now),
            slot: None,
            _busy,
        })
    }

    /// Makes the call a step of a transaction.
    pub fn join(&mut self, participant: Arc<Participant>) {
        self.participant = Some(participant);
    }

    /// Takes over an approved call whose claim has been won.
    pub fn resume(&mut self, claim: Claim, record: &Record, trust: Trust) {
        (self.claim, self.trust) = (Some(claim), trust);
        self.script.clone_from(&record.script);
        self.repeat.input_hash = record.input_hash.clone().filter(|_| record.edit.is_none());
        self.needed_approval = match &record.call.held_for[..] {
            // Older store formats don't say which gate held a call.
            [] => self.tool.as_ref().is_some_and(|tool| !matches!(tool.approval, Approval::Never)),
            held_for => held_for.contains(&HeldFor::Tool),
        };
        (self.metadata.repairs, self.metadata.decision) =
            (record.repairs.clone(), record.decision.clone().map(Box::new));
    }

    pub fn pipeline(&self) -> &Arc<Pipeline> {
        &self.pipeline
    }

    pub fn call(&self) -> &Arc<LiveCall> {
        &self.call
    }

    pub fn tool(&self) -> Option<&Arc<Tool>> {
        self.tool.as_ref()
    }

    pub fn locals(&self) -> &Opaque {
        &self.caller.locals
    }

    pub fn claim(&self) -> Option<&Claim> {
        self.claim.as_ref()
    }

    pub fn participant(&self) -> Option<&Arc<Participant>> {
        self.participant.as_ref()
    }

    fn time_limit(&self) -> Option<Duration> {
        let own = self.tool.as_ref().and_then(|tool| tool.timeout);
        self.participant.as_ref().map_or(own, |participant| participant.time_limit(own))
    }

    /// Gives the stages that begin at `from` the call's whole time limit. Returns the deadline.
    pub fn start_time_limit(&mut self, from: Instant) -> Option<Instant> {
        let at = from + self.time_limit()?;
        self.call.set_deadline(at);
        self.pipeline.calls.registry.check_deadlines_by(at);
        Some(at)
    }

    /// Fails with the cause if the call has ended, or its caller has given up on it.
    pub fn check_live(&self) -> Result<(), Outcome> {
        if self.caller.signal.as_ref().is_some_and(|(signal, _)| signal.is_cancelled()) {
            self.call.interrupt(Outcome::Cancelled);
        }
        if self.call.is_over() { Err(self.call.take_ending().outcome) } else { Ok(()) }
    }

    /// Awaits a stage before the tool starts. If the call ends meanwhile, the cause is the error.
    pub async fn race<T>(&mut self, stage: impl Future<Output = Result<T, impl Into<Outcome>>>) -> Result<T, Outcome> {
        let mut stage = pin!(stage);
        poll_fn(|context| match stage.as_mut().poll(context) {
            Poll::Pending => self.poll_over_or(|_| false, context).map(|()| Err(self.call.take_ending().outcome)),
            Poll::Ready(done) => Poll::Ready(done.map_err(Into::into)),
        })
        .await
    }

    /// Waits until the call is over, or `enough` holds. The deadline and the caller's signal take effect here.
    pub fn until_over_or(&mut self, enough: fn(&State) -> bool) -> impl Future<Output = ()> {
        poll_fn(move |context| self.poll_over_or(enough, context))
    }

    fn poll_over_or(&mut self, enough: fn(&State) -> bool, context: &mut Context<'_>) -> Poll<()> {
        if self.caller.signal.as_mut().is_some_and(|(_, aborted)| aborted.as_mut().poll(context).is_ready()) {
            self.call.interrupt(Outcome::Cancelled);
        }
        self.call.poll_over_or(enough, context)
    }

    /// Keeps the repairs of valid arguments for the result, and gives their text.
    pub fn accept(&mut self, Arguments { json, repairs, undeclared }: Arguments) -> Text {
        self.metadata.repairs.extend(repairs);
        self.metadata.notes.extend(no_value::undeclared(&undeclared));
        json
    }

    /// Does nothing more if it has fired before.
    pub fn fire_tool_call(&self, input: Text) -> ValidatedInput {
        let annotations = self.tool.as_ref().map(|tool| tool.annotations).unwrap_or_default();
        let validated = ValidatedInput::new(input, annotations, self.trust);
        self.call.announce(&validated);
        validated
    }

    /// Yields twice: for a listener on this thread to receive `tool_call`, and for its `cancel` to arrive.
    pub async fn let_listeners_cancel(&mut self) -> Result<(), Outcome> {
        yield_now().await;
        yield_now().await;
        self.check_live()
    }

    /// The record of this call, in the given stage. `None` until `tool_call` has fired.
    pub fn record(&self, stage: Stage) -> Option<Record> {
        let (call, approval_ms) = (self.call.shown()?, self.pipeline.services.limits.approval_ms);
        let mut record =
            Record::new(call, self.call.call_id.clone(), self.metadata.repairs.clone(), stage, approval_ms);
        record.transaction = self.participant.as_ref().map(|participant| participant.transaction_id());
        record.result_trust = self.pipeline.tools.result_trust(&self.call.name);
        record.input_hash = self.repeat.input_hash.clone();
        record.script.clone_from(&self.script);
        Some(record)
    }

    /// Adds the call to the journal, unless it was recorded for approval.
    pub async fn record_as_running(&mut self) -> Result<()> {
        if self.claim.is_none() && self.record_unless_repeat(JoinKeys::default()).await?.is_some() {
            return Err(Error::new(
                Code::StoreUnavailable,
                "Another process has taken the script over, and made this call.",
            ));
        }
        Ok(())
    }

    /// Records a script as running, unless it repeats one, which it then gives.
    pub async fn record_script(&mut self) -> Result<Option<Record>> {
        let keys = self.repeat.script.take().unwrap_or_default();
        let keys = self.pipeline.script_join_keys(*keys, &self.call.identity).await?;
        self.record_unless_repeat(keys).await
    }

    async fn record_unless_repeat(&mut self, keys: JoinKeys) -> Result<Option<Record>> {
        self.pipeline.transactions.start_recovery();
        self.before_recording().await?;
        let (record, claim) = Claim::insert(&self.pipeline.calls, &self.call, |stage| self.record(stage), keys).await?;
        self.claim = claim;
        Ok(self.claim.is_none().then_some(record))
    }

    /// A script's call may be recorded only once its script's journal leads to it.
    pub async fn before_recording(&self) -> Result<()> {
        match &self.inner {
            Some(inner) => inner.before_recording().await,
            None => Ok(()),
        }
    }

    /// Whether it is a script's call that must never be made again, and so needs a record if its outcome is lost.
    pub fn is_inner_write(&self) -> bool {
        self.inner.is_some() && self.tool.as_ref().is_some_and(|tool| tool.may_write())
    }

    pub fn note_started(&mut self) {
        self.progress = Progress::Started;
        self.keep_charges();
    }

    pub fn keep_charges(&mut self) {
        self.reservation.take().into_iter().for_each(Reservation::keep);
    }

    /// Lets the later calls of its turn go on without it.
    pub fn leave_queue(&mut self) {
        self.caller.place = None;
    }

    /// How a call whose tool had started has ended.
    pub fn take_ending(&mut self) -> Ending {
        let ending = self.call.take_ending();
        let may_write = || self.tool.as_ref().is_some_and(|tool| tool.may_write());
        if ending.by_tool {
            self.progress = Progress::Returned;
        } else if let Some(place) = self.caller.place.as_ref().filter(|_| may_write()) {
            place.note_interrupted(self.call.clone());
        }
        if let Some(slot) = self.slot.take().filter(|_| !ending.by_tool) {
            slot.release_once_stopped(self.call.clone());
        }
        ending
    }

    pub fn result_context(&self) -> ResultContext<'_> {
        let started = self.progress != Progress::NotStarted;
        let context =
            self.pipeline.results.call_context(&self.call, self.tool.as_deref(), started, &self.caller.locals);
        ResultContext { time_limit: self.time_limit(), is_recorded: self.claim.is_some(), ..context }
    }

    /// A step's participant, or that of the transaction which a lone call's tool has begun.
    fn adopt_participant(&mut self) -> Option<Arc<Participant>> {
        // The guard keeps it, in case it is dropped before the work has been committed or undone.
        self.participant = self.participant.take().or_else(|| self.call.take_own_transaction());
        self.participant.clone()
    }

    /// What the tool did to a transaction stays only if its own outcome is `ok`. If it can't stay, the result says so.
    pub async fn commit_or_undo(&mut self, result: Arc<CallResult>) -> Arc<CallResult> {
        let Some(participant) = self.adopt_participant() else { return result };
        if !result.tool_succeeded() {
            self.call.note_undoing(participant.undos_finished.clone());
            Box::pin(participant.roll_back(self.progress == Progress::Returned)).await;
        } else if let Err(outcome) = Box::pin(participant.keep(&result)).await {
            return Arc::new(self.result_context().failure(outcome));
        }
        result
    }

    pub async fn add_metadata(&mut self, mut result: Arc<CallResult>) -> Arc<CallResult> {
        let (own, metadata) = (Arc::make_mut(&mut result), &mut self.metadata);
        own.has_started = self.call.nesting.parent_id.is_some() && self.progress != Progress::NotStarted;
        own.is_withheld = own.has_started && own.is_reversed && own.status != Status::Ok;
        (own.repairs, own.decision, own.usage) =
            (take(&mut metadata.repairs), metadata.decision.take(), self.call.take_usage());
        if metadata.notes.is_empty() {
            return result;
        }
        let notes = take(&mut metadata.notes);
        Box::pin(self.pipeline.with_note(&result, &self.call.identity, &notes.join("\n"))).await
    }

    /// Fires what must come before `tool_result`: withheld events, and a `tool_call` if the arguments were refused.
    pub fn fire_withheld_events(&self, result: &CallResult) {
        if result.trust == Trust::Untrusted {
            self.call.release_events();
        }
        if self.progress == Progress::NotStarted {
            self.fire_tool_call("null".into());
        }
    }

    /// Stores the result, if the call belongs in the store. Returns the result that stands.
    pub async fn record_result(&mut self, result: Arc<CallResult>) -> Arc<CallResult> {
        if let Some(claim) = self.claim.take() {
            return Box::pin(claim.finish(result)).await;
        }
        let is_lost = result.status == Status::Unknown && self.is_inner_write();
        if is_lost || self.pipeline.journal == Journal::All && !self.is_left_to_its_script(&result) {
            Box::pin(self.record_ended(&result)).await;
        }
        result
    }

    /// Whether it is a script's call that couldn't be recorded. A later run makes it again, under the same id.
    fn is_left_to_its_script(&self, result: &CallResult) -> bool {
        self.inner.is_some() && result.is_unrecorded()
    }

    async fn record_ended(&self, result: &Arc<CallResult>) {
        let Some(record) = self.record(Stage::Done { result: result.clone() }) else { return };
        self.pipeline.transactions.start_recovery();
        let insert = async {
            self.before_recording().await?;
            let stored = self.pipeline.calls.records.insert(record, JoinKeys::default()).await?;
            // So that a resolution is written to the store, where its script looks.
            if result.status == Status::Unknown {
                self.call.state().events.note_recorded(&stored);
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = insert.await {
            let message = format!("Call {} is missing from the journal: {error}", result.id);
            self.pipeline.services.listeners.warn("TOOLBAY_STORE", message);
        }
    }

    /// Fires `tool_result`, and keeps the call in memory for as long as there is room.
    pub fn complete(&mut self, result: Arc<CallResult>) {
        self.progress = Progress::Complete;
        let took = self.began.map(|began| began.elapsed());
        self.pipeline.services.listeners.measure(|| Measurement::of_call(&result, self.tool.is_some(), took));
        let is_left = self.is_left_to_its_script(&result);
        let bytes = self.call.complete(Completion::Done(result));
        if is_left {
            return self.pipeline.calls.registry.remove(&self.call);
        }
        self.pipeline.calls.registry.retire(&self.call, bytes);
    }

    /// Lets go of a call that goes on elsewhere: in the store, or as a prepared call.
    pub fn release(mut self) {
        self.progress = Progress::Complete;
        self.pipeline.calls.registry.remove(&self.call);
        self.call.complete(Completion::Stored);
    }
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        if self.progress != Progress::Complete {
            self.fire_tool_call("null".into());
            let result = self.result_context().failure(Outcome::Cancelled);
            self.complete(Arc::new(result));
            if let Some(participant) = self.adopt_participant() {
                participant.start_rollback();
            }
        }
    }
}
