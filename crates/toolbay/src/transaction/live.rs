//! A transaction's state in memory. Only the holder of its [`Lock`] numbers a step, undoes steps or ends it.

use std::{collections::VecDeque, ops::Deref, sync::Arc, time::Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedMutexGuard, watch};
use tokio_util::sync::CancellationToken;

use super::{
    OnFailure, References, Summary, TransactionStatus, Transactions, UndoError,
    changes::Changes,
    lease::{TAKEN_OVER, TransactionLease},
    rewind::Planner,
};
use crate::{Code, Error, Id, Identity, Limits, Result, Text, TransactionId, Trust, clock::duration};

#[derive(Clone)]
pub(crate) struct LiveTransaction {
    pub(super) transactions: Arc<Transactions>,
    pub(super) shared: Arc<Shared>,
}

/// [`Transactions`] keeps these, so a pointer back to it here would be a cycle.
pub(crate) struct Shared {
    pub(super) identity: Identity,
    pub(super) on_failure: OnFailure,
    pub(super) references: References,
    /// Whether a call outside any transaction began it, for itself.
    pub(super) is_lone: bool,
    pub(super) lease: TransactionLease,
    /// Has a receiver for each model's turn under way. A turn releases the lock between its calls, so a commit waits on this.
    pub(super) model_turns: watch::Sender<()>,
    lock: Arc<tokio::sync::Mutex<()>>,
    state: Mutex<State>,
}

impl Deref for LiveTransaction {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

#[derive(Default)]
pub(super) struct State {
    /// `None` while it is open.
    pub ending: Option<Ending>,
    pub changes: Changes,
    /// The tenant's version when its state was first looked at.
    pub since: Option<u64>,
    /// The steps that ended `ok` and have not been undone.
    pub steps: Vec<FinishedStep>,
    pub planner: Planner,
    pub hints: VecDeque<Text>,
    /// Undos that have failed since the last report.
    pub undo_errors: Vec<UndoError>,
    /// Untrusted once any step has given untrusted content, which a later step could refer to.
    pub trust: Trust,
    /// Cancels the step under way, and all that waits for the lock.
    pub interruption: CancellationToken,
    /// The step under way, if it was parked.
    pub parked: Option<Id>,
    /// A step has failed while the engine was closing, so it can't be made again and the transaction can't commit.
    pub failed_while_closing: bool,
    /// The failure that keeps it from going on, under [`OnFailure::RollBack`].
    pub failed: Option<FailedStep>,
    unlocked_at: Option<Instant>,
}

/// How a transaction ended. See [`TransactionStatus`].
pub(super) enum Ending {
    Committed,
    RolledBack,
    Aborted { reason: String },
    Unknown,
}

impl Ending {
    pub fn aborted(reason: impl Into<String>) -> Self {
        Self::Aborted { reason: reason.into() }
    }

    fn reason(&self) -> Option<&str> {
        match self {
            Self::Committed | Self::RolledBack => None,
            Self::Aborted { reason } => Some(reason),
            Self::Unknown => Some("the store failed during its commit"),
        }
    }
}

pub(super) struct FailedStep {
    pub step: u32,
    pub tool: Text,
    pub error: Error,
}

#[derive(Clone, Default)]
pub(super) struct FinishedStep {
    pub input: Text,
    pub output: Option<Text>,
    pub trust: Trust,
}

impl State {
    pub fn next_step(&self) -> u32 {
        self.steps.len() as u32 + 1
    }

    pub fn interrupt(&mut self) {
        std::mem::take(&mut self.interruption).cancel();
    }
}

/// Granted in the order in which it was asked for.
pub(super) struct Lock {
    shared: Arc<Shared>,
    _guard: OwnedMutexGuard<()>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        (state.parked, state.unlocked_at) = (None, Some(Instant::now()));
    }
}

impl LiveTransaction {
    pub(super) fn new(
        of: &Arc<Transactions>,
        identity: Identity,
        on_failure: OnFailure,
        references: References,
        is_lone: bool,
    ) -> Self {
        let lease = TransactionLease::for_new_transaction(of, identity.tenant());
        let (lock, model_turns, state) = (Arc::default(), watch::Sender::new(()), Mutex::default());
        let shared = Shared { identity, on_failure, references, is_lone, lease, model_turns, lock, state };
        Self { transactions: of.clone(), shared: Arc::new(shared) }
    }

    pub(super) fn id(&self) -> TransactionId {
        self.lease.owner.transaction
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.transactions.services.limits
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) async fn lock(&self) -> Lock {
        Lock { _guard: self.lock.clone().lock_owned().await, shared: self.shared.clone() }
    }

    pub(super) fn summary(&self) -> Summary {
        let state = self.state();
        Summary {
            status: match state.ending {
                None => TransactionStatus::Open,
                Some(Ending::Committed) => TransactionStatus::Committed,
                Some(Ending::RolledBack) => TransactionStatus::RolledBack,
                Some(Ending::Aborted { .. }) => TransactionStatus::Aborted,
                Some(Ending::Unknown) => TransactionStatus::Unknown,
            },
            reason: state.ending.as_ref().and_then(Ending::reason).map(str::to_owned),
            next_step: state.next_step(),
            hints: state.hints.iter().cloned().collect(),
        }
    }

    pub(super) async fn ensure_stored(&self) -> Result<()> {
        self.note_version(self.lease.begin().await?);
        self.transactions.start_recovery();
        Ok(())
    }

    pub(super) fn note_version(&self, version: u64) {
        let since = &mut self.state().since;
        *since = Some(since.map_or(version, |since| since.min(version)));
    }

    pub(super) fn check_open(&self) -> Result<()> {
        let Some(ending) = &self.state().ending else { return Ok(()) };
        let what = match ending {
            Ending::Committed => "has been committed",
            Ending::RolledBack | Ending::Aborted { .. } => "has been rolled back",
            Ending::Unknown => "may or may not have been committed",
        };
        let why = ending.reason().map(|reason| format!(", because {reason}")).unwrap_or_default();
        Err(Error::new(Code::Conflict, format!("The transaction {what}{why}.")))
    }

    /// Sets the final status, unless it has one, and frees the steps' inputs and outputs.
    pub(super) fn end(&self, ending: Ending) {
        {
            let mut state = self.state();
            state.ending.get_or_insert(ending);
            state.steps.fill(FinishedStep::default());
        }
        self.transactions.known.lock().unpin(self.id(), |_| 0, drop);
    }

    /// Aborts the transaction if it is left idle, or taken over. A step that waits for approval holds the lock, so it isn't idle.
    pub(super) async fn abort_if_abandoned(self) {
        let idle = async {
            let Some(limit) = duration(self.limits().idle_ms) else { return std::future::pending().await };
            let mut from = Instant::now();
            loop {
                tokio::time::sleep_until((from + limit).into()).await;
                let is_busy = self.lock.try_lock().is_err();
                let last_used = if is_busy { Some(Instant::now()) } else { self.state().unlocked_at };
                match last_used.filter(|used| *used > from) {
                    Some(used) => from = used,
                    None => return,
                }
            }
        };
        tokio::select! {
            () = idle => self.abort("it was idle for too long (limits.idleMs)").await,
            () = self.lease.ended.cancelled() => self.abort(TAKEN_OVER).await,
            () = self.transactions.stopped().cancelled() => {}
        }
    }
}
