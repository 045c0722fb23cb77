//! Background recovery: failed undos and effects, and what a crash left, are tried with backoff until they work.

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
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Recovery, Transactions, lease::TransactionLease, retries::Attempts};
use crate::{
    Id, Result, TransactionId,
    engine::Busy,
    lease::Lease,
    store::{Ids, Sweep, Unfinished, WaitingEffect},
};

/// Comes before each poll of the store, so that a failure is not tried again at once.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Other processes say nothing when they die, so a shared store is polled four times a lease, and at least this often.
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
    /// Whether the app has called `recover` for all tenants since the last poll, in which case the next is skipped.
    pub was_swept: AtomicBool,
    woken: Arc<Notify>,
    /// Read-locked by each attempt.
    attempts: Arc<RwLock<()>>,
    /// The leases that this engine renews, by claim. It doesn't take over its own transaction, even if the lease has run out.
    pub renewals: Mutex<HashMap<Id, (TransactionId, Lease, DropGuard)>>,
    pub stopped: CancellationToken,
}

impl Background {
    /// Says that this engine has released a transaction that may still owe something.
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

impl Transactions {
    pub fn is_recovering(&self) -> bool {
        self.background.has_started.load(Relaxed)
    }

    /// Starts recovery in the background, unless it has been started.
    pub fn start_recovery(self: &Arc<Self>) {
        if !self.is_recovering() && !self.background.has_started.swap(true, Relaxed) {
            let recovering = keep_recovering(Arc::downgrade(self), self.background.woken.clone());
            tokio::spawn(self.stopped().clone().run_until_cancelled_owned(recovering));
        }
    }

    /// Tries each transaction that is due. Gives when to come back to each of those that it found.
    async fn recover_due(self: &Arc<Self>, schedule: &Schedule) -> Result<Schedule> {
        let (mut next, mut after) = (Schedule::new(), None);
        self.services.shutdown.check_open()?;
        self.write_due_notices().await?;
        loop {
            self.services.shutdown.check_open()?;
            let page = self.services.store.unfinished(after, PAGE).await?;
            self.services.warn_of_damaged_rows();
            after = page.last().map(|last| last.transaction).filter(|_| page.len() == PAGE);
            let attempts = stream::iter(page).map(|left| self.attempt_if_due(left, schedule));
            next.extend(attempts.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten());
            if after.is_none() {
                return Ok(next);
            }
        }
    }

    /// `None` for a transaction that this engine can do nothing for.
    async fn attempt_if_due(
        self: &Arc<Self>,
        mut left: Unfinished,
        schedule: &Schedule,
    ) -> Option<(TransactionId, Backoff)> {
        let (id, background) = (left.transaction, &self.background);
        let owes_nothing = left.undo_kinds.is_empty() && left.effects.is_empty();
        left.effects.retain(|effect| self.may_send(effect, id));
        let can_help =
            owes_nothing || !left.effects.is_empty() || left.undo_kinds.iter().any(|it| self.undoer_for(it).is_some());
        if !can_help || background.renewals.lock().values().any(|(held, lease, _)| *held == id && !lease.is_lost()) {
            return None;
        }
        let last = schedule.get(&id).copied();
        if let Some(waiting) = last.filter(|last| last.due > Instant::now()) {
            return Some((id, waiting));
        }
        let (this, attempting) = (self.clone(), background.attempts.clone().read_owned().await);
        let attempt = tokio::spawn(self.stopped().clone().run_until_cancelled_owned(async move {
            let _or_next_time = this.recover_sendable(&left, Attempts::One { warns: last.is_none() }).await;
            drop(attempting);
        }));
        let _or_it_goes_on = timeout(LONGEST_WAIT, attempt).await;
        Some((id, Backoff::after(last)))
    }

    async fn recover_sendable(&self, wanted: &Unfinished, attempts: Attempts) -> Result<()> {
        let _busy = Busy::new(&self.services);
        self.services.shutdown.check_open()?;
        let sweep = Sweep { ids: Ids::Only(wanted.transaction), ..Sweep::default() };
        if let Some((lease, mut taken)) = TransactionLease::take_over(self, sweep, attempts).await? {
            let sendable: HashSet<_> = wanted.effects.iter().map(|effect| (&effect.channel, &effect.key)).collect();
            taken.effects.retain(|effect| sendable.contains(&(&effect.channel, &effect.key)));
            taken.undos.retain(|undo| self.undoer_for(&undo.kind).is_some());
            self.recover_one(lease, taken, &mut Recovery::default()).await;
        }
        Ok(())
    }

    /// An old effect is not sent, since only the app knows whether it still should be.
    fn may_send(&self, WaitingEffect { channel, key, age_ms }: &WaitingEffect, transaction: TransactionId) -> bool {
        if *age_ms > self.services.limits.keep_records_ms {
            let message = format!(
                "The effect {key:?} on {channel:?} of {transaction} is older than limits.keepRecordsMs, so it waits in \
                 the outbox. Send it with outbox.retry(), or drop it with outbox.discard()."
            );
            self.services.listeners.warn_once("TOOLBAY_OUTBOX", message);
            return false;
        }
        self.dispatcher_for(channel).is_some()
    }
}

/// Holds `transactions` only while it works, so that an idle engine can be dropped.
async fn keep_recovering(transactions: Weak<Transactions>, woken: Arc<Notify>) {
    let mut schedule = Schedule::new();
    loop {
        sleep(SHORTEST_PAUSE).await;
        let Some(transactions) = transactions.upgrade() else { return };
        if transactions.background.was_swept.swap(false, Relaxed) {
            continue;
        }
        // A store that is unavailable is tried again at the next poll.
        let found = transactions.recover_due(&schedule).await.unwrap_or_default();
        let poll = match transactions.notices {
            // Someone waits to hear what another process has decided, and with no backlog it costs little to look.
            Some(_) if found.len() < PAGE => SHORTEST_PAUSE,
            _ => Duration::from_millis(transactions.services.limits.lease_ms / 4).min(SLOWEST_POLL),
        };
        let retries = found.values().map(|backoff| backoff.due.saturating_duration_since(Instant::now()));
        let pause = retries.chain(transactions.services.store.is_durable().then_some(poll)).min();
        drop(transactions);
        // One that wasn't found may only be held by another engine for now, so its backoff is kept for a while.
        schedule.retain(|_, backoff| backoff.due.elapsed() < LONGEST_BACKOFF);
        schedule.extend(found);
        match pause {
            Some(pause) => drop(timeout(pause.saturating_sub(SHORTEST_PAUSE), woken.notified()).await),
            None => woken.notified().await,
        }
    }
}
