//! State, undos and effects, from a Rust tool.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Notify;
use toolbay::{
    Code,
    engine::{
        CallOptions, CallRequest, CancellationToken, Config, Engine, MemoryStore, Status, Tool, ToolContext, ToolError,
        ToolRegistry,
    },
};
use toolbay_store::SqliteStore;

use crate::{Log, Release, begin, eventually, short_lease, tool};

fn on_sqlite(folder: &TempDir, log: &Log, tool: impl Tool, config: Config) -> Engine {
    let (tools, store) = (ToolRegistry::new(), SqliteStore::at(folder.path().join("store.db")).unwrap());
    tools.register(tool).unwrap();
    Engine::new(store, tools, log.undo_registry(), log.channels(), config).unwrap()
}

fn in_memory(log: &Log, tool: impl Tool, config: Config) -> Engine {
    let tools = ToolRegistry::new();
    tools.register(tool).unwrap();
    Engine::new(MemoryStore::default(), tools, log.undo_registry(), log.channels(), config).unwrap()
}

/// More waits than one poll of a task has the budget for.
fn book(ctx: &ToolContext, log: &Log) -> Result<Value, ToolError> {
    let before = ctx.store().get("seat")?;
    ctx.register_undo(log.release("A"))?;
    for _ in 0..300 {
        assert_eq!(ctx.store().get("absent")?, None);
    }
    ctx.store().put("seat", b"A")?;
    assert_eq!(ctx.store().get("seat")?.as_deref(), Some(&b"A"[..]));
    Ok(json!(before.map(String::from_utf8).transpose().map_err(ToolError::failed)?))
}

async fn the_context_works_wherever_a_tool_calls_it() {
    for place in ["task", "another task", "blocking", "thread"] {
        let (folder, log) = (TempDir::new().unwrap(), Log::default());
        let seen = log.clone();
        let booking = tool("book", move |ctx, _| {
            let log = seen.clone();
            async move {
                let work = move || book(&ctx, &log);
                match place {
                    "task" => work(),
                    "another task" => tokio::spawn(async move { work() }).await.unwrap(),
                    "blocking" => tokio::task::spawn_blocking(work).await.unwrap(),
                    _ => std::thread::spawn(work).join().unwrap(),
                }
            }
        });
        let engine = on_sqlite(&folder, &log, booking, Config::default());
        let tx = begin(&engine).await;
        assert_eq!(tx.invoke("book", json!({})).await.unwrap(), Value::Null, "{place}");
        tx.rollback().await.unwrap();
        assert_eq!(engine.invoke("book", json!({})).await.unwrap(), Value::Null, "{place}");
        assert_eq!(engine.invoke("book", json!({})).await.unwrap(), "A", "{place}");
        assert_eq!(log.lines(), ["live release A"], "{place}");
        engine.close(None).await;
    }
}

#[tokio::test]
async fn the_context_works_on_one_thread() {
    the_context_works_wherever_a_tool_calls_it().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_context_works_on_a_pool() {
    the_context_works_wherever_a_tool_calls_it().await;
}

#[tokio::test]
async fn effects_leave_on_commit_under_any_kind_of_key() {
    let log = Log::default();
    let mailing = tool("mail", async |ctx, _| {
        let owned = String::from("b");
        ctx.stage_effect("email", json!(1), "a")?;
        ctx.stage_effect("email", json!(2), &owned)?;
        ctx.stage_effect("email", json!(2), owned)?;
        ctx.stage_effect("email", json!(3), Some("c".into()))?;
        Ok(ctx.stage_effect("email", json!(4), None)?.into())
    });
    let tx = begin(&in_memory(&log, mailing, Config::default())).await;
    let own_key = tx.invoke("mail", json!({})).await.unwrap();
    assert!(log.lines().is_empty());
    tx.commit().await.unwrap();
    assert_eq!(log.lines(), ["a 1", "b 2", "c 3", &format!("{} 4", own_key.as_str().unwrap())]);
}

#[tokio::test]
#[allow(unused_must_use, reason = "ignoring the errors is the point")]
async fn a_write_that_fails_unnoticed_or_a_panic_fails_the_step_and_undoes_it() {
    let cases = [
        ("put", "A key must be", vec!["live release A"]),
        ("effect", "no effect channel \"fax\"", vec!["live release A"]),
        ("panic", "panicked: oh no", vec!["live release A"]),
        ("unknown", "no undo kind \"unknown\"", vec!["live release B", "live release A"]),
        ("toolbay.fs.restore", "built-in tools' own", vec!["live release B", "live release A"]),
    ];
    for (slip, message, undone) in cases {
        let log = Log::default();
        let seen = log.clone();
        let careless = tool("careless", move |ctx, _| {
            let log = seen.clone();
            async move {
                ctx.register_undo(log.release("A"));
                ctx.stage_effect("email", json!("never sent"), None);
                match slip {
                    "put" => drop(ctx.store().put("", b"")),
                    "effect" => drop(ctx.stage_effect("fax", json!({}), None)),
                    "panic" => panic!("oh no"),
                    kind => drop(ctx.register_undo(Arc::new(Release {
                        kind,
                        seat: "B".to_owned().into(),
                        origin: "live",
                        log,
                    }))),
                }
                Ok(json!("fine"))
            }
        });
        let tx = begin(&in_memory(&log, careless, Config::default())).await;
        let error = tx.invoke("careless", json!({})).await.unwrap_err();
        assert!(error.message.contains(message), "{error}");
        tx.commit().await.unwrap();
        assert_eq!(log.lines(), undone, "{slip}");
    }
}

#[tokio::test]
async fn after_a_crash_the_factory_rebuilds_an_undo_as_it_was_amended() {
    let (folder, log) = (TempDir::new().unwrap(), Log::default());
    let release = log.release("unknown yet");
    let holding = tool("hold", move |ctx, _| {
        let release = release.clone();
        async move {
            ctx.register_undo(release.clone())?;
            *release.seat.lock() = "C".to_owned();
            ctx.amend_undo(&*release)?;
            Ok(Value::Null)
        }
    });
    let doomed = on_sqlite(&folder, &log, holding, short_lease());
    begin(&doomed).await.invoke("hold", json!({})).await.unwrap();
    doomed.halt();

    let heir = on_sqlite(&folder, &log, tool("other", async |_, args| Ok(args)), Config::default());
    heir.ready().await.unwrap();
    eventually(async || log.lines().pop()).await;
    assert_eq!(log.lines(), ["rebuilt release C"]);
}

#[tokio::test]
async fn a_tool_that_times_out_is_told_and_its_undo_waits_for_it() {
    struct Slow(Log, Arc<Notify>);

    #[toolbay::engine::async_trait]
    impl Tool for Slow {
        fn name(&self) -> &str {
            "slow"
        }

        fn timeout(&self) -> Option<Duration> {
            Some(Duration::from_millis(500))
        }

        async fn execute(&self, ctx: &ToolContext, _args: Value) -> Result<Value, ToolError> {
            ctx.register_undo(self.0.release("A"))?;
            ctx.cancelled().await;
            self.1.notified().await;
            self.0.note("held A");
            Ok(Value::Null)
        }
    }

    let (log, go_on) = (Log::default(), Arc::new(Notify::new()));
    let tx = begin(&in_memory(&log, Slow(log.clone(), go_on.clone()), Config::default())).await;
    assert_eq!(tx.invoke("slow", json!({})).await.unwrap_err().code, Code::Timeout);
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(log.lines().is_empty());
    go_on.notify_one();
    tx.commit().await.unwrap();
    assert_eq!(log.lines(), ["held A", "live release A"]);
}

#[tokio::test]
#[allow(unused_must_use, reason = "ignoring the error is the point")]
async fn an_effect_that_a_tool_has_after_its_call_is_over_is_still_undone() {
    let (log, signal) = (Log::default(), CancellationToken::new());
    let (seen, stop) = (log.clone(), signal.clone());
    let late = tool("late", move |ctx, _| {
        let (log, stop) = (seen.clone(), stop.clone());
        async move {
            stop.cancel();
            ctx.cancelled().await;
            ctx.register_undo(log.release("A"));
            log.note("held A");
            Ok(Value::Null)
        }
    });
    let engine = in_memory(&log, late, Config::default());
    let options = CallOptions { signal: Some(signal), ..CallOptions::default() };
    assert_eq!(engine.call(CallRequest::json("late", &json!({})), options).await.status, Status::Cancelled);
    eventually(async || (log.lines() == ["held A", "live release A"]).then_some(())).await;
}
