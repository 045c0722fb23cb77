//! The records of scripts, and of their calls.

use serde_json::{Value, json};
use toolbay::{
    Id, Status,
    store::{Change, JoinKeys, Query, Record, Stage},
};

use crate::{
    BRIEF, LONG, TestStore,
    calls::{decide, result},
    let_brief_pass,
};

fn record(mut call: Value) -> Record {
    (call["id"], call["name"], call["input"]) = (json!(Id::random()), json!("run_script"), json!("{}"));
    (call["trust"], call["identity"]) = (json!("trusted"), json!({ "sessionId": "s" }));
    Record::new(serde_json::from_value(call).unwrap(), None, Vec::new(), Stage::Approved, LONG)
}

fn script() -> Record {
    let mut record = record(json!({ "annotations": {}, "isScript": true }));
    record.script = serde_json::from_value(json!({ "patterns": ["kv.*"], "hasCallHook": true })).unwrap();
    record
}

fn inner_call(read_only: bool) -> Record {
    record(json!({ "annotations": { "readOnly": read_only }, "parentId": Id::random() }))
}

fn suspend(claim: Id) -> Change {
    Change::Suspend { claim, waiting_for: vec![claim], wake_at: Some(7) }
}

async fn add(store: &TestStore, record: Record) -> Id {
    store.insert_or_join(record, JoinKeys::default()).await.unwrap().id()
}

async fn claim(store: &TestStore, id: Id, lease_ms: u64) -> Option<Id> {
    let claim = Id::random();
    store.applies(id, Change::Claim { claim, lease_ms }).await.then_some(claim)
}

async fn finish(store: &TestStore, id: Id, status: Status) {
    let claim = claim(store, id, LONG).await.unwrap();
    assert!(store.applies(id, Change::Finish { claim, next_seq: 1, result: result(id, status) }).await);
}

pub async fn a_suspended_script_is_claimed_once(store: TestStore) {
    let made = script();
    let (terms, id) = (json!(made.script), add(&store, made).await);
    let first = claim(&store, id, BRIEF).await.unwrap();
    assert!(!store.applies(id, suspend(Id::random())).await);
    assert!(store.applies(id, suspend(first)).await);
    let_brief_pass().await;
    store.prune(0).await.unwrap();

    let kept = store.get(id).await;
    assert!(matches!(&kept.stage, Stage::Suspended { waiting_for, wake_at: Some(7) } if *waiting_for == [first]));
    assert!(kept.result_owed && kept.due_at().is_none() && json!(kept.script) == terms);
    let pending = store.list(Query { status: Some(Status::Pending), ..Query::default() }).await.unwrap();
    assert_eq!(pending.records.iter().map(Record::id).collect::<Vec<_>>(), [id]);
    for change in [decide(true), Change::CancelIfWaiting] {
        assert!(!store.applies(id, change).await);
    }

    let claims = store.race(0..8, |store, _| async move { claim(&store, id, LONG).await }).await;
    let [winner] = claims.into_iter().flatten().collect::<Vec<_>>()[..] else { panic!("not one winner") };
    assert!(store.applies(id, Change::Cancel).await);
    assert!(!store.applies(id, suspend(winner)).await);
}

pub async fn only_a_lost_script_or_its_read_is_claimed_again(store: TestStore) {
    for (record, may_repeat) in [(script(), true), (inner_call(true), true), (inner_call(false), false)] {
        let id = add(&store, record).await;
        claim(&store, id, BRIEF).await.unwrap();
        let_brief_pass().await;
        assert_eq!(claim(&store, id, LONG).await.is_some(), may_repeat);
    }
    for status in [Status::Unknown, Status::Error] {
        let id = add(&store, script()).await;
        finish(&store, id, status).await;
        assert_eq!(claim(&store, id, LONG).await.is_some(), status == Status::Unknown);
    }
}

pub async fn a_scripts_call_is_kept_until_it_is_released(store: TestStore) {
    let id = add(&store, inner_call(false)).await;
    finish(&store, id, Status::Ok).await;
    let_brief_pass().await;
    store.prune(0).await.unwrap();
    assert!(store.applies(id, Change::Release).await && !store.applies(id, Change::Release).await);
    store.prune(0).await.unwrap();
    assert!(store.0.get(id).await.unwrap().is_none());
}

pub async fn a_repeat_joins_a_script_until_it_ends(store: TestStore) {
    let repeat = async || {
        let record = script();
        let keys = JoinKeys::of(&record.call, None);
        store.insert_or_join(record, keys).await.unwrap().id()
    };
    let id = repeat().await;
    let held = claim(&store, id, LONG).await.unwrap();
    assert_eq!(repeat().await, id);
    assert!(store.applies(id, suspend(held)).await);
    assert_eq!(repeat().await, id);
    finish(&store, id, Status::Unknown).await;
    assert_eq!(repeat().await, id);
    finish(&store, id, Status::Ok).await;
    assert_ne!(repeat().await, id);
}
