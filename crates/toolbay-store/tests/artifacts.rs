//! Artifacts in a folder, and their format. S3 is tested through the JavaScript API, against a real server.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use toolbay::{
    Access, Code, Id, Identity, Trust,
    artifacts::{Artifacts, Metadata},
};
use toolbay_store::artifacts::at;

struct Scratch(PathBuf);

impl Scratch {
    fn new() -> (Self, Arc<dyn Artifacts>) {
        let path = std::env::temp_dir().join(format!("toolbay-{}", Id::random()));
        let artifacts = at(path.to_str().unwrap()).unwrap();
        (Self(path), artifacts)
    }

    fn file(&self, id: Id) -> PathBuf {
        self.0.join(format!("{id}.toolbay"))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

async fn put(artifacts: &dyn Artifacts, id: Id, json: &'static str, expires_at_ms: u64) -> Id {
    let metadata = Metadata::new(Identity::default(), Trust::Trusted, json.len() as u64, expires_at_ms);
    artifacts.put(id, metadata, json.into()).await.unwrap();
    id
}

#[tokio::test]
async fn version_1_is_read() {
    let (folder, artifacts) = Scratch::new();
    let id = Id::random();
    let header = r#"{"owner":{"tenantId":"t","userId":"u","sessionId":"s"},"trust":"untrusted","bytes":7,"expiresAtMs":9,"revision":1,"later":0}"#;
    artifacts.open().await.unwrap();
    fs::write(folder.file(id), format!("toolbay-result 1 {header}\n[1,2,3]")).unwrap();

    let found = artifacts.find(id).await.unwrap().unwrap();
    let metadata = found.metadata();
    assert_eq!((metadata.owner.tenant(), metadata.trust, metadata.expires_at_ms), ("t", Trust::Untrusted, 9));
    assert_eq!(found.read(1..4).await.unwrap(), "1,2");

    for (text, said) in [(format!("1 {header}\n[1,2"), "damaged"), (format!("2 {header}\n[1,2,3]"), "newer")] {
        fs::write(folder.file(id), format!("toolbay-result {text}")).unwrap();
        let error = artifacts.find(id).await.err().unwrap();
        assert!(error.code == Code::StoreUnavailable && error.message.contains(said), "{error}");
    }
}

#[tokio::test]
async fn the_folder_is_made_on_first_write_and_is_private() {
    let (folder, artifacts) = Scratch::new();
    assert!(artifacts.find(Id::random()).await.unwrap().is_none());
    artifacts.prune(1, 1).await.unwrap();
    assert!(!folder.0.exists());

    let id = put(&*artifacts, Id::random(), "[]", 1).await;
    artifacts.open().await.unwrap();
    let files: Vec<_> = fs::read_dir(&folder.0).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files, [folder.file(id)]);
    #[cfg(unix)]
    for path in [&folder.0, &files[0]] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o077, 0);
    }
}

#[tokio::test]
async fn a_reader_keeps_the_result_that_it_found() {
    let (_folder, artifacts) = Scratch::new();
    let id = put(&*artifacts, Id::random(), "[1]", 1).await;
    let first = artifacts.find(id).await.unwrap().unwrap();
    put(&*artifacts, id, "[22]", 1).await;
    assert_eq!(first.read(0..3).await.unwrap(), "[1]");
    assert_eq!(artifacts.find(id).await.unwrap().unwrap().read(0..4).await.unwrap(), "[22]");
}

#[tokio::test]
async fn pruning_deletes_only_our_own_spent_files() {
    let (folder, artifacts) = Scratch::new();
    let expired = folder.file(put(&*artifacts, Id::random(), "[]", 100).await);
    let live = folder.file(put(&*artifacts, Id::random(), "[]", 101).await);
    let (copy, lookalike) = (folder.0.join("backup.toolbay"), folder.file(Id::random()));
    fs::copy(&expired, &copy).unwrap();
    fs::write(&lookalike, "someone else's").unwrap();
    let [abandoned, in_progress] = [7200, 0].map(|age| {
        let draft = folder.file(Id::random()).with_extension("toolbay.part");
        fs::File::create(&draft).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        draft
    });

    artifacts.prune(100, 0).await.unwrap();
    assert_eq!([expired, abandoned].map(|path| path.exists()), [false; 2]);
    assert_eq!([live, copy, lookalike, in_progress].map(|path| path.exists()), [true; 4]);
}

#[test]
fn a_bad_location_is_refused_without_being_quoted() {
    for location in ["", "s3://", "s3:/b", "s3://key:hunter2@b", "s3://b?region=x", "s3://b/a//c", "ftp://a:hunter2@b"]
    {
        let error = at(location).err().expect(location);
        assert!(error.code == Code::InvalidDefinition && !error.message.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn deleting_takes_cut_files_and_drafts_and_spares_what_is_not_ours() {
    let (folder, artifacts) = Scratch::new();
    artifacts.delete(&Access::Operator).await.unwrap();
    artifacts.open().await.unwrap();
    let header = r#"{"owner":{"sessionId":"s"},"trust":"trusted","bytes":7,"expiresAtMs":9,"revision":1}"#;
    let files = [
        ("toolbay", format!("toolbay-result 1 {header}\n[1,2,3]"), false),
        ("toolbay", format!("toolbay-result 1 {header}\n[1,"), false),
        ("toolbay.part", format!("toolbay-result 1 {header}\n[1,2,3]"), false),
        ("toolbay", format!("toolbay-result 2 {header}\n[1,2,3]"), true),
        ("backup", format!("toolbay-result 1 {header}\n[1,2,3]"), true),
        ("toolbay", "someone else's".into(), true),
    ];
    let files = files.map(|(extension, text, stays)| {
        let path = folder.file(Id::random()).with_extension(extension);
        fs::write(&path, text).unwrap();
        (path, stays)
    });
    let session = Access::Matching(Identity { session_id: Some("s".into()), ..Identity::default() });
    artifacts.delete(&session).await.unwrap();
    assert_eq!(files.each_ref().map(|(path, _)| path.exists()), files.map(|(_, stays)| stays));
}
