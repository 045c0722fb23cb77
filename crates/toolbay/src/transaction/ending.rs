//! Rewind, rollback and commit. Once one has the lock it runs to its end, even if its caller goes away.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    CLOSED, Delivery, Rewound, Transactions,
    changes::{Changes, key_reused},
    lease::TAKEN_OVER,
    live::{Ending, FailedStep, LiveTransaction},
    scope::shown_key,
};
use crate::{Code, Error, Result, engine::Busy, store::CommitOutcome};

impl Transactions {
    /// Runs `work` on a task of its own, which `close` waits for.
    pub(super) async fn run_detached<F>(&self, work: F) -> Result<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let busy = Busy::new(&self.services);
        let done = tokio::spawn(async move { (work.await, busy).0 }).await;
        done.map_err(|error| Error::new(Code::Internal, format!("Toolbay hit a bug: {error}")))
    }
}

impl LiveTransaction {
    pub(super) async fn rewind(&self, step: u32) -> Result<Rewound> {
        self.check_open()?;
        let next = self.state().next_step();
        if !(1..=next).contains(&step) {
            let message = format!("There is no step {step} to rewind to. Give one from 1 to {next}.");
            return Err(Error::new(Code::InvalidArgument, message));
        }
        self.state().interrupt();
        self.with_lock(move |transaction| async move {
            transaction.check_lease().await?;
            transaction.undo_from(step).await;
            transaction.state().failed = None;
            Ok(transaction.rewound())
        })
        .await?
    }

    pub(super) async fn rollback(&self) -> Result<Rewound> {
        self.state().interrupt();
        self.with_lock(|transaction| async move {
            transaction.undo_and_end(Ending::RolledBack).await;
            if matches!(transaction.state().ending, Some(Ending::Committed | Ending::Unknown)) {
                transaction.check_open()?;
            }
            Ok(transaction.rewound())
        })
        .await?
    }

    pub(super) async fn commit(&self) -> Result<Delivery> {
        let interruption = self.state().interruption.clone();
        self.model_turns.closed().await;
        self.with_lock(|transaction| async move { transaction.try_commit(&interruption).await }).await?
    }

    /// Ends a transaction that nobody will come back to: a lone call's, or that of `runtime.transaction()`.
    /// It commits, unless its owner has ended it, and rolls back if a failed commit leaves it open.
    pub(super) async fn finish(&self) -> Result<()> {
        if matches!(self.state().ending, Some(Ending::Committed | Ending::RolledBack)) {
            return Ok(());
        }
        let interruption = self.state().interruption.clone();
        self.model_turns.closed().await;
        self.with_lock(|transaction| async move {
            let committed = transaction.try_commit(&interruption).await;
            if transaction.check_open().is_ok() {
                transaction.state().interrupt();
                transaction.undo_and_end(Ending::RolledBack).await;
            }
            committed.map(drop)
        })
        .await?
    }

    /// The only place that decides whether a transaction may commit. It needs the lock.
    async fn try_commit(&self, interruption: &CancellationToken) -> Result<Delivery> {
        // Closing may have cancelled a step. A lone call has none, and gets here only if it has ended `ok`.
        let is_halted = self.transactions.services.shutdown.halted.is_cancelled() && !self.is_lone;
        if is_halted || self.state().failed_while_closing {
            self.undo_and_end(Ending::aborted(CLOSED)).await;
        }
        self.check_open()?;
        if interruption.is_cancelled() {
            let message = "The transaction was not committed, as steps were undone while the commit waited.";
            return Err(Error::new(Code::Conflict, message));
        }
        let failed = self.state().failed.take();
        if let Some(FailedStep { step, tool, error }) = failed {
            let reason = format!("step {step} ({tool}) failed");
            let message = format!("The transaction has been rolled back, because {reason}: {}", error.message);
            let details = json!({ "step": step, "name": tool });
            return Err(self.abort_commit(reason, Error { message, ..error }, details).await);
        }
        self.store_and_deliver().await
    }

    /// Rolls back on the engine's own decision, unless the transaction has ended.
    pub(super) async fn abort(&self, reason: &'static str) {
        if self.check_open().is_ok() {
            self.state().interrupt();
            let abort = move |transaction: Self| async move { transaction.undo_and_end(Ending::aborted(reason)).await };
            let _nobody_to_tell = self.with_lock(abort).await;
        }
    }

    async fn with_lock<F>(&self, work: impl FnOnce(Self) -> F) -> Result<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let (lock, work) = (self.lock().await, work(self.clone()));
        self.transactions.run_detached(async move { (work.await, lock).0 }).await
    }

    fn rewound(&self) -> Rewound {
        let mut state = self.state();
        Rewound { next_step: state.next_step(), undo_errors: std::mem::take(&mut state.undo_errors) }
    }

    /// Fails unless the transaction is open, and still this engine's. This and all below need the lock.
    pub(super) async fn check_lease(&self) -> Result<()> {
        if self.lease.is_lost().await {
            self.undo_and_end(Ending::aborted(TAKEN_OVER)).await;
        }
        self.check_open()
    }

    /// Undoes `step` and all later ones.
    pub(super) async fn undo_from(&self, step: u32) {
        let undos = {
            let mut state = self.state();
            state.steps.truncate(step as usize - 1);
            state.changes.discard_from(step)
        };
        let (owed, errors): (Vec<_>, Vec<_>) =
            self.transactions.complete_undos(&self.lease, &undos).await.into_iter().unzip();
        let mut state = self.state();
        state.changes.owed.extend(owed);
        state.undo_errors.extend(errors);
    }

    pub(super) async fn undo_and_end(&self, ending: Ending) {
        if self.check_open().is_err() {
            return;
        }
        if self.lease.is_lost().await {
            // Recovery has run every undo, but the last step may have done its work only after that.
            self.end(Ending::aborted(TAKEN_OVER));
            self.lease.abandon();
            let last = self.state().changes.last_undo_step();
            self.undo_from(last.unwrap_or(1)).await;
        } else {
            self.end(ending);
            self.undo_from(1).await;
            self.release().await;
        }
        let mut state = self.state();
        (state.changes, state.steps) = (Changes::default(), Vec::new());
    }

    pub(super) async fn release(&self) {
        if self.lease.has_begun() {
            self.lease.release().await;
        }
    }

    async fn store_and_deliver(&self) -> Result<Delivery> {
        let commit = {
            let state = self.state();
            state.changes.to_commit(state.since.unwrap_or(0))
        };
        let owes_undos = !commit.owed.is_empty();
        let effects = match self.transactions.services.store.commit(self.lease.holder, commit).await {
            Ok(CommitOutcome::Done(effects)) => effects,
            Ok(CommitOutcome::Conflict(key)) => {
                let key = shown_key(&key);
                let reason = format!("another transaction wrote {key:?} first");
                let message = format!("The transaction has been rolled back, because {reason}. It can be tried again.");
                let error = Error::new(Code::Conflict, message).with_retryable(true);
                return Err(self.abort_commit(reason, error, json!({ "key": key })).await);
            }
            Ok(CommitOutcome::KeyReused(effect)) => {
                let error = followed_by(key_reused(&effect), "The transaction has been rolled back.");
                let details = json!({ "channel": effect.channel, "key": effect.key });
                return Err(self
                    .abort_commit("an effect's key had been used for another payload", error, details)
                    .await);
            }
            Ok(CommitOutcome::Lost) => {
                self.lease.lose();
                return self.check_lease().await.map(|()| Delivery::default());
            }
            Ok(CommitOutcome::Refused(error)) => return Err(followed_by(error, "Nothing has been committed.")),
            // The commit may have reached the store, so undoing anything now could undo committed work.
            Err(error) => {
                self.end(Ending::Unknown);
                self.state().changes = Changes::default();
                self.lease.abandon();
                let outlook =
                    "The commit may not have been stored. Once its lease has run out, recovery completes or undoes it.";
                return Err(followed_by(error, outlook));
            }
        };
        self.end(Ending::Committed);
        self.state().changes = Changes::default();
        if effects.is_empty() && !owes_undos {
            // The store has deleted the transaction already.
            self.lease.abandon();
            return Ok(Delivery::default());
        }
        let delivery = self.transactions.deliver(&self.lease, effects).await;
        self.release().await;
        Ok(delivery)
    }

    /// Rolls back, and gives `error` with these details and the undos that failed.
    async fn abort_commit(&self, reason: impl Into<String>, error: Error, mut details: serde_json::Value) -> Error {
        self.undo_and_end(Ending::aborted(reason)).await;
        details["undoErrors"] = json!(self.rewound().undo_errors);
        error.with_details(details)
    }
}

fn followed_by(error: Error, sentence: &str) -> Error {
    Error { message: format!("{} {sentence}", error.message), ..error }
}
