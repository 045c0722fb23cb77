//! Governing a tool that someone else wrote.

use std::sync::Arc;

use serde_json::{Value, json};
use toolbay::{
    Code,
    engine::{
        Annotations, CallRequest, Config, Definition, Engine, EngineBuilder, Fixed, Identity, MemoryStore, Override,
        ResultHook, Retry, Status, ToolError, ToolOutcome, ToolRegistry, Trust, guard_untrusted,
    },
};

use crate::{Log, tool};

fn builder(log: &Log, definitions: impl IntoIterator<Item = Definition>) -> EngineBuilder {
    let tools = ToolRegistry::new();
    definitions.into_iter().for_each(|definition| tools.register_definition(definition).unwrap());
    Engine::builder(MemoryStore::default(), tools, log.undo_registry(), log.channels(), Config::default())
}

fn echo(changes: Override) -> Definition {
    let mut own = Definition::of(tool("echo", |_, args| async { Ok(args) }));
    own.input = Some(json!({ "type": "object", "properties": { "owner": {}, "repo": {}, "body": {} } }).into());
    own.with(changes)
}

#[tokio::test]
async fn fixed_arguments_and_result_hooks_apply_in_order() {
    let comment = echo(Override {
        name: Some("comment".into()),
        fixed: vec![
            ("owner".into(), Fixed::value("acme")),
            ("repo".into(), Fixed::from_call(|call| Some(call.identity.tenant().into()))),
        ],
        on_tool_result: Some(ResultHook::redact(&[r"\d{4}"], &[]).unwrap()),
        ..Override::default()
    });
    let wrap = ResultHook::new(|_, outcome| async move {
        let ToolOutcome::Ok { value, content } = outcome else { return None };
        assert_ne!(value["body"], "panic");
        Some(ToolOutcome::Ok { value: json!([value]), content })
    });
    let engine = builder(&Log::default(), [comment]).on_tool_result(wrap).build().unwrap();

    assert_eq!(engine.tools()[0].input_schema["properties"], json!({ "body": {} }));
    let value = engine.invoke("comment", json!({ "body": "PIN 1234" })).await.unwrap();
    assert_eq!(value, json!([{ "owner": "acme", "repo": "default", "body": "PIN ***" }]));
    assert_eq!(engine.invoke("comment", json!({ "owner": "evil" })).await.unwrap_err().code, Code::InvalidInput);
    assert_eq!(engine.invoke("comment", json!({ "body": "panic" })).await.unwrap_err().code, Code::PolicyError);
}

#[test]
fn a_bad_override_is_refused_by_its_field() {
    for (changes, field) in [
        (Override { fixed: vec![("org".into(), Fixed::value(1))], ..Override::default() }, "fixed.org"),
        (Override { retry: Some(Retry { attempts: 2, backoff_ms: 0 }), ..Override::default() }, "retry"),
        (Override { concurrency: Some(0), ..Override::default() }, "concurrency"),
    ] {
        let error = ToolRegistry::new().register_definition(echo(changes)).unwrap_err();
        assert!(error.message.starts_with(&format!("Tool \"echo\": {field}: ")), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_attempt_is_undone_before_the_next() {
    let log = Log::default();
    let seen = Arc::new(log.clone());
    let book = tool("book", move |ctx, _| {
        let log = seen.clone();
        async move {
            let is_first = log.lines().is_empty();
            ctx.register_undo(log.release("1A"))?;
            ctx.stage_effect("email", json!(is_first), "k")?;
            if is_first { Err(ToolError::failed("database is locked")) } else { Ok(Value::Null) }
        }
    });
    let book = Definition::of(book).with(Override {
        annotations: Annotations { idempotent: Some(true), ..Annotations::default() },
        retry: Some(Retry { attempts: 2, backoff_ms: 1 }),
        concurrency: Some(1),
        ..Override::default()
    });
    builder(&log, [book]).build().unwrap().invoke("book", json!({})).await.unwrap();
    assert_eq!(log.lines(), ["live release 1A", "k false"]);
}

#[tokio::test]
async fn the_guard_defers_an_untrusted_session() {
    let fetch = echo(Override { result_trust: Some(Trust::Untrusted), ..Override::default() });
    let guarded = builder(&Log::default(), [fetch]).on_tool_call(|call| async move { guard_untrusted(&call) });
    let engine = guarded.on_warning(|_, _| {}).build().unwrap();
    for status in [Status::Ok, Status::Pending] {
        let result = engine.call(CallRequest::json("echo", &json!({})), Identity::default().into()).await;
        assert_eq!(result.status, status);
    }
}
