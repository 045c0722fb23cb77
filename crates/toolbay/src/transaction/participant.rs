//! One call's share of a transaction: a step, or all of the transaction that a lone call gets. When the call ends, its
//! changes are kept or rolled back.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    OnFailure, References, Scope, Transactions,
    live::{Ending, FinishedStep, LiveTransaction},
    scope::over,
};
use crate::{
    CallResult, Error, Failure, Id, Outcome, Result, Text, TransactionId, calls::LiveCall, clock::duration,
    engine::Busy, results::no_value, store::Entry,
};

/// How long to wait for a handler that should be about to return: it has failed, or the engine is closing.
const STOP_GRACE: Duration = Duration::from_millis(100);
const STILL_WORKING: &str = "a step went on working long after it had ended (limits.stepTimeoutMs)";

pub(crate) struct Participant {
    pub(super) transaction: LiveTransaction,
    pub(super) step: u32,
    pub(super) call: Id,
    pub(super) progress: Mutex<Progress>,
    /// How many of the tool's writes are on their way to the store.
    pub(super) pending_writes: watch::Sender<usize>,
    /// Fires when the tool's code has stopped. Each attempt under `retry` has a new one.
    pub(super) tool_stopped: Mutex<CancellationToken>,
    /// Fires when its undos have run.
    pub(super) rolled_back: CancellationToken,
    /// Fires with `rolled_back`, or after the second round of undos if the tool was slow to stop.
    pub(crate) undos_finished: CancellationToken,
    /// Fires when a step's supervisor has undone the earlier steps that its failure calls for.
    pub(super) rewind_done: CancellationToken,
    runtime: Handle,
}

#[derive(Default)]
pub(super) struct Progress {
    pub phase: Phase,
    /// The arguments that the tool was started on.
    pub input: Option<Text>,
    /// Fails the call, whatever the tool says.
    pub failure: Option<Error>,
    pub effects_staged: u64,
    /// Whether its caller was told `pending`, so that its result goes to whoever resumes it.
    pub was_parked: bool,
    /// Whether it was kept though its result is a failure, which `onToolResult` made of the tool's value.
    pub is_withheld: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Open,
    /// The call ended `ok`.
    Kept,
    /// It didn't. Its undos wait for the tool's code to stop, which may still register more.
    Failed,
    /// Its undos are running, or have run.
    RolledBack,
}

impl Transactions {
    /// Gives a call that is in no transaction one of its own, which is stored only once the tool writes to it.
    pub fn for_lone_call(self: &Arc<Self>, call: &Arc<LiveCall>, input: &Text) -> Result<Scope> {
        let runtime = Handle::try_current().map_err(Error::internal)?;
        let transaction = LiveTransaction::new(self, call.identity.clone(), OnFailure::Step, References::Ignore, true);
        let participant = Participant::new(transaction, 1, call.id, runtime);
        participant.enter(call, input).filter(|_| call.begin_own_transaction(participant.clone())).ok_or_else(over)
    }
}

impl Participant {
    pub(super) fn new(transaction: LiveTransaction, step: u32, call: Id, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            transaction,
            step,
            call,
            progress: Mutex::default(),
            pending_writes: watch::Sender::new(0),
            tool_stopped: Mutex::default(),
            rolled_back: CancellationToken::new(),
            undos_finished: CancellationToken::new(),
            rewind_done: CancellationToken::new(),
            runtime,
        })
    }

    pub(crate) fn transaction_id(&self) -> TransactionId {
        self.transaction.id()
    }

    /// A step's time limit, given its tool's.
    pub(crate) fn time_limit(&self, own: Option<Duration>) -> Option<Duration> {
        own.into_iter().chain(duration(self.transaction.limits().step_timeout_ms)).min()
    }

    /// Comes before the call is recorded as waiting, so that a recovery can always find it and cancel it.
    pub(crate) async fn record_parking(&self) -> Result<()> {
        self.transaction.lease.write(Entry::Parking(self.call)).await
    }

    /// Whether a recovery has taken its transaction, which may then have looked for the call before it was recorded.
    pub(crate) async fn is_taken_over(&self) -> bool {
        self.transaction.lease.is_lost().await
    }

    /// Gives the tool its scope, unless the step has been cancelled.
    pub(crate) fn enter(self: &Arc<Self>, call: &Arc<LiveCall>, input: &Text) -> Option<Scope> {
        let mut progress = self.progress.lock();
        (progress.phase == Phase::Open).then(|| {
            progress.input = Some(input.clone());
            Scope::new(self.clone(), call.clone())
        })
    }

    /// Keeps the changes of a call that ended `ok`, and commits a lone call's. An `Err` is how the call ends instead.
    pub(crate) async fn keep(self: &Arc<Self>, result: &CallResult) -> Result<(), Outcome> {
        loop {
            self.writes_finished().await;
            match self.try_keep(result) {
                Ok(true) => break,
                Ok(false) => {}
                Err(outcome) => {
                    self.roll_back(true).await;
                    return Err(outcome);
                }
            }
        }
        if !self.transaction.is_lone || !self.transaction.lease.has_begun() {
            return Ok(());
        }
        // Without a forced yield, the first poll hands the commit to a task, which goes on if this future is dropped.
        let finished = tokio::task::coop::unconstrained(self.transaction.finish()).await;
        finished.map_err(|error| match self.transaction.state().ending {
            None | Some(Ending::Unknown) => Outcome::Unknown(error.message),
            // The store refused the commit, and its error doesn't tell the model that the call was undone.
            Some(Ending::RolledBack) => {
                Outcome::Error(Failure { content: Some(no_value::UNDONE.to_owned()), ..error.into() })
            }
            _ => error.into(),
        })
    }

    /// `false` if another thread has just begun a write, which must not reach the store after the commit.
    fn try_keep(&self, result: &CallResult) -> Result<bool, Outcome> {
        let mut progress = self.progress.lock();
        if let Some(failure) = progress.failure.take() {
            return Err(failure.into());
        }
        if progress.phase != Phase::Open {
            return Err(Outcome::Cancelled);
        }
        if *self.pending_writes.borrow() > 0 {
            return Ok(false);
        }
        (progress.phase, progress.is_withheld) = (Phase::Kept, result.is_reversed);
        if !self.transaction.is_lone {
            let input = progress.input.clone().unwrap_or_default();
            let mut state = self.transaction.state();
            state.steps.push(FinishedStep { input, output: result.value.clone(), trust: result.trust });
            state.planner.note_success(self.step);
            state.trust = state.trust.max(result.trust);
        }
        Ok(true)
    }

    /// Makes whoever resumed a step that failed wait for the rewind, so that `next_step` is right afterwards.
    pub(crate) async fn await_rewind(&self) {
        if self.transaction.on_failure == OnFailure::Rewind && self.progress.lock().was_parked {
            self.rewind_done.cancelled().await;
        }
    }

    /// Whether its undos may be running already, so that an effect made now would not be undone.
    pub(super) fn is_being_undone(&self) -> bool {
        self.tool_stopped().is_cancelled() && matches!(self.progress.lock().phase, Phase::Failed | Phase::RolledBack)
    }

    /// Rolls back a call that didn't end `ok`. If the tool ended it and stops promptly, this waits for the undos.
    pub(crate) async fn roll_back(self: &Arc<Self>, by_tool: bool) {
        self.start_rollback();
        let is_stopping = by_tool || self.progress.lock().failure.is_some();
        if is_stopping
            && !self.rolled_back.is_cancelled()
            && timeout(STOP_GRACE, self.tool_stopped().cancelled_owned()).await.is_ok()
        {
            self.rolled_back.cancelled().await;
        }
    }

    /// Starts to roll back the call's changes. `false` if they have been kept.
    pub(crate) fn start_rollback(self: &Arc<Self>) -> bool {
        let mut progress = self.progress.lock();
        if progress.phase == Phase::Open {
            let transaction = &self.transaction;
            let is_untouched = || *self.pending_writes.borrow() == 0 && !transaction.lease.has_begun();
            if progress.input.is_none() || (self.transaction.is_lone && is_untouched()) {
                progress.phase = Phase::RolledBack;
                self.rolled_back.cancel();
                self.undos_finished.cancel();
            } else {
                progress.phase = Phase::Failed;
                self.runtime.spawn(self.clone().undo_once_tool_stops(Busy::new(&transaction.transactions.services)));
            }
        }
        progress.phase != Phase::Kept
    }

    /// Waits for the last undos of a call that failed.
    pub(super) async fn await_undos(&self) {
        if matches!(self.progress.lock().phase, Phase::Failed | Phase::RolledBack) {
            self.transaction.transactions.stopped().run_until_cancelled(self.undos_finished.cancelled()).await;
        }
    }

    pub(super) fn tool_stopped(&self) -> CancellationToken {
        self.tool_stopped.lock().clone()
    }

    /// Undoes an attempt whose code has stopped, and leaves the call open for the next.
    pub(super) async fn undo_attempt(&self) {
        self.writes_finished().await;
        if self.progress.lock().phase == Phase::Open {
            self.transaction.undo_from(self.step).await;
            self.progress.lock().failure = None;
        }
    }

    async fn writes_finished(&self) {
        drop(self.pending_writes.subscribe().wait_for(|count| *count == 0).await);
    }

    /// The step's supervisor holds the transaction's lock for this, until `rolled_back` fires.
    async fn undo_once_tool_stops(self: Arc<Self>, busy: Busy) {
        let (transaction, transactions) = (&self.transaction, &self.transaction.transactions);
        let (_undos_finished, rolled_back) =
            (self.undos_finished.clone().drop_guard(), self.rolled_back.clone().drop_guard());
        let closing = async {
            transactions.services.shutdown.halted.cancelled().await;
            tokio::time::sleep(STOP_GRACE).await;
        };
        let has_stopped = tokio::select! {
            biased;
            () = self.tool_stopped().cancelled_owned() => true,
            () = transactions.step_timeout() => false,
            () = closing => false,
        };
        if !has_stopped {
            return self.abort_without_tool((rolled_back, busy)).await;
        }
        self.progress.lock().phase = Phase::RolledBack;
        self.writes_finished().await;
        if self.transaction.is_lone {
            transaction.undo_and_end(Ending::RolledBack).await;
        } else {
            transaction.undo_from(self.step).await;
        }
    }

    /// Aborts the transaction because a tool won't stop. Its own undos run now, stay in the store, and run again when it stops.
    async fn abort_without_tool(&self, guards: impl Send) {
        let (transaction, transactions) = (&self.transaction, &self.transaction.transactions);
        let lease = &transaction.lease;
        transaction.end(Ending::aborted(STILL_WORKING));
        let (mut own, earlier) = {
            let mut state = transaction.state();
            state.steps.clear();
            (state.changes.discard_from(self.step), state.changes.discard_from(1))
        };
        let mut failed = transactions.run_undos(lease, &own).await;
        if !lease.is_lost().await {
            failed.extend(transactions.complete_undos(lease, &earlier).await);
        }
        transaction.state().undo_errors.extend(failed.into_iter().map(|(_, error)| error));
        drop(guards);

        if transactions.stopped().run_until_cancelled(self.tool_stopped().cancelled_owned()).await.is_some() {
            let _busy = Busy::new(&transactions.services);
            self.progress.lock().phase = Phase::RolledBack;
            self.writes_finished().await;
            own.extend(transaction.state().changes.discard_from(1));
            transactions.complete_undos(lease, &own).await;
            transaction.release().await;
        }
    }
}
