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
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Recovery, Transactions,
    groups::{AT_ONCE, Handlers, PAGE, by_handlers},
    lease::TransactionLease,
    retries::Attempts,
};
use crate::{
    Id, Result, TransactionId,
    engine::Busy,
    lease::Lease,
    store::{Sweep, Unfinished, WaitingEffect},
};

/// Comes before each poll of the store, so that a failure is not tried again at once.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Other processes say nothing when they die, so a shared store is polled four times a lease, and at least this often.
const SLOWEST_POLL: Duration = Duration::from_secs(15);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A long list of unfinished transactions is read no more often than this many times what it takes to read.
const REST_PER_READ: u32 = 20;
/// After this long an attempt goes on by itself, so that a handler that hangs doesn't hold up the rest of its group.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Background {
    has_started: AtomicBool,
    /// Whether the app has called `recover` for all tenants since the last poll, in which case the next is skipped.
    pub was_swept: AtomicBool,
    woken: Arc<Notify>,
    /// The attempts under way, each with its tenant and a token that fires when it is over.
    attempts: Mutex<HashMap<TransactionId, (String, CancellationToken)>>,
    /// The groups that are being worked through.
    groups: Mutex<HashSet<Handlers>>,
    /// The leases that this engine renews, by claim. It doesn't take over its own transaction, even if the lease has run out.
    pub renewals: Mutex<HashMap<Id, (TransactionId, Lease, DropGuard)>>,
    pub stopped: CancellationToken,
}

impl Background {
    /// Says that this engine has released a transaction that may still owe something.
    pub fn wake(&self) {
        self.woken.notify_one();
    }

    /// The transactions of a tenant, or of all, that are being attempted. Their leases hide them from a list.
    pub fn attempted(&self, tenant: Option<&str>) -> Vec<TransactionId> {
        let attempts = self.attempts.lock();
        attempts.iter().filter(|(_, (of, _))| tenant.is_none_or(|tenant| tenant == of)).map(|(id, _)| *id).collect()
    }

    pub async fn finish_attempt(&self, id: TransactionId) {
        let over = self.attempts.lock().get(&id).map(|(_, over)| over.clone());
        if let Some(over) = over {
            over.cancelled().await;
        }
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

    /// Starts to try each transaction that is due. Gives when to come back to each, and how long to rest before that.
    async fn recover_due(self: &Arc<Self>, schedule: &Schedule) -> Result<(Schedule, Duration)> {
        self.services.shutdown.check_open()?;
        self.write_due_notices().await?;
        let began = Instant::now();
        let mut found = self.unfinished().await?;
        let rest = if found.len() < PAGE { Duration::ZERO } else { began.elapsed() * REST_PER_READ };
        found.retain_mut(|left| self.can_help(left));
        let mut next = Schedule::new();
        for (handlers, group) in by_handlers(found) {
            let (is_free, mut due) = (!self.background.groups.lock().contains(&handlers), Vec::new());
            for left in group {
                let (id, last) = (left.transaction, schedule.get(&left.transaction).copied());
                if is_free && last.is_none_or(|last| last.due <= Instant::now()) {
                    next.insert(id, Backoff::after(last));
                    due.push((left, Attempts::One { warns: last.is_none() }));
                } else {
                    next.extend(last.map(|last| (id, last)));
                }
            }
            if !due.is_empty() {
                self.background.groups.lock().insert(handlers.clone());
                tokio::spawn(
                    self.stopped().clone().run_until_cancelled_owned(self.clone().attempt_group(handlers, due)),
                );
            }
        }
        Ok((next, rest.min(SLOWEST_POLL)))
    }

    /// Whether this engine can do anything for a transaction. It keeps only the effects that may be sent.
    fn can_help(&self, left: &mut Unfinished) -> bool {
        let (id, owes_nothing) = (left.transaction, left.undo_kinds.is_empty() && left.effects.is_empty());
        left.effects.retain(|effect| self.may_send(effect, id));
        let can_help =
            owes_nothing || !left.effects.is_empty() || left.undo_kinds.iter().any(|it| self.undoer_for(it).is_some());
        can_help && !self.background.renewals.lock().values().any(|(held, lease, _)| *held == id && !lease.is_lost())
    }

    async fn attempt_group(self: Arc<Self>, handlers: Handlers, due: Vec<(Unfinished, Attempts)>) {
        stream::iter(due)
            .for_each_concurrent(AT_ONCE, |(left, attempts)| self.clone().start_attempt(left, attempts))
            .await;
        self.background.groups.lock().remove(&handlers);
        // Others may have joined the group meanwhile.
        self.background.wake();
    }

    async fn start_attempt(self: Arc<Self>, left: Unfinished, attempts: Attempts) {
        let (stopped, over) = (self.stopped().clone(), CancellationToken::new());
        self.background.attempts.lock().insert(left.transaction, (left.tenant.clone(), over.clone()));
        let over = over.drop_guard();
        let attempt = tokio::spawn(stopped.run_until_cancelled_owned(async move {
            let _or_next_time = self.recover_sendable(&left, attempts).await;
            self.background.attempts.lock().remove(&left.transaction);
            drop(over);
        }));
        let _or_it_goes_on = timeout(LONGEST_WAIT, attempt).await;
    }

    async fn recover_sendable(&self, wanted: &Unfinished, attempts: Attempts) -> Result<()> {
        let _busy = Busy::new(&self.services);
        self.services.shutdown.check_open()?;
        let sweep = Sweep { id: Some(wanted.transaction), ..Sweep::default() };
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
        let (found, rest) = transactions.recover_due(&schedule).await.unwrap_or_default();
        let poll = match transactions.notices {
            // Someone waits to hear what another process has decided.
            Some(_) => SHORTEST_PAUSE,
            _ => Duration::from_millis(transactions.services.limits.lease_ms / 4).min(SLOWEST_POLL),
        };
        let retries = found.values().map(|backoff| backoff.due.saturating_duration_since(Instant::now()));
        let pause = retries.chain(transactions.services.store.is_durable().then_some(poll)).min();
        drop(transactions);
        // One that wasn't found may only be held by another engine for now, so its backoff is kept for a while.
        schedule.retain(|_, backoff| backoff.due.elapsed() < LONGEST_BACKOFF);
        schedule.extend(found);
        sleep(rest.saturating_sub(SHORTEST_PAUSE)).await;
        match pause {
            Some(pause) => drop(timeout(pause.saturating_sub(SHORTEST_PAUSE.max(rest)), woken.notified()).await),
            None => woken.notified().await,
        }
    }
}
