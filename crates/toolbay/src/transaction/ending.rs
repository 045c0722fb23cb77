//! Rewind, rollback and commit. Once one has its turn it runs to its end, whatever becomes of its caller.

use serde_json::json;

use super::{
    CLOSED, Delivery, FailedStep, Rewound, Transaction, TransactionStatus,
    changes::{Work, key_reused},
    lease::TAKEN_OVER,
    scope::shown_key,
};
use crate::{
    Code, Error, Result,
    engine::Busy,
    store::{CommitOutcome, Effect},
};

/// Runs work on a task of its own.
pub(super) async fn to_the_end<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Error::new(Code::Internal, format!("Toolbay hit a bug: {error}")))
}

impl Transaction {
    /// Undoes `step` and all later ones. A step that is under way, or waits for its turn, is cancelled first.
    pub async fn rewind(&self, step: u32) -> Result<Rewound> {
        self.check_open()?;
        let next = self.state().next_step();
        if !(1..=next).contains(&step) {
            let message = format!("There is no step {step} to rewind to. Give one from 1 to {next}.");
            return Err(Error::new(Code::InvalidArgument, message));
        }
        self.state().interrupt();
        self.in_turn(move |transaction| async move {
            transaction.check_held().await?;
            transaction.unwind(step).await;
            transaction.state().failed = None;
            Ok(transaction.rewound())
        })
        .await?
    }

    /// Undoes every step, and ends the transaction. It may be called again, but not after a commit.
    pub async fn rollback(&self) -> Result<Rewound> {
        self.state().interrupt();
        self.in_turn(|transaction| async move {
            transaction.roll_back(TransactionStatus::RolledBack, None).await;
            let status = transaction.state().status;
            if matches!(status, TransactionStatus::Committed | TransactionStatus::Unknown) {
                transaction.check_open()?;
            }
            Ok(transaction.rewound())
        })
        .await?
    }

    /// Waits for the steps before it, stores the state and the effects as one, and delivers those.
    ///
    /// # Errors
    /// `conflict`, with the transaction rolled back: if another has written a key that this one wrote, since it began,
    /// or one that it read, since then; if an effect's key was used for another payload; or if
    /// [`Engine::close`](crate::Engine::close) has cost it a step. One that neither writes nor stages never conflicts.
    ///
    /// Under [`OnFailure::RollBack`](super::OnFailure::RollBack), the code of a step that failed, likewise rolled back.
    ///
    /// `store_unavailable` leaves it open, to commit again or roll back, if the store is known to have written nothing.
    /// Otherwise it is [`TransactionStatus::Unknown`].
    pub async fn commit(&self) -> Result<Delivery> {
        let interruption = self.state().interruption.clone();
        self.shared.answering.closed().await;
        self.in_turn(|transaction| async move {
            if transaction.engine.0.shutdown.halted.is_cancelled() || transaction.state().is_cut_short {
                transaction.roll_back(TransactionStatus::Aborted, Some(CLOSED)).await;
            }
            transaction.check_open()?;
            if interruption.is_cancelled() {
                let message = "The transaction was not committed, as steps were undone while the commit waited.";
                return Err(Error::new(Code::Conflict, message));
            }
            let failed = transaction.state().failed.take();
            if let Some(failed) = failed {
                return Err(transaction.abort_for(failed).await);
            }
            transaction.store_and_deliver().await
        })
        .await?
    }

    /// Rolls back on the engine's own account, unless the transaction has ended.
    pub(super) async fn abort(&self, reason: &'static str) {
        if self.check_open().is_ok() {
            self.state().interrupt();
            let abort = move |transaction: Self| async move {
                transaction.roll_back(TransactionStatus::Aborted, Some(reason)).await;
            };
            let _nobody_to_tell = self.in_turn(abort).await;
        }
    }

    async fn in_turn<F>(&self, work: impl FnOnce(Self) -> F) -> Result<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let (turn, busy, work) = (self.turn().await, Busy::new(&self.engine.0.services), work(self.clone()));
        to_the_end(async move {
            let done = work.await;
            drop((turn, busy));
            done
        })
        .await
    }

    fn rewound(&self) -> Rewound {
        let mut state = self.state();
        Rewound { next_step: state.next_step(), undo_errors: std::mem::take(&mut state.undo_errors) }
    }

    /// Fails unless the transaction is open, and still this engine's. This and all below need the turn.
    pub(super) async fn check_held(&self) -> Result<()> {
        if self.shared.custody.is_lost(&self.engine).await {
            self.roll_back(TransactionStatus::Aborted, Some(TAKEN_OVER)).await;
        }
        self.check_open()
    }

    /// Takes back `step` and all later ones.
    pub(super) async fn unwind(&self, step: u32) {
        let undos = {
            let mut state = self.state();
            state.steps.truncate(step as usize - 1);
            state.work.take_back(step)
        };
        let (owed, errors): (Vec<_>, Vec<_>) =
            self.shared.custody.settle_undos(&self.engine, &undos).await.into_iter().unzip();
        let mut state = self.state();
        state.work.owed.extend(owed);
        state.undo_errors.extend(errors);
    }

    pub(super) async fn roll_back(&self, status: TransactionStatus, reason: Option<&str>) {
        if self.check_open().is_err() {
            return;
        }
        let custody = &self.shared.custody;
        if custody.is_lost(&self.engine).await {
            // Recovery has run every undo, but the last step may have done its work only after that.
            self.end(TransactionStatus::Aborted, Some(TAKEN_OVER));
            let last = self.state().work.last_undo_step();
            self.unwind(last.unwrap_or(1)).await;
        } else {
            self.end(status, reason);
            self.unwind(1).await;
            self.release().await;
        }
        let mut state = self.state();
        (state.work, state.steps) = (Work::default(), Vec::new());
    }

    pub(super) async fn release(&self) {
        if self.shared.custody.has_begun() {
            self.shared.custody.release(&self.engine).await;
        }
    }

    pub(super) async fn store_and_deliver(&self) -> Result<Delivery> {
        let custody = &self.shared.custody;
        let commit = {
            let state = self.state();
            state.work.to_commit(state.since.unwrap_or(0))
        };
        let owes_undos = !commit.owed.is_empty();
        let effects = match self.engine.0.store.commit(custody.hold, commit).await {
            Ok(CommitOutcome::Done(effects)) => effects,
            Ok(CommitOutcome::Conflict(key)) => return Err(self.lose_race(&key).await),
            Ok(CommitOutcome::KeyReused(effect)) => return Err(self.refuse_effect(&effect).await),
            Ok(CommitOutcome::Lost) => {
                custody.lose();
                return self.check_held().await.map(|()| Delivery::default());
            }
            Ok(CommitOutcome::Refused(error)) => {
                return Err(Error { message: format!("{} Nothing has been committed.", error.message), ..error });
            }
            Err(error) => return Err(self.leave_in_doubt(error)),
        };
        self.end(TransactionStatus::Committed, None);
        self.state().work = Work::default();
        if effects.is_empty() && !owes_undos {
            custody.ended.cancel();
            return Ok(Delivery::default());
        }
        let delivery = custody.deliver(&self.engine, effects).await;
        self.release().await;
        Ok(delivery)
    }

    async fn lose_race(&self, key: &str) -> Error {
        let key = shown_key(key);
        let reason = format!("another transaction wrote {key:?} first");
        self.roll_back(TransactionStatus::Aborted, Some(&reason)).await;
        let details = json!({ "key": key, "undoErrors": self.rewound().undo_errors });
        let message = format!("The transaction has been rolled back, because {reason}. It can be tried again.");
        Error::new(Code::Conflict, message).with_retryable(true).with_details(details)
    }

    /// Unlike a lost race, this would end the same way again.
    async fn refuse_effect(&self, effect: &Effect) -> Error {
        self.roll_back(TransactionStatus::Aborted, Some("an effect's key had been used for another payload")).await;
        let details = json!({ "channel": effect.channel, "key": effect.key, "undoErrors": self.rewound().undo_errors });
        let error = key_reused(effect).with_details(details);
        Error { message: format!("{} The transaction has been rolled back.", error.message), ..error }
    }

    async fn abort_for(&self, FailedStep { step, tool, error }: FailedStep) -> Error {
        let reason = format!("step {step} ({tool}) failed");
        self.roll_back(TransactionStatus::Aborted, Some(&reason)).await;
        let message = format!("The transaction has been rolled back, because {reason}: {}", error.message);
        let details = json!({ "step": step, "name": tool, "undoErrors": self.rewound().undo_errors });
        Error { message, ..error }.with_details(details)
    }

    /// The commit may have reached the store, so undoing anything now could undo committed work.
    fn leave_in_doubt(&self, error: Error) -> Error {
        self.end(TransactionStatus::Unknown, Some("the store failed during its commit"));
        self.state().work = Work::default();
        self.shared.custody.ended.cancel();
        let outlook =
            "The commit may not have been stored. Once its lease has run out, recovery completes or undoes it.";
        Error { message: format!("{} {outlook}", error.message), ..error }
    }
}
