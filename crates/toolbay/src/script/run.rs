//! One run of a script, from its start or its journal to where it stops.

use std::{
    collections::{BTreeSet, HashSet, VecDeque},
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{
    ScriptEngine, ScriptInstance, Terms,
    guest::{self, Setup},
    inner::{Parent, Progress},
    journal::{Ended, Entry, Fault, Journal, Made},
    media::Placeholders,
    replay::{History, diverged},
    report::{Logs, Place},
    time_limit::TimeLimit,
};
use crate::{
    Body, CallOptions, Code, Error, Limits, Result, Status, Text, Trust,
    clock::{duration, now_ms, sleep_or_never},
    pipeline::CallGuard,
    store::Record,
};

const MOST_AT_ONCE: usize = 32;
/// How often a script that is still at work looks whether its waiting calls have been decided.
const RECHECK: Duration = Duration::from_millis(250);
/// A script whose timers fire this often and make no call, while its calls are parked, only waits for those.
const MOST_IDLE_TIMERS: usize = 10;

/// Why a run stops.
pub(super) enum Stop {
    Returned,
    /// Nothing can go on until one of its calls is decided.
    Waiting,
    /// It can't go on until its `unknown` calls are resolved.
    Unknown,
    Failed(Fault),
    /// The store failed, or another process took the script over. A later run can go on.
    Interrupted(Error),
    /// It repeats this script, and has called nothing.
    Repeats(Box<Record>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(Fault { status: Status::Error, error, line: None })
    }
}

pub(super) struct Call {
    pub made: Made,
    /// Its name and input, until it has ended.
    pub request: Option<(String, Text)>,
    /// Whether the store may have a record of it.
    pub may_exist: bool,
    pub ended: Option<Ended>,
    pub is_delivered: bool,
}

pub(crate) struct ScriptRun<'a> {
    pub(super) guard: &'a mut CallGuard,
    pub(super) parent: Arc<Parent>,
    pub(super) terms: Terms,
    /// By their numbers. One that the guest hasn't been given the result of is in one of the next four.
    pub(super) calls: Vec<Call>,
    pub(super) queued: VecDeque<usize>,
    pub(super) running: FuturesUnordered<BoxFuture<'static, (usize, Result<Progress>)>>,
    pub(super) waiting: BTreeSet<usize>,
    pub(super) undelivered: VecDeque<usize>,
    pub(super) logs: Logs,
    /// The parts that the guest has been given.
    pub(super) media: Placeholders,
    pub(super) returned: Option<Body>,
    pub(super) wake_at: Option<u64>,
    pub(super) timer_line: Option<u32>,
    /// How many of its latest steps had no result to give, and made no call.
    pub(super) idle_timers: usize,
    /// The guest's clock.
    pub(super) now: u64,
    pub(super) journal_bytes: usize,
}

impl<'a> ScriptRun<'a> {
    pub fn new(guard: &'a mut CallGuard, options: &CallOptions) -> Self {
        let (call, pipeline) = (guard.call(), guard.pipeline());
        let (terms, interrupted) = (guard.script.as_deref().cloned().unwrap_or_default(), CancellationToken::new());
        let (identity, signal) = (call.identity.clone(), Some(interrupted.clone()));
        let parent = Arc::new(Parent {
            id: call.id,
            pipeline: pipeline.with_tools(pipeline.tools.for_script(&terms)),
            options: CallOptions {
                identity,
                signal,
                on_tool_call: options.hook_for_inner_calls().cloned(),
                place: None,
                ..options.clone()
            },
            journal: Journal::new(&pipeline.services, call.id, call.identity.tenant()),
            time_limit: TimeLimit::new(guard.tool().and_then(|tool| tool.timeout)),
            claim: guard.claim().map_or_else(OnceLock::new, |claim| claim.writer().into()),
            transaction: OnceLock::new(),
            failed: interrupted.child_token(),
            interrupted,
        });
        call.clear_deadline();
        Self {
            guard,
            parent,
            terms,
            calls: Vec::new(),
            queued: VecDeque::new(),
            running: FuturesUnordered::new(),
            waiting: BTreeSet::new(),
            undelivered: VecDeque::new(),
            logs: Logs::default(),
            media: Placeholders::default(),
            returned: None,
            wake_at: None,
            timer_line: None,
            idle_timers: 0,
            now: 0,
            journal_bytes: 0,
        }
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.parent.pipeline.services.limits
    }

    /// Replays the journal, and takes the script on from there. It only ever stops with an `Err`.
    pub(super) async fn run(&mut self, engine: &dyn ScriptEngine, input: &str, history: History) -> Result<(), Stop> {
        let code = self.read_code(input)?;
        // Loading the engine takes none of the script's time, and nor does a replay.
        tokio::select! {
            biased;
            ready = engine.ready() => ready.map_err(|error| self.engine_failed(error))?,
            () = self.guard.until_over_or(|_| false) => return Err(self.cancelled()),
        }
        self.parent.time_limit.restart_from(Duration::ZERO);
        let guest = self.unless_stopped(engine.instantiate(), Duration::ZERO).await?;
        let mut guest = guest.map_err(|error| self.engine_failed(error))?;
        let guest = &mut *guest;
        match history.setup.as_ref().filter(|_| !history.steps.is_empty()) {
            Some(setup) => {
                self.replay(guest, setup, &code, &history.steps).await?;
                self.parent.time_limit.restart_from(history.spent);
            }
            None => {
                let setup = Setup::new(self.limits());
                self.parent.journal.push(Entry::Began(setup.clone()));
                self.now = now_ms();
                self.step(guest, setup.first_step(self.now, &code), None).await?;
            }
        }
        loop {
            self.go_on(guest).await?;
        }
    }

    /// The fault is this process's, so a script that has made calls is left for another to continue.
    fn engine_failed(&self, error: Error) -> Stop {
        if self.calls.is_empty() { error.into() } else { Stop::Interrupted(error) }
    }

    fn read_code(&self, input: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Input {
            code: String,
        }
        let Input { code } =
            serde_json::from_str(input).map_err(|it| Error::new(Code::InvalidInput, it.to_string()))?;
        let limit = self.limits().script_bytes;
        if code.len() > limit && self.calls.is_empty() {
            return Err(Error::limit("The script is too long", "limits.scriptBytes", limit));
        }
        Ok(code)
    }

    /// Does the next thing that can be done, or waits until there is one.
    async fn go_on(&mut self, guest: &mut dyn ScriptInstance) -> Result<(), Stop> {
        self.check_live()?;
        if let Some(number) = self.undelivered.pop_front() {
            return self.deliver(guest, number).await;
        }
        self.start_calls().await?;
        let is_idle = self.running.is_empty();
        if is_idle && self.waiting.is_empty() && self.returned.is_some() {
            return Err(Stop::Returned);
        }
        if is_idle && self.requeue_decided().await? {
            return Ok(());
        }
        if is_idle && !self.waiting.is_empty() && self.idle_timers >= MOST_IDLE_TIMERS {
            self.wake_at = None;
        }
        let timer = self.wake_at.and_then(|at| duration(at.saturating_sub(now_ms())));
        if is_idle && !self.waiting.is_empty() {
            let left = self.parent.time_limit.left();
            if self.returned.is_some() || timer.is_none_or(|timer| left.is_some_and(|left| timer >= left)) {
                return Err(Stop::Waiting);
            }
        } else if is_idle && timer.is_none() {
            return Err(Error::new(Code::ToolError, "The script awaits a promise that never settles.").into());
        }

        let pause = timer.map(|timer| if self.waiting.is_empty() { timer } else { timer.min(RECHECK) });
        // A timer that is due goes first, or calls that keep ending at once would starve it.
        if timer != Some(Duration::ZERO) || self.now >= now_ms() {
            tokio::select! {
                biased;
                Some((number, progress)) = self.running.next() => return self.note_progress(number, progress),
                () = sleep_or_never(pause) => {}
                () = self.guard.until_over_or(|_| false) => return Err(self.cancelled()),
                () = self.parent.time_limit.until_up() => return Err(self.timed_out()),
            }
        } else if let Some((number, progress)) = self.running.next().now_or_never().flatten() {
            self.note_progress(number, progress)?;
        }
        if self.wake_at.is_some_and(|at| at <= now_ms()) {
            self.now = self.now.max(now_ms());
            self.step(guest, guest::timer_step(self.now), None).await?;
        }
        Ok(())
    }

    async fn start_calls(&mut self) -> Result<(), Stop> {
        if self.queued.is_empty() {
            return Ok(());
        }
        if self.guard.claim().is_none() {
            Box::pin(self.record()).await?;
        }
        if self.terms.atomic && self.parent.transaction.get().is_none() {
            Box::pin(self.begin_transaction()).await?;
        }
        let most = if self.terms.atomic { usize::from(self.waiting.is_empty()) } else { MOST_AT_ONCE };
        let trust = if self.guard.call().has_read_untrusted() { Trust::Untrusted } else { self.guard.trust };
        while self.running.len() < most
            && let Some(number) = self.queued.pop_front()
        {
            let call = &self.calls[number];
            let request = call.request.clone().ok_or_else(|| diverged(call.made.line))?;
            let progress = self.parent.clone().call(number, request, trust, call.may_exist);
            self.running.push(progress.map(move |progress| (number, progress)).boxed());
        }
        Ok(())
    }

    /// A script is recorded before its first call, so one that makes none never touches the store.
    async fn record(&mut self) -> Result<(), Stop> {
        if let Some(original) = self.guard.record_script().await? {
            return Err(Stop::Repeats(Box::new(original)));
        }
        if let Some(claim) = self.guard.claim() {
            self.parent.claim.get_or_init(|| claim.writer());
        }
        self.guard.note_started();
        Ok(())
    }

    /// Whether any waiting call has been decided. Those are queued again, ahead of the calls that have yet to be made.
    async fn requeue_decided(&mut self) -> Result<bool, Stop> {
        let ids = self.waiting.iter().map(|number| self.parent.id.child(*number)).collect();
        let decided = self.parent.pipeline.calls.records.decided(ids).await.map_err(Stop::Interrupted)?;
        let ids: HashSet<_> = decided.into_iter().map(|(id, _)| id).collect();
        let decided: Vec<_> =
            self.waiting.iter().copied().filter(|it| ids.contains(&self.parent.id.child(*it))).collect();
        for number in decided.iter().rev() {
            self.waiting.remove(number);
            self.queued.push_front(*number);
        }
        Ok(!decided.is_empty())
    }

    pub(super) fn note_progress(&mut self, number: usize, progress: Result<Progress>) -> Result<(), Stop> {
        let call = &mut self.calls[number];
        call.may_exist = !matches!(progress, Ok(Progress::NotMade));
        let ended = match progress.map_err(Stop::Interrupted)? {
            Progress::NotMade => return Ok(()),
            Progress::Waiting => {
                self.waiting.insert(number);
                return Ok(());
            }
            Progress::Ended(ended) => *ended,
        };
        // Its record stays the authority, so that a later run sees how it was resolved.
        if ended.status == Status::Unknown {
            self.keep(ended);
            return Ok(());
        }
        let journalled = self.journal(Entry::Ended(ended.clone()));
        if journalled.is_err() {
            self.keep(Ended { value: None, media: Vec::new(), ..ended });
        } else {
            self.keep(ended);
        }
        journalled
    }

    pub(super) fn keep(&mut self, ended: Ended) {
        if ended.trust == Trust::Untrusted {
            self.guard.call().note_untrusted_read();
        }
        if let Some(usage) = &ended.usage {
            self.guard.call().add_usage(**usage);
        }
        self.undelivered.push_back(ended.call);
        let call = &mut self.calls[ended.call];
        (call.request, call.may_exist) = (None, ended.is_recorded);
        call.ended = Some(ended);
    }

    pub(super) async fn unless_stopped<T>(
        &mut self,
        work: impl Future<Output = T>,
        grace: Duration,
    ) -> Result<T, Stop> {
        self.check_live()?;
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.guard.until_over_or(|_| false) => Err(self.cancelled()),
            () = self.parent.time_limit.until_over_by(grace) => Err(self.timed_out()),
        }
    }

    fn check_live(&self) -> Result<(), Stop> {
        if self.guard.check_live().is_err() || self.parent.pipeline.services.shutdown.halted.is_cancelled() {
            return Err(self.cancelled());
        }
        if self.parent.time_limit.is_up() { Err(self.timed_out()) } else { Ok(()) }
    }

    pub(super) fn cancelled(&self) -> Stop {
        Stop::Failed(Fault::cancelled(self.place()))
    }

    fn timed_out(&self) -> Stop {
        Stop::Failed(Fault::timed_out(self.parent.time_limit.limit, self.place()))
    }

    pub(super) fn place(&self) -> Place<'_> {
        let open = self.calls.iter().find(|call| call.ended.is_none()).map(|call| Place::Awaiting(&call.made));
        let last = self.calls.last().map_or(Place::Start, |call| Place::After(&call.made));
        open.or(self.timer_line.map(Place::Sleeping)).unwrap_or(last)
    }
}
