//! Short ways to use a ledger, for the cases on state, transactions and the outbox.

use bytes::Bytes;
use toolbay::{
    Id, TransactionId,
    store::{Commit, Committed, Effect, Entry, Hold, Leftover, Sweep, Undo},
};

use crate::{LONG, Subject};

pub const DONE: Committed = Committed::Done(Vec::new());

pub fn hold(lease_ms: u64) -> Hold {
    Hold { transaction: TransactionId::random(), claim: Id::random(), lease_ms }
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

impl Subject {
    pub async fn begun(&self, tenant: &str, lease_ms: u64) -> Hold {
        let hold = hold(lease_ms);
        self.begin(hold, tenant).await.unwrap();
        hold
    }

    /// Writes an entry under a hold that must still be good.
    pub async fn note(&self, hold: Hold, entry: Entry) {
        assert!(self.write(hold, entry).await.unwrap());
    }

    pub async fn is_held(&self, hold: Hold) -> bool {
        self.write(hold, Entry::Renew).await.unwrap()
    }

    /// Begins a transaction and commits it.
    pub async fn transact(&self, tenant: &str, commit: Commit) -> (Hold, Committed) {
        let hold = self.begun(tenant, LONG).await;
        (hold, self.commit(hold, commit).await.unwrap())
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
    pub async fn next_leftover(&self, lease_ms: u64) -> Option<(Hold, Leftover)> {
        let claim = Id::random();
        let leftover = self.take_over(Sweep::default(), claim, lease_ms).await.unwrap()?;
        Some((Hold { transaction: leftover.transaction, claim, lease_ms }, leftover))
    }

    pub async fn waiting_keys(&self, tenant: Option<&str>) -> Vec<String> {
        self.undelivered(tenant).await.unwrap().into_iter().map(|waiting| waiting.effect.key).collect()
    }
}
