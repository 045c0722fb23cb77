//! Recovery that nobody has to ask for: failed undos and effects, and what a crash left, are tried until they work.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, RwLock},
    time::{sleep, timeout},
};

use super::{Recovery, lease::Attempts};
use crate::{
    Id, Result, TransactionId,
    engine::Busy,
    engine::{Engine, Shared},
    store::{Sweep, Unfinished, WaitingEffect},
};

/// Comes before each look at the store, so that a failure is not tried again at once.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Other processes say nothing when they die, so a shared store is looked at four times a lease, or this often.
const SLOWEST_POLL: Duration = Duration::from_secs(15);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const PAGE: usize = 256;
/// How many attempts are waited for at once.
const AT_ONCE: usize = 8;
/// After this long an attempt goes on by itself, so that a handler that hangs doesn't hold up the rest.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Background {
    has_started: AtomicBool,
    /// Whether the app has made a whole round since the last look, which then can wait.
    pub was_swept: AtomicBool,
    woken: Arc<Notify>,
    /// Read-locked by each attempt.
    attempts: Arc<RwLock<()>>,
    /// The transactions that this engine holds. It doesn't take one from itself, even if the lease has run out.
    pub held: Mutex<HashSet<TransactionId>>,
}

impl Background {
    /// Says that this engine has let go of a transaction that may still owe something.
    pub fn wake(&self) {
        self.woken.notify_one();
    }

    /// Waits for the attempts under way, whose leases would hide their transactions from the caller.
    pub async fn finish_attempts(&self) {
        drop(self.attempts.write().await);
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.wake();
    }
}

/// When a transaction is next tried.
#[derive(Clone, Copy)]
struct Backoff {
    pause: Duration,
    due: Instant,
}

impl Backoff {
    fn after(last: Option<Self>) -> Self {
        let pause = (last.map_or(SHORTEST_PAUSE, |last| last.pause) * 2).min(LONGEST_BACKOFF);
        Self { pause, due: Instant::now() + pause }
    }
}

type Schedule = HashMap<TransactionId, Backoff>;

impl Engine {
    pub(crate) fn is_recovering(&self) -> bool {
        self.0.transactions.background.has_started.load(Relaxed)
    }

    /// Starts recovery in the background, unless it has been started.
    pub(crate) fn start_recovery(&self) {
        let transactions = &self.0.transactions;
        if !self.is_recovering() && !transactions.background.has_started.swap(true, Relaxed) {
            let recovering = keep_recovering(Arc::downgrade(&self.0), transactions.background.woken.clone());
            tokio::spawn(transactions.stopped.clone().run_until_cancelled_owned(recovering));
        }
    }

    /// Tries each transaction that is due. Gives when to come back to each of those that it found.
    async fn recover_due(&self, schedule: &Schedule) -> Result<Schedule> {
        let (mut next, mut after) = (Schedule::new(), None);
        loop {
            self.0.shutdown.check_open()?;
            let page = self.0.store.unfinished(after, PAGE).await?;
            self.0.warn_of_damaged_rows();
            after = page.last().map(|last| last.transaction).filter(|_| page.len() == PAGE);
            let attempts = stream::iter(page).map(|left| self.attempt_if_due(left, schedule));
            next.extend(attempts.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten());
            if after.is_none() {
                return Ok(next);
            }
        }
    }

    /// `None` for a transaction that this engine can do nothing for.
    async fn attempt_if_due(&self, mut left: Unfinished, schedule: &Schedule) -> Option<(TransactionId, Backoff)> {
        let (id, background) = (left.transaction, &self.0.transactions.background);
        let owes_nothing = left.undo_kinds.is_empty() && left.effects.is_empty();
        left.effects.retain(|effect| self.may_send(effect, id));
        let can_help = owes_nothing || !left.effects.is_empty() || left.undo_kinds.iter().any(|it| self.can_undo(it));
        if !can_help || background.held.lock().contains(&id) {
            return None;
        }
        let last = schedule.get(&id).copied();
        if let Some(waiting) = last.filter(|last| last.due > Instant::now()) {
            return Some((id, waiting));
        }
        let (engine, attempting) = (self.clone(), background.attempts.clone().read_owned().await);
        let attempt = tokio::spawn(self.0.transactions.stopped.clone().run_until_cancelled_owned(async move {
            let _or_next_time = engine.attempt(&left, Attempts::One { warns: last.is_none() }).await;
            drop(attempting);
        }));
        let _or_it_goes_on = timeout(LONGEST_WAIT, attempt).await;
        Some((id, Backoff::after(last)))
    }

    async fn attempt(&self, wanted: &Unfinished, attempts: Attempts) -> Result<()> {
        let _busy = Busy::new(&self.0.services);
        self.0.shutdown.check_open()?;
        let (sweep, claim) = (Sweep { only: Some(wanted.transaction), ..Sweep::default() }, Id::random());
        let taken = self.0.store.take_over(sweep, claim, self.0.limits.lease_ms).await?;
        self.0.warn_of_damaged_rows();
        if let Some(mut left) = taken {
            let sendable: HashSet<_> = wanted.effects.iter().map(|effect| (&effect.channel, &effect.key)).collect();
            left.effects.retain(|effect| sendable.contains(&(&effect.channel, &effect.key)));
            left.undos.retain(|undo| self.can_undo(&undo.kind));
            self.work_off(left, claim, attempts, &mut Recovery::default()).await;
        }
        Ok(())
    }

    fn can_undo(&self, kind: &str) -> bool {
        self.0.undoer.as_ref().is_some_and(|undoer| undoer.knows(kind))
    }

    /// Whether an old effect should still leave is for the app to say.
    fn may_send(&self, WaitingEffect { channel, key, age_ms }: &WaitingEffect, transaction: TransactionId) -> bool {
        if *age_ms > self.0.limits.keep_records_ms {
            let message = format!(
                "The effect {key:?} on {channel:?} of {transaction} is older than limits.keepRecordsMs, so it waits in \
                 the outbox. Send it with outbox.retry(), or drop it with outbox.discard()."
            );
            self.0.listeners.warn_once("TOOLBAY_OUTBOX", message);
            return false;
        }
        self.0.dispatcher.as_ref().is_some_and(|dispatcher| dispatcher.knows(channel))
    }
}

/// Holds the engine only while it works, so that an idle one can be dropped.
async fn keep_recovering(engine: Weak<Shared>, woken: Arc<Notify>) {
    let mut schedule = Schedule::new();
    loop {
        sleep(SHORTEST_PAUSE).await;
        let Some(engine) = engine.upgrade().map(|shared| Engine(shared, None)) else { return };
        if engine.0.transactions.background.was_swept.swap(false, Relaxed) {
            continue;
        }
        // A store that is away is tried again at the next look.
        let found = engine.recover_due(&schedule).await.unwrap_or_default();
        let poll = Duration::from_millis(engine.0.limits.lease_ms / 4).min(SLOWEST_POLL);
        let retries = found.values().map(|backoff| backoff.due.saturating_duration_since(Instant::now()));
        let pause = retries.chain(engine.0.store.is_durable().then_some(poll)).min();
        drop(engine);
        // One that wasn't found may only be held by another for now, so its backoff is kept for a while.
        schedule.retain(|_, backoff| backoff.due.elapsed() < LONGEST_BACKOFF);
        schedule.extend(found);
        match pause {
            Some(pause) => drop(timeout(pause.saturating_sub(SHORTEST_PAUSE), woken.notified()).await),
            None => woken.notified().await,
        }
    }
}
