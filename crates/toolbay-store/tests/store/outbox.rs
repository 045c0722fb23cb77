//! Effects, from their commit to their delivery.

use toolbay::{
    clock::now_ms,
    store::{Commit, CommitOutcome, Effect, Entry, Undelivered},
};

use crate::{ENDLESS, LONG, TestStore, transaction_support::*};

fn failed(key: &str, attempts: u32, error: &str) -> Entry {
    Entry::Failed { channel: "email".into(), key: key.into(), attempts, error: error.into() }
}

fn entered(keys: &[&str]) -> CommitOutcome {
    CommitOutcome::Done(sending(keys).effects)
}

pub async fn lists_the_outbox_oldest_first(store: TestStore) {
    let before = now_ms();
    let (holder, committed) = store.transact("b", sending(&["z", "a"])).await;
    assert_eq!(committed, entered(&["z", "a"]));
    store.transact("a", sending(&["y"])).await;
    store.transact("b", sending(&["m"])).await;
    assert_eq!(store.waiting_keys(None).await, ["z", "a", "y", "m"]);
    assert_eq!(store.waiting_keys(Some("b")).await, ["z", "a", "m"]);
    assert!(store.waiting_keys(Some("")).await.is_empty());

    let first = store.1.undelivered(None).await.unwrap().remove(0);
    let (transaction, committed_at) = (holder.transaction, first.committed_at);
    assert!((before..=now_ms()).contains(&committed_at));
    assert_eq!(first, Undelivered::new(mail("z"), "b".into(), transaction, committed_at));
}

pub async fn a_key_is_sent_once_in_a_tenant_and_channel(store: TestStore) {
    let (first, _) = store.transact("a", sending(&["sent", "waiting"])).await;
    store.note(first, delivered("sent")).await;
    assert_eq!(store.transact("a", sending(&["sent", "new", "waiting"])).await.1, entered(&["new"]));
    let (repeat, committed) = store.transact("a", sending(&["sent", "waiting"])).await;
    assert_eq!((committed, store.is_held(repeat).await), (DONE, false));

    assert_eq!(store.transact("b", sending(&["sent", "waiting"])).await.1, entered(&["sent", "waiting"]));
    let effects = Vec::from(["sent", "waiting"].map(|key| Effect { channel: "sms".into(), ..mail(key) }));
    let (_, committed) = store.transact("a", Commit { effects: effects.clone(), ..Commit::default() }).await;
    assert_eq!(committed, CommitOutcome::Done(effects));
}

pub async fn of_racing_commits_of_an_effect_one_enters(store: TestStore) {
    for round in 0..10 {
        let key = round.to_string();
        let send = |store: TestStore, key: String| async move { store.transact("a", sending(&[&key])).await.1 };
        let mut ends = store.race(vec![key.clone(); 4], send).await;
        ends.retain(|end| *end != DONE);
        assert_eq!(ends, [entered(&[&key])]);
    }
}

pub async fn counts_failures_until_delivery(store: TestStore) {
    let (holder, _) = store.transact("a", sending(&["m", "n"])).await;
    let failures = async || {
        store.undelivered(None).await.unwrap().into_iter().map(|it| (it.attempts, it.error)).collect::<Vec<_>>()
    };
    store.note(holder, failed("m", 2, "busy")).await;
    store.note(holder, failed("m", 3, "down")).await;
    assert_eq!(failures().await, [(5, Some("down".into())), (0, None)]);
    store.note(holder, failed("m", u32::MAX, "gone")).await;
    assert_eq!(failures().await[0], (u32::MAX, Some("gone".into())));

    for entry in [delivered("m"), delivered("m"), failed("m", 1, "late")] {
        store.note(holder, entry).await;
    }
    assert_eq!(failures().await, [(0, None)]);
}

pub async fn a_transaction_updates_only_its_own_effects(store: TestStore) {
    store.transact("a", sending(&["theirs"])).await;
    let before = store.undelivered(None).await.unwrap();
    let other = store.begun("a", LONG).await;
    for entry in [failed("theirs", 1, "no"), delivered("theirs"), delivered("nobody's")] {
        store.note(other, entry).await;
    }
    assert_eq!(store.undelivered(None).await.unwrap(), before);
    assert_eq!(store.transact("a", sending(&["nobody's"])).await.1, entered(&["nobody's"]));
}

pub async fn undelivered_effects_outlast_their_holder(store: TestStore) {
    let (first, _) = store.transact("a", sending(&["z", "m", "a"])).await;
    store.note(first, delivered("m")).await;
    assert_eq!(store.take_over_next(LONG).await, None);
    store.note(first, Entry::Release).await;
    assert!(!store.write(first, delivered("z")).await.unwrap());

    let (second, taken_over) = store.take_over_next(LONG).await.unwrap();
    assert_eq!((taken_over.was_open, taken_over.effects), (false, vec![mail("z"), mail("a")]));
    for entry in [delivered("z"), delivered("a"), Entry::Release] {
        store.note(second, entry).await;
    }
    assert_eq!(store.take_over_next(LONG).await, None);
    assert!(store.waiting_keys(None).await.is_empty());
}

pub async fn a_delivered_key_is_kept_until_it_is_pruned(store: TestStore) {
    let (holder, _) = store.transact("a", sending(&["sent", "too", "waiting"])).await;
    store.note(holder, delivered("sent")).await;
    store.note(holder, delivered("too")).await;
    for keep_ms in [LONG].into_iter().chain(ENDLESS) {
        store.prune(keep_ms).await.unwrap();
        assert_eq!(store.transact("a", sending(&["sent"])).await.1, DONE);
    }
    store.prune(0).await.unwrap();
    assert_eq!(store.transact("a", sending(&["sent", "too", "waiting"])).await.1, entered(&["sent", "too"]));
}

fn paying(key: &str, payload: &str) -> Commit {
    Commit { effects: vec![Effect { payload: payload.into(), ..mail(key) }], ..Commit::default() }
}

pub async fn a_key_used_for_another_payload_stores_nothing(store: TestStore) {
    let (first, _) = store.transact("a", sending(&["sent", "waiting"])).await;
    store.note(first, delivered("sent")).await;
    for key in ["sent", "waiting"] {
        let other = paying(key, r#"{ "to": "é", "n": 1.2 }"#).effects.remove(0);
        let commit = Commit { effects: vec![mail("new"), other.clone()], ..writing(0, &[("k", Some("1"))]) };
        let (holder, committed) = store.transact("a", commit).await;
        assert_eq!((committed, store.is_held(holder).await), (CommitOutcome::KeyReused(other), true));
        assert_eq!(store.transact("a", paying(key, r#"{"n":11e-1,"to":"\u00e9"}"#)).await.1, DONE);
    }
    assert_eq!((store.value("a", "k").await, store.waiting_keys(None).await), ((None, 0), vec!["waiting".into()]));

    store.transact("a", paying("id", "9007199254740992")).await;
    assert_eq!(store.transact("a", paying("id", "9007199254740992.0")).await.1, DONE);
    assert!(matches!(store.transact("a", paying("id", "9007199254740993")).await.1, CommitOutcome::KeyReused(_)));
}

pub async fn of_racing_payloads_for_a_key_one_enters(store: TestStore) {
    for round in 0..10 {
        let send = |store: TestStore, n: u8| async move {
            store.transact("a", paying(&round.to_string(), &n.to_string())).await.1
        };
        let mut ends = store.race(0..4, send).await;
        ends.retain(|end| !matches!(end, CommitOutcome::KeyReused(_)));
        assert!(matches!(&ends[..], [CommitOutcome::Done(entered)] if entered.len() == 1), "{ends:?}");
    }
}
