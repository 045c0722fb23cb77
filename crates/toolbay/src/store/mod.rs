//! Where gated calls, session trust, transactions, documents and charges are recorded.
//!
//! A store only keeps records and makes each method atomic. What a change means is decided by [`Record::apply`], so
//! that every store behaves alike.

mod changes;
mod charges;
mod documents;
mod keys;
mod marks;
mod memory;
mod notices;
mod pages;
mod record;
mod search_text;
mod transactions;

use std::sync::Arc;

use async_trait::async_trait;

pub use changes::{CallState, CallSummary, ChangeFeed, Changes, Cursor, WATCHED_COLLECTIONS};
pub use charges::{Balance, Charge, ChargeOutcome, Charges};
pub use documents::{Address, Document, Documents, Expect, Revision, Selection};
pub(crate) use keys::input_hash;
pub use keys::{AllowanceKey, JoinKeys, TrustKey};
pub use marks::Marks;
pub use memory::MemoryStore;
pub use notices::{NOTICE_CHANNEL, Notified};
pub use pages::{ApprovalState, CallFilter, Page, PageQuery, Position};
pub use record::{Change, ClaimStatus, Edit, Record, Renewal, Resolution, Stage};
pub use search_text::SearchText;
pub use transactions::{
    Commit, CommitOutcome, Effect, Entry, KeyUse, LeaseHolder, Sweep, TakenOver, TransactionStore, Undelivered, Undo,
    Unfinished, WaitingEffect,
};

pub use crate::quota::Amount;
use crate::{Emission, Id, Result, Status, artifacts::Artifacts};

/// Which records to list.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only those that wait for a decision.
    pub undecided: bool,
    /// Only those that are approved and have yet to start.
    pub approved: bool,
    /// Only those in this status.
    pub status: Option<Status>,
    /// Only the newest so many.
    pub limit: Option<usize>,
    /// Leaves each result's value and media out, as they may be large.
    pub brief: bool,
}

impl Query {
    /// Whether a record, already aged, is asked for.
    pub fn matches(&self, record: &Record) -> bool {
        self.tenant.as_ref().is_none_or(|tenant| tenant == record.call.identity.tenant())
            && (!self.undecided || matches!(record.stage, Stage::Pending))
            && (!self.approved || matches!(record.stage, Stage::Approved))
            && self.status.is_none_or(|status| status == record.stage.status())
    }

    /// As much of a record as is asked for. A store cuts each as it reads it, so that a list never holds them all whole.
    pub fn cut(&self, mut record: Record) -> Record {
        if self.brief
            && let Stage::Done { result } | Stage::Running { interim: Some(result), .. } = &mut record.stage
        {
            let result = std::sync::Arc::make_mut(result);
            (result.value, result.media) = (None, Vec::new());
        }
        record
    }
}

/// The answer to a [`Query`].
#[derive(Debug, Clone, Default)]
pub struct Listed {
    /// Oldest first.
    pub records: Vec<Record>,
    /// The ids of those that can't be read, and were left out so that they don't hide the others.
    pub damaged: Vec<String>,
}

/// A record after a change was tried on it.
#[derive(Debug, Clone)]
pub struct Updated {
    /// The record afterwards.
    pub record: Record,
    /// Whether its stage allowed the change.
    pub applied: bool,
}

/// Keeps calls and trust, a [`TransactionStore`], [`Documents`] and [`Charges`] for one or many engines.
///
/// Each method is atomic, durable when it returns, and fails with `store_unavailable`, which for a damaged row has
/// `retryable: false`. Every record that one returns
/// has been brought up to the store's clock with [`Record::age`], and for good: a call that was once seen to have
/// expired can't be claimed afterwards. A write of a record includes its [notice](Record::take_notice). Futures may be polled on a thread that must not block.
#[async_trait]
pub trait Store: TransactionStore + Documents + Charges + ChangeFeed + 'static {
    /// Whether records outlive the process, and so whether another process may change them.
    fn is_durable(&self) -> bool;

    /// Where large results go unless the app names a place. `None` is memory.
    fn artifacts(self: Arc<Self>) -> Result<Option<Arc<dyn Artifacts>>> {
        Ok(None)
    }

    /// Connects ahead of the first use.
    async fn open(&self) -> Result<()>;

    /// Says that `close` is near, so that the remaining writes share one timeout if the store is locked.
    fn prepare_to_close(&self) {}

    /// Finishes pending writes and closes files and connections.
    async fn close(&self);

    /// Adds a call, after [`Record::stamp`], unless it joins an earlier one. Returns the call that was added or joined.
    ///
    /// It joins the call that `keys.exact` leads to, at any stage; failing that, the call that `keys.waiting` leads to,
    /// if [`JoinKeys::joins`] says so. Afterwards `keys.exact` leads to the returned call, and so does
    /// `keys.waiting` if that call is the new one.
    async fn insert_or_join(&self, record: Record, keys: JoinKeys) -> Result<Record>;

    /// Whether [`Store::insert_or_join`] would now join an earlier call. It writes nothing.
    async fn would_join(&self, keys: JoinKeys) -> Result<bool>;

    /// Tries a change with [`Record::apply`], and stores `emissions` with it if it applies.
    /// An emission whose number is stored already is ignored. `None` if there is no such call.
    async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Option<Updated>>;

    /// As [`Store::update`], but saves new documents with a change that applies, in place of emissions.
    async fn update_and_save(&self, id: Id, change: Change, documents: Vec<Revision>) -> Result<Option<Updated>>;

    /// Stores the expiry of every approval and claim that is due.
    async fn age_due_calls(&self) -> Result<()>;

    /// Renews a claim as [`Store::update`] would. It is frequent, and lets a store leave the call's arguments unread.
    async fn renew(&self, id: Id, renewal: Renewal, emissions: Vec<Emission>) -> Result<ClaimStatus> {
        let updated = self.update(id, Change::Renew { renewal, interim: None }, emissions).await?;
        Ok(updated.map_or(ClaimStatus::Ended, |updated| ClaimStatus::after(updated.applied, &updated.record.stage)))
    }

    /// One call.
    async fn get(&self, id: Id) -> Result<Option<Record>>;

    /// The calls that [`Query::matches`].
    async fn list(&self, query: Query) -> Result<Listed>;

    /// A page of the calls that [`CallFilter::matches`]. Its cost follows the page, and not the number of calls.
    async fn page(&self, query: PageQuery) -> Result<Page>;

    /// How many calls match, as of the last [`Store::page`] or later. A damaged one may be among them.
    async fn count(&self, filter: CallFilter) -> Result<u64>;

    /// What a call has emitted, in order, from number `from` on.
    async fn emissions(&self, id: Id, from: u64) -> Result<Vec<Emission>>;

    /// Marks a session as having read untrusted content, from now on and for [`TrustKey::lasts_ms`].
    async fn taint(&self, key: TrustKey) -> Result<()>;

    /// Whether a session is so marked.
    async fn is_tainted(&self, key: TrustKey) -> Result<bool>;

    /// A cache of the untrusted marks that engines have seen in this store, to check them without I/O.
    fn known_marks(&self) -> &Marks;

    /// Deletes the calls for which [`Record::is_stale`] holds, with their keys and emissions; the keys of effects
    /// delivered, and the tombstones of state deleted, at least `keep_ms` ago; and expired documents.
    /// A charge goes `keep_ms` after its window has passed, so that a window which is made longer still finds it.
    ///
    /// Trust, state, transactions, undos and undelivered effects are never pruned.
    async fn prune(&self, keep_ms: u64) -> Result<()>;
}
