//! A call that this engine is working on, or has lately finished. The pipeline, the executor and watchers share it.

mod details;
mod finished;
mod tool;

use std::{
    mem::replace,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use self::finished::FinishedCall;
use super::event_log::EventLog;
use crate::{
    Annotations, CallResult, Emission, Event, EventType, Id, Identity, Outcome, Text, Trust,
    engine::Services,
    hooks::{HeldFor, Proposal},
    model::Usage,
    pipeline::StartedTool,
    transaction::Participant,
};

pub(crate) struct LiveCall {
    pub id: Id,
    pub call_id: Option<String>,
    pub name: Text,
    pub identity: Identity,
    pub nesting: Nesting,
    services: Arc<Services>,
    /// Whether the phase is past [`Phase::Open`], for those who don't hold the lock.
    over: AtomicBool,
    read_untrusted: AtomicBool,
    changed: Notify,
    state: Mutex<State>,
}

/// A call's part in a script. See [`Proposal`].
#[derive(Clone, Copy)]
pub(crate) struct Nesting {
    pub parent_id: Option<Id>,
    pub is_script: bool,
}

impl Nesting {
    pub const NONE: Self = Self { parent_id: None, is_script: false };
}

#[derive(Default)]
pub(crate) struct State {
    phase: Phase,
    /// Set when `tool_call` fires.
    pub input: Option<ValidatedInput>,
    pub events: EventLog,
    history: details::History,
    activity: Activity,
    transaction: OwnTransaction,
    /// How many requests the tool has made of the model, and what they cost.
    model_use: (usize, Option<Box<Usage>>),
    /// Whether anyone has ever waited in [`LiveCall::until`].
    is_watched: bool,
}

/// A call only moves down this list.
enum Phase {
    /// The pipeline waits on every call, so it has a plain waker and is spared the cost of a `Notify`.
    Open {
        deadline: Deadline,
        pipeline: Option<Waker>,
        execution: Option<Execution>,
    },
    /// The first cause of its end has come, and its result is being built.
    Ended {
        ending: Ending,
        execution: Option<Execution>,
    },
    Complete(Completion),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Open { deadline: Deadline::None, pipeline: None, execution: None }
    }
}

#[derive(PartialEq)]
enum Deadline {
    None,
    At(Instant),
    Passed,
}

/// What a call has once its tool has started.
struct Execution {
    started: Arc<StartedTool>,
    /// The last partial result, and its event's number.
    latest: Option<Box<(u64, Outcome)>>,
    /// The last that `onToolResult` has passed.
    reviewed: Option<Box<(u64, Outcome)>>,
    /// The `running` result that was last built, and the number of the partial result that it shows.
    interim: Option<(Option<u64>, Arc<CallResult>)>,
}

/// Whether a call's tool is at work, which it may still be after the call is over.
#[derive(Default, PartialEq)]
enum Activity {
    #[default]
    Stopped,
    /// Until its executor drops the `Run`.
    Running,
    /// Until its host says that it has stopped.
    Detached,
}

/// What is to become of the call's work in a transaction.
#[derive(Default)]
enum OwnTransaction {
    #[default]
    None,
    /// A lone call's tool has begun one, which the pipeline has yet to take.
    Begun(Arc<Participant>),
    /// The call has failed. This fires once its undos have run.
    Undoing(CancellationToken),
}

/// What is known of a call once its arguments have been validated.
#[derive(Clone)]
pub(crate) struct ValidatedInput {
    pub input: Text,
    annotations: Annotations,
    trust: Trust,
    held_for: Vec<HeldFor>,
}

impl ValidatedInput {
    pub fn new(input: Text, annotations: Annotations, trust: Trust) -> Self {
        Self { input, annotations, trust, held_for: Vec::new() }
    }
}

pub(crate) struct Ending {
    pub outcome: Outcome,
    /// Whether the tool itself ended the call, so that its executor needn't be told.
    pub by_tool: bool,
}

/// How this engine's work on a call ended.
pub(crate) enum Completion {
    Done(Arc<CallResult>),
    /// It went to the store, to wait or to join another.
    Stored,
}

/// What a call's current result is built from.
pub(crate) enum Snapshot {
    NotStarted,
    /// With the last partial result, and its event's number.
    Running(Arc<StartedTool>, Option<Box<(u64, Outcome)>>),
    Built(Arc<CallResult>),
}

impl State {
    pub fn completion(&self) -> Option<&Completion> {
        if let Phase::Complete(completion) = &self.phase { Some(completion) } else { None }
    }

    pub fn is_in_background(&self) -> bool {
        self.events.is_in_background()
    }

    fn is_at_deadline(&self) -> bool {
        /// Other timers count whole milliseconds, and may fire a little early.
        const SLACK: Duration = Duration::from_millis(5);
        match self.phase {
            Phase::Open { deadline: Deadline::At(at), .. } => at <= Instant::now() + SLACK,
            Phase::Open { deadline: Deadline::Passed, .. } => true,
            _ => false,
        }
    }

    fn execution(&mut self) -> Option<&mut Execution> {
        match &mut self.phase {
            Phase::Open { execution, .. } | Phase::Ended { execution, .. } => execution.as_mut(),
            Phase::Complete(_) => None,
        }
    }
}

impl LiveCall {
    pub fn new(
        id: Id,
        call_id: Option<String>,
        name: Text,
        identity: Identity,
        nesting: Nesting,
        services: &Arc<Services>,
    ) -> Arc<Self> {
        let (services, over, changed, state) =
            (services.clone(), AtomicBool::new(false), Notify::new(), Mutex::default());
        Arc::new(Self {
            id,
            call_id,
            name,
            identity,
            nesting,
            services,
            over,
            read_untrusted: AtomicBool::new(false),
            changed,
            state,
        })
    }

    /// A call that has been validated before, so that `tool_call` doesn't fire for it here.
    pub fn announced(shown: Proposal, call_id: Option<String>, services: &Arc<Services>) -> Arc<Self> {
        let Proposal { id, name, input, annotations, trust, identity, held_for, parent_id, is_script } = shown;
        let call = Self::new(id, call_id, name, identity, Nesting { parent_id, is_script }, services);
        call.state().input = Some(ValidatedInput { input, annotations, trust, held_for });
        call
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, gives listeners the events that this publishes, and wakes all who wait on it.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let waker = if let Phase::Open { pipeline, .. } = &mut state.phase { pipeline.take() } else { None };
        let answer = change(&mut state);
        for emission in state.events.take_unannounced() {
            self.services.listeners.emit(EventType::ToolEvent, || self.event(emission.clone()));
        }
        let (in_background, is_watched) = (state.is_in_background(), state.is_watched);
        let waker = match &mut state.phase {
            // The pipeline has nothing to do yet.
            Phase::Open { deadline, pipeline, .. } if *deadline != Deadline::Passed && !in_background => {
                replace(pipeline, waker)
            }
            _ => waker,
        };
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        if is_watched {
            self.changed.notify_waiters();
        }
        answer
    }

    /// Waits until `found` finds something.
    pub async fn until<T>(&self, mut found: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state.lock();
                if let Some(answer) = found(&mut state) {
                    return answer;
                }
                state.is_watched = true;
            }
            changed.await;
        }
    }

    /// The pipeline's wait: ready once the call is over or `enough` holds. It ends a call whose deadline has passed.
    pub fn poll_over_or(&self, enough: fn(&State) -> bool, context: &Context<'_>) -> Poll<()> {
        let mut state = self.state.lock();
        let is_enough = enough(&state);
        match &mut state.phase {
            Phase::Open { deadline: Deadline::Passed, .. } if !is_enough => {
                drop(state);
                self.interrupt(Outcome::Timeout);
            }
            Phase::Open { pipeline, .. } if !is_enough => {
                pipeline.get_or_insert_with(|| Waker::noop().clone()).clone_from(context.waker());
                return Poll::Pending;
            }
            _ => {}
        }
        Poll::Ready(())
    }

    pub fn set_deadline(&self, at: Instant) {
        if let Phase::Open { deadline, .. } = &mut self.state.lock().phase {
            *deadline = Deadline::At(at);
        }
    }

    pub fn clear_deadline(&self) {
        if let Phase::Open { deadline, .. } = &mut self.state.lock().phase {
            *deadline = Deadline::None;
        }
    }

    /// Wakes the pipeline if the deadline has passed. Otherwise gives the deadline.
    pub fn check_deadline(&self, now: Instant) -> Option<Instant> {
        if self.is_over() {
            return None;
        }
        self.change(|state| {
            let Phase::Open { deadline, .. } = &mut state.phase else { return None };
            let Deadline::At(at) = *deadline else { return None };
            if at <= now {
                *deadline = Deadline::Passed;
            }
            (at > now).then_some(at)
        })
    }

    pub fn proposal(&self, ValidatedInput { input, annotations, trust, held_for }: ValidatedInput) -> Proposal {
        let (name, identity) = (self.name.clone(), self.identity.clone());
        let Nesting { parent_id, is_script } = self.nesting;
        Proposal { id: self.id, name, input, annotations, trust, identity, held_for, parent_id, is_script }
    }

    pub fn event(&self, emission: Emission) -> Event {
        Event::Emitted { id: self.id, name: self.name.clone(), parent_id: self.nesting.parent_id, emission }
    }

    /// The call as hooks are shown it, once it has been announced.
    pub fn shown(&self) -> Option<Proposal> {
        self.state.lock().input.clone().map(|input| self.proposal(input))
    }

    /// Fires `tool_call`, unless it has fired.
    pub fn announce(&self, input: &ValidatedInput) {
        self.change(|state| {
            if state.input.is_none() {
                state.input = Some(input.clone());
                self.services.listeners.emit(EventType::ToolCall, || Event::Call(self.proposal(input.clone())));
            }
        });
    }

    pub fn is_recorded(&self) -> bool {
        self.state.lock().events.is_recorded()
    }

    pub fn note_started(&self, started: StartedTool) {
        let state = &mut *self.state.lock();
        state.activity = Activity::Running;
        if let Phase::Open { execution, .. } | Phase::Ended { execution, .. } = &mut state.phase {
            *execution = Some(Execution { started: Arc::new(started), latest: None, reviewed: None, interim: None });
        }
    }

    pub fn started_tool(&self) -> Option<Arc<StartedTool>> {
        self.state.lock().execution().map(|execution| execution.started.clone())
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut state = self.state.lock();
        if let Some(Completion::Done(result)) = state.completion() {
            return Snapshot::Built(result.clone());
        }
        let Some(Execution { started, latest, reviewed, interim }) = state.execution() else {
            return Snapshot::NotStarted;
        };
        let latest = if started.has_result_hooks { reviewed } else { latest };
        match interim {
            Some((seq, result)) if *seq == latest.as_ref().map(|latest| latest.0) => Snapshot::Built(result.clone()),
            _ => Snapshot::Running(started.clone(), latest.clone()),
        }
    }

    /// Keeps the `running` result that shows the partial result `seq`, so that it is built only once.
    pub fn keep_interim(&self, seq: Option<u64>, result: Arc<CallResult>) {
        if let Some(execution) = self.state.lock().execution() {
            execution.interim = Some((seq, result));
        }
    }

    /// Ends the call from outside.
    pub fn interrupt(&self, outcome: Outcome) {
        self.change(|state| self.end(state, Ending { outcome, by_tool: false }));
    }

    /// Only the first cause counts. Gives the number of the result's event, if this is it.
    fn end(&self, state: &mut State, ending: Ending) -> Option<u64> {
        let Phase::Open { execution, .. } = &mut state.phase else { return None };
        if !ending.by_tool {
            state.events.publish_unchecked();
        }
        state.phase = Phase::Ended { ending, execution: execution.take() };
        self.over.store(true, Ordering::Release);
        Some(state.events.next_seq())
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }

    pub async fn over(&self) {
        self.until(|_| self.is_over().then_some(())).await;
    }

    /// Why the call is over. Once that has been taken, it reads as cancelled.
    pub fn take_ending(&self) -> Ending {
        let cancelled = Ending { outcome: Outcome::Cancelled, by_tool: false };
        if let Phase::Ended { ending, .. } = &mut self.state.lock().phase {
            replace(ending, cancelled)
        } else {
            cancelled
        }
    }

    /// Ends this engine's work on the call. A result fires `tool_result`. Says about how many bytes the call still holds.
    pub fn complete(&self, completion: Completion) -> usize {
        self.change(|state| {
            self.over.store(true, Ordering::Release);
            let mut bytes = state.events.bytes() + state.input.as_ref().map_or(0, |validated| validated.input.len());
            if let Completion::Done(result) = &completion {
                state.note_end();
                let event = || Event::Result {
                    seq: state.events.next_seq(),
                    result: result.clone(),
                    details: self.details(state),
                };
                self.services.listeners.emit(EventType::ToolResult, event);
                bytes += result.weight();
            }
            state.phase = Phase::Complete(completion);
            bytes
        })
    }

    /// Waits until the call is complete. `None` if it went to the store.
    pub async fn completion(&self) -> Option<Arc<CallResult>> {
        let result = |completion: &Completion| match completion {
            Completion::Done(result) => Some(result.clone()),
            Completion::Stored => None,
        };
        self.until(|state| state.completion().map(result)).await
    }

    /// Interrupts the call, and waits as [`LiveCall::completion`] does.
    pub async fn cancel(&self) -> Option<Arc<CallResult>> {
        self.interrupt(Outcome::Cancelled);
        self.completion().await
    }
}
