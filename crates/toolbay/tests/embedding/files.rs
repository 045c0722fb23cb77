//! `fs.read` and `fs.write`.
#![cfg(unix)]

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolbay::{
    Code,
    engine::{Channels, Config, Engine, MemoryStore, ToolRegistry, Transaction, UndoRegistry, builtin_tools},
};

use crate::{begin, recover, short_lease};

struct Workspace {
    outer: TempDir,
    root: PathBuf,
    store: Arc<MemoryStore>,
    engine: Engine,
}

/// A root with a binary file, beside a file that is out of bounds.
fn workspace(config: Config) -> Workspace {
    let outer = TempDir::new().unwrap();
    let root = outer.path().join("root");
    fs::create_dir(&root).unwrap();
    fs::write(outer.path().join("outside.txt"), "private").unwrap();
    fs::write(root.join("old.bin"), [0xff, 0, 0xfe]).unwrap();
    fs::set_permissions(root.join("old.bin"), fs::Permissions::from_mode(0o751)).unwrap();
    let (tools, store) = (ToolRegistry::new(), Arc::new(MemoryStore::default()));
    builtin_tools::register_builtin_tools(&tools, &root).unwrap();
    let engine = Engine::new(store.clone(), tools, UndoRegistry::new(), Channels::none(), config).unwrap();
    Workspace { outer, root, store, engine }
}

/// Every entry under a folder, with the mode, time and bytes of each regular file.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut entries = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let about = fs::symlink_metadata(&path).unwrap();
        if about.is_dir() {
            entries.extend(snapshot(&path));
        }
        let file = about.is_file().then(|| (about.mode(), about.modified().unwrap(), fs::read(&path).unwrap()));
        entries.insert(path, format!("{file:?}"));
    }
    entries
}

fn writing(path: &str, contents: &str) -> Value {
    json!({ "path": path, "contents": contents })
}

async fn write(tx: &Transaction, path: &str, contents: &str) {
    tx.invoke("fs.write", writing(path, contents)).await.unwrap();
}

#[tokio::test]
async fn text_and_bytes_come_back_as_they_were_written() {
    let Workspace { engine, root, outer: _outer, .. } = workspace(Config::default());
    let read = async |path: &str| engine.invoke("fs.read", json!({ "path": path })).await;
    assert_eq!(read("old.bin").await.unwrap(), json!({ "path": "old.bin", "contents": "/wD+", "encoding": "base64" }));
    let copy = json!({ "path": "copy", "contents": "/wD+", "encoding": "base64" });
    engine.invoke("fs.write", copy).await.unwrap();
    assert_eq!(fs::read(root.join("copy")).unwrap(), [0xff, 0, 0xfe]);

    symlink("old.bin", root.join("link")).unwrap();
    assert_eq!(engine.invoke("fs.write", writing("./link", "é")).await.unwrap()["bytes"], 2);
    assert_eq!(read("old.bin").await.unwrap(), writing("old.bin", "é"));
    assert_eq!(fs::metadata(root.join("old.bin")).unwrap().mode() & 0o777, 0o751);

    fs::remove_dir_all(&root).unwrap();
    assert_eq!(read("a/b").await.unwrap_err().details.unwrap()["category"], "file_not_found");
    engine.invoke("fs.write", writing("a/b", "")).await.unwrap();
    assert_eq!(read("a/b").await.unwrap()["contents"], "");
}

#[tokio::test]
async fn what_is_outside_the_root_or_no_regular_file_is_refused() {
    let Workspace { engine, root, outer, .. } = workspace(Config::default());
    let outside = outer.path().join("outside.txt");
    symlink(&outside, root.join("absolute")).unwrap();
    symlink("..", root.join("up")).unwrap();
    symlink("../new.txt", root.join("dangling")).unwrap();
    symlink("loop", root.join("loop")).unwrap();
    fs::create_dir(root.join("folder")).unwrap();
    assert!(Command::new("mkfifo").arg(root.join("pipe")).status().unwrap().success());
    let before = snapshot(outer.path());

    let leaving = ["../outside.txt", "folder/../../outside.txt", outside.to_str().unwrap(), "absolute", "dangling"];
    let leaving = leaving.into_iter().chain(["up/outside.txt", "up/new/file"]).map(|path| (path, "leads outside"));
    let too_long = format!("new/{}/file", "n".repeat(300));
    let others = [
        ("pipe", "not a regular file"),
        ("folder", "is a folder"),
        ("new/", "is a folder"),
        (".", "is a folder"),
        ("old.bin/file", "goes through a file"),
        ("a\0b", "not a name"),
        ("loop", "can't be used"),
        (&too_long, "The path"),
    ];
    for (path, problem) in leaving.chain(others) {
        let tx = begin(&engine).await;
        for (tool, arguments) in [("fs.read", json!({ "path": path })), ("fs.write", writing(path, "x"))] {
            let step = tx.call(toolbay::CallRequest::json(tool, &arguments), Default::default()).await;
            assert!(step.result.content.contains(problem), "{tool} {path}: {}", step.result.content);
            assert_eq!(step.undo_errors, [], "{path}");
        }
    }
    assert_eq!(snapshot(outer.path()), before);

    fs::File::create(root.join("huge")).unwrap().set_len(builtin_tools::MAX_FILE_BYTES as u64 + 1).unwrap();
    for (tool, arguments) in [("fs.read", json!({ "path": "huge" })), ("fs.write", writing("huge", "x"))] {
        assert_eq!(engine.invoke(tool, arguments).await.unwrap_err().code, Code::LimitExceeded);
    }
}

async fn make_a_mess(tx: &Transaction) {
    for (path, contents) in [("old.bin", "1"), ("a/b/new", "1"), ("old.bin", "2"), ("a/b/new", "2"), ("a/other", "")] {
        write(tx, path, contents).await;
    }
}

#[tokio::test]
async fn a_rewind_and_a_rollback_restore_exactly() {
    let Workspace { engine, root, outer: _outer, .. } = workspace(Config::default());
    let (before, tx) = (snapshot(&root), begin(&engine).await);
    make_a_mess(&tx).await;
    tx.rewind(3).await.unwrap();
    assert_eq!(["old.bin", "a/b/new"].map(|path| fs::read_to_string(root.join(path)).unwrap()), ["1", "1"]);
    assert_eq!(tx.rollback().await.unwrap().undo_errors, []);
    assert_eq!(snapshot(&root), before);
}

#[tokio::test]
async fn an_engine_with_no_fs_tools_recovers_them() {
    let Workspace { engine, root, store, outer: _outer } = workspace(short_lease());
    let before = snapshot(&root);
    make_a_mess(&begin(&engine).await).await;
    engine.halt();
    let heir = Engine::new(store, ToolRegistry::new(), UndoRegistry::new(), Channels::none(), Config::default());
    assert_eq!(recover(&heir.unwrap()).await.undo_errors, []);
    assert_eq!(snapshot(&root), before);
}

#[tokio::test]
async fn an_undo_leaves_what_others_have_written_since() {
    let Workspace { engine, root, outer: _outer, .. } = workspace(Config::default());
    let tx = begin(&engine).await;
    for path in ["old.bin", "made/mine", "same"] {
        write(&tx, path, "mine").await;
    }
    fs::write(root.join("old.bin"), "your").unwrap();
    fs::write(root.join("made/yours"), "").unwrap();
    engine.invoke("fs.write", writing("same", "mine")).await.unwrap();
    let mut expected = snapshot(&root);
    expected.remove(&root.join("made/mine"));
    assert_eq!(tx.rollback().await.unwrap().undo_errors, []);
    assert_eq!(snapshot(&root), expected);
}

#[tokio::test]
async fn overlapping_writes_that_are_all_undone_leave_nothing_in_any_order() {
    for order in [[0, 1, 2], [1, 0, 2], [1, 2, 0], [0, 2, 1], [2, 0, 1], [2, 1, 0]] {
        let Workspace { engine, root, outer: _outer, .. } = workspace(Config::default());
        let before = snapshot(&root);
        let transactions = [begin(&engine).await, begin(&engine).await, begin(&engine).await];
        for tx in &transactions {
            make_a_mess(tx).await;
        }
        for index in order {
            assert_eq!(transactions[index].rollback().await.unwrap().undo_errors, []);
        }
        assert_eq!(snapshot(&root), before, "{order:?}");
    }
}
