//! Calls and trust.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolbay::{
    CallResult, Code, Emission, Error, Id, Identity, Media, Repair, Status,
    store::{CallState, Change, ClaimStatus, JoinKeys, Query, Record, Renewal, Stage, TrustKey, Updated},
};

use crate::{BRIEF, LONG, TestStore, let_brief_pass, long_name};

pub fn call(identity: Value, input: &str, approval_ms: u64) -> Record {
    let call = json!({
        "id": Id::random(), "name": "refund", "input": input, "annotations": { "destructive": true },
        "trust": "trusted", "identity": identity,
    });
    Record::new(serde_json::from_value(call).unwrap(), None, Vec::new(), Stage::Pending, approval_ms)
}

pub fn result(id: Id, status: Status) -> Arc<CallResult> {
    let mut result = CallResult::new(id, "refund".into(), status, "done".into());
    result.value = (status == Status::Ok).then(|| "1".into());
    Arc::new(result)
}

fn emission(seq: u64) -> Emission {
    Emission { seq, kind: "progress".into(), data: seq.to_string().into() }
}

pub fn decide(approved: bool) -> Change {
    Change::Decide { approved, by: Some("operator".into()), reason: None, edit: None }
}

fn as_json(record: &Record) -> Value {
    serde_json::to_value(record).unwrap()
}

impl TestStore {
    pub async fn add(&self, record: Record) -> Id {
        self.0.insert_or_join(record, JoinKeys::default()).await.unwrap().id()
    }

    pub async fn pending(&self) -> Id {
        self.add(call(json!({}), "{}", LONG)).await
    }

    pub async fn running(&self, lease_ms: u64) -> (Id, Id) {
        let (id, claim) = (self.pending().await, Id::random());
        assert!(self.applies(id, decide(true)).await && self.applies(id, Change::Claim { claim, lease_ms }).await);
        (id, claim)
    }

    pub async fn done(&self, status: Status) -> Id {
        let (id, claim) = self.running(LONG).await;
        assert!(self.applies(id, Change::Finish { claim, next_seq: 1, result: result(id, status) }).await);
        id
    }

    async fn join(&self, identity: &Value, input: &str, call_id: Option<&str>) -> Id {
        let record = call(identity.clone(), input, LONG);
        let keys = JoinKeys::of(&record.call, call_id);
        self.0.insert_or_join(record, keys).await.unwrap().id()
    }

    async fn update(&self, id: Id, change: Change) -> Updated {
        self.0.update(id, change, Vec::new()).await.unwrap().unwrap()
    }

    pub async fn applies(&self, id: Id, change: Change) -> bool {
        self.update(id, change).await.applied
    }

    pub async fn get(&self, id: Id) -> Record {
        self.0.get(id).await.unwrap().unwrap()
    }

    async fn ids(&self, query: Query) -> Vec<Id> {
        self.0.list(query).await.unwrap().records.iter().map(Record::id).collect()
    }
}

pub async fn keeps_every_part_of_a_record(store: TestStore) {
    let identity = json!({ "tenantId": "a\0b", "userId": "ü", "sessionId": "", "runId": "r" });
    let mut record = call(identity, r#"{ "cents": 1.10, "note": "\u0000 \"😀\"" }"#, u64::MAX);
    record.call_id = Some("call_1".into());
    record.repairs = vec![Repair { path: "cents".into(), kind: "string_to_number".into() }];
    let mut expected = store.0.insert_or_join(record, JoinKeys::default()).await.unwrap();
    let (id, claim) = (expected.id(), Id::random());
    assert_eq!(as_json(&store.get(id).await), as_json(&expected));

    let mut failure = CallResult::new(id, "refund".into(), Status::Error, "no".into());
    failure.error = Some(Error::new("card_declined".into(), "no").with_details(json!({ "n": [0.1, u64::MAX] })));
    failure.media = vec![Media { media_type: "image/png".into(), bytes: vec![0, 255].into() }];
    failure.value = Some("12345678901234567890123".into());
    let renewal = Renewal { claim, lease_ms: LONG, next_seq: 4 };
    for change in [
        Change::Park,
        Change::Decide { approved: true, by: Some("operator".into()), reason: None, edit: Some("[2]".into()) },
        Change::Claim { claim, lease_ms: LONG },
        Change::Renew { renewal, interim: Some(result(id, Status::Running)) },
        Change::Renew { renewal, interim: None },
        Change::Cancel,
        Change::Finish { claim, next_seq: 5, result: Arc::new(failure) },
    ] {
        let Updated { record, applied } = store.update(id, change.clone()).await;
        assert!(applied && expected.apply(change, record.updated_at));
        assert_eq!(as_json(&record), as_json(&expected));
        assert_eq!(as_json(&store.get(id).await), as_json(&expected));
    }
}

pub async fn knows_no_other_id(store: TestStore) {
    let id = Id::random();
    assert!(store.0.get(id).await.unwrap().is_none());
    assert!(store.0.update(id, Change::Cancel, Vec::new()).await.unwrap().is_none());
    assert!(store.0.emissions(id, 0).await.unwrap().is_empty());
}

pub async fn takes_one_decision_and_one_claim(store: TestStore) {
    let claim = || Change::Claim { claim: Id::random(), lease_ms: LONG };
    let winners = |applied: Vec<bool>| applied.into_iter().filter(|applied| *applied).count();
    let id = store.pending().await;
    assert!(!store.applies(id, claim()).await);
    assert_eq!(winners(join_all((0..20).map(|_| store.applies(id, decide(true)))).await), 1);
    assert_eq!(winners(join_all((0..20).map(|_| store.applies(id, claim()))).await), 1);

    for refusal in [decide(false), Change::Cancel] {
        let id = store.pending().await;
        assert!(store.applies(id, refusal).await);
        assert!(!store.applies(id, decide(true)).await && !store.applies(id, claim()).await);
    }
}

pub async fn denies_a_call_that_waited_too_long(store: TestStore) {
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(store.add(call(json!({}), "{}", BRIEF)).await);
    }
    let_brief_pass().await;
    assert!(matches!(store.get(ids[0]).await.stage, Stage::Expired));
    assert!(!store.applies(ids[1], decide(true)).await);
    assert_eq!(store.ids(Query { undecided: true, ..Query::default() }).await, []);
    assert_eq!(store.ids(Query { status: Some(Status::Denied), ..Query::default() }).await, ids);
}

pub async fn a_lost_claim_never_runs_again(store: TestStore) {
    let (late, claim) = store.running(BRIEF).await;
    let (resolved, resolved_claim) = store.running(BRIEF).await;
    let_brief_pass().await;
    let finish = |claim| Change::Finish { claim, next_seq: 1, result: result(late, Status::Ok) };
    let resolve = || Change::Resolve { result: result(resolved, Status::Error), by: Some("operator".into()) };

    let renewal = Renewal { claim, lease_ms: LONG, next_seq: 1 };
    assert_eq!(store.0.renew(late, renewal, Vec::new()).await.unwrap(), ClaimStatus::Ended);
    assert_eq!(store.get(late).await.stage.status(), Status::Unknown);
    assert!(!store.applies(late, Change::Claim { claim, lease_ms: LONG }).await);
    assert!(!store.applies(late, finish(Id::random())).await);
    assert!(store.applies(late, finish(claim)).await);
    assert!(!store.applies(late, resolve()).await);

    assert!(store.applies(resolved, resolve()).await);
    assert!(!store.applies(resolved, finish(resolved_claim)).await);
    assert_eq!(store.get(resolved).await.resolution.unwrap().by.as_deref(), Some("operator"));
}

pub async fn a_renewal_saves_events_and_reports_a_cancel(store: TestStore) {
    let (id, claim) = store.running(LONG).await;
    let renew = async |claim, seqs: &[u64]| {
        let renewal = Renewal { claim, lease_ms: 2 * LONG, next_seq: 4 };
        store.0.renew(id, renewal, seqs.iter().copied().map(emission).collect()).await.unwrap()
    };
    assert_eq!(renew(claim, &[1, 2]).await, ClaimStatus::Held);
    assert_eq!(renew(Id::random(), &[9]).await, ClaimStatus::Ended);
    assert!(store.applies(id, Change::Cancel).await);
    assert_eq!(renew(claim, &[2, 3]).await, ClaimStatus::CancelRequested);

    let record = store.get(id).await;
    assert_eq!((record.due_at(), record.next_seq), (Some(record.updated_at + 2 * LONG), 4));
    assert_eq!(&**record.input(), "{}");
    assert_eq!(store.0.emissions(id, 0).await.unwrap(), [1, 2, 3].map(emission));
    assert_eq!(store.0.emissions(id, 3).await.unwrap(), [emission(3)]);
}

pub async fn joins_a_repeat(store: TestStore) {
    let caller = json!({ "tenantId": "a", "userId": "u", "sessionId": "s" });
    let input = r#"{"a":1,"b":["x"]}"#;
    let first = store.join(&caller, input, Some("1")).await;
    assert_eq!(store.join(&caller, r#"{ "b": ["\u0078"], "a": 1.0 }"#, Some("2")).await, first);
    assert_eq!(store.join(&caller, input, Some("")).await, first);

    assert!(store.applies(first, decide(false)).await);
    assert_eq!(store.join(&caller, input, Some("1")).await, first);
    assert_eq!(store.join(&caller, input, Some("2")).await, first);
    let second = store.join(&caller, input, Some("")).await;
    assert_ne!(second, first);
    assert_eq!(join_all((0..9).map(|_| store.join(&caller, input, None))).await, [second; 9]);
}

pub async fn says_whether_a_call_would_join(store: TestStore) {
    let caller = json!({ "sessionId": "s" });
    let would_join = async |input, call_id| {
        store.would_join(JoinKeys::of(&call(caller.clone(), input, LONG).call, call_id)).await.unwrap()
    };
    let first = store.join(&caller, "1", Some("a")).await;
    assert_eq!((would_join("1", Some("b")).await, would_join("1", None).await), (true, true));
    assert!(!would_join("2", Some("a")).await);
    assert!(store.applies(first, decide(false)).await);
    assert_eq!((would_join("1", Some("a")).await, would_join("1", Some("b")).await), (true, false));

    let expiring = call(caller.clone(), "3", BRIEF);
    let keys = JoinKeys::of(&expiring.call, None);
    store.insert_or_join(expiring, keys).await.unwrap();
    let_brief_pass().await;
    assert!(!would_join("3", None).await);
}

pub async fn keeps_different_calls_apart(store: TestStore) {
    let callers = [
        json!({ "sessionId": "s" }),
        json!({ "runId": "s" }),
        json!({ "sessionId": "s", "userId": "" }),
        json!({ "sessionId": "s", "tenantId": "a" }),
    ];
    let inputs = ["[1]", r#"["1"]"#, "[[1]]", "[[],1]", "[1,[]]", r#"{"a":"b"}"#, r#"["a","b"]"#, r#"["ab"]"#];
    for caller in &callers {
        join_all(inputs.map(|input| store.join(caller, input, Some("1")))).await;
    }
    assert_eq!(store.ids(Query::default()).await.len(), callers.len() * inputs.len());
    assert_ne!(store.join(&json!({}), "{}", None).await, store.join(&json!({}), "{}", None).await);
}

pub async fn lists_what_a_query_matches(store: TestStore) {
    for tenant in ["b", "a", "b"] {
        store.add(call(json!({ "tenantId": tenant }), "{}", LONG)).await;
        store.update(store.add(call(json!({ "tenantId": tenant }), "{}", LONG)).await, decide(true)).await;
        store.done(Status::Ok).await;
        store.done(Status::Error).await;
        store.running(LONG).await;
    }
    let all = store.0.list(Query::default()).await.unwrap().records;
    assert_eq!((all.len(), all[0].call.identity.tenant()), (15, "b"));
    let brief = store.0.list(Query { brief: true, ..Query::default() }).await.unwrap().records;
    let has_value = |record: &Record| matches!(&record.stage, Stage::Done { result } if result.value.is_some());
    assert_eq!((brief.len(), all.iter().any(has_value), brief.iter().any(has_value)), (15, true, false));
    for tenant in [None, Some("b"), Some("default"), Some("nobody")] {
        for status in [None, Some(Status::Ok), Some(Status::Error), Some(Status::Pending), Some(Status::Running)] {
            for (undecided, limit) in [(false, None), (true, None), (false, Some(2)), (true, Some(1)), (false, Some(0))]
            {
                let query = Query { tenant: tenant.map(str::to_owned), undecided, status, limit, ..Query::default() };
                let matching: Vec<_> = all.iter().filter(|record| query.matches(record)).map(Record::id).collect();
                let newest = &matching[matching.len().saturating_sub(limit.unwrap_or(usize::MAX))..];
                assert_eq!(store.ids(query.clone()).await, newest, "{query:?}");
            }
        }
    }
}

pub async fn keeps_trust_by_tenant_and_session(store: TestStore) {
    let key = |identity| TrustKey::of(&serde_json::from_value::<Identity>(identity).unwrap());
    for _ in 0..2 {
        store.0.taint(key(json!({ "tenantId": "a", "sessionId": "s\0x" }))).await.unwrap();
    }
    store.0.prune(0).await.unwrap();
    for (identity, tainted) in [
        (json!({ "tenantId": "a", "sessionId": "s\0x", "runId": "r", "userId": "u" }), true),
        (json!({ "tenantId": "a", "sessionId": "s\0y" }), false),
        (json!({ "tenantId": "a", "runId": "s\0x" }), false),
        (json!({ "sessionId": "s\0x" }), false),
    ] {
        assert_eq!(store.0.is_tainted(key(identity)).await.unwrap(), tainted);
    }
}

pub async fn prunes_only_what_is_over(store: TestStore) {
    let caller = json!({ "sessionId": "s" });
    let open = [
        store.pending().await,
        store.running(LONG).await.0,
        store.running(BRIEF).await.0,
        store.done(Status::Unknown).await,
    ];
    let (old, claim) = (store.join(&caller, "{}", Some("1")).await, Id::random());
    store.update(old, decide(true)).await;
    store.update(old, Change::Claim { claim, lease_ms: LONG }).await;
    let finish = Change::Finish { claim, next_seq: 2, result: result(old, Status::Ok) };
    store.0.update(old, finish, vec![emission(1)]).await.unwrap();
    store.add(call(json!({}), "{}", BRIEF)).await;
    let_brief_pass().await;

    for keep_ms in [LONG, u64::MAX] {
        store.0.prune(keep_ms).await.unwrap();
        assert_eq!(store.ids(Query::default()).await.len(), 6);
    }
    store.0.prune(0).await.unwrap();
    assert_eq!(store.ids(Query::default()).await, open);
    let new = store.join(&caller, "{}", Some("1")).await;
    assert_ne!(new, old);
    assert_eq!(store.0.emissions(new, 0).await.unwrap(), []);
}

pub async fn finds_the_approved_and_the_waiting_calls(store: TestStore) {
    let large = format!("\"{}\"", "é".repeat(50_000));
    let undecided = store.add(call(json!({ "tenantId": "a\0ü" }), &large, u64::MAX)).await;
    let mut approved = Vec::new();
    for _ in 0..2 {
        approved.push(store.add(call(json!({ "tenantId": "b" }), "{}", LONG)).await);
    }
    for id in approved.iter().rev() {
        let edit = Some("[1, 2]".into());
        assert!(store.applies(*id, Change::Decide { approved: true, by: None, reason: None, edit }).await);
    }
    for change in [decide(false), Change::Cancel] {
        assert!(store.applies(store.pending().await, change).await);
    }
    let (running, _) = store.running(LONG).await;
    let unknown = store.done(Status::Unknown).await;
    store.done(Status::Ok).await;
    for stage in [Stage::Pending, Stage::Approved] {
        let mut expiring = call(json!({}), "{}", BRIEF);
        expiring.stage = stage;
        store.add(expiring).await;
    }
    let_brief_pass().await;

    let mut expected = vec![(undecided, "a\0ü", CallState::Undecided, 100_002)];
    expected.extend(approved.iter().map(|id| (*id, "b", CallState::Approved, 2)));
    expected.extend([
        (running, toolbay::DEFAULT_TENANT, CallState::Running, 2),
        (unknown, toolbay::DEFAULT_TENANT, CallState::Unknown, 2),
    ]);
    let mut open = store.1.open_calls().await.unwrap();
    open.sort_by_key(|call| call.number);
    assert_eq!(open.iter().map(|it| (it.id, &*it.tenant, it.state, it.input_bytes)).collect::<Vec<_>>(), expected);
    assert_eq!(store.ids(Query { approved: true, ..Query::default() }).await, approved);
    assert_eq!(store.ids(Query { approved: true, tenant: Some("c".into()), ..Query::default() }).await, []);
}

pub async fn reads_back_an_error_however_deep(store: TestStore) {
    for depth in 115..130 {
        let (id, claim) = store.running(LONG).await;
        let details = (0..depth).fold(json!(1), |inner, _| json!([inner]));
        let mut failure = CallResult::new(id, "refund".into(), Status::Error, "no".into());
        failure.error = Some(Error::new(Code::ToolError, "no").with_details(details));
        store.update(id, Change::Finish { claim, next_seq: 1, result: Arc::new(failure) }).await;
        assert_eq!(store.get(id).await.stage.status(), Status::Error);
    }
}

pub async fn of_racing_repeats_one_is_inserted(store: TestStore) {
    for round in 0..10 {
        let caller = if round % 2 == 0 { json!({ "sessionId": round.to_string() }) } else { json!({}) };
        let join = |store: TestStore, n: usize| {
            let (caller, call_id) = (caller.clone(), if round % 2 == 0 { n % 3 } else { round });
            async move { store.join(&caller, "{}", Some(&call_id.to_string())).await }
        };
        let ids = store.race(0..8, join).await;
        assert_eq!(ids, [ids[0]; 8]);
    }
    assert_eq!(store.ids(Query::default()).await.len(), 10);
}

pub async fn keeps_emissions_that_arrive_out_of_order(store: TestStore) {
    let (id, claim) = store.running(LONG).await;
    for seq in [3, 1, 2, 1] {
        let renewal = Renewal { claim, lease_ms: LONG, next_seq: seq + 1 };
        store.0.renew(id, renewal, vec![emission(seq)]).await.unwrap();
    }
    assert_eq!(store.0.emissions(id, 0).await.unwrap(), [1, 2, 3].map(emission));
}

pub async fn racing_changes_are_all_kept(store: TestStore) {
    let (id, claim) = store.running(LONG).await;
    let renew = |store: TestStore, seq: u64| async move {
        let renewal = Renewal { claim, lease_ms: LONG, next_seq: seq + 1 };
        assert!(seq != 20 || store.applies(id, Change::Cancel).await);
        store.0.renew(id, renewal, vec![emission(seq)]).await.unwrap()
    };
    assert!(!store.race(1..=40, renew).await.contains(&ClaimStatus::Ended));
    assert_eq!(store.0.emissions(id, 0).await.unwrap(), (1..=40).map(emission).collect::<Vec<_>>());
    assert!(matches!(
        store.get(id).await,
        Record { next_seq: 41, stage: Stage::Running { cancel_requested: true, .. }, .. }
    ));
}

pub async fn keeps_long_names_and_nuls_apart(store: TestStore) {
    let long = long_name();
    for name in [format!("{long}a"), format!("{long}b"), "a\0".into(), "a\\0".into(), "a".into()] {
        let record = call(json!({ "tenantId": name, "sessionId": name }), "{}", LONG);
        let key = TrustKey::of(&record.call.identity);
        assert!(!store.0.is_tainted(key.clone()).await.unwrap());
        store.0.taint(key.clone()).await.unwrap();
        assert!(store.0.is_tainted(key).await.unwrap());

        let id = store.add(record).await;
        assert_eq!(store.ids(Query { tenant: Some(name.clone()), undecided: true, ..Query::default() }).await, [id]);
        let events = vec![Emission { kind: name.clone(), ..emission(1) }];
        let denial = Change::Decide { approved: false, by: None, reason: Some(name.clone()), edit: None };
        store.0.update(id, denial, events.clone()).await.unwrap();
        assert_eq!(store.get(id).await.decision.unwrap().reason, Some(name));
        assert_eq!(store.0.emissions(id, 0).await.unwrap(), events);
    }
}
