//! Files of every format open whole. Each fixture was written once, by the release that brought in its format, and is
//! never made again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use rusqlite::{Connection, types::Value};
use tempfile::TempDir;
use toolbay::{
    Code, Id, TransactionId,
    store::{
        Address, ChangeFeed, Commit, CommitOutcome, Document, Documents, Effect, LeaseHolder, Query, Selection, Store,
        Sweep, TakenOver, TransactionStore, Undo,
    },
};
use toolbay_store::SqliteStore;

fn copy_of(format: u32) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.db");
    fs::copy(format!("{}/../../__test__/fixtures/format-{format}.db", env!("CARGO_MANIFEST_DIR")), &path).unwrap();
    (folder, path)
}

fn rows(path: &Path, sql: &str) -> Vec<Vec<Value>> {
    let connection = Connection::open(path).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    let columns = statement.column_count();
    statement.query_map([], |row| (0..columns).map(|n| row.get(n)).collect()).unwrap().map(Result::unwrap).collect()
}

fn layout(path: &Path) -> [Vec<Vec<Value>>; 2] {
    ["PRAGMA user_version", "SELECT name, sql FROM sqlite_schema ORDER BY name"].map(|sql| rows(path, sql))
}

fn calls(path: &Path) -> [Vec<Vec<Value>>; 5] {
    ["calls", "payloads", "emissions", "join_keys", "untrusted"]
        .map(|table| rows(path, &format!("SELECT * FROM {table}")))
}

async fn commit(store: &SqliteStore, tenant: &str, commit: Commit) -> CommitOutcome {
    let holder = LeaseHolder { transaction: TransactionId::random(), claim: Id::random(), lease_ms: u64::MAX };
    store.begin(holder, tenant).await.unwrap();
    store.commit(holder, commit).await.unwrap()
}

fn writing(since: u64, key: &str) -> Commit {
    Commit { since, writes: vec![(key.into(), Some("1".into()))], ..Commit::default() }
}

#[tokio::test]
async fn every_format_ends_up_laid_out_as_a_new_file_is() {
    let folder = tempfile::tempdir().unwrap();
    let new = folder.path().join("new.db");
    let store = SqliteStore::at(&new).unwrap();
    store.open().await.unwrap();
    for format in 1..=2 {
        let (_folder, path) = copy_of(format);
        let store = SqliteStore::at(&path).unwrap();
        assert_eq!(store.read("other", "k").await.unwrap(), (None, 0));
        assert_eq!(layout(&path), layout(&new));
    }
}

#[tokio::test]
async fn waiting_calls_of_every_format_are_found_without_their_records() {
    for format in 1..=2 {
        let (_folder, path) = copy_of(format);
        let sql = "UPDATE calls SET status = 'pending', undecided = number > 1, due_at = 1 << 62, record = '{not json'";
        Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        let store = SqliteStore::at(&path).unwrap();
        let mut waiting = store.open_calls().await.unwrap();
        waiting.sort_by_key(|call| call.number);
        let found =
            waiting.iter().map(|it| vec![Value::Text(it.id.to_string()), Value::Integer(it.input_bytes as i64)]);
        let sql = "SELECT id, length(CAST(json AS BLOB)) FROM calls JOIN payloads ON call = number
                   WHERE kind = 'input' ORDER BY number";
        assert_eq!(found.collect::<Vec<_>>(), rows(&path, sql));
        // Only the approved call's record is read, so only its damage is noticed.
        let approved = store.list(Query { approved: true, ..Query::default() }).await.unwrap();
        assert_eq!(approved.damaged, [waiting[0].id.to_string()]);
    }
}

#[tokio::test]
async fn many_may_upgrade_format_1_at_once() {
    let (_folder, original) = copy_of(1);
    for _ in 0..10 {
        let (_folder, path) = copy_of(1);
        let stores: Vec<_> = (0..8).map(|_| SqliteStore::at(&path).unwrap()).collect();
        join_all(stores.iter().zip(0..).map(|(store, n)| commit(store, "acme", writing(0, &format!("{n}"))))).await;
        assert_eq!(stores[0].read("acme", "7").await.unwrap(), (Some("1".into()), 8));
        assert_eq!(calls(&path), calls(&original));
    }
}

#[tokio::test]
async fn an_upgrade_that_fails_halfway_changes_nothing() {
    let (_folder, path) = copy_of(1);
    let other = Connection::open(&path).unwrap();
    other.execute_batch("CREATE TABLE documents (n)").unwrap();
    let before = layout(&path);
    let store = SqliteStore::at(&path).unwrap();
    assert_eq!(store.open().await.unwrap_err().code, Code::StoreUnavailable);
    assert_eq!(layout(&path), before);

    other.execute_batch("DROP TABLE documents").unwrap();
    store.open().await.unwrap();
}

#[tokio::test]
async fn format_2_opens_whole() {
    let (_folder, path) = copy_of(2);
    let store = SqliteStore::at(&path).unwrap();
    let id = |n: u8| format!("tc_{n:032x}").parse::<Id>().unwrap();
    let transaction = |n: u8| format!("tx_{n:032x}").parse::<TransactionId>().unwrap();
    let mail = |key: &str| Effect { channel: "email".into(), key: key.into(), payload: r#"{"to":"é"}"#.into() };
    let undo = |number, step| Undo { number, step, kind: "seat.release".into(), payload: format!("[{number}]").into() };

    let calls = store.list(Query::default()).await.unwrap().records;
    assert_eq!(calls.iter().map(|call| call.id()).collect::<Vec<_>>(), [id(1)]);

    assert_eq!(store.read("acme", "seat").await.unwrap(), (Some(vec![0, 255].into()), 3));
    assert_eq!(store.read("acme", "deleted").await.unwrap(), (None, 3));
    assert_eq!(commit(&store, "acme", writing(2, "deleted")).await, CommitOutcome::Conflict("deleted".into()));
    assert_eq!(commit(&store, "acme", writing(1, "pruned")).await, CommitOutcome::Conflict("pruned".into()));
    assert_eq!(commit(&store, "acme", writing(2, "pruned")).await, CommitOutcome::Done(Vec::new()));

    let waiting = store.undelivered(None).await.unwrap().into_iter().map(|it| (it.effect, it.attempts, it.error));
    assert_eq!(waiting.collect::<Vec<_>>(), [(mail("receipt"), 2, Some("down".into())), (mail("notice"), 0, None)]);
    let again = Commit { effects: vec![mail("welcome"), mail("receipt")], ..Commit::default() };
    assert_eq!(commit(&store, "acme", again).await, CommitOutcome::Done(Vec::new()));
    // No payload was kept of a delivered key, so any counts as the same.
    let [delivered, waiting] = ["welcome", "receipt"].map(|key| Effect { payload: "2".into(), ..mail(key) });
    let others = Commit { effects: vec![delivered, waiting.clone()], ..Commit::default() };
    assert_eq!(commit(&store, "acme", others).await, CommitOutcome::KeyReused(waiting));

    let next = async || store.take_over(Sweep::default(), Id::random(), u64::MAX).await.unwrap();
    let open = TakenOver {
        transaction: transaction(1),
        tenant: "acme".into(),
        was_open: true,
        parking: Some(id(1)),
        undos: vec![undo(1, 1), undo(2, 3)],
        effects: Vec::new(),
    };
    let committed = TakenOver {
        transaction: transaction(2),
        tenant: "acme".into(),
        was_open: false,
        parking: None,
        undos: vec![undo(5, 2)],
        effects: vec![mail("receipt"), mail("notice")],
    };
    assert_eq!([next().await, next().await, next().await], [Some(open), Some(committed), None]);

    let document = |name: &str| Document {
        address: Address { collection: "sessions".into(), tenant_id: "acme".into(), id: name.into() },
        version: id(2),
        json: r#"{"turns":1}"#.into(),
    };
    let sessions = store.select(Selection { collection: "sessions".into(), ..Selection::default() }).await.unwrap();
    assert_eq!(sessions, [document("kept"), document("leased")]);
}
