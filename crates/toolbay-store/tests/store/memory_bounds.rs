//! The memory store stays flat without being pruned.

use toolbay::store::{Commit, CommitOutcome, MemoryStore};

use crate::{TestStore, transaction_support::*};

const MOST_TRACES: usize = 100_000;

#[tokio::test]
async fn keeps_the_newest_tombstones() {
    let store = TestStore::shared(MemoryStore::new(0));
    store.put("a", &[("oldest", None), ("back", None)]).await;
    store.put("a", &[("back", Some("1"))]).await;
    let writes = (1..MOST_TRACES).map(|n| (n.to_string(), None)).collect();
    store.transact("b", Commit { writes, ..Commit::default() }).await;
    assert_eq!(store.transact("a", writing(0, &[("absent", Some("1"))])).await.1, DONE);

    store.put("b", &[("one more", None)]).await;
    for key in ["oldest", "also absent"] {
        assert_eq!(store.transact("a", writing(0, &[(key, Some("1"))])).await.1, CommitOutcome::Conflict(key.into()));
    }
    assert_eq!(store.transact("b", writing(0, &[("absent", Some("1"))])).await.1, DONE);
    assert_eq!(store.value("a", "back").await.0.unwrap(), "1");
}

#[tokio::test]
async fn keeps_the_newest_delivered_keys() {
    let store = TestStore::shared(MemoryStore::new(0));
    let effects = (0..=MOST_TRACES + 1).map(|n| mail(&n.to_string())).collect();
    let (holder, _) = store.transact("a", Commit { effects, ..Commit::default() }).await;
    for n in 1..=MOST_TRACES + 1 {
        store.note(holder, delivered(&n.to_string())).await;
    }
    assert_eq!(store.transact("a", sending(&["0", "1", "2"])).await.1, CommitOutcome::Done(vec![mail("1")]));
}
