//! What has changed.

use std::collections::HashMap;

use serde_json::json;
use toolbay::{
    Id, Status,
    store::{Address, CallState, Change, Cursor, Expect, Revision},
};

use crate::{
    BRIEF, LONG, TestStore,
    calls::{call, decide},
    let_brief_pass,
};

impl TestStore {
    pub async fn cursor(&self) -> Cursor {
        let first = self.1.changes(None).await.unwrap();
        assert!(!first.is_complete);
        first.cursor
    }

    /// What the other engine finds: each call, its state, and whether it is new.
    pub async fn changed(&self, cursor: &mut Cursor) -> Vec<(Id, CallState, bool)> {
        let changes = self.1.changes(Some(cursor.clone())).await.unwrap();
        assert!(changes.is_complete);
        *cursor = changes.cursor;
        changes.calls.iter().map(|call| (call.id, call.state, call.is_new)).collect()
    }
}

pub async fn reports_each_changed_call_once(store: TestStore) {
    let (_untouched, old) = (store.pending().await, store.pending().await);
    let mut cursor = store.cursor().await;
    assert_eq!(store.changed(&mut cursor).await, []);
    assert!(store.applies(old, decide(true)).await);
    let (done, (script, claim)) = (store.done(Status::Ok).await, store.running(LONG).await);
    assert!(store.applies(script, Change::Suspend { claim, waiting_for: vec![old], wake_at: None }).await);
    let expected =
        [(old, CallState::Approved, false), (done, CallState::Ended, true), (script, CallState::Suspended, true)];
    assert_eq!(store.changed(&mut cursor).await, expected);
    assert_eq!(store.changed(&mut cursor).await, []);
}

pub async fn reports_what_time_has_changed(store: TestStore) {
    let mut cursor = store.cursor().await;
    let (expired, (lost, _)) = (store.add(call(json!({}), "{}", BRIEF)).await, store.running(BRIEF).await);
    let_brief_pass().await;
    assert_eq!(store.changed(&mut cursor).await, [(expired, CallState::Ended, true), (lost, CallState::Unknown, true)]);
}

pub async fn reports_the_writes_of_runs(store: TestStore) {
    let address = |collection: &str| Address { collection: collection.into(), tenant_id: "ü".into(), id: "r".into() };
    let put = |name| Revision { address: address(name), expect: Expect::Any, json: Some("1".into()), keep_ms: None };
    let mut cursor = store.cursor().await;
    for _new_and_replaced in 0..2 {
        assert!(store.save(["sessions", "runs", "run-cancels"].map(put).into(), Id::random()).await.unwrap());
        let mut changes = store.1.changes(Some(cursor)).await.unwrap();
        changes.documents.sort();
        assert_eq!(changes.documents, ["run-cancels", "runs"].map(address));
        cursor = changes.cursor;
    }
    assert_eq!(store.1.changes(Some(cursor)).await.unwrap().documents, []);
}

pub async fn a_pruned_call_is_not_missed(store: TestStore) {
    let (id, cursor) = (store.pending().await, store.cursor().await);
    assert!(store.applies(id, decide(false)).await);
    store.prune(0).await.unwrap();
    let changes = store.1.changes(Some(cursor)).await.unwrap();
    assert!(!changes.is_complete || changes.calls.iter().any(|call| call.id == id && call.state == CallState::Ended));
}

pub async fn no_racing_write_is_missed(store: TestStore) {
    let (mut cursor, mut seen, writer) = (store.cursor().await, HashMap::new(), store.clone());
    let writing =
        tokio::spawn(async move { writer.race(0..60, |store, _| async move { store.done(Status::Ok).await }).await });
    loop {
        let is_last = writing.is_finished();
        seen.extend(store.changed(&mut cursor).await.into_iter().map(|(id, state, _)| (id, state)));
        if is_last {
            break;
        }
    }
    assert_eq!(seen, writing.await.unwrap().into_iter().map(|id| (id, CallState::Ended)).collect());
}
