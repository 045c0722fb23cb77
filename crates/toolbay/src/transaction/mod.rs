//! Steps that take effect together, or not at all.
//!
//! | File | Job |
//! |---|---|
//! | `step.rs` | Sends one call down the road as a step, and sees it out |
//! | `reference.rs`, `rewind.rs`, `producer.rs` | Pure: `${steps.1.id}`, and how far back a failure goes |
//! | `scope.rs`, `participant.rs`, `work.rs` | What a tool does to a transaction, and how that is kept or taken back |
//! | `ending.rs` | Rewind, rollback and commit |
//! | `custody.rs`, `recovery.rs` | The lease, under which undos run and effects leave; and taking over a lapsed one |
//! | `background.rs` | When the engine does that by itself |
//!
//! Only the holder of a transaction's [`Turn`] numbers a step, takes work back or ends the transaction.

mod background;
mod changes;
mod ending;
mod handlers;
mod lease;
mod participant;
mod producer;
mod recovery;
mod reference;
mod report;
mod rewind;
mod scope;
mod step;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use tokio::sync::{OwnedMutexGuard, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use handlers::check_unreserved;
pub use handlers::{Dispatcher, Owner, RESERVED_KINDS, Undoer};
pub(crate) use participant::Participant;
pub use reference::References;
pub use report::{Delivery, Recovery, Rewound, StepResult, Summary, TransactionStatus, UndoError};
pub use scope::{Scope, StoreFuture, UndoHandle};

use crate::{
    Access, Code, Error, Id, Identity, Result, Text, TransactionId, Trust,
    capped_map::CappedMap,
    engine::{Busy, Engine},
    tools::tool::duration,
};
use lease::{Attempts, Custody};

const CLOSED: &str = "the runtime was closed";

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
    /// steps and a model's turns, and a [rewind](Transaction::rewind) takes the failure back with its step.
    #[serde(skip)]
    RollBack,
}

/// Steps that take effect together, or not at all. It is cheap to clone.
///
/// Dropping it ends nothing: an open transaction is rolled back once it has been idle for `limits.idleMs`.
#[derive(Clone)]
pub struct Transaction {
    engine: Engine,
    shared: Arc<Shared>,
    /// For the steps that are made through this clone.
    references: References,
    is_optional: bool,
}

struct Shared {
    identity: Identity,
    on_failure: OnFailure,
    references: References,
    custody: Arc<Custody>,
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Has a receiver for each turn of a model that is being answered, as that lets go of `turn` between its calls.
    answering: watch::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    status: TransactionStatus,
    /// Why the engine ended it.
    reason: Option<String>,
    work: changes::Work,
    /// The tenant's version when its state was first looked at.
    since: Option<u64>,
    /// The steps that stand.
    steps: Vec<Finished>,
    ladder: rewind::Ladder,
    hints: VecDeque<Text>,
    /// Undos that have failed since the last report.
    undo_errors: Vec<UndoError>,
    /// Untrusted once any step has given untrusted content, which a later step could refer to.
    trust: Trust,
    /// Calls off the step under way, and all that waits for its turn.
    interruption: CancellationToken,
    /// The step under way, if it was parked.
    parked: Option<Id>,
    last_turn_ended: Option<Instant>,
    /// A step has failed while the engine was closing, and so can't be made again.
    is_cut_short: bool,
    /// The failure that keeps it from going on, under [`OnFailure::RollBack`].
    failed: Option<FailedStep>,
}

#[derive(Clone)]
struct FailedStep {
    step: u32,
    tool: Text,
    error: Error,
}

/// A step that ended `ok`.
#[derive(Clone)]
struct Finished {
    input: Text,
    output: Option<Text>,
    trust: Trust,
}

impl State {
    fn next_step(&self) -> u32 {
        self.steps.len() as u32 + 1
    }

    fn interrupt(&mut self) {
        std::mem::take(&mut self.interruption).cancel();
    }
}

/// The right to move a transaction on. Those who wait get it in the order that they asked.
struct Turn {
    shared: Arc<Shared>,
    _held: OwnedMutexGuard<()>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        (state.parked, state.last_turn_ended) = (None, Some(Instant::now()));
    }
}

/// An engine's transactions.
pub(crate) struct Transactions {
    /// A transaction is pinned until it has ended.
    known: Mutex<CappedMap<TransactionId, Arc<Shared>>>,
    /// The steps under way, by their calls' ids, for whoever resumes one.
    steps: Mutex<HashMap<Id, Arc<Participant>>>,
    /// Fires when the engine will do no more for them, so that their leases lapse.
    pub stopped: CancellationToken,
    background: background::Background,
}

impl Transactions {
    pub fn new(keep_ended: usize) -> Self {
        let known = Mutex::new(CappedMap::new(keep_ended, 0));
        Self { known, steps: Mutex::default(), stopped: CancellationToken::new(), background: Default::default() }
    }
}

impl Engine {
    /// Opens a transaction for one tenant. It is in the store when this returns.
    pub async fn begin(
        &self,
        identity: Identity,
        on_failure: OnFailure,
        references: References,
    ) -> Result<Transaction> {
        let _busy = Busy::new(&self.0.services);
        self.check_caller(&identity)?;
        let transaction = Transaction::new(self, identity, on_failure, references);
        transaction.record().await?;
        self.0.transactions.known.lock().pin(transaction.id(), transaction.shared.clone());
        tokio::spawn(transaction.clone().mind());
        Ok(transaction)
    }

    /// A transaction of this engine that is open, or has lately ended.
    pub fn transaction(&self, id: TransactionId, access: &Access) -> Result<Transaction> {
        let shared = self.0.transactions.known.lock().get(&id).cloned();
        let shared = shared.filter(|shared| access.reaches(&shared.identity));
        let not_found = || Error::new(Code::NotFound, format!("No transaction here has the id {id}."));
        Ok(Transaction::of(self, shared.ok_or_else(not_found)?))
    }

    pub(crate) async fn abort_transactions(&self) {
        let known: Vec<_> = self.0.transactions.known.lock().values().cloned().collect();
        let abort = |shared| async move {
            let transaction = Transaction::of(self, shared);
            transaction.abort(CLOSED).await;
            // One that has ended may still be running its undos.
            drop(transaction.turn().await);
        };
        futures_util::future::join_all(known.into_iter().map(abort)).await;
    }
}

impl Transaction {
    fn new(engine: &Engine, identity: Identity, on_failure: OnFailure, references: References) -> Self {
        let custody = Custody::new(engine, TransactionId::random(), Id::random(), identity.tenant(), Attempts::Several);
        let (turn, answering, state) = (Arc::default(), watch::Sender::new(()), Mutex::default());
        let shared = Shared { identity, on_failure, references, custody, turn, answering, state };
        Self::of(engine, Arc::new(shared))
    }

    fn of(engine: &Engine, shared: Arc<Shared>) -> Self {
        Self { engine: engine.clone(), references: shared.references, is_optional: false, shared }
    }

    /// Its id.
    pub fn id(&self) -> TransactionId {
        self.shared.custody.owner.transaction
    }

    /// On whose behalf its steps are made.
    pub fn identity(&self) -> &Identity {
        &self.shared.identity
    }

    /// How it stands.
    pub fn summary(&self) -> Summary {
        let state = self.state();
        Summary {
            status: state.status,
            reason: state.reason.clone(),
            next_step: state.next_step(),
            hints: state.hints.iter().cloned().collect(),
        }
    }

    /// The same transaction, whose steps have the tools of one of its engine's [views](Engine::view).
    #[must_use]
    pub fn through(&self, view: &Engine) -> Self {
        Self { engine: Engine(self.engine.0.clone(), view.1.clone()), ..self.clone() }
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

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }

    async fn turn(&self) -> Turn {
        Turn { _held: self.shared.turn.clone().lock_owned().await, shared: self.shared.clone() }
    }

    /// Puts the transaction in the store, unless it is there.
    async fn record(&self) -> Result<()> {
        let version = self.shared.custody.begin(&self.engine).await?;
        self.note_version(version);
        Ok(())
    }

    fn note_version(&self, version: u64) {
        let since = &mut self.state().since;
        *since = Some(since.map_or(version, |since| since.min(version)));
    }

    fn check_open(&self) -> Result<()> {
        let state = self.state();
        let what = match state.status {
            TransactionStatus::Open => return Ok(()),
            TransactionStatus::Committed => "has been committed",
            TransactionStatus::RolledBack | TransactionStatus::Aborted => "has been rolled back",
            TransactionStatus::Unknown => "may or may not have been committed",
        };
        let why = state.reason.as_ref().map(|reason| format!(", because {reason}")).unwrap_or_default();
        Err(Error::new(Code::Conflict, format!("The transaction {what}{why}.")))
    }

    /// Gives the transaction its last status. What is only needed to go on is let go.
    fn end(&self, status: TransactionStatus, reason: Option<&str>) {
        {
            let mut state = self.state();
            if state.status != TransactionStatus::Open {
                return;
            }
            (state.status, state.reason) = (status, reason.map(str::to_owned));
            state.steps.fill(Finished { input: Text::default(), output: None, trust: Trust::Trusted });
        }
        self.engine.0.transactions.known.lock().unpin(self.id(), |_| 0, drop);
    }

    /// Aborts the transaction if it is left idle, or taken over. A step that waits for approval holds the turn.
    async fn mind(self) {
        let custody = &self.shared.custody;
        let idle = async {
            let Some(limit) = duration(self.engine.0.limits.idle_ms) else { return std::future::pending().await };
            let mut from = Instant::now();
            loop {
                tokio::time::sleep_until((from + limit).into()).await;
                let is_busy = self.shared.turn.try_lock().is_err();
                let last_used = if is_busy { Some(Instant::now()) } else { self.state().last_turn_ended };
                match last_used.filter(|used| *used > from) {
                    Some(used) => from = used,
                    None => return,
                }
            }
        };
        tokio::select! {
            () = idle => self.abort("it was idle for too long (limits.idleMs)").await,
            () = custody.ended.cancelled() => self.abort(lease::TAKEN_OVER).await,
            () = self.engine.0.transactions.stopped.cancelled() => {}
        }
    }
}
