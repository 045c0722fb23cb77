//! Steps that take effect together, or not at all.
//!
//! | File | Job |
//! |---|---|
//! | `handle.rs`, `report.rs` | The public [`Transaction`], and what its methods return |
//! | `live.rs` | A transaction's state in memory, and its lock |
//! | `step.rs` | Runs one call through the pipeline as a step, and waits for it to complete |
//! | `reference.rs`, `rewind.rs`, `producer.rs` | Pure: `${steps.1.id}`, and how far back a failure goes |
//! | `scope.rs`, `participant.rs`, `changes.rs` | What a tool does to a transaction, and keeping or rolling back that |
//! | `ending.rs` | Rewind, rollback and commit |
//! | `lease.rs` | This engine's right to write for a stored transaction |
//! | `handlers.rs`, `retries.rs` | The app's undos and effect channels, and running them |
//! | `recovery.rs`, `background.rs` | Taking over what an engine left unfinished, on request and on a timer |
//! | `notices.rs` | Sending a parked call's notices, which wait in the outbox too |

mod background;
mod changes;
mod ending;
mod groups;
mod handle;
mod handlers;
mod lease;
mod live;
mod notices;
mod participant;
mod producer;
mod recovery;
mod reference;
mod report;
mod retries;
mod rewind;
mod scope;
mod step;
mod value_trust;

use std::{collections::HashMap, sync::Arc};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use handle::{OnFailure, Transaction};
pub(crate) use handlers::check_unreserved;
pub use handlers::{Dispatcher, Owner, RESERVED_KINDS, Undoer};
pub(crate) use participant::Participant;
pub use reference::References;
pub use report::{Delivery, Recovery, Rewound, StepResult, Summary, TransactionStatus, UndoError};
pub use scope::{Scope, StoreFuture, UndoHandle};

use crate::{
    Access, Code, Error, Id, Identity, Result, TransactionId,
    approval::notice::NoticeChannel,
    builtins::register_undo_factory,
    calls::Records,
    capped_map::CappedMap,
    engine::{Busy, Services, UndoRegistry},
    store::Record,
};
use live::LiveTransaction;

const CLOSED: &str = "the runtime was closed";

/// An engine's transactions, and the handlers for their undos and effects.
pub(crate) struct Transactions {
    services: Arc<Services>,
    /// Every engine has these, so that any can recover what the built-in tools did in another.
    builtin_undos: UndoRegistry,
    undoer: Option<Arc<dyn Undoer>>,
    dispatcher: Option<Arc<dyn Dispatcher>>,
    notices: Option<NoticeChannel>,
    notice_permits: Semaphore,
    /// Recovery cancels the parked step of a transaction that it rolls back.
    records: Arc<Records>,
    /// A transaction is pinned until it has ended.
    known: Mutex<CappedMap<TransactionId, Arc<live::Shared>>>,
    /// The steps under way, by their calls' ids, for whoever resumes one.
    steps: Mutex<HashMap<Id, Arc<Participant>>>,
    background: Arc<background::Background>,
}

impl Transactions {
    pub fn new(
        services: Arc<Services>,
        records: Arc<Records>,
        undoer: Option<Arc<dyn Undoer>>,
        dispatcher: Option<Arc<dyn Dispatcher>>,
        notices: Option<NoticeChannel>,
    ) -> Arc<Self> {
        let (known, steps) = (Mutex::new(CappedMap::new(services.limits.keep_calls, 0)), Mutex::default());
        let builtin_undos = UndoRegistry::new();
        register_undo_factory(&builtin_undos, Some(&services));
        let transactions = Arc::new(Self {
            services,
            builtin_undos,
            undoer,
            dispatcher,
            notices,
            notice_permits: Semaphore::new(notices::AT_ONCE),
            records,
            known,
            steps,
            background: Arc::default(),
        });
        if transactions.notices.is_some() {
            let weak = Arc::downgrade(&transactions);
            let send = move |call| weak.upgrade().into_iter().for_each(|it: Arc<Self>| it.send_notices(call));
            transactions.records.notice_sender.get_or_init(|| Box::new(send));
        }
        transactions
    }

    pub async fn begin(
        self: &Arc<Self>,
        identity: Identity,
        on_failure: OnFailure,
        references: References,
    ) -> Result<LiveTransaction> {
        let _busy = Busy::new(&self.services);
        self.services.shutdown.check_open()?;
        let transaction = LiveTransaction::new(self, identity, on_failure, references, false);
        transaction.ensure_stored().await?;
        self.known.lock().pin(transaction.id(), transaction.shared.clone());
        tokio::spawn(transaction.clone().abort_if_abandoned());
        Ok(transaction)
    }

    pub fn find(self: &Arc<Self>, id: TransactionId, access: &Access) -> Result<LiveTransaction> {
        let shared = self.known.lock().get(&id).filter(|shared| access.reaches(&shared.identity)).cloned();
        let not_found = || Error::new(Code::NotFound, format!("No transaction here has the id {id}."));
        Ok(LiveTransaction { transactions: self.clone(), shared: shared.ok_or_else(not_found)? })
    }

    /// A recorded call's participant, if the call is a step. It fails if another engine has the transaction.
    pub fn participant_of(&self, record: &Record) -> Result<Option<Arc<Participant>>> {
        let Some(transaction) = record.transaction else { return Ok(None) };
        let elsewhere = || {
            let message = format!(
                "Call {} is a step of {transaction}, so only the runtime that has that transaction open can resume it.",
                record.id()
            );
            Error::new(Code::Conflict, message)
        };
        self.steps.lock().get(&record.id()).cloned().map(Some).ok_or_else(elsewhere)
    }

    /// Rolls back every open transaction, and waits for the undos of all.
    pub async fn abort_all(self: &Arc<Self>) {
        let known: Vec<_> = self.known.lock().values().cloned().collect();
        let abort = |shared| async move {
            let transaction = LiveTransaction { transactions: self.clone(), shared };
            transaction.abort(CLOSED).await;
            // One that has ended may still be running its undos.
            drop(transaction.lock().await);
        };
        join_all(known.into_iter().map(abort)).await;
    }

    /// Stops undos, deliveries, recovery and lease renewal. Another engine's recovery finishes what is left.
    pub fn stop(&self) {
        self.background.stopped.cancel();
        self.background.renewals.lock().clear();
    }

    /// Fires on [`Transactions::stop`].
    pub fn stopped(&self) -> &CancellationToken {
        &self.background.stopped
    }
}
