//! One engine's hold on a transaction in the store, and what it does under that hold: run undos, and deliver effects.

use std::{
    collections::HashSet,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{sync::OnceCell, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Delivery, Owner, UndoError, changes::Registered};
use crate::{
    Code, Engine, Error, Id, Result, TransactionId,
    clock::now_ms,
    engine::closed,
    store::{Effect, Entry, LeaseHolder},
    tools::tool::duration,
};

pub const TAKEN_OVER: &str = "its lease ran out and it was recovered (limits.leaseMs)";

/// The pause before each attempt at an undo or a delivery. More attempts are made in the background.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(20), Duration::from_millis(100)];
const LONGEST_RENEWAL_PAUSE: Duration = Duration::from_secs(60);

/// How hard undos and deliveries are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempts {
    /// For a caller who waits.
    Several,
    /// In the background, which comes back later. Only the first failure there is worth a warning.
    One { warns: bool },
}

impl Attempts {
    fn pauses(self) -> &'static [Duration] {
        if self == Self::Several { &PAUSES } else { &PAUSES[..1] }
    }
}

pub(super) struct Custody {
    pub owner: Owner,
    pub hold: LeaseHolder,
    attempts: Attempts,
    /// The tenant's version when the store first had the transaction.
    begun: OnceCell<u64>,
    /// Until when nobody can have taken it over.
    safe_until: AtomicU64,
    lost: AtomicBool,
    /// Whether an undo or a delivery has been given up for now.
    has_failed: AtomicBool,
    /// Fires when the hold is given up, or lost.
    pub ended: CancellationToken,
}

/// Why an attempt failed.
struct Miss {
    message: String,
    /// One that ran out of time may still be at work, and one with no handler can't do better.
    is_last: bool,
}

impl Miss {
    fn closed() -> Self {
        Self { message: closed().message, is_last: true }
    }
}

impl Custody {
    pub fn new(engine: &Engine, transaction: TransactionId, claim: Id, tenant: &str, attempts: Attempts) -> Arc<Self> {
        Arc::new(Self {
            owner: Owner { transaction, tenant: tenant.to_owned() },
            hold: LeaseHolder { transaction, claim, lease_ms: engine.0.limits.lease_ms },
            attempts,
            begun: OnceCell::new(),
            safe_until: AtomicU64::new(0),
            lost: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            ended: CancellationToken::new(),
        })
    }

    /// Records the transaction, once, and gives the tenant's version as it was then.
    pub async fn begin(self: &Arc<Self>, engine: &Engine) -> Result<u64> {
        let begin = || async {
            let asked_at = now_ms();
            let version = engine.0.store.begin(self.hold, &self.owner.tenant).await?;
            self.safe_until.store(asked_at.saturating_add(self.hold.lease_ms), Relaxed);
            self.keep(engine);
            engine.prune_now_and_then();
            Ok(version)
        };
        self.begun.get_or_try_init(begin).await.copied()
    }

    pub fn has_begun(&self) -> bool {
        self.begun.initialized()
    }

    /// Renews the lease until the hold ends. A task does that, so a blocked caller doesn't lose it.
    pub fn keep(self: &Arc<Self>, engine: &Engine) {
        let (custody, engine) = (self.clone(), engine.clone());
        let pause = Duration::from_millis(self.hold.lease_ms / 4).min(LONGEST_RENEWAL_PAUSE);
        engine.0.transactions.background.held.lock().insert(self.owner.transaction);
        tokio::spawn(async move {
            let renew = async {
                loop {
                    sleep(pause).await;
                    let _tried_again_later = custody.write(&engine, Entry::Renew).await;
                }
            };
            custody.ended.run_until_cancelled(engine.0.transactions.stopped.run_until_cancelled(renew)).await;
            engine.0.transactions.background.held.lock().remove(&custody.owner.transaction);
        });
    }

    pub async fn write(&self, engine: &Engine, entry: Entry) -> Result<()> {
        let asked_at = now_ms();
        if engine.0.store.write(self.hold, entry).await? {
            self.safe_until.fetch_max(asked_at.saturating_add(self.hold.lease_ms), Relaxed);
            return Ok(());
        }
        self.lose();
        Err(Error::new(Code::Conflict, format!("The transaction has been rolled back, because {TAKEN_OVER}.")))
    }

    pub fn lose(&self) {
        self.lost.store(true, Relaxed);
        self.ended.cancel();
    }

    /// Whether another engine is known to have taken over. The store is asked only if the lease may have run out.
    pub async fn is_lost(&self, engine: &Engine) -> bool {
        if self.has_begun() && !self.ended.is_cancelled() && now_ms() >= self.safe_until.load(Relaxed) {
            let _noted = self.write(engine, Entry::Renew).await;
        }
        self.lost.load(Relaxed)
    }

    /// Gives up the hold. If the store can't be told, the lease runs out instead.
    pub async fn release(&self, engine: &Engine) {
        self.ended.cancel();
        let _or_it_lapses = engine.0.store.write(self.hold, Entry::Release).await;
        // One that was taken over may owe more than was tried.
        if self.has_failed.load(Relaxed) || !self.has_begun() {
            engine.0.transactions.background.wake();
        }
    }

    /// Runs undos, newest first, and gives those that kept failing. They don't stop the others.
    pub async fn run_undos(&self, engine: &Engine, undos: &[Arc<Registered>]) -> Vec<(Arc<Registered>, UndoError)> {
        let mut failed = Vec::new();
        for registered in undos.iter().rev() {
            if let Err(message) = self.run_undo(engine, registered).await {
                let undo = registered.get();
                let (transaction_id, step, kind) = (self.owner.transaction, undo.step, undo.kind);
                let warning =
                    format!("The undo {kind:?} of {transaction_id} failed, and will be tried again: {message}");
                self.note_failure(engine, "TOOLBAY_UNDO", warning);
                failed.push((
                    registered.clone(),
                    UndoError { transaction_id, step, kind, payload: undo.payload, message },
                ));
            }
        }
        failed
    }

    /// Runs undos, and has the store forget those that worked. If it can't, they run again, which they must bear.
    pub async fn settle_undos(&self, engine: &Engine, undos: &[Arc<Registered>]) -> Vec<(Arc<Registered>, UndoError)> {
        let failed = self.run_undos(engine, undos).await;
        let owed: HashSet<u64> = failed.iter().map(|(registered, _)| registered.number()).collect();
        let numbers: Vec<u64> =
            undos.iter().map(|undo| undo.number()).filter(|number| !owed.contains(number)).collect();
        if !numbers.is_empty() {
            let _or_they_run_again = self.write(engine, Entry::Undone(numbers)).await;
        }
        failed
    }

    fn note_failure(&self, engine: &Engine, code: &'static str, warning: String) {
        self.has_failed.store(true, Relaxed);
        if self.attempts != (Attempts::One { warns: false }) {
            engine.0.listeners.warn(code, warning);
        }
    }

    async fn run_undo(&self, engine: &Engine, registered: &Registered) -> Result<(), String> {
        let mut last = String::new();
        for &pause in self.attempts.pauses() {
            pause_for(pause).await;
            let undo = registered.get();
            let Some(undoer) = engine.0.undoer.as_ref().filter(|undoer| undoer.knows(&undo.kind)) else {
                return Err(format!("This runtime has no undo of the kind {:?}.", undo.kind));
            };
            match attempt(engine, undoer.undo(&undo, &self.owner, &registered.action)).await {
                Ok(()) => return Ok(()),
                Err(Miss { message, is_last: true }) => return Err(message),
                Err(Miss { message, .. }) => last = message,
            }
        }
        Err(last)
    }

    /// Delivers effects in order. Those that fail are tried again after the others.
    pub async fn deliver(&self, engine: &Engine, mut effects: Vec<Effect>) -> Delivery {
        let (total, mut delivered) = (effects.len(), 0);
        let pauses = self.attempts.pauses();
        for (&pause, attempts) in pauses.iter().zip(1..) {
            pause_for(if effects.is_empty() { Duration::ZERO } else { pause }).await;
            for effect in std::mem::take(&mut effects) {
                if engine.0.shutdown.halted.is_cancelled() || self.ended.is_cancelled() {
                    break;
                }
                let (channel, key) = (effect.channel.clone(), effect.key.clone());
                let entry = match self.deliver_once(engine, &effect).await {
                    Ok(()) => {
                        delivered += 1;
                        Entry::Delivered { channel, key, digest: effect.digest() }
                    }
                    Err(miss) if !miss.is_last && (attempts as usize) < pauses.len() => {
                        effects.push(effect);
                        continue;
                    }
                    Err(Miss { message, .. }) => {
                        let warning =
                            format!("The effect {key:?} on {channel:?} failed, and stays in the outbox: {message}");
                        self.note_failure(engine, "TOOLBAY_OUTBOX", warning);
                        Entry::Failed { channel, key, attempts, error: message.replace('\0', "") }
                    }
                };
                let _or_it_is_sent_again = self.write(engine, entry).await;
            }
        }
        Delivery { delivered, undelivered: total - delivered }
    }

    async fn deliver_once(&self, engine: &Engine, effect: &Effect) -> Result<(), Miss> {
        let dispatcher = engine.0.dispatcher.as_ref().filter(|dispatcher| dispatcher.knows(&effect.channel));
        let absent = || Miss { message: format!("This runtime has no channel {:?}.", effect.channel), is_last: true };
        let delivery = attempt(engine, dispatcher.ok_or_else(absent)?.deliver(effect, &self.owner));
        // Unlike an undo, it gets no more time than a call does when the engine closes.
        engine.0.shutdown.halted.run_until_cancelled(delivery).await.unwrap_or_else(|| Err(Miss::closed()))
    }
}

async fn pause_for(pause: Duration) {
    if !pause.is_zero() {
        sleep(pause).await;
    }
}

/// Resolves once a step's time limit has passed.
pub(super) async fn step_timeout(engine: &Engine) {
    match duration(engine.0.limits.step_timeout_ms) {
        Some(limit) => sleep(limit).await,
        None => std::future::pending().await,
    }
}

async fn attempt(engine: &Engine, handler: impl Future<Output = Result<(), String>>) -> Result<(), Miss> {
    tokio::select! {
        biased;
        () = engine.0.transactions.stopped.cancelled() => Err(Miss::closed()),
        outcome = AssertUnwindSafe(handler).catch_unwind() => {
            outcome.unwrap_or_else(|_| Err("It panicked.".to_owned())).map_err(|message| Miss { message: crate::mask::text(&message).into_owned(), is_last: false })
        }
        () = step_timeout(engine) => {
            let message = format!("It timed out after {} ms (limits.stepTimeoutMs).", engine.0.limits.step_timeout_ms);
            Err(Miss { message, is_last: true })
        }
    }
}
