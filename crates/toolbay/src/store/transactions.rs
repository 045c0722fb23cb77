//! What transactions keep: each tenant's state, the undo log and the outbox.
//!
//! A transaction's writes and staged effects stay in its engine until [`TransactionStore::commit`] stores them atomically. Before
//! that, a store has only what a crash must not lose: that the transaction is open, and its undos. The transaction's
//! row lasts for as long as it owes an undo or an effect, and one lease covers all of that.

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Error, Id, Result, Text, TransactionId, json};

/// Who holds a transaction's lease. The lease ends when it is released, or when another engine takes it over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LeaseHolder {
    /// The transaction.
    pub transaction: TransactionId,
    /// The token that identifies the holder on every write.
    pub claim: Id,
    /// For how long, from each write on, nobody may take the transaction over.
    pub lease_ms: u64,
}

/// How to undo one effect.
#[derive(Debug, Clone, PartialEq)]
pub struct Undo {
    /// Its place among its transaction's undos. A later one has a higher number.
    pub number: u64,
    /// The step that registered it.
    pub step: u32,
    /// Which handler runs it.
    pub kind: String,
    /// JSON text.
    pub payload: Text,
}

/// Something that is delivered only once its transaction has committed, such as a mail.
#[derive(Debug, Clone, PartialEq)]
pub struct Effect {
    /// Which handler delivers it.
    pub channel: String,
    /// The same on every attempt. Within a tenant and a channel, one key is sent once.
    pub key: String,
    /// JSON text.
    pub payload: Text,
}

impl Effect {
    /// The SHA-256 of its payload, by which a repeat is told from another effect under the same key.
    pub fn digest(&self) -> [u8; 32] {
        json::digest(&self.payload)
    }
}

/// A committed effect that has not been delivered.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Undelivered {
    /// The effect.
    pub effect: Effect,
    /// Whose it is.
    pub tenant: String,
    /// The transaction that committed it.
    pub transaction: TransactionId,
    /// When that was, in Unix milliseconds on the store's clock.
    pub committed_at: u64,
    /// How often delivery has failed.
    pub attempts: u32,
    /// Why it last failed.
    pub error: Option<String>,
}

impl Undelivered {
    /// An effect whose delivery has yet to fail.
    #[doc(hidden)]
    pub fn new(effect: Effect, tenant: String, transaction: TransactionId, committed_at: u64) -> Self {
        Self { effect, tenant, transaction, committed_at, attempts: 0, error: None }
    }
}

/// A change that a lease's holder makes to its stored transaction.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Entry {
    /// Only renews the lease.
    Renew,
    /// Adds an undo, or replaces the one with its number.
    Undo(Undo),
    /// The undos with these numbers have run, and are deleted.
    Undone(Vec<u64>),
    /// This call may be parked as the transaction's step. It replaces the one before.
    Parking(Id),
    /// An effect of this transaction has been delivered. Its payload is deleted, and its key and
    /// [digest](Effect::digest) are kept until they are pruned.
    Delivered { channel: String, key: String, digest: [u8; 32] },
    /// An effect of this transaction has failed `attempts` more times.
    Failed { channel: String, key: String, attempts: u32, error: String },
    /// An effect of this transaction is never to be sent. It is deleted with its key, which may be staged anew.
    Discarded { channel: String, key: String },
    /// Ends the lease, and the transaction is no longer open. It is deleted, unless it has undos or undelivered
    /// effects: then anyone may take it over at once.
    Release,
}

/// All that a commit stores.
#[derive(Debug, Clone, Default)]
pub struct Commit {
    /// The tenant's version when the transaction first looked at its state.
    pub since: u64,
    /// Keys that must not have been written since they were read, each with the tenant's version at that time.
    pub reads: Vec<(String, u64)>,
    /// Distinct keys, each with its new value or with `None` to delete it.
    pub writes: Vec<(String, Option<Bytes>)>,
    /// Effects with distinct keys, in order.
    pub effects: Vec<Effect>,
    /// The numbers of undos that were due and failed. They are kept, and the others deleted.
    pub owed: Vec<u64>,
}

/// What a tenant's channel has had under an effect's key.
pub enum KeyUse {
    /// Nothing, or nothing that is still remembered.
    Unused,
    /// An effect with this [digest](Effect::digest), or `None` if an earlier format delivered it.
    Used(Option<Vec<u8>>),
}

impl Commit {
    /// Each key that it depends on, with the latest version at which another commit may have written it.
    pub fn expected_versions(&self) -> impl Iterator<Item = (&str, u64)> {
        let writes = self.writes.iter().map(|(key, _)| (key.as_str(), self.since));
        writes.chain(self.reads.iter().map(|(key, read_at)| (key.as_str(), *read_at)))
    }

    /// Decides how the commit of an open transaction ends. If that is `Done`, the store writes it, with those effects.
    ///
    /// `written_at` gives the version at which a key was last written, or may have been. PostgreSQL repeats this in SQL,
    /// so that it holds no lock across a round trip.
    pub fn check<E>(
        &self,
        mut written_at: impl FnMut(&str) -> Result<u64, E>,
        mut key_use: impl FnMut(&Effect) -> Result<KeyUse, E>,
    ) -> Result<CommitOutcome, E> {
        for (key, expected) in self.expected_versions() {
            if written_at(key)? > expected {
                return Ok(CommitOutcome::Conflict(key.to_owned()));
            }
        }
        let mut new_effects = Vec::new();
        for effect in &self.effects {
            match key_use(effect)? {
                KeyUse::Unused => new_effects.push(effect.clone()),
                KeyUse::Used(Some(digest)) if digest != effect.digest() => {
                    return Ok(CommitOutcome::KeyReused(effect.clone()));
                }
                KeyUse::Used(_) => {}
            }
        }
        Ok(CommitOutcome::Done(new_effects))
    }
}

/// How a commit ended. Unless it is `Done`, nothing was stored.
#[derive(Debug, Clone, PartialEq)]
pub enum CommitOutcome {
    /// The transaction is no longer open. These effects entered the outbox, in order. If there are none and no undo
    /// is owed, the transaction has been deleted; otherwise it is still held.
    Done(Vec<Effect>),
    /// Another transaction has written this key since [`Commit::since`], or since it was read.
    Conflict(String),
    /// This effect's key has been used for another payload.
    KeyReused(Effect),
    /// The lease has ended, or the transaction is not open.
    Lost,
    /// The store failed before it had written any of it. The transaction is as it was.
    Refused(Error),
}

/// Which transactions [`TransactionStore::take_over`] may take.
#[derive(Debug, Clone, Default)]
pub struct Sweep {
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only those that have undelivered effects.
    pub effects_only: bool,
    /// Only this one.
    pub id: Option<TransactionId>,
}

/// What a transaction that was taken over still owes.
#[derive(Debug, Clone, PartialEq)]
pub struct TakenOver {
    /// The transaction.
    pub transaction: TransactionId,
    /// Whose it is.
    pub tenant: String,
    /// Whether it had been neither committed nor released.
    pub was_open: bool,
    /// The last [`Entry::Parking`].
    pub parking: Option<Id>,
    /// Its undos, oldest first.
    pub undos: Vec<Undo>,
    /// Its undelivered effects, in order.
    pub effects: Vec<Effect>,
}

/// A transaction that anyone may take over, without its payloads.
#[derive(Debug, Clone, PartialEq)]
pub struct Unfinished {
    /// The transaction.
    pub transaction: TransactionId,
    /// Whose it is.
    pub tenant: String,
    /// The kinds of its undos, oldest first.
    pub undo_kinds: Vec<String>,
    /// Its undelivered effects, in order.
    pub effects: Vec<WaitingEffect>,
}

/// An undelivered effect, without its payload.
#[derive(Debug, Clone, PartialEq)]
pub struct WaitingEffect {
    /// Which handler delivers it.
    pub channel: String,
    /// Its key.
    pub key: String,
    /// How long ago it was committed, on the store's clock.
    pub age_ms: u64,
}

/// The part of a store that transactions use. Its methods keep the promises of [`Store`](super::Store).
///
/// A tenant has a version, from 0, which each commit that writes to its state raises. No text here holds a NUL.
///
/// A row that can't be read is kept, and skipped as if it weren't there. [`TransactionStore::take_damaged`] names it.
#[async_trait]
pub trait TransactionStore: Send + Sync {
    /// A key's committed value, and a version of the tenant that is no later than that value's reading.
    async fn read(&self, tenant: &str, key: &str) -> Result<(Option<Bytes>, u64)>;

    /// Records an open transaction, and gives its tenant's version. It is called once for an id.
    async fn begin(&self, holder: LeaseHolder, tenant: &str) -> Result<u64>;

    /// Writes an entry and renews the lease. `false` if it is no longer held, and then nothing is written.
    /// `Undone`, `Delivered`, `Failed` and `Discarded` ignore whatever the transaction doesn't owe.
    ///
    /// A lease that has run out is still good until someone takes the transaction over.
    async fn write(&self, holder: LeaseHolder, entry: Entry) -> Result<bool>;

    /// Stores what [`Commit::check`] allows, all or nothing, and renews the lease. After an `Err`, it may be either.
    ///
    /// Deleting a key counts as writing it. Once a store has pruned the tombstone of a deletion, it must take every absent
    /// key of that tenant as written at that deletion's version.
    async fn commit(&self, holder: LeaseHolder, commit: Commit) -> Result<CommitOutcome>;

    /// Takes the transaction with the lowest id of those in the sweep whose lease has run out or that were released.
    /// It is held under `claim` from then on, for `lease_ms`, and stays open if it was.
    async fn take_over(&self, sweep: Sweep, claim: Id, lease_ms: u64) -> Result<Option<TakenOver>>;

    /// The first `limit` transactions that [`TransactionStore::take_over`] could take, by id, after the one given. It only reads.
    async fn unfinished(&self, after: Option<TransactionId>, limit: usize) -> Result<Vec<Unfinished>>;

    /// The outbox, of one tenant or of all, oldest first.
    async fn undelivered(&self, tenant: Option<&str>) -> Result<Vec<Undelivered>>;

    /// Describes each damaged row, of any table, that has been skipped since this was last asked.
    fn take_damaged(&self) -> Vec<String> {
        Vec::new()
    }
}
