//! The SQLite store's file. Faults that need another process are tested through the JavaScript API.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use rusqlite::Connection;
use serde_json::json;
use tempfile::TempDir;
use toolbay::{
    Code, Error, Id, TransactionId,
    store::{
        Address, Change, Commit, CommitOutcome, Documents, Effect, Entry, Expect, JoinKeys, LeaseHolder, Query, Record,
        Renewal, Revision, Stage, Store, TransactionStore, TrustKey, Undo,
    },
};
use toolbay_store::{SqliteStore, at};

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a b?#%41.db");
    (folder, path)
}

fn files(folder: &TempDir) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

fn call(input: &str) -> Record {
    let call = json!({
        "id": Id::random(), "name": "refund", "input": input, "annotations": {}, "trust": "trusted",
        "identity": { "tenantId": "acme", "userId": "u", "sessionId": "s" },
    });
    Record::new(serde_json::from_value(call).unwrap(), None, Vec::new(), Stage::Pending, u64::MAX)
}

async fn add(store: &SqliteStore) -> Result<Id, Error> {
    store.insert_or_join(call("{}"), JoinKeys::default()).await.map(|record| record.id())
}

async fn assert_refused(store: &SqliteStore, path: &Path, cause: &str) {
    let error = add(store).await.unwrap_err();
    assert_eq!(error.code, Code::StoreUnavailable);
    assert!(error.message.contains(path.to_str().unwrap()) && error.message.contains(cause), "{error}");
}

#[test]
fn a_location_is_a_file_or_an_error() {
    // As an engine is built.
    let code =
        |location| at(Some(location), None).and_then(|it| it.store.unwrap().artifacts()).err().map(|error| error.code);
    for location in ["", " ", ":memory:", "file::memory:", "file:a.db", "file:///a.db?mode=memory", "/"] {
        assert_eq!(code(location), Some(Code::InvalidDefinition), "{location}");
    }
    for location in ["mysql://u:secret@localhost/db", "host=localhost password=secret", "sqlite:a.db", "s3://bucket"] {
        assert_eq!(code(location), Some(Code::Unsupported), "{location}");
        assert!(!at(Some(location), None).err().unwrap().message.contains("secret"));
    }
    for location in ["a.db", "./a:b.db", "C:\\data\\a.db", "file:///data/a.db"] {
        assert_eq!(code(location), None, "{location}");
    }
}

/// A release that hashed otherwise would run a repeated call again, and trust a session that it shouldn't.
#[test]
fn keys_never_change() {
    let record = call(r#"{"b":[null,true,false,"é"],"a":1.5}"#);
    let keys = JoinKeys::of(&record.call, Some("call_1"));
    assert_eq!(keys.exact.unwrap(), "HuwTI5kYq4c2liclQ8LOmrAybCS4ZO1aEZ1gtv9H70o");
    assert_eq!(keys.waiting.unwrap(), "TLQ5WOhhWIwT9VWNiuWY1nsCtwHGqDITZnWJKIiwFa0");
    assert_eq!(TrustKey::of(&record.call.identity).as_str(), "4:acme:session:s");
}

#[tokio::test]
async fn is_made_on_first_use_and_closes_to_one_private_file() {
    let (folder, path) = scratch();
    let storage = at(path.to_str(), None).unwrap();
    let store = storage.store.unwrap();
    store.clone().artifacts().unwrap().unwrap().open().await.unwrap();
    assert!(files(&folder).is_empty());

    let id = store.insert_or_join(call("{}"), JoinKeys::default()).await.unwrap().id();
    assert!(store.get(id).await.unwrap().is_some());
    #[cfg(unix)]
    for entry in fs::read_dir(&folder).unwrap() {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&entry.unwrap().metadata().unwrap()) & 0o777, 0o600);
    }
    store.close().await;
    assert_eq!(files(&folder).len(), 1);
    assert_eq!(store.get(id).await.unwrap_err().code, Code::Closed);
    assert!(SqliteStore::at(&path).unwrap().get(id).await.unwrap().is_some());
}

#[tokio::test]
async fn many_may_create_it_at_once() {
    for _ in 0..10 {
        let (_folder, path) = scratch();
        let stores: Vec<_> = (0..8).map(|_| SqliteStore::at(&path).unwrap()).collect();
        join_all(stores.iter().map(add)).await.into_iter().collect::<Result<Vec<_>, _>>().unwrap();
        assert_eq!(stores[0].list(Query::default()).await.unwrap().records.len(), 8);
    }
}

#[tokio::test]
async fn leaves_other_files_untouched() {
    let sqlite = |path: &Path, sql| {
        let connection = Connection::open(path).unwrap();
        connection.execute_batch(sql).unwrap();
        connection
    };
    type Maker<'a> = &'a dyn Fn(&Path) -> Option<Connection>;
    let makers: [Maker<'_>; 7] = [
        &|path| fs::write(path, "x").map(|()| None).unwrap(),
        &|path| fs::write(path, "notes\n".repeat(2000)).map(|()| None).unwrap(),
        &|path| fs::write(path, [0; 4096]).map(|()| None).unwrap(),
        &|path| sqlite(path, "CREATE TABLE calls (n); PRAGMA user_version = 1").close().err().map(|(open, _)| open),
        &|path| sqlite(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (n)").close().err().map(|(open, _)| open),
        &|path| Some(sqlite(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (n)")),
        &|path| Some(sqlite(path, "PRAGMA application_id = 7")),
    ];
    for make in makers {
        let (folder, path) = scratch();
        let _in_use = make(&path);
        let before = files(&folder);
        let store = SqliteStore::at(&path).unwrap();
        assert_refused(&store, &path, "not a Toolbay store").await;
        assert!(store.list(Query::default()).await.unwrap_err().message.contains("not a Toolbay store"));
        store.close().await;
        assert_eq!(files(&folder), before);
    }
}

#[tokio::test]
async fn refuses_a_newer_format_even_once_open() {
    let (folder, path) = scratch();
    let store = SqliteStore::at(&path).unwrap();
    store.get(add(&store).await.unwrap()).await.unwrap();
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 4).unwrap();
    assert_refused(&store, &path, "format 4").await;
    assert!(store.list(Query::default()).await.unwrap_err().message.contains("format 4"));
    store.close().await;

    let before = files(&folder);
    assert_refused(&SqliteStore::at(&path).unwrap(), &path, "Upgrade Toolbay").await;
    assert_eq!(files(&folder), before);
}

#[tokio::test]
async fn opens_after_a_crash_in_a_checkpoint() {
    let ((_folder, path), (_other, crashed)) = (scratch(), scratch());
    let store = SqliteStore::at(&path).unwrap();
    let id =
        store.insert_or_join(call(&format!("[{}0]", "0,".repeat(50_000))), JoinKeys::default()).await.unwrap().id();
    let log = |path: &Path| format!("{}-wal", path.display());
    fs::copy(log(&path), log(&crashed)).unwrap();
    let length = fs::metadata(&path).unwrap().len() as usize;
    store.close().await;
    fs::write(&crashed, &fs::read(&path).unwrap()[..length]).unwrap();
    assert_eq!(SqliteStore::at(&crashed).unwrap().get(id).await.unwrap().unwrap().input().len(), 100_003);
}

#[tokio::test]
async fn recovers_when_its_folder_appears() {
    let (folder, _) = scratch();
    assert_refused(&SqliteStore::at(&folder).unwrap(), folder.path(), "not a regular file").await;
    let path = folder.path().join("data/calls.db");
    let store = SqliteStore::at(&path).unwrap();
    assert_refused(&store, &path, "folder doesn't exist").await;
    fs::create_dir(folder.path().join("data")).unwrap();
    add(&store).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn does_not_use_a_file_that_is_gone() {
    let (folder, path) = scratch();
    let store = SqliteStore::at(&path).unwrap();
    let id = add(&store).await.unwrap();
    store.get(id).await.unwrap();
    fs::rename(&path, folder.path().join("away")).unwrap();
    assert_eq!(store.get(id).await.unwrap_err().code, Code::StoreUnavailable);
    assert_refused(&store, &path, "deleted or replaced").await;
    fs::rename(folder.path().join("away"), &path).unwrap();
    add(&store).await.unwrap();
    fs::remove_file(format!("{}-wal", path.display())).unwrap();
    assert_refused(&store, &path, "-wal file was deleted").await;
}

#[tokio::test]
async fn a_failed_write_spares_those_that_share_its_commit() {
    let (_folder, path) = scratch();
    let store = SqliteStore::at(&path).unwrap();
    store.open().await.unwrap();
    let other = Connection::open(&path).unwrap();
    other
        .execute_batch(
            "CREATE TRIGGER fails BEFORE INSERT ON payloads WHEN new.json = '7' BEGIN SELECT RAISE(FAIL, 'no'); END;
             BEGIN IMMEDIATE",
        )
        .unwrap();
    let writes = join_all((0..20).map(|n| store.insert_or_join(call(&n.to_string()), JoinKeys::default())));
    let (written, ()) = tokio::join!(biased; writes, async { other.execute_batch("COMMIT").unwrap() });
    assert!(written.iter().enumerate().all(|(n, written)| written.is_ok() == (n != 7)));
    assert_eq!(store.list(Query::default()).await.unwrap().records.len(), 19);
}

#[tokio::test]
async fn a_renewal_does_not_rewrite_large_arguments() {
    let (_folder, path) = scratch();
    let store = SqliteStore::at(&path).unwrap();
    let large = || format!("{:?}", "x".repeat(1 << 20));
    let (id, claim) = (store.insert_or_join(call(&large()), JoinKeys::default()).await.unwrap().id(), Id::random());
    let edit = Change::Decide { approved: true, by: None, reason: None, edit: Some(large().into()) };
    store.update(id, edit, Vec::new()).await.unwrap();
    Connection::open(&path).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();

    store.update(id, Change::Claim { claim, lease_ms: 60_000 }, Vec::new()).await.unwrap();
    store.renew(id, Renewal { claim, lease_ms: 70_000, next_seq: 1 }, Vec::new()).await.unwrap();
    let logged = fs::metadata(format!("{}-wal", path.display())).unwrap().len();
    assert!((1..100_000).contains(&logged), "{logged}");
}

#[tokio::test]
async fn a_renewal_does_not_rewrite_undos_or_effects() {
    let (_folder, path) = scratch();
    let store = SqliteStore::at(&path).unwrap();
    let large = || format!("{:?}", "x".repeat(1 << 20)).into();
    let holder = LeaseHolder { transaction: TransactionId::random(), claim: Id::random(), lease_ms: 60_000 };
    store.begin(holder, "acme").await.unwrap();
    store.write(holder, Entry::Undo(Undo { number: 1, step: 1, kind: "k".into(), payload: large() })).await.unwrap();
    let effects = vec![Effect { channel: "email".into(), key: "m".into(), payload: large() }];
    store.commit(holder, Commit { effects, owed: vec![1], ..Commit::default() }).await.unwrap();
    Connection::open(&path).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();

    assert!(store.write(LeaseHolder { lease_ms: 1 << 53, ..holder }, Entry::Renew).await.unwrap());
    let logged = fs::metadata(format!("{}-wal", path.display())).unwrap().len();
    assert!((1..100_000).contains(&logged), "{logged}");
}

#[tokio::test]
async fn a_commit_that_fails_halfway_stores_nothing() {
    let (_folder, path) = scratch();
    let store = SqliteStore::at(&path).unwrap();
    let holder = LeaseHolder { transaction: TransactionId::random(), claim: Id::random(), lease_ms: 60_000 };
    store.begin(holder, "acme").await.unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("CREATE TRIGGER fails BEFORE INSERT ON outbox BEGIN SELECT RAISE(FAIL, 'no'); END").unwrap();
    let effects = vec![Effect { channel: "email".into(), key: "m".into(), payload: "1".into() }];
    let commit = Commit { writes: vec![("k".into(), Some("1".into()))], effects, ..Commit::default() };
    let answer = store.commit(holder, commit.clone()).await.unwrap();
    assert!(matches!(answer, CommitOutcome::Refused(error) if error.code == Code::StoreUnavailable));
    assert_eq!(store.read("acme", "k").await.unwrap(), (None, 0));

    other.execute_batch("DROP TRIGGER fails").unwrap();
    store.commit(holder, commit).await.unwrap();
    assert_eq!(store.read("acme", "k").await.unwrap(), (Some("1".into()), 1));
}

#[tokio::test]
async fn expired_documents_leave_the_file() {
    let (_folder, path) = scratch();
    let store = SqliteStore::at(&path).unwrap();
    let rows = || Connection::open(&path).unwrap().query_row("SELECT count(*) FROM documents", [], |row| row.get(0));
    let lease = |id: u32, keep_ms| {
        let address = Address { collection: "leases".into(), tenant_id: "acme".into(), id: id.to_string() };
        Revision { address, expect: Expect::Any, json: Some("1".into()), keep_ms: Some(keep_ms) }
    };
    store.save((0..5).map(|id| lease(id, 1)).collect(), Id::random()).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    store.save(vec![lease(5, u64::MAX), lease(6, u64::MAX)], Id::random()).await.unwrap();
    assert_eq!(rows(), Ok(5));
    store.prune(u64::MAX).await.unwrap();
    assert_eq!(rows(), Ok(2));
}
