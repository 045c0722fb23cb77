//! One call's part in a transaction: a step, or the whole of the transaction that a lone call gets. When the call
//! ends, its work is kept or taken back.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Finished, OnFailure, References, Scope, Transaction, TransactionStatus, ending::to_the_end, lease::step_timeout,
    scope::over,
};
use crate::{
    CallResult, Code, Engine, Error, Failure, Id, Outcome, Result, Text, TransactionId,
    calls::live::LiveCall,
    engine::Busy,
    results::no_value as notice,
    store::{Entry, Record},
    tools::tool::duration,
};

/// How long a handler gets to return, where it has no reason not to: after it has failed, or when the engine closes.
const MOMENT: Duration = Duration::from_millis(100);
const STILL_WORKING: &str = "a step went on working long after it had ended (limits.stepTimeoutMs)";

pub(crate) struct Participant {
    pub(super) transaction: Transaction,
    pub(super) step: u32,
    pub(super) call: Id,
    /// Whether the transaction is this call's own.
    is_whole: bool,
    pub(super) progress: Mutex<Progress>,
    /// How many of the tool's writes are on their way to the store.
    pub(super) in_flight: watch::Sender<usize>,
    /// Fires when the tool's code has stopped.
    pub(super) settled: CancellationToken,
    /// Fires when its work has been taken back.
    cleared: CancellationToken,
    /// Fires when nothing more will be done for it: with `cleared`, or after a second round of undos.
    pub(crate) undos_finished: CancellationToken,
    /// Fires when a step's supervisor has gone as far back as its result calls for.
    pub(super) answered_for: CancellationToken,
    pub(super) runtime: Handle,
}

#[derive(Default)]
pub(super) struct Progress {
    pub phase: Phase,
    /// The arguments that the tool was started on.
    pub input: Option<Text>,
    /// Fails the call, whatever the tool says.
    pub failure: Option<Error>,
    pub effects_staged: u64,
    /// Whether its caller has been told `pending`, so that another has its result.
    pub was_parked: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Open,
    /// The call ended `ok`.
    Kept,
    /// It didn't, and its undos wait for the tool's code to stop. That may still add to them.
    Failed,
    /// Its undos are running, or have run.
    TakenBack,
}

impl Participant {
    pub(super) fn new(transaction: Transaction, step: u32, call: Id, is_whole: bool, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            transaction,
            step,
            call,
            is_whole,
            progress: Mutex::default(),
            in_flight: watch::Sender::new(0),
            settled: CancellationToken::new(),
            cleared: CancellationToken::new(),
            undos_finished: CancellationToken::new(),
            answered_for: CancellationToken::new(),
            runtime,
        })
    }

    /// Gives a call that is in no transaction one of its own. The store hears of it only once it writes.
    pub(crate) fn whole(engine: &Engine, call: &Arc<LiveCall>, input: &Text) -> Result<Scope> {
        let runtime = Handle::try_current().map_err(|error| Error::new(Code::Internal, error.to_string()))?;
        let transaction = Transaction::new(engine, call.identity.clone(), OnFailure::Step, References::Ignore);
        let participant = Self::new(transaction, 1, call.id, true, runtime);
        let scope = participant.enter(call, input).filter(|_| call.adopt_participant(participant.clone()));
        scope.ok_or_else(over)
    }

    /// The step that a recorded call is, if it is one.
    pub(crate) fn of(engine: &Engine, record: &Record) -> Result<Option<Arc<Self>>> {
        let Some(transaction) = record.transaction else { return Ok(None) };
        let elsewhere = || {
            let message = format!(
                "Call {} is a step of {transaction}, so only the runtime that has that transaction open can resume it.",
                record.id()
            );
            Error::new(Code::Conflict, message)
        };
        engine.0.transactions.steps.lock().get(&record.id()).cloned().map(Some).ok_or_else(elsewhere)
    }

    pub(crate) fn transaction_id(&self) -> TransactionId {
        self.transaction.id()
    }

    /// A step's time limit, given its tool's.
    pub(crate) fn time_limit(&self, own: Option<Duration>) -> Option<Duration> {
        own.into_iter().chain(duration(self.transaction.engine.0.limits.step_timeout_ms)).min()
    }

    /// Comes before the call is recorded as waiting, so that a recovery can always find it and cancel it.
    pub(crate) async fn record_parking(&self) -> Result<()> {
        self.transaction.shared.custody.write(&self.transaction.engine, Entry::Parking(self.call)).await
    }

    /// Lets the tool in, unless the step has been called off.
    pub(crate) fn enter(self: &Arc<Self>, call: &Arc<LiveCall>, input: &Text) -> Option<Scope> {
        let mut progress = self.progress.lock();
        (progress.phase == Phase::Open).then(|| {
            progress.input = Some(input.clone());
            Scope::new(self.clone(), call.clone())
        })
    }

    /// Keeps the work of a call that ended `ok`. An `Err` is how the call ends instead, with its work taken back.
    pub(crate) async fn keep(self: &Arc<Self>, result: &CallResult) -> Result<(), Outcome> {
        loop {
            self.landed().await;
            match self.try_keep(result) {
                Ok(true) => break,
                Ok(false) => {}
                Err(outcome) => {
                    self.roll_back(true).await;
                    return Err(outcome);
                }
            }
        }
        if !self.is_whole || !self.transaction.shared.custody.has_begun() {
            return Ok(());
        }
        let (transaction, busy) = (self.transaction.clone(), Busy::new(&self.transaction.engine.0.services));
        let commit = to_the_end(async move { (commit_whole(&transaction).await, busy).0 });
        commit.await.unwrap_or_else(|bug| Err(Outcome::Unknown(bug.message)))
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
        if *self.in_flight.borrow() > 0 {
            return Ok(false);
        }
        progress.phase = Phase::Kept;
        if !self.is_whole {
            let input = progress.input.clone().unwrap_or_default();
            let mut state = self.transaction.state();
            state.steps.push(Finished { input, output: result.value.clone(), trust: result.trust });
            state.ladder.note_success(self.step);
            state.trust = state.trust.max(result.trust);
        }
        Ok(true)
    }

    /// Keeps whoever resumed a step that failed until the transaction can say where to go on.
    pub(crate) async fn await_rewind(&self) {
        if self.transaction.shared.on_failure == OnFailure::Rewind && self.progress.lock().was_parked {
            self.answered_for.cancelled().await;
        }
    }

    /// Whether its undos wait for nothing more, so that an effect made now could outlast them.
    pub(super) fn is_being_undone(&self) -> bool {
        self.settled.is_cancelled() && matches!(self.progress.lock().phase, Phase::Failed | Phase::TakenBack)
    }

    /// Takes back the work of a call that didn't end `ok`. If the tool ended it, and has stopped, this waits for that.
    pub(crate) async fn roll_back(self: &Arc<Self>, by_tool: bool) {
        self.start_rollback();
        let is_stopping = by_tool || self.progress.lock().failure.is_some();
        if is_stopping && !self.is_cleared() && timeout(MOMENT, self.settled.cancelled()).await.is_ok() {
            self.cleared.cancelled().await;
        }
    }

    /// Sees to it that the call's work is taken back, unless it has been kept. Says whether it will be.
    pub(crate) fn start_rollback(self: &Arc<Self>) -> bool {
        let mut progress = self.progress.lock();
        if progress.phase == Phase::Open {
            let transaction = &self.transaction;
            let is_untouched = || *self.in_flight.borrow() == 0 && !transaction.shared.custody.has_begun();
            if progress.input.is_none() || (self.is_whole && is_untouched()) {
                progress.phase = Phase::TakenBack;
                self.cleared.cancel();
                self.undos_finished.cancel();
            } else {
                progress.phase = Phase::Failed;
                self.runtime.spawn(self.clone().clear(Busy::new(&transaction.engine.0.services)));
            }
        }
        progress.phase != Phase::Kept
    }

    pub(super) fn is_cleared(&self) -> bool {
        self.cleared.is_cancelled()
    }

    pub(super) async fn cleared(&self) {
        self.cleared.cancelled().await;
    }

    /// Waits for the undos that the end of the tool's code sets off, if it sets off any.
    pub(super) async fn await_undos(&self) {
        if matches!(self.progress.lock().phase, Phase::Failed | Phase::TakenBack) {
            self.transaction.engine.0.transactions.stopped.run_until_cancelled(self.undos_finished.cancelled()).await;
        }
    }

    async fn landed(&self) {
        drop(self.in_flight.subscribe().wait_for(|count| *count == 0).await);
    }

    /// It acts under the turn of the step's supervisor, which waits for `cleared`.
    async fn clear(self: Arc<Self>, busy: Busy) {
        let (transaction, engine) = (&self.transaction, &self.transaction.engine);
        let (_undos_finished, cleared) = (self.undos_finished.clone().drop_guard(), self.cleared.clone().drop_guard());
        let closing = async {
            engine.0.shutdown.halted.cancelled().await;
            tokio::time::sleep(MOMENT).await;
        };
        let has_stopped = tokio::select! {
            biased;
            () = self.settled.cancelled() => true,
            () = step_timeout(engine) => false,
            () = closing => false,
        };
        if !has_stopped {
            return self.abort_around((cleared, busy)).await;
        }
        self.progress.lock().phase = Phase::TakenBack;
        self.landed().await;
        if self.is_whole {
            transaction.roll_back(TransactionStatus::RolledBack, None).await;
        } else {
            transaction.unwind(self.step).await;
        }
    }

    /// Rolls back around a tool that won't stop. Its own undos run now, stay in the store, and run again when it has.
    async fn abort_around(&self, holding_up: impl Send) {
        let (transaction, engine) = (&self.transaction, &self.transaction.engine);
        let custody = &transaction.shared.custody;
        transaction.end(TransactionStatus::Aborted, Some(STILL_WORKING));
        let (mut own, earlier) = {
            let mut state = transaction.state();
            state.steps.clear();
            (state.work.take_back(self.step), state.work.take_back(1))
        };
        let mut failed = custody.run_undos(engine, &own).await;
        if !custody.is_lost(engine).await {
            failed.extend(custody.settle_undos(engine, &earlier).await);
        }
        transaction.state().undo_errors.extend(failed.into_iter().map(|(_, error)| error));
        drop(holding_up);

        if engine.0.transactions.stopped.run_until_cancelled(self.settled.cancelled()).await.is_some() {
            let _busy = Busy::new(&engine.0.services);
            self.progress.lock().phase = Phase::TakenBack;
            self.landed().await;
            own.extend(transaction.state().work.take_back(1));
            custody.settle_undos(engine, &own).await;
            transaction.release().await;
        }
    }
}

/// Commits a lone call's own transaction. An `Err` is how the call ends instead.
async fn commit_whole(transaction: &Transaction) -> Result<(), Outcome> {
    let Err(error) = transaction.store_and_deliver().await else { return Ok(()) };
    Err(match transaction.summary().status {
        TransactionStatus::Unknown => Outcome::Unknown(error.message),
        // The store refused it, and there is nobody to try again.
        TransactionStatus::Open => {
            transaction.roll_back(TransactionStatus::Aborted, None).await;
            Outcome::Error(Failure { content: Some(notice::UNDONE.to_owned()), ..error.into() })
        }
        _ => error.into(),
    })
}
