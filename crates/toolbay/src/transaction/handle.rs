//! A transaction as an app holds it.

use std::sync::Arc;

use serde::Deserialize;

use super::{Delivery, References, Rewound, Summary, live::LiveTransaction};
use crate::{Engine, Identity, Result, TransactionId, pipeline::Pipeline};

/// How far back a failed step goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnFailure {
    /// It undoes itself and nothing else.
    #[default]
    Step,
    /// The engine chooses, and aborts the transaction if going back doesn't help.
    Rewind,
    /// No later step runs, and a commit rolls the transaction back. This spares [optional](Transaction::optional)
    /// steps and a model's turns, and a [rewind](Transaction::rewind) clears the failure with its step.
    #[serde(skip)]
    RollBack,
}

impl OnFailure {
    /// For a transaction that [`Transaction::finish`] ends. The app may never look at its steps' results, so a failed
    /// step must prevent the commit.
    #[doc(hidden)]
    #[must_use]
    pub fn for_finish(self) -> Self {
        if self == Self::Step { Self::RollBack } else { self }
    }

    /// For an app that doesn't say. A rewind is for steps that a model writes, and follows their references.
    #[doc(hidden)]
    pub fn default_references(self) -> References {
        if self == Self::Rewind { References::Resolve } else { References::Ignore }
    }
}

/// Steps that take effect together, or not at all. It is cheap to clone.
///
/// Dropping it ends nothing: an open transaction is rolled back once it has been idle for `limits.idleMs`.
#[derive(Clone)]
pub struct Transaction {
    pub(super) live: LiveTransaction,
    // These apply to the steps that are made through this clone.
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) references: References,
    pub(super) is_optional: bool,
}

impl Transaction {
    pub(crate) fn new(pipeline: &Arc<Pipeline>, live: LiveTransaction) -> Self {
        Self { pipeline: pipeline.clone(), references: live.references, is_optional: false, live }
    }

    /// Its id.
    pub fn id(&self) -> TransactionId {
        self.live.id()
    }

    /// On whose behalf its steps are made.
    pub fn identity(&self) -> &Identity {
        &self.live.identity
    }

    /// Its status, next step and hints.
    pub fn summary(&self) -> Summary {
        self.live.summary()
    }

    /// Whether a rollback would have anything to undo of the last step that ended `ok`.
    pub(crate) fn can_undo_last_step(&self) -> bool {
        let state = self.live.state();
        state.changes.has_any_of(state.next_step() - 1)
    }

    /// The same transaction, whose steps have the tools of one of its engine's [views](Engine::view).
    #[must_use]
    pub fn through(&self, view: &Engine) -> Self {
        Self { pipeline: self.pipeline.with_tools(view.pipeline.tools.clone()), ..self.clone() }
    }

    /// The same transaction, for steps whose arguments are read in another way than it was begun with.
    #[must_use]
    pub fn with_references(&self, references: References) -> Self {
        Self { references, ..self.clone() }
    }

    /// The same transaction, for steps that may fail under [`OnFailure::RollBack`] and undo only themselves.
    #[must_use]
    pub fn optional(&self) -> Self {
        Self { is_optional: true, ..self.clone() }
    }

    /// Undoes `step` and all later ones. A step that is under way, or waits to start, is cancelled first.
    pub async fn rewind(&self, step: u32) -> Result<Rewound> {
        self.live.rewind(step).await
    }

    /// Undoes every step, and ends the transaction. It may be called again, but not after a commit.
    pub async fn rollback(&self) -> Result<Rewound> {
        self.live.rollback().await
    }

    /// Waits for the steps before it, stores the state and the effects atomically, and delivers the effects.
    ///
    /// # Errors
    /// `conflict`, with the transaction rolled back: if another has written a key that this one wrote, since it began,
    /// or one that it read, since then; if an effect's key was used for another payload; or if a step failed during
    /// [`Engine::close`]. One that neither writes nor stages never conflicts.
    ///
    /// Under [`OnFailure::RollBack`], the code of a step that failed, likewise rolled back.
    ///
    /// `store_unavailable` leaves it open, to commit again or roll back, if the store is known to have written nothing.
    /// Otherwise it is [`TransactionStatus::Unknown`](super::TransactionStatus::Unknown).
    pub async fn commit(&self) -> Result<Delivery> {
        self.live.commit().await
    }

    /// Commits, unless the owner has ended the transaction already. It never leaves it open.
    #[doc(hidden)]
    pub async fn finish(&self) -> Result<()> {
        self.live.finish().await
    }
}
