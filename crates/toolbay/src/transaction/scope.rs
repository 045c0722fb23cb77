//! What a tool can do to its call's transaction.

use std::{collections::HashSet, sync::Arc};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use tokio_util::sync::CancellationToken;

use super::{
    Participant,
    changes::{Changes, RegisteredUndo},
    check_unreserved,
    participant::Phase,
    value_trust,
};
use crate::{
    Code, Error, Opaque, Result, Text, Trust,
    calls::{LiveCall, SessionTrust},
    json::{self, Node},
    limits::MAX_DEPTH,
    store::{Effect, Entry, NOTICE_CHANNEL, Undo},
};

const NAME_BYTES: usize = 1024;
// How stored keys start, which keeps the built-in records out of the reach of `put`. Part of the store format.
const OWN_KEYS: &str = "k/";
const RECORD_KEYS: &str = "r/";

/// The store I/O of an operation that has already been checked, and ordered among the transaction's changes.
///
/// If a write's future fails or is dropped, the call fails, so that no tool can go on as if the write had been made.
pub type StoreFuture<T = ()> = BoxFuture<'static, Result<T>>;

/// A tool's access to its call's transaction. It is cheap to clone.
///
/// The tool counts as working, and its undos wait, until [`Scope::tool_stopped`] is called or every clone is dropped.
#[derive(Clone)]
pub struct Scope {
    guard: Arc<ToolGuard>,
    keys: &'static str,
}

/// Dropping it says that the tool's code has stopped.
struct ToolGuard {
    participant: Arc<Participant>,
    call: Arc<LiveCall>,
    stopped: CancellationToken,
}

impl Drop for ToolGuard {
    fn drop(&mut self) {
        self.stopped.cancel();
    }
}

/// An undo that is in the store.
#[derive(Clone)]
pub struct UndoHandle {
    participant: Arc<Participant>,
    registered: Arc<RegisteredUndo>,
}

impl Scope {
    pub(super) fn new(participant: Arc<Participant>, call: Arc<LiveCall>) -> Self {
        let stopped = participant.tool_stopped();
        Self { guard: Arc::new(ToolGuard { participant, call, stopped }), keys: OWN_KEYS }
    }

    /// For an attempt that failed and will be repeated. The future undoes it once its code has stopped, and gives the
    /// next attempt's scope. A rollback that begins meanwhile waits for that one to be dropped.
    pub(crate) fn undo_attempt(self) -> impl Future<Output = Self> + Send + use<> {
        let ToolGuard { participant, call, stopped } = &*self.guard;
        *participant.tool_stopped.lock() = CancellationToken::new();
        let (next, stopped) = (Self::new(participant.clone(), call.clone()), stopped.clone());
        async move {
            stopped.cancelled().await;
            next.participant().undo_attempt().await;
            next
        }
    }

    fn participant(&self) -> &Arc<Participant> {
        &self.guard.participant
    }

    /// The same scope, on the keys of the built-in records.
    pub(crate) fn records(&self) -> Self {
        Self { keys: RECORD_KEYS, ..self.clone() }
    }

    /// A key's value: the transaction's own if it has written one, and otherwise the last that was committed.
    /// Reading one that an untrusted session stored makes the session and the call's result untrusted.
    pub fn get(&self, key: &str) -> Result<StoreFuture<Option<Bytes>>> {
        let (reading, call) = (self.read(key)?, self.guard.call.clone());
        let sessions = SessionTrust(self.participant().transaction.transactions.services.store.clone());
        Ok(async move {
            let Some((value, trust)) = reading.await?.map(value_trust::decode) else { return Ok(None) };
            if trust == Trust::Untrusted {
                sessions.mark_if_untrusted(trust, &call.identity).await?;
                call.note_untrusted_read();
            }
            Ok(Some(value))
        }
        .boxed())
    }

    /// Whether a key has a value.
    pub(crate) async fn has(&self, key: &str) -> Result<bool> {
        Ok(self.read(key)?.await?.is_some())
    }

    fn read(&self, key: &str) -> Result<StoreFuture<Option<Bytes>>> {
        let (key, transaction) = (self.key(key)?, self.participant().transaction.clone());
        let own = transaction.state().changes.read(&key);
        Ok(async move {
            if let Some(value) = own {
                return Ok(value);
            }
            transaction.transactions.start_recovery();
            let (value, version) =
                transaction.transactions.services.store.read(transaction.identity.tenant(), &key).await?;
            transaction.note_version(version);
            transaction.state().changes.note_read(key, version, transaction.limits().transaction_bytes)?;
            Ok(value)
        }
        .boxed())
    }

    /// Gives a key a value, or with `None` deletes it.
    pub fn set(&self, key: &str, value: Option<Bytes>) -> Result<StoreFuture> {
        self.set_as(Trust::Trusted, key, value)
    }

    /// As [`Scope::set`], for a value of this trust. It is untrusted anyway if the call has read one that is.
    pub(crate) fn set_as(&self, trust: Trust, key: &str, value: Option<Bytes>) -> Result<StoreFuture> {
        let trust = if self.guard.call.has_read_untrusted() { Trust::Untrusted } else { trust };
        let value = value.map(|value| value_trust::encode(value, trust));
        let (key, step) = (self.key(key)?, self.participant().step);
        let ((), pending) =
            self.participant().change(&[Phase::Open], |changes, limit| changes.write(step, key, value, limit))?;
        Ok(pending.store(None).boxed())
    }

    /// Stages an effect, to be delivered on commit. With no `key`, it gets one of its own.
    ///
    /// A key that the transaction has used for another payload ends the call in `conflict`, as one that another
    /// transaction has used ends the commit.
    pub fn stage_effect(&self, channel: &str, payload: Text, key: Option<String>) -> Result<StoreFuture> {
        self.check_running()?;
        let participant = self.participant();
        if channel == NOTICE_CHANNEL || participant.transaction.transactions.dispatcher_for(channel).is_none() {
            return Err(unknown("effect channel", channel, "effects"));
        }
        let key = key.unwrap_or_else(|| self.new_effect_key());
        check_name("An effect's channel", channel)?;
        check_name("An effect's key", &key)?;
        read_payload(&payload)?;
        let effect = Effect { channel: channel.to_owned(), key, payload };
        let staged =
            participant.change(&[Phase::Open], |changes, limit| changes.stage(participant.step, effect, limit));
        let ((), pending) = staged.inspect_err(|error| {
            if error.code == Code::Conflict {
                self.fail(error.clone());
                self.guard.call.interrupt(error.clone().into());
            }
        })?;
        Ok(pending.store(None).boxed())
    }

    /// A key that no other effect has.
    pub(crate) fn new_effect_key(&self) -> String {
        let staged = &mut self.participant().progress.lock().effects_staged;
        *staged += 1;
        format!("{}:{staged}", self.participant().call)
    }

    /// Registers how to undo an effect that the tool is about to have. It is on disk when the future resolves.
    pub fn register_undo(&self, kind: &str, payload: Text) -> Result<StoreFuture<UndoHandle>> {
        check_unreserved(kind)?;
        self.register_action(kind, payload, Opaque::default())
    }

    /// As [`Scope::register_undo`], for the host's own code. Unless there is a crash, the undoer is handed `action`.
    pub(crate) fn register_action(&self, kind: &str, payload: Text, action: Opaque) -> Result<StoreFuture<UndoHandle>> {
        let participant = self.participant().clone();
        if participant.transaction.transactions.undoer_for(kind).is_none() {
            return Err(unknown("undo kind", kind, "undo"));
        }
        check_name("An undo's kind", kind)?;
        read_payload(&payload)?;
        let undo = Undo { number: 0, step: participant.step, kind: kind.to_owned(), payload };
        // A tool that has run out of time may be about to act all the same, or may have.
        let (registered, pending) = participant
            .change(&[Phase::Open, Phase::Failed], |changes, limit| changes.register(undo, action, limit))?;
        Ok(async move {
            pending.store(Some(registered.clone())).await?;
            // Whoever still waits is a branch that the tool left behind when it failed, and must not act.
            if participant.is_being_undone() { Err(over()) } else { Ok(UndoHandle { participant, registered }) }
        }
        .boxed())
    }

    /// Makes the call fail, whatever the tool reports. For a refusal that the tool may not have noticed.
    pub fn fail(&self, error: Error) {
        self.participant().progress.lock().failure.get_or_insert(error);
    }

    /// Says that the tool's code has stopped. The future resolves when the undos that waited for that have run.
    pub fn tool_stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let participant = self.participant().clone();
        self.guard.stopped.cancel();
        async move { participant.await_undos().await }
    }

    /// For a call that ended while its tool ran on. The future resolves once its undos have run, even if the tool hasn't stopped.
    pub fn rolled_back(&self) -> impl Future<Output = ()> + Send + use<> {
        let participant = self.participant().clone();
        async move {
            participant
                .transaction
                .transactions
                .stopped()
                .run_until_cancelled(participant.rolled_back.cancelled())
                .await;
        }
    }

    fn check_running(&self) -> Result<()> {
        if self.guard.call.is_over() { Err(over()) } else { Ok(()) }
    }

    fn key(&self, key: &str) -> Result<String> {
        self.check_running()?;
        check_name("A key", key)?;
        Ok([self.keys, key].concat())
    }
}

impl UndoHandle {
    /// Adds what was learnt after the effect. The fields of an object are merged in; any other payload replaces the old.
    pub fn amend(&self, payload: &Text) -> Result<StoreFuture> {
        let before = self.registered.get().payload;
        let merged = match (read_payload(&before)?, read_payload(payload)?) {
            (Node::Object(mut fields), Node::Object(added)) => {
                let replaced: HashSet<_> = added.iter().map(|(key, _)| key.clone()).collect();
                fields.retain(|(key, _)| !replaced.contains(key));
                fields.extend(added);
                Node::Object(fields).to_json().into()
            }
            _ => payload.clone(),
        };
        let amend = |changes: &mut Changes, limit| changes.amend(&self.registered, merged, limit);
        let ((), pending) = self.participant.change(&[Phase::Open, Phase::Failed], amend)?;
        Ok(pending.store(Some(self.registered.clone())).boxed())
    }
}

impl Participant {
    /// Adds to the transaction's changes, if the call is in one of these phases. The call's end waits for the write.
    fn change<T>(
        self: &Arc<Self>,
        phases: &[Phase],
        change: impl FnOnce(&mut Changes, usize) -> Result<T>,
    ) -> Result<(T, PendingWrite)> {
        let progress = self.progress.lock();
        if !phases.contains(&progress.phase) {
            return Err(over());
        }
        let changed = change(&mut self.transaction.state().changes, self.transaction.limits().transaction_bytes)?;
        self.pending_writes.send_modify(|count| *count += 1);
        let failure = Some(Error::new(Code::Internal, "The tool didn't wait for a write to its transaction."));
        Ok((changed, PendingWrite { participant: self.clone(), failure }))
    }
}

/// A write on its way to the store.
struct PendingWrite {
    participant: Arc<Participant>,
    /// What fails the call if this is dropped now.
    failure: Option<Error>,
}

impl PendingWrite {
    async fn store(mut self, undo: Option<Arc<RegisteredUndo>>) -> Result<()> {
        let transaction = &self.participant.transaction;
        let write = async {
            transaction.ensure_stored().await?;
            match undo {
                Some(undo) => transaction.lease.write(Entry::Undo(undo.get())).await,
                None => Ok(()),
            }
        };
        let stored = write.await;
        self.failure = stored.clone().err();
        stored
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        if let Some(failure) = self.failure.take() {
            self.participant.progress.lock().failure.get_or_insert(failure);
        }
        self.participant.pending_writes.send_modify(|count| *count -= 1);
    }
}

/// A stored key, as its tool wrote it.
pub(super) fn shown_key(stored: &str) -> &str {
    stored.strip_prefix(OWN_KEYS).or_else(|| stored.strip_prefix(RECORD_KEYS)).unwrap_or(stored)
}

fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=NAME_BYTES).contains(&name.len()) && !name.contains('\0') {
        return Ok(());
    }
    Err(Error::new(Code::InvalidArgument, format!("{what} must be 1 to {NAME_BYTES} bytes, with no NUL.")))
}

fn read_payload(payload: &str) -> Result<Node<'_>> {
    json::parse(payload, MAX_DEPTH)
        .map_err(|error| Error::new(Code::InvalidArgument, format!("The payload can't be stored as JSON: {error}.")))
}

fn unknown(thing: &str, name: &str, option: &str) -> Error {
    let name = &name[..name.floor_char_boundary(128)];
    let message = format!("There is no {thing} {name:?}. Give the runtime a handler for it, in `{option}`.");
    Error::new(Code::InvalidArgument, message)
}

pub(super) fn over() -> Error {
    Error::new(Code::Closed, "The call is over.")
}
