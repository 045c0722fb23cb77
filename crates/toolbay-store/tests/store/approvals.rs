//! What is written atomically with a change to a call: its notices, and a standing approval's documents.

use serde_json::json;
use toolbay::{
    Id, Status,
    store::{Address, Change, Entry, Expect, JoinKeys, Notified, Record, Revision, Selection, Stage},
};

use crate::{
    BRIEF, LONG, TestStore,
    calls::{call, decide, result},
    let_brief_pass,
};

impl TestStore {
    async fn notifying(&self, parked: bool, approval_ms: u64) -> Id {
        let mut record = call(json!({ "tenantId": "a" }), "[7]", approval_ms);
        (record.notified, record.parked) = (Some(Notified::Nothing), parked);
        self.insert_or_join(record, JoinKeys::default()).await.unwrap().id()
    }

    /// The ends of the keys of a call's notices.
    async fn notices(&self, id: Id) -> Vec<String> {
        let keys = self.waiting_keys(Some("a")).await;
        keys.iter().filter_map(|key| key.strip_prefix(&format!("{id}_"))).map(str::to_owned).collect()
    }
}

pub async fn writes_each_notice_once_and_in_order(store: TestStore) {
    let (id, claim) = (store.notifying(false, LONG).await, Id::random());
    assert!(store.notices(id).await.is_empty());
    for change in [Change::Park, decide(true), Change::Claim { claim, lease_ms: BRIEF }] {
        assert!(store.applies(id, change).await);
    }
    let_brief_pass().await;
    store.1.age_due_calls().await.unwrap();
    assert_eq!(store.notices(id).await, ["awaiting", "unknown"]);
    assert!(store.applies(id, Change::Resolve { result: result(id, Status::Ok), by: None }).await);
    assert!(store.applies(id, Change::Deliver).await);
    assert_eq!(store.notices(id).await, ["awaiting", "unknown", "result"]);

    let (_, taken) = store.take_over_next(LONG).await.unwrap();
    let shown: Vec<Record> = taken.effects.iter().map(|it| serde_json::from_str(&it.payload).unwrap()).collect();
    let shown: Vec<_> = shown.iter().map(|record| (&*record.call.input, record.stage.status())).collect();
    assert_eq!(shown, [("[7]", Status::Pending), ("null", Status::Unknown), ("null", Status::Ok)]);
    assert_eq!((taken.transaction, taken.was_open), (id.into(), false));
}

pub async fn an_expiry_is_noticed_by_whoever_finds_it(store: TestStore) {
    let (read, pruned) = (store.notifying(true, BRIEF).await, store.notifying(true, BRIEF).await);
    let_brief_pass().await;
    assert!(matches!(store.get(read).await.stage, Stage::Expired));
    store.prune(0).await.unwrap();
    for id in [read, pruned] {
        assert_eq!(store.notices(id).await, ["awaiting", "result"]);
    }
}

pub async fn a_notice_that_races_a_release_is_kept(store: TestStore) {
    for _ in 0..20 {
        let id = store.notifying(true, LONG).await;
        for is_last in [false, true] {
            let (holder, taken) = store.take_over_next(LONG).await.unwrap();
            let [notice] = &taken.effects[..] else { panic!("{taken:?}") };
            let (channel, key) = (notice.channel.clone(), notice.key.clone());
            store.note(holder, Entry::Delivered { channel, key, digest: notice.digest() }).await;
            let cancelling = store.1.update(id, Change::Cancel, Vec::new());
            let ((), cancelled) = tokio::join!(store.note(holder, Entry::Release), cancelling);
            assert_eq!(cancelled.unwrap().unwrap().applied, !is_last);
        }
    }
    assert!(store.take_over_next(LONG).await.is_none());
}

pub async fn of_racing_decisions_only_the_winner_saves(store: TestStore) {
    let id = store.notifying(true, LONG).await;
    let outcomes = store.race(0..8, |store, racer: u32| async move {
        let address = Address { collection: "standing".into(), tenant_id: "a".into(), id: racer.to_string() };
        let document = Revision { address, expect: Expect::Any, json: Some("1".into()), keep_ms: Some(LONG) };
        store.update_and_save(id, decide(true), vec![document]).await.unwrap().unwrap().applied.then_some(racer)
    });
    let winners: Vec<_> = outcomes.await.into_iter().flatten().map(|racer| racer.to_string()).collect();
    let saved = store.select(Selection { collection: "standing".into(), ..Selection::default() }).await.unwrap();
    assert_eq!(saved.into_iter().map(|document| document.address.id).collect::<Vec<_>>(), winners);
    assert_eq!(winners.len(), 1);
}
