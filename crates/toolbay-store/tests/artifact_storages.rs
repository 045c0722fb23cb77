//! What every artifact storage must do. S3 is tested through the JavaScript API, against a real server.
#![cfg(unix)]

#[expect(dead_code, reason = "the stores' suite uses the rest")]
#[path = "store/server.rs"]
mod server;

use std::sync::Arc;

use futures_util::future::join_all;
use toolbay::{
    Access, Id, Identity, Trust,
    artifacts::{Artifacts, MemoryArtifacts, Metadata},
    store::Store,
};
use toolbay_store::PostgresStore;

const NEVER: u64 = 1 << 53;
const MIB: u64 = 1024 * 1024;

fn identity(tenant: Option<&str>, user: Option<&str>, session: Option<&str>) -> Identity {
    let [tenant_id, user_id, session_id] = [tenant, user, session].map(|id| id.map(str::to_owned));
    Identity { tenant_id, user_id, session_id, ..Identity::default() }
}

async fn put(artifacts: &dyn Artifacts, id: Id, owner: &Identity, json: &str, expires_at_ms: u64) -> Metadata {
    let metadata = Metadata::new(owner.clone(), Trust::Untrusted, json.len() as u64, expires_at_ms);
    artifacts.put(id, metadata.clone(), json.to_owned().into()).await.unwrap();
    metadata
}

async fn has(artifacts: &dyn Artifacts, id: Id) -> bool {
    artifacts.find(id).await.unwrap().is_some()
}

async fn gives_back_any_range(artifacts: &dyn Artifacts) {
    let text: String = (0..600_000).map(|n| format!("{n},")).collect();
    let (id, owner) = (Id::random(), identity(Some("a\0é"), Some("u"), None));
    for size in [1, MIB, MIB + 1, 3 * MIB + 7] {
        let metadata = put(artifacts, id, &owner, &text[..size as usize], NEVER).await;
        let found = artifacts.find(id).await.unwrap().unwrap();
        assert_eq!(found.metadata(), &metadata);
        let ranges = [0..size, size - 1..size, MIB - 1..MIB, MIB - 1..MIB + 1, MIB..2 * MIB, 5..3 * MIB + 2];
        for range in ranges.into_iter().filter(|range| range.end <= size) {
            let expected = &text[range.start as usize..range.end as usize];
            assert!(found.read(range.clone()).await.unwrap() == expected, "{range:?} of {size}");
        }
    }
    assert!(!has(artifacts, Id::random()).await);
}

async fn racing_writes_leave_one_whole_result(artifacts: &dyn Artifacts) {
    let (id, owner) = (Id::random(), Identity::default());
    let texts = ["1", "2", "3", "4"].map(|digit| digit.repeat(2 * MIB as usize + 1));
    join_all(texts.iter().map(|text| put(artifacts, id, &owner, text, NEVER))).await;
    let read = artifacts.find(id).await.unwrap().unwrap().read(0..2 * MIB + 1).await.unwrap();
    assert!(texts.iter().any(|text| read == text));
}

async fn prunes_only_what_has_expired(artifacts: &dyn Artifacts) {
    let stored: Vec<_> = (80..=101).chain([NEVER]).map(|expiry| (Id::random(), expiry)).collect();
    for (id, expiry) in &stored {
        put(artifacts, *id, &Identity::default(), "[]", *expiry).await;
    }
    artifacts.prune(100, NEVER).await.unwrap();
    for (id, expiry) in stored {
        assert_eq!(has(artifacts, id).await, expiry > 100, "{expiry}");
    }
}

async fn deletes_just_what_an_access_reaches(artifacts: &dyn Artifacts) {
    let ids = [None, Some("a"), Some("b")];
    let owners: Vec<_> = (0..27).map(|n| identity(ids[n % 3], ids[n / 3 % 3], ids[n / 9])).collect();
    let accesses = [
        (Access::Matching(identity(Some("a"), Some("a"), Some("b"))), 1),
        (Access::Matching(identity(Some("default"), Some(""), Some("a"))), 1),
        (Access::Matching(identity(Some("a"), None, Some("a"))), 3),
        (Access::Matching(identity(None, None, Some("a"))), 9),
        (Access::Matching(Identity { run_id: Some("a".into()), ..Identity::default() }), 0),
        (Access::Tenant("b".into()), 9),
        (Access::Operator, 27),
    ];
    for (access, count) in accesses {
        let stored: Vec<_> = owners.iter().map(|owner| (Id::random(), owner)).collect();
        join_all(stored.iter().map(|(id, owner)| put(artifacts, *id, owner, "[]", NEVER))).await;
        artifacts.delete(&access).await.unwrap();
        assert_eq!(owners.iter().filter(|owner| access.reaches(owner)).count(), count);
        for (id, owner) in stored {
            assert_eq!(has(artifacts, id).await, !access.reaches(owner), "{access:?} {owner:?}");
        }
    }
}

macro_rules! suite {
    ($module:ident, $make:expr) => {
        mod $module {
            use super::*;
            suite!(@cases $make;
                gives_back_any_range racing_writes_leave_one_whole_result prunes_only_what_has_expired
                deletes_just_what_an_access_reaches
            );
        }
    };
    (@cases $make:expr; $($case:ident)*) => {$(
        #[tokio::test]
        async fn $case() {
            if let Some((_resources, artifacts)) = $make {
                super::$case(&*artifacts).await;
            }
        }
    )*};
}

fn in_folder() -> Option<(tempfile::TempDir, Arc<dyn Artifacts>)> {
    let folder = tempfile::tempdir().unwrap();
    let artifacts = toolbay_store::artifacts::at(folder.path().to_str().unwrap()).unwrap();
    Some((folder, artifacts))
}

fn in_postgres() -> Option<(Arc<server::Server>, Arc<dyn Artifacts>)> {
    let server = server::Server::shared()?;
    let store = Arc::new(PostgresStore::at(&server.url(&Id::random().to_string())).unwrap());
    Some((server, store.artifacts().unwrap().unwrap()))
}

suite!(memory, Some(((), Arc::new(MemoryArtifacts::default()))));
suite!(folder, in_folder());
suite!(postgres, in_postgres());

#[tokio::test]
async fn a_machine_whose_clock_is_ahead_prunes_nothing_early_in_postgres() {
    let Some((_server, artifacts)) = in_postgres() else { return };
    let id = Id::random();
    put(&*artifacts, id, &Identity::default(), "[]", toolbay::clock::now_ms() + 3_600_000).await;
    artifacts.prune(NEVER, NEVER).await.unwrap();
    assert!(has(&*artifacts, id).await);
}
