//! What only the PostgreSQL store has to show.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use toolbay::{
    Code, Id, Status,
    store::{
        Address, CallState, Commit, CommitOutcome, Documents, Effect, Entry, Expect, JoinKeys, Query, Revision, Store,
        TransactionStore, TrustKey,
    },
};
use toolbay_store::PostgresStore;

use crate::{LONG, TestStore, server::Server, transaction_support::*};

fn revision(id: &str) -> Revision {
    let address = Address { collection: "sessions".into(), tenant_id: "acme".into(), id: id.into() };
    Revision { address, expect: Expect::Any, json: Some("1".into()), keep_ms: None }
}

fn query(server: &Server, sql: &str) -> String {
    String::from_utf8(server.client("psql").args(["-XAtqc", sql]).output().unwrap().stdout).unwrap().trim().into()
}

#[tokio::test]
async fn many_may_make_the_store_at_once() {
    let Some(server) = Server::shared() else { return };
    for _ in 0..3 {
        let open = server.new_store();
        let stores: Vec<_> = (0..8).map(|_| open()).collect();
        join_all(stores.iter().map(async |store| store.begin(holder(LONG), "a").await.unwrap())).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_in_opposite_orders_never_deadlock() {
    let Some(server) = Server::shared() else { return };
    let store = TestStore::opened_twice(server.new_store());
    for round in 0..5 {
        let write = |store: TestStore, n: usize| async move {
            let mut keys: Vec<_> = (0..200).map(|key| format!("{round}.{key}")).collect();
            keys.rotate_left(n * 25);
            assert!(store.save(keys.iter().map(|key| revision(key)).collect(), Id::random()).await.unwrap());
            let commit = Commit { effects: keys.iter().map(|key| mail(key)).collect(), ..Commit::default() };
            let CommitOutcome::Done(entered) = store.transact("a", commit).await.1 else { panic!("It wasn't done.") };
            entered.len()
        };
        assert_eq!(store.race(0..8, write).await.iter().sum::<usize>(), 200);
    }
    store.0.close().await;
    store.1.close().await;
    assert_eq!(query(&server, "SELECT sum(deadlocks) FROM pg_stat_database"), "0");
}

#[tokio::test]
async fn a_renewal_passes_work_that_is_stuck() {
    let Some(server) = Server::shared() else { return };
    let store = PostgresStore::at(&format!("{}&pool_size=2&statement_timeout=60000", server.url("stuck"))).unwrap();
    let holder = holder(LONG);
    store.begin(holder, "a").await.unwrap();
    let mut locker = server.client("psql").arg("-XAtq").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(locker.stdin.as_ref().unwrap(), "BEGIN; LOCK stuck.documents; SELECT 1;").unwrap();
    BufReader::new(locker.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();

    // Its future is dropped, and the save is made all the same.
    assert!(store.save(vec![revision("s")], Id::random()).now_or_never().is_none());
    assert!(tokio::time::timeout(Duration::from_millis(100), store.read("a", "k")).await.is_err());
    assert!(store.write(holder, Entry::Renew).await.unwrap());
    locker.wait().unwrap();
    store.close().await;
    assert_eq!(query(&server, "SELECT count(*) FROM stuck.documents"), "1");
    assert_eq!(store.open().await.unwrap_err().code, Code::Closed);
}

#[test]
fn needs_no_runtime() {
    let Some(server) = Server::shared() else { return };
    let store = server.new_store()();
    let mut opening = store.open();
    let opened = loop {
        match (&mut opening).now_or_never() {
            Some(opened) => break opened,
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    };
    opened.unwrap();
}

/// The dump was made once, by the release that brought in the format, and is never made again.
#[tokio::test]
async fn format_1_opens_whole() {
    let Some(server) = Server::shared() else { return };
    let dump = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/postgres-format-1.sql");
    assert!(
        server.client("psql").args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump]).output().unwrap().status.success()
    );
    let store = Arc::new(PostgresStore::at(&server.url("toolbay")).unwrap());
    let store = TestStore(store.clone(), store);

    let calls = store.list(Query::default()).await.unwrap().records;
    let statuses: Vec<_> = calls.iter().map(|call| call.stage.status()).collect();
    assert_eq!(statuses, [Status::Pending, Status::Running, Status::Ok]);
    assert_eq!(calls.iter().map(|call| &**call.input()).collect::<Vec<_>>(), [r#"{"cents":1}"#, "[2]", "[2]"]);
    let mut open = store.open_calls().await.unwrap();
    open.sort_by_key(|call| call.number);
    assert_eq!(open.iter().map(|it| it.id).collect::<Vec<_>>(), [calls[0].id(), calls[1].id()]);
    assert_eq!((open[0].state, open[0].input_bytes), (CallState::Undecided, 11));
    assert_eq!(query(&server, "SELECT to_regclass('toolbay.calls_approved')"), "toolbay.calls_approved");
    assert_eq!(store.emissions(calls[2].id(), 0).await.unwrap()[0].kind, "paid\0");
    let mut repeat = calls[2].clone();
    repeat.call.id = Id::random();
    let keys = JoinKeys::of(&repeat.call, Some("call_3"));
    assert_eq!(store.insert_or_join(repeat, keys).await.unwrap().id(), calls[2].id());
    assert!(store.is_tainted(TrustKey::of(&calls[0].call.identity)).await.unwrap());

    assert_eq!(store.value("acme", "seat").await, (Some("é".into()), 2));
    assert_eq!(store.transact("acme", writing(1, &[("gone", None)])).await.1, CommitOutcome::Conflict("gone".into()));
    assert_eq!(store.transact("acme", sending(&["sent", "waiting"])).await.1, DONE);
    let paying = |key, payload: &str| Commit {
        effects: vec![Effect { payload: payload.into(), ..mail(key) }],
        ..Commit::default()
    };
    assert_eq!(store.transact("acme", paying("sent", "2")).await.1, DONE);
    assert_eq!(store.transact("acme", paying("waiting", r#"{"n":1.1,"to":"é"}"#)).await.1, DONE);
    for other in ["2", r#""\u0000""#] {
        assert!(matches!(store.transact("acme", paying("waiting", other)).await.1, CommitOutcome::KeyReused(_)));
    }
    let waiting = store.undelivered(None).await.unwrap().into_iter().map(|it| (it.effect, it.attempts, it.error));
    assert_eq!(waiting.collect::<Vec<_>>(), [(mail("waiting"), 2, Some("down".into()))]);
    let (_, open) = store.take_over_next(LONG).await.unwrap();
    assert_eq!((open.was_open, open.parking, open.undos), (true, Some(calls[0].id()), vec![undo(1)]));
    assert_eq!(store.load(revision("kept").address).await.unwrap().unwrap().json, "1".into());
}

#[tokio::test]
async fn many_may_upgrade_format_1_at_once() {
    let Some(server) = Server::shared() else { return };
    let tables = include_str!("../../src/postgres/format-1.sql");
    query(&server, &format!("CREATE SCHEMA earlier; SET search_path = earlier; {tables}"));
    assert_eq!(query(&server, "SELECT version FROM earlier.toolbay_format"), "1");
    let stores: Vec<_> = (0..8).map(|_| PostgresStore::at(&server.url("earlier")).unwrap()).collect();
    join_all(stores.iter().map(async |store| store.begin(holder(LONG), "a").await.unwrap())).await;
    assert_eq!(query(&server, "SELECT version FROM earlier.toolbay_format"), "2");
}

#[tokio::test]
async fn a_change_that_commits_after_a_later_one_is_reported() {
    let Some(server) = Server::shared() else { return };
    let schema = Id::random().to_string();
    let store = TestStore::opened_twice(|| PostgresStore::at(&server.url(&schema)).unwrap());
    let (slow, mut cursor) = (store.pending().await, store.cursor().await);
    let mut psql = server.client("psql").arg("-XAtq").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (psql.stdin.take().unwrap(), psql.stdout.take().unwrap());
    writeln!(input, "BEGIN; UPDATE \"{schema}\".calls SET undecided = false RETURNING true;").unwrap();
    BufReader::new(output).read_line(&mut String::new()).unwrap();

    let quick = store.pending().await;
    assert_eq!(store.changed(&mut cursor).await, [(quick, CallState::Undecided, true)]);
    assert_eq!(store.changed(&mut cursor).await, []);
    writeln!(input, "COMMIT;").unwrap();
    drop(input);
    assert!(psql.wait().unwrap().success());
    assert_eq!(store.changed(&mut cursor).await, [(slow, CallState::Approved, false)]);
}
