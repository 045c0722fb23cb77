//! A call that this engine is working on, or has lately finished. Its road, its executor and its watchers share it.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
    time::Instant,
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{
    Annotations, CallResult, Emission, Error, Event, EventType, Failure, Id, Identity, Outcome, Output, Text, Trust,
    engine::Services,
    hooks::{HeldFor, Proposal},
    model::Usage,
    pipeline::{
        execute::Job,
        partial_results::{Queued, event_data, withheld},
    },
    transaction::Participant,
};

pub(crate) struct LiveCall {
    pub id: Id,
    pub call_id: Option<String>,
    pub name: Text,
    pub identity: Identity,
    services: Arc<Services>,
    /// Set once, under the lock, by the first terminal cause.
    over: AtomicBool,
    changed: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Set when `tool_call` fires.
    pub arrival: Option<Arrival>,
    /// Present while the tool is at work.
    pub job: Option<Arc<Job>>,
    /// Whether the store has it, and so may know better.
    pub recorded: bool,
    /// Whether it was parked on the way here.
    pub parked: bool,
    pub emissions: Vec<Emission>,
    /// The events that follow those. The first is a partial result which a schema library has yet to parse.
    pub queued: VecDeque<Queued>,
    /// How many of the emissions the store has.
    pub saved: usize,
    pub next_seq: u64,
    /// Whether listeners must not hear its emissions yet, as its session has to be marked untrusted first.
    pub withholds_events: bool,
    event_bytes: usize,
    /// The last partial result, and its event number.
    pub latest: Option<Box<(u64, Outcome)>>,
    /// The `running` result that was last made, and the partial result that it shows.
    pub interim: Option<(Option<u64>, Arc<CallResult>)>,
    pub in_background: bool,
    pub activity: Activity,
    /// For a call that failed in a transaction: fires once its undos have run.
    pub undone: Option<CancellationToken>,
    /// The transaction that a call outside any has been given, until the road takes it.
    pub own_participant: Option<Arc<Participant>>,
    /// How many requests the tool has made of the model, and what they cost.
    model_calls: usize,
    pub usage: Option<Box<Usage>>,
    /// The first terminal cause, until the road takes it.
    pub ending: Option<Ending>,
    pub fate: Option<Fate>,
    pub clock: Clock,
    /// Wakes the road, which waits on every call and so is spared the cost of a `Notify`.
    pub road: Option<Waker>,
    /// Whether anyone has ever waited in [`LiveCall::until`].
    watched: bool,
}

/// The time limit on the stretch of road that a call is on.
#[derive(Default)]
pub(crate) enum Clock {
    #[default]
    Stopped,
    Until(Instant),
    RanOut,
}

/// Whether a call's tool is at work, which it may still be after the call is over.
#[derive(Default, PartialEq)]
pub(crate) enum Activity {
    #[default]
    Stopped,
    /// Until its executor drops the `Run`.
    Running,
    /// Until its host says that it has stopped.
    Detached,
}

/// What was known of a call once its arguments had been judged.
#[derive(Clone)]
pub(crate) struct Arrival {
    pub input: Text,
    pub annotations: Annotations,
    pub trust: Trust,
    pub held_for: Vec<HeldFor>,
}

impl Arrival {
    pub fn new(input: Text, annotations: Annotations, trust: Trust) -> Self {
        Self { input, annotations, trust, held_for: Vec::new() }
    }
}

pub(crate) struct Ending {
    pub outcome: Outcome,
    /// Whether the tool itself ended the call, and so needs no telling.
    pub by_tool: bool,
}

/// How the engine's own work on a call ended.
#[derive(Clone)]
pub(crate) enum Fate {
    Done(Arc<CallResult>),
    /// It went to the store, to wait or to join another.
    Stored,
}

impl LiveCall {
    pub(crate) fn new(
        id: Id,
        call_id: Option<String>,
        name: Text,
        identity: Identity,
        services: Arc<Services>,
    ) -> Arc<Self> {
        let state = Mutex::new(State { next_seq: 1, ..State::default() });
        let (over, changed) = (AtomicBool::new(false), Notify::new());
        Arc::new(Self { id, call_id, name, identity, services, over, changed, state })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state and wakes all who wait on it.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let answer = change(&mut state);
        let concerns_road = self.is_over() || state.in_background || matches!(state.clock, Clock::RanOut);
        let (road, watched) = (state.road.take_if(|_| concerns_road), state.watched);
        drop(state);
        if let Some(road) = road {
            road.wake();
        }
        if watched {
            self.changed.notify_waiters();
        }
        answer
    }

    /// Tells the road if its time is up. Otherwise says when that will be.
    pub(crate) fn check_deadline(&self, now: Instant) -> Option<Instant> {
        if self.is_over() {
            return None;
        }
        self.change(|state| {
            let Clock::Until(at) = state.clock else { return None };
            if at <= now {
                state.clock = Clock::RanOut;
            }
            (at > now).then_some(at)
        })
    }

    /// Waits until `found` finds something.
    pub(crate) async fn until<T>(&self, mut found: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state.lock();
                if let Some(answer) = found(&mut state) {
                    return answer;
                }
                state.watched = true;
            }
            changed.await;
        }
    }

    pub(crate) fn proposal(&self, arrival: Arrival) -> Proposal {
        let Arrival { input, annotations, trust, held_for } = arrival;
        let (name, identity) = (self.name.clone(), self.identity.clone());
        Proposal { id: self.id, name, input, annotations, trust, identity, held_for }
    }

    /// Fires `tool_call`, unless it has fired.
    pub(crate) fn arrive(&self, arrival: impl FnOnce() -> Arrival) {
        self.change(|state| {
            if state.arrival.is_none() {
                let arrival = state.arrival.insert(arrival());
                self.services.listeners.emit(EventType::ToolCall, || Event::Call(self.proposal(arrival.clone())));
            }
        });
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }

    pub async fn over(&self) {
        self.until(|_| self.is_over().then_some(())).await;
    }

    pub(crate) async fn tool_has_stopped(&self) {
        self.until(|state| (state.activity == Activity::Stopped).then_some(())).await;
    }

    pub fn detach_tool(&self) {
        self.state.lock().activity = Activity::Detached;
    }

    /// The executor has dropped its `Run`.
    pub fn note_run_dropped(&self) {
        if self.state.lock().activity == Activity::Running {
            self.note_tool_stopped();
        }
    }

    pub(crate) fn note_tool_stopped(&self) {
        self.change(|state| state.activity = Activity::Stopped);
    }

    /// Gives the call a transaction of its own, unless it is over.
    pub(crate) fn adopt_participant(&self, participant: Arc<Participant>) -> bool {
        let mut state = self.state.lock();
        state.own_participant = state.own_participant.take().or((!self.is_over()).then_some(participant));
        !self.is_over()
    }

    /// Counts a request to the model, and gives its number from 1.
    pub fn count_model_call(&self) -> usize {
        let mut state = self.state.lock();
        state.model_calls = state.model_calls.saturating_add(1);
        state.model_calls
    }

    pub fn add_usage(&self, usage: Usage) {
        self.state.lock().usage.get_or_insert_default().add(usage);
    }

    pub fn emit(&self, kind: &str, data: Text) -> Option<u64> {
        self.change(|state| self.push(state, kind, data, None))
    }

    /// Tells listeners of the emissions that were withheld, and of each later one as it comes.
    pub(crate) fn release_events(&self) {
        let state = &mut *self.state.lock();
        for emission in state.emissions.iter().filter(|_| state.withholds_events) {
            self.services.listeners.emit(EventType::ToolEvent, || self.event(emission.clone()));
        }
        state.withholds_events = false;
    }

    pub fn emit_result(&self, outcome: Outcome) -> Option<u64> {
        self.change(|state| self.push_result(state, outcome))
    }

    pub fn go_to_background(&self, outcome: Option<Outcome>) -> Option<u64> {
        self.change(|state| {
            let seq = match outcome {
                Some(outcome) => self.push_result(state, outcome)?,
                None => (!self.is_over()).then_some(state.next_seq - 1)?,
            };
            match state.queued.back_mut() {
                Some(last) => last.precedes_background = true,
                None => state.in_background = true,
            }
            Some(seq)
        })
    }

    pub fn finish(&self, outcome: Outcome) -> Option<u64> {
        self.change(|state| self.end(state, Ending { outcome, by_tool: true }))
    }

    pub fn finish_with_latest(&self, words: Option<String>) -> Option<u64> {
        self.change(|state| {
            let mut outcome = state.latest.clone().map_or_else(|| Outcome::Ok(Output::default()), |latest| latest.1);
            if let Outcome::Ok(Output { content, .. }) | Outcome::Error(Failure { content, .. }) = &mut outcome {
                *content = words.or(content.take());
            }
            self.end(state, Ending { outcome, by_tool: true })
        })
    }

    /// Ends the call from outside.
    pub(crate) fn interrupt(&self, outcome: Outcome) {
        self.change(|state| self.end(state, Ending { outcome, by_tool: false }));
    }

    /// Closes the engine's own work on the call. A result fires `tool_result`. Says about how much memory is left held.
    pub(crate) fn conclude(&self, fate: Fate) -> usize {
        self.change(|state| {
            self.over.store(true, Ordering::Release);
            (state.job, state.latest, state.interim, state.ending, state.road) = (None, None, None, None, None);
            if let Fate::Done(result) = &fate {
                self.services
                    .listeners
                    .emit(EventType::ToolResult, || Event::Result { seq: state.next_seq, result: result.clone() });
            }
            let result = if let Fate::Done(result) = &fate { result.weight() } else { 0 };
            state.fate = Some(fate);
            result + state.event_bytes + state.arrival.as_ref().map_or(0, |arrival| arrival.input.len())
        })
    }

    fn end(&self, state: &mut State, ending: Ending) -> Option<u64> {
        if self.over.swap(true, Ordering::AcqRel) {
            return None;
        }
        if !ending.by_tool {
            self.publish_queued(state, |_| true);
        }
        state.ending = Some(ending);
        Some(state.next_seq)
    }

    fn push(&self, state: &mut State, kind: &str, data: Text, unchecked: Option<Output>) -> Option<u64> {
        if self.is_over() {
            return None;
        }
        let emission = Emission { seq: state.next_seq, kind: kind.to_owned(), data };
        let weight = emission.weight();
        if !self.charge(state, weight) {
            return None;
        }
        state.next_seq += 1;
        if unchecked.is_none() && state.queued.is_empty() {
            self.publish(state, emission);
        } else {
            let emission = if unchecked.is_some() { Emission { data: withheld(), ..emission } } else { emission };
            state.queued.push_back(Queued { emission, unchecked, weight, precedes_background: false });
        }
        Some(state.next_seq - 1)
    }

    /// Counts bytes towards `limits.eventBytes`, or ends the call if they would pass it.
    fn charge(&self, state: &mut State, bytes: usize) -> bool {
        let fits = bytes <= self.services.limits.event_bytes - state.event_bytes;
        if fits {
            state.event_bytes += bytes;
        } else {
            let error =
                Error::limit("The tool emitted too much", "limits.eventBytes", self.services.limits.event_bytes);
            self.end(state, Ending { outcome: error.into(), by_tool: false });
        }
        fits
    }

    fn publish(&self, state: &mut State, emission: Emission) {
        if !state.withholds_events {
            self.services.listeners.emit(EventType::ToolEvent, || self.event(emission.clone()));
        }
        state.emissions.push(emission);
    }

    fn publish_queued(&self, state: &mut State, is_due: fn(&Queued) -> bool) {
        while let Some(queued) = state.queued.pop_front_if(|queued| is_due(queued)) {
            state.in_background |= queued.precedes_background;
            self.publish(state, queued.emission);
        }
    }

    /// Publishes the partial result that was being checked, as parsed if it passed, and what waited only for that.
    pub(crate) fn publish_checked(&self, parsed: Option<Text>) {
        self.change(|state| {
            if let Some((first, data)) = state.queued.front().zip(parsed) {
                let emission = Emission { data, ..first.emission.clone() };
                let growth = emission.weight().saturating_sub(first.weight);
                if self.charge(state, growth) {
                    state.queued[0].emission = emission;
                }
            }
            self.publish_queued(state, |queued| queued.unchecked.is_none());
        });
    }

    /// Publishes all that is queued, without the values of its partial results.
    pub(crate) fn publish_unchecked(&self) {
        self.change(|state| self.publish_queued(state, |_| true));
    }

    fn push_result(&self, state: &mut State, outcome: Outcome) -> Option<u64> {
        let envelope = |envelope: serde_json::Value| Text::from(envelope.to_string());
        let data = match &outcome {
            Outcome::Ok(output) => event_data(output),
            Outcome::Error(failure) => envelope(
                json!({ "status": "error", "error": { "code": failure.code, "message": crate::mask::text(&failure.thrown.message) } }),
            ),
            Outcome::Timeout => envelope(json!({ "status": "timeout" })),
            Outcome::Cancelled => envelope(json!({ "status": "cancelled" })),
            Outcome::Unknown(message) => {
                envelope(json!({ "status": "unknown", "message": crate::mask::text(message) }))
            }
        };
        let unchecked = match &outcome {
            Outcome::Ok(Output { body, original, .. }) if state.job.as_deref().is_some_and(Job::has_output_library) => {
                Some(Output { body: body.clone(), original: original.clone(), ..Output::default() })
            }
            _ => None,
        };
        let seq = self.push(state, "result", data, unchecked)?;
        state.latest = Some(Box::new((seq, outcome)));
        Some(seq)
    }

    pub(crate) fn event(&self, emission: Emission) -> Event {
        Event::Emitted { id: self.id, name: self.name.clone(), emission }
    }
}
