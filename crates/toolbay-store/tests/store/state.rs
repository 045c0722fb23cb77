//! State, versions and conflicts.

use bytes::Bytes;
use toolbay::store::{Commit, CommitOutcome, Entry};

use crate::{ENDLESS, LONG, TestStore, long_name, transaction_support::*};

fn conflict(key: &str) -> CommitOutcome {
    CommitOutcome::Conflict(key.into())
}

pub async fn keeps_state_by_tenant(store: TestStore) {
    assert_eq!(store.value("a", "k").await, (None, 0));
    store.put("a", &[("k", Some("1")), ("K", Some("2")), ("", Some(""))]).await;
    store.put("a", &[("K", None)]).await;
    store.put("ak", &[("", Some("3"))]).await;
    assert_eq!(store.value("a", "k").await, (Some("1".into()), 2));
    assert_eq!(store.value("a", "K").await, (None, 2));
    assert_eq!(store.value("a", "").await, (Some(String::new()), 2));
    assert_eq!(store.value("ak", "k").await, (None, 1));
    assert_eq!(store.begin(holder(LONG), "a").await.unwrap(), 2);
    assert_eq!(store.begin(holder(LONG), "b").await.unwrap(), 0);

    let bytes: Bytes = (0..=255).cycle().take(100_000).collect();
    store.transact("b", Commit { writes: vec![("😀".into(), Some(bytes.clone()))], ..Commit::default() }).await;
    assert_eq!(store.1.read("b", "😀").await.unwrap(), (Some(bytes), 1));
}

pub async fn only_a_commit_that_writes_raises_the_version(store: TestStore) {
    store.put("a", &[("k", Some("1"))]).await;
    store.put("a", &[]).await;
    store.transact("a", sending(&["m"])).await;
    assert_eq!(store.value("a", "k").await.1, 1);
    store.put("a", &[("never there", None)]).await;
    assert_eq!(store.value("a", "k").await.1, 2);
}

pub async fn a_key_written_since_is_a_conflict(store: TestStore) {
    store.put("a", &[("old", Some("1")), ("deleted", Some("1"))]).await;
    store.put("a", &[("new", Some("2")), ("deleted", None), ("never there", None)]).await;
    for key in ["new", "deleted", "never there"] {
        for value in [Some("3"), None] {
            assert_eq!(store.transact("a", writing(1, &[("old", value), (key, value)])).await.1, conflict(key));
        }
    }
    assert_eq!(store.transact("b", writing(0, &[("new", Some("3"))])).await.1, DONE);
    assert_eq!(store.transact("a", writing(1, &[("old", Some("3")), ("other", Some("3"))])).await.1, DONE);
    assert_eq!(store.transact("a", writing(2, &[("new", None), ("deleted", Some("3"))])).await.1, DONE);
}

pub async fn a_conflict_stores_nothing(store: TestStore) {
    store.put("a", &[("k", Some("1"))]).await;
    let holder = store.begun("a", 0).await;
    store.note(holder, Entry::Undo(undo(1))).await;
    let commit = Commit { effects: vec![mail("m")], ..writing(0, &[("other", Some("2")), ("k", Some("2"))]) };
    assert_eq!(store.commit(holder, commit).await.unwrap(), conflict("k"));

    assert_eq!(store.value("a", "other").await, (None, 1));
    assert!(store.waiting_keys(None).await.is_empty() && store.is_held(holder).await);
    let (_, taken_over) = store.take_over_next(LONG).await.unwrap();
    assert_eq!((taken_over.was_open, taken_over.undos), (true, vec![undo(1)]));
    assert_eq!(store.transact("a", sending(&["m"])).await.1, CommitOutcome::Done(vec![mail("m")]));
}

pub async fn a_pruned_deletion_counts_against_every_absent_key(store: TestStore) {
    store.put("a", &[("kept", Some("1")), ("back", None)]).await;
    store.put("a", &[("back", Some("2")), ("early", None)]).await;
    store.put("a", &[("gone", None)]).await;
    store.put("b", &[("k", Some("1"))]).await;
    for keep_ms in [LONG].into_iter().chain(ENDLESS) {
        store.prune(keep_ms).await.unwrap();
        assert_eq!(store.transact("a", writing(0, &[(&keep_ms.to_string(), Some("1"))])).await.1, DONE);
    }

    store.prune(0).await.unwrap();
    assert_eq!(store.value("a", "back").await, (Some("2".into()), 6));
    for key in ["gone", "never there"] {
        assert_eq!(store.transact("a", writing(2, &[(key, Some("1"))])).await.1, conflict(key));
    }
    assert_eq!(store.transact("a", writing(1, &[("kept", Some("2"))])).await.1, DONE);
    assert_eq!(store.transact("a", writing(3, &[("gone", Some("1"))])).await.1, DONE);
    assert_eq!(store.transact("b", writing(0, &[("never there", Some("1"))])).await.1, DONE);
}

pub async fn of_racing_commits_to_a_key_one_wins(store: TestStore) {
    for round in 0..10 {
        let commit = |store: TestStore, n: usize| async move {
            store.transact("a", writing(round, &[("k", Some(&n.to_string()))])).await.1
        };
        let mut ends = store.race(0..4, commit).await;
        let winner = ends.iter().position(|end| *end == DONE).unwrap();
        ends.remove(winner);
        assert_eq!(ends, vec![conflict("k"); 3]);
        assert_eq!(store.value("a", "k").await, (Some(winner.to_string()), round + 1));
    }
}

pub async fn a_version_is_never_newer_than_its_value(store: TestStore) {
    const LAST: u64 = 50;
    let write_or_read = |store: TestStore, writes: bool| async move {
        let mut version = 0;
        while version < LAST {
            if writes {
                store.put("a", &[("k", Some(&(version + 1).to_string()))]).await;
            }
            let value;
            (value, version) = store.value("a", "k").await;
            assert!(version <= value.map_or(0, |value| value.parse().unwrap()));
            tokio::task::yield_now().await;
        }
    };
    store.race([true, false, false], write_or_read).await;
}

pub async fn keeps_long_keys_apart(store: TestStore) {
    let long = long_name();
    for (version, key) in (1..).zip([format!("{long}a"), format!("{long}b")]) {
        let commit = Commit { effects: vec![mail(&key)], ..writing(0, &[(&key, Some("1"))]) };
        assert!(store.transact(&long, commit).await.1 == CommitOutcome::Done(vec![mail(&key)]));
        assert_eq!(store.value(&long, &key).await, (Some("1".into()), version));
    }
}

fn reading(key: &str, at: u64, commit: Commit) -> Commit {
    Commit { reads: vec![("old".into(), 1), (key.into(), at)], ..commit }
}

pub async fn a_key_written_since_it_was_read_is_a_conflict(store: TestStore) {
    store.put("a", &[("old", Some("1")), ("changed", Some("1")), ("deleted", Some("1"))]).await;
    store.put("a", &[("changed", Some("2")), ("deleted", None), ("new", Some("2"))]).await;
    for key in ["changed", "deleted", "new"] {
        for commit in [writing(2, &[("other", Some("3"))]), sending(&["m"])] {
            assert_eq!(store.transact("a", reading(key, 1, commit)).await.1, conflict(key));
        }
    }
    assert_eq!((store.value("a", "other").await, store.waiting_keys(None).await), ((None, 2), Vec::new()));

    // It goes by the time of the read, however early the transaction began.
    for key in ["changed", "deleted", "new", "never there"] {
        assert_eq!(store.transact("a", reading(key, 2, writing(0, &[(&format!("{key}!"), None)]))).await.1, DONE);
    }
    let entered = CommitOutcome::Done(vec![mail("m")]);
    assert_eq!(store.transact("b", reading("new", 0, sending(&["m"]))).await.1, entered);
    assert_eq!(store.value("b", "new").await, (None, 0));
    store.prune(0).await.unwrap();
    assert_eq!(store.transact("a", reading("deleted", 1, sending(&["m"]))).await.1, conflict("deleted"));
}

pub async fn of_racing_commits_that_read_each_other_one_wins(store: TestStore) {
    for round in 0..10 {
        let commit = |store: TestStore, (read, written): (&'static str, &'static str)| async move {
            let commit = Commit { reads: vec![(read.into(), round)], ..writing(round, &[(written, Some("1"))]) };
            store.transact("a", commit).await.1 == DONE
        };
        let won = store.race([("x", "y"), ("y", "x")], commit).await;
        assert_ne!(won[0], won[1]);
    }
}
