//! One call's way along the road: its clock, its cancellation, and the promise that it ends with a fate.

use std::{
    future::{Future, pending, poll_fn},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::result::{Subject, settle_at_once};
use crate::{
    CallResult, Decision, Opaque, Outcome, Repair, Status, Text, Trust,
    arguments::Arguments,
    calls::{
        claim::Lease,
        live::{Arrival, Clock, Fate, LiveCall, State},
    },
    engine::{Busy, CallOptions, Engine, Journal, Place},
    results::no_value as notice,
    store::{JoinKeys, Record, Stage},
    tools::tool::Tool,
    transaction::Participant,
};

pub(crate) struct Trip {
    pub call: Arc<LiveCall>,
    pub tool: Option<Arc<Tool>>,
    /// How long each stretch of the road may take.
    pub limit: Option<Duration>,
    pub locals: Opaque,
    pub signal: Option<CancellationToken>,
    /// The session's trust when the call was made.
    pub trust: Trust,
    pub repairs: Vec<Repair>,
    /// What the model is told before the result.
    pub notes: Vec<String>,
    pub decision: Option<Box<Decision>>,
    pub lease: Option<Lease>,
    /// Its place in a transaction, if it is a step.
    pub participant: Option<Arc<Participant>>,
    /// Its place in its turn.
    pub place: Option<Place>,
    pub started: bool,
    /// Whether the tool itself ended the call.
    pub ended_by_tool: bool,
    aborted: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    concluded: bool,
    engine: Engine,
    _busy: Busy,
}

impl Trip {
    /// Boxed, since each future that a trip passes through would otherwise hold a copy.
    pub fn new(engine: &Engine, call: Arc<LiveCall>, tool: Option<Arc<Tool>>, options: &CallOptions) -> Box<Self> {
        let busy = Busy::new(&engine.0.services);
        engine.0.registry.insert(call.clone());
        Box::new(Self {
            call,
            limit: tool.as_ref().and_then(|tool| tool.timeout),
            tool,
            locals: options.locals.clone(),
            signal: options.signal.clone(),
            trust: Trust::Trusted,
            repairs: Vec::new(),
            notes: Vec::new(),
            decision: None,
            lease: None,
            participant: None,
            place: options.place.clone(),
            started: false,
            ended_by_tool: false,
            aborted: options.signal.clone().map(|signal| Box::pin(signal.cancelled_owned())),
            concluded: false,
            engine: engine.clone(),
            _busy: busy,
        })
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Makes the call a step of a transaction.
    pub fn join(&mut self, participant: Arc<Participant>) {
        self.limit = participant.time_limit(self.limit);
        self.participant = Some(participant);
    }

    /// Takes on what is to be said of valid arguments, and gives their text.
    pub fn accept(&mut self, Arguments { json, repairs, undeclared }: Arguments) -> Text {
        self.repairs.extend(repairs);
        self.notes.extend(notice::undeclared(&undeclared));
        json
    }

    /// Its place in a transaction: a step's, or the one that its tool has brought about.
    fn take_participant(&mut self) -> Option<Arc<Participant>> {
        // The trip keeps it, in case it is dropped before the work has been kept or taken back.
        self.participant = self.participant.take().or_else(|| self.call.state().own_participant.take());
        self.participant.clone()
    }

    /// Gives the next stretch of the road the tool's whole time limit.
    pub fn restart_clock(&mut self) {
        self.set_clock(Instant::now());
    }

    /// As [`Trip::restart_clock`], for a stretch that began at `from`. Says when its time is up.
    pub fn set_clock(&mut self, from: Instant) -> Option<Instant> {
        let at = from + self.limit?;
        self.call.state().clock = Clock::Until(at);
        self.engine().set_alarm(at);
        Some(at)
    }

    /// Why the call is over, if it is, or if its caller has given up on it.
    pub fn stopped(&self) -> Option<Outcome> {
        if self.signal.as_ref().is_some_and(CancellationToken::is_cancelled) {
            self.call.interrupt(Outcome::Cancelled);
        }
        self.call.is_over().then(|| self.call.state().ending.take().map_or(Outcome::Cancelled, |ending| ending.outcome))
    }

    /// Waits until the call is over, or `enough` holds. This is where a deadline or the caller's signal ends it.
    pub fn until_over_or(&mut self, enough: fn(&State) -> bool) -> impl Future<Output = ()> {
        poll_fn(move |context| self.poll_over_or(enough, context))
    }

    fn poll_over_or(&mut self, enough: fn(&State) -> bool, context: &mut Context<'_>) -> Poll<()> {
        let cause = if self.aborted.as_mut().is_some_and(|aborted| aborted.as_mut().poll(context).is_ready()) {
            Outcome::Cancelled
        } else {
            let mut state = self.call.state();
            if self.call.is_over() || enough(&state) {
                return Poll::Ready(());
            }
            if !matches!(state.clock, Clock::RanOut) {
                state.road.get_or_insert_with(|| Waker::noop().clone()).clone_from(context.waker());
                return Poll::Pending;
            }
            Outcome::Timeout
        };
        self.aborted = None;
        self.call.interrupt(cause);
        Poll::Ready(())
    }

    /// Awaits a step before the tool starts. Whatever ends the call meanwhile is the step's error.
    pub async fn step<T>(&mut self, work: impl Future<Output = Result<T, Outcome>>) -> Result<T, Outcome> {
        let mut work = pin!(work);
        poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Pending => {
                self.poll_over_or(|_| false, context).map(|()| Err(self.stopped().unwrap_or(Outcome::Cancelled)))
            }
            done => done,
        })
        .await
    }

    pub fn subject(&self) -> Subject<'_> {
        let subject = Subject::of(self.engine(), &self.call, self.tool.as_deref(), self.started, &self.locals);
        Subject { limit: self.limit, is_recorded: self.lease.is_some(), ..subject }
    }

    /// Ends the trip with an outcome: settles it, records it where that is due, and tells everyone.
    pub async fn end(&mut self, outcome: Outcome) -> Arc<CallResult> {
        let subject = self.subject();
        let result = match settle_at_once(&subject, outcome) {
            Ok(result) => result,
            Err(outcome) => Box::pin(self.engine().settle(&subject, outcome)).await,
        };
        self.arrive_with(result).await
    }

    /// Ends the trip with a result that has been through the size policy. What its tool did to a transaction stays only
    /// if that is `ok`.
    pub async fn arrive_with(&mut self, mut result: CallResult) -> Arc<CallResult> {
        match self.take_participant() {
            Some(participant) if result.status != Status::Ok => {
                self.call.state().undone = Some(participant.undos_finished.clone());
                Box::pin(participant.roll_back(self.ended_by_tool)).await;
            }
            Some(participant) => {
                if let Err(outcome) = Box::pin(participant.keep(&result)).await {
                    result = self.engine().failed(&self.subject(), outcome);
                }
            }
            None => {}
        }
        result.repairs = std::mem::take(&mut self.repairs);
        result.decision = self.decision.take();
        result.usage = self.call.state().usage.take();
        let mut result = Arc::new(result);
        if !self.notes.is_empty() {
            result = Box::pin(self.engine().with_note(&result, &self.call.identity, &self.notes.join("\n"))).await;
        }
        if result.trust == Trust::Untrusted {
            self.call.release_events();
        }
        if !self.started {
            self.announce_if_refused();
        }
        if let Some(lease) = self.lease.take() {
            result = Box::pin(lease.finish(result)).await;
        } else if self.engine().0.journal == Journal::All {
            Box::pin(self.journal_refusal(&result)).await;
        }
        self.conclude(result.clone());
        result
    }

    /// Hands the call over to the store.
    pub fn leave(mut self) {
        self.concluded = true;
        self.engine().0.registry.remove(&self.call);
        self.call.conclude(Fate::Stored);
    }

    fn conclude(&mut self, result: Arc<CallResult>) {
        self.concluded = true;
        let weight = self.call.conclude(Fate::Done(result));
        self.engine().0.registry.retire(self.call.id, weight);
    }

    /// A call whose arguments were refused still has a `tool_call` event, so that every result has one.
    fn announce_if_refused(&self) {
        let annotations = self.tool.as_ref().map(|tool| tool.annotations).unwrap_or_default();
        self.call.arrive(|| Arrival::new("null".into(), annotations, self.trust));
    }

    /// The record of this call, in the given stage.
    pub fn record(&self, stage: Stage) -> Option<Record> {
        let proposal = self.call.proposal(self.call.state().arrival.clone()?);
        let approval_ms = self.engine().0.limits.approval_ms;
        let mut record = Record::new(proposal, self.call.call_id.clone(), self.repairs.clone(), stage, approval_ms);
        record.transaction = self.participant.as_ref().map(|participant| participant.transaction_id());
        Some(record)
    }

    async fn journal_refusal(&self, result: &Arc<CallResult>) {
        let engine = self.engine();
        if let Some(record) = self.record(Stage::Done { result: result.clone() })
            && let Err(error) = engine.admit(record, JoinKeys::default()).await
        {
            engine
                .0
                .listeners
                .warn("TOOLBAY_STORE", format!("Call {} is missing from the journal: {error}", result.id));
        }
    }
}

impl Drop for Trip {
    /// A caller that drops the future has given up on the call.
    fn drop(&mut self) {
        if !self.concluded {
            self.announce_if_refused();
            let result = self.engine().failed(&self.subject(), Outcome::Cancelled);
            self.conclude(Arc::new(result));
            if let Some(participant) = self.take_participant() {
                participant.start_rollback();
            }
        }
    }
}

/// Resolves when the signal fires, and never if there is none.
pub(crate) async fn aborted(signal: Option<&CancellationToken>) {
    match signal {
        Some(signal) => signal.cancelled().await,
        None => pending().await,
    }
}
