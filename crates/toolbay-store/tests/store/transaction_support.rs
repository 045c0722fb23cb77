//! Shorthands for a `TransactionStore`, for the cases on state, transactions and the outbox.

use bytes::Bytes;
use toolbay::{
    Id, TransactionId,
    store::{Commit, CommitOutcome, Effect, Entry, LeaseHolder, Sweep, TakenOver, Undo},
};

use crate::{LONG, TestStore};

pub const DONE: CommitOutcome = CommitOutcome::Done(Vec::new());

pub fn holder(lease_ms: u64) -> LeaseHolder {
    LeaseHolder { transaction: TransactionId::random(), claim: Id::random(), lease_ms }
}

pub fn undo(number: u64) -> Undo {
    Undo { number, step: 1, kind: "seat.release".into(), payload: number.to_string().into() }
}

pub fn mail(key: &str) -> Effect {
    Effect { channel: "email".into(), key: key.into(), payload: r#"{ "to": "é", "n": 1.10 }"#.into() }
}

pub fn delivered(key: &str) -> Entry {
    Entry::Delivered { channel: "email".into(), key: key.into(), digest: mail(key).digest() }
}

pub fn writing(since: u64, writes: &[(&str, Option<&str>)]) -> Commit {
    let writes = writes.iter().map(|(key, value)| ((*key).into(), value.map(|value| Bytes::from(value.to_owned()))));
    Commit { since, writes: writes.collect(), ..Commit::default() }
}

pub fn sending(keys: &[&str]) -> Commit {
    Commit { effects: keys.iter().copied().map(mail).collect(), ..Commit::default() }
}

impl TestStore {
    pub async fn begun(&self, tenant: &str, lease_ms: u64) -> LeaseHolder {
        let holder = holder(lease_ms);
        self.begin(holder, tenant).await.unwrap();
        holder
    }

    /// Writes an entry under a lease that must still be held.
    pub async fn note(&self, holder: LeaseHolder, entry: Entry) {
        assert!(self.write(holder, entry).await.unwrap());
    }

    pub async fn is_held(&self, holder: LeaseHolder) -> bool {
        self.write(holder, Entry::Renew).await.unwrap()
    }

    /// Begins a transaction and commits it.
    pub async fn transact(&self, tenant: &str, commit: Commit) -> (LeaseHolder, CommitOutcome) {
        let holder = self.begun(tenant, LONG).await;
        (holder, self.commit(holder, commit).await.unwrap())
    }

    /// Commits writes on top of the latest version.
    pub async fn put(&self, tenant: &str, writes: &[(&str, Option<&str>)]) {
        let (_, since) = self.value(tenant, "").await;
        assert_eq!(self.transact(tenant, writing(since, writes)).await.1, DONE);
    }

    pub async fn value(&self, tenant: &str, key: &str) -> (Option<String>, u64) {
        let (value, version) = self.read(tenant, key).await.unwrap();
        (value.map(|value| String::from_utf8(value.into()).unwrap()), version)
    }

    /// Takes over the next transaction that anyone may take.
    pub async fn take_over_next(&self, lease_ms: u64) -> Option<(LeaseHolder, TakenOver)> {
        let claim = Id::random();
        let taken_over = self.take_over(Sweep::default(), claim, lease_ms).await.unwrap()?;
        Some((LeaseHolder { transaction: taken_over.transaction, claim, lease_ms }, taken_over))
    }

    pub async fn waiting_keys(&self, tenant: Option<&str>) -> Vec<String> {
        self.undelivered(tenant).await.unwrap().into_iter().map(|waiting| waiting.effect.key).collect()
    }
}
