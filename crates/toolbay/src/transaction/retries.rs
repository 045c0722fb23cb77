//! Running undos and delivering effects, with retries and a time limit.

use std::{collections::HashSet, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;

use super::{Delivery, Dispatcher, Transactions, UndoError, Undoer, changes::RegisteredUndo, lease::TransactionLease};
use crate::{
    clock::{duration, sleep_or_never},
    engine::closed,
    mask,
    store::{Effect, Entry, NOTICE_CHANNEL, Undo},
};

/// The pause before each attempt at an undo or a delivery. More attempts are made in the background.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(20), Duration::from_millis(100)];

/// How often undos and deliveries are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempts {
    /// For a caller who waits.
    Several,
    /// For background recovery, which comes back later. Only its first failure is worth a warning.
    One { warns: bool },
}

impl Attempts {
    fn pauses(self) -> &'static [Duration] {
        if self == Self::Several { &PAUSES } else { &PAUSES[..1] }
    }
}

enum AttemptError {
    Retryable(String),
    /// An attempt that timed out may still be running, and one with no handler can't do better.
    Final(String),
}

type FailedUndos = Vec<(Arc<RegisteredUndo>, UndoError)>;

impl Transactions {
    /// Runs undos, newest first, and gives those that kept failing. They don't stop the others.
    pub(super) async fn run_undos(&self, lease: &TransactionLease, undos: &[Arc<RegisteredUndo>]) -> FailedUndos {
        let (transaction_id, mut failed) = (lease.owner.transaction, Vec::new());
        for registered in undos.iter().rev() {
            if let Err(message) = self.run_undo(lease, registered).await {
                let Undo { step, kind, payload, .. } = registered.get();
                let warning =
                    format!("The undo {kind:?} of {transaction_id} failed, and will be tried again: {message}");
                lease.note_failure("TOOLBAY_UNDO", warning);
                failed.push((registered.clone(), UndoError { transaction_id, step, kind, payload, message }));
            }
        }
        failed
    }

    /// Runs undos, and deletes those that worked from the store. If that fails they run again, which they must allow.
    pub(super) async fn complete_undos(&self, lease: &TransactionLease, undos: &[Arc<RegisteredUndo>]) -> FailedUndos {
        let failed = self.run_undos(lease, undos).await;
        let owed: HashSet<u64> = failed.iter().map(|(registered, _)| registered.number()).collect();
        let done: Vec<u64> = undos.iter().map(|undo| undo.number()).filter(|number| !owed.contains(number)).collect();
        if !done.is_empty() {
            let _or_they_run_again = lease.write(Entry::Undone(done)).await;
        }
        failed
    }

    pub(super) fn undoer_for(&self, kind: &str) -> Option<&dyn Undoer> {
        [&self.builtin_undos as &dyn Undoer].into_iter().chain(self.undoer.as_deref()).find(|it| it.knows(kind))
    }

    async fn run_undo(&self, lease: &TransactionLease, registered: &RegisteredUndo) -> Result<(), String> {
        let mut last = String::new();
        for &pause in lease.attempts.pauses() {
            pause_for(pause).await;
            let undo = registered.get();
            let absent = || format!("This runtime has no undo of the kind {:?}.", undo.kind);
            let undoer = self.undoer_for(&undo.kind).ok_or_else(absent)?;
            match self.attempt(undoer.undo(&undo, &lease.owner, &registered.action)).await {
                Ok(()) => return Ok(()),
                Err(AttemptError::Final(message)) => return Err(message),
                Err(AttemptError::Retryable(message)) => last = message,
            }
        }
        Err(last)
    }

    /// Delivers effects in order. Those that fail are tried again after the others, but no notice overtakes another.
    pub(super) async fn deliver(&self, lease: &TransactionLease, mut effects: Vec<Effect>) -> Delivery {
        let (total, mut delivered) = (effects.len(), 0);
        let pauses = lease.attempts.pauses();
        for (&pause, attempts) in pauses.iter().zip(1..) {
            pause_for(if effects.is_empty() { Duration::ZERO } else { pause }).await;
            let mut round = std::mem::take(&mut effects).into_iter();
            while let Some(effect) = round.next() {
                if self.services.shutdown.halted.is_cancelled() || lease.ended.is_cancelled() {
                    break;
                }
                let (channel, key) = (effect.channel.clone(), effect.key.clone());
                let outcome = self.deliver_once(lease, &effect).await;
                let behind =
                    if outcome.is_err() && channel == NOTICE_CHANNEL { round.by_ref().collect() } else { vec![] };
                let entry = match outcome {
                    Ok(()) => {
                        delivered += 1;
                        Entry::Delivered { channel, key, digest: effect.digest() }
                    }
                    Err(AttemptError::Retryable(_)) if (attempts as usize) < pauses.len() => {
                        effects.push(effect);
                        effects.extend(behind);
                        continue;
                    }
                    Err(AttemptError::Retryable(message) | AttemptError::Final(message)) => {
                        let warning =
                            format!("The effect {key:?} on {channel:?} failed, and stays in the outbox: {message}");
                        lease.note_failure("TOOLBAY_OUTBOX", warning);
                        Entry::Failed { channel, key, attempts, error: message.replace('\0', "") }
                    }
                };
                let _or_it_is_sent_again = lease.write(entry).await;
            }
        }
        Delivery { delivered, undelivered: total - delivered }
    }

    pub(super) fn dispatcher_for(&self, channel: &str) -> Option<&dyn Dispatcher> {
        if channel == NOTICE_CHANNEL {
            return self.notices.as_ref().map(|notices| notices as _);
        }
        self.dispatcher.as_deref().filter(|dispatcher| dispatcher.knows(channel))
    }

    async fn deliver_once(&self, lease: &TransactionLease, effect: &Effect) -> Result<(), AttemptError> {
        let absent = || AttemptError::Final(format!("This runtime has no channel {:?}.", effect.channel));
        let dispatcher = self.dispatcher_for(&effect.channel).ok_or_else(absent)?;
        let delivery = self.attempt(dispatcher.deliver(effect, &lease.owner));
        // Unlike an undo, it gets no more time than a call does when the engine closes.
        let delivered = self.services.shutdown.halted.run_until_cancelled(delivery).await;
        delivered.unwrap_or_else(|| Err(AttemptError::Final(closed().message)))
    }

    async fn attempt(&self, handler: impl Future<Output = Result<(), String>>) -> Result<(), AttemptError> {
        tokio::select! {
            biased;
            () = self.stopped().cancelled() => Err(AttemptError::Final(closed().message)),
            outcome = AssertUnwindSafe(handler).catch_unwind() => {
                let outcome = outcome.unwrap_or_else(|_| Err("It panicked.".to_owned()));
                outcome.map_err(|message| AttemptError::Retryable(mask::text(&message).into_owned()))
            }
            () = self.step_timeout() => {
                let limit = self.services.limits.step_timeout_ms;
                Err(AttemptError::Final(format!("It timed out after {limit} ms (limits.stepTimeoutMs).")))
            }
        }
    }

    /// Resolves once a step's time limit has passed.
    pub(super) async fn step_timeout(&self) {
        sleep_or_never(duration(self.services.limits.step_timeout_ms)).await;
    }
}

async fn pause_for(pause: Duration) {
    if !pause.is_zero() {
        sleep(pause).await;
    }
}
