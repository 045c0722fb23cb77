//! What a transaction's methods return.

use std::sync::Arc;

use serde::Serialize;

use crate::{CallResult, Text, TransactionId};

/// Whether a transaction is open, or how it ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TransactionStatus {
    /// It takes steps.
    #[default]
    Open,
    /// Its changes are stored.
    Committed,
    /// Its owner rolled it back.
    RolledBack,
    /// The engine rolled it back.
    Aborted,
    /// The store failed during its commit, and may have kept it. Recovery will find it committed, or roll it back.
    Unknown,
}

/// A transaction's status and progress.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// Whether it is open.
    pub status: TransactionStatus,
    /// Why the engine ended it.
    pub reason: Option<String>,
    /// The number that its next step will have.
    pub next_step: u32,
    /// What the model was told of its latest failures.
    pub hints: Vec<Text>,
}

/// An undo that kept failing. It stays in the store, and is tried again in the background.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UndoError {
    /// Its transaction.
    pub transaction_id: TransactionId,
    /// The step that registered it.
    pub step: u32,
    /// Its kind.
    pub kind: String,
    /// JSON text.
    #[serde(serialize_with = "crate::text::as_json")]
    pub payload: Text,
    /// Why it last failed.
    pub message: String,
}

/// A call's result, and what it means for its transaction.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepResult {
    /// The call's result.
    #[serde(skip)]
    pub result: Arc<CallResult>,
    /// The number that the call had.
    pub step: u32,
    /// The step to continue from.
    pub next_step: u32,
    /// What the model was told of the latest failures.
    pub hints: Vec<Text>,
    /// The undos that have failed since the last report.
    pub undo_errors: Vec<UndoError>,
}

/// What a rewind or a rollback did.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rewound {
    /// The step to continue from.
    pub next_step: u32,
    /// The undos that have failed since the last report.
    pub undo_errors: Vec<UndoError>,
}

/// What became of committed effects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Delivery {
    /// How many were delivered.
    pub delivered: usize,
    /// How many stay in the outbox.
    pub undelivered: usize,
}

/// What a recovery did.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Recovery {
    /// How many open transactions were rolled back.
    pub rolled_back: usize,
    /// How many committed effects were delivered.
    pub delivered: usize,
    /// The undos that failed.
    pub undo_errors: Vec<UndoError>,
}
