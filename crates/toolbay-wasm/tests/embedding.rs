//! Components in an engine with no Node around it. The sandbox's rules are tested through the JavaScript API.

use std::{path::Path, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::{Value, json};
use toolbay::{CallOptions, CallRequest, CallResult, Config, Definition, Dependencies, Engine, Limits, Status};
use toolbay_wasm::{Component, Sandbox, Source, WasmTool};

fn component(path: &str) -> Component {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
    Component::new(Source::Path(path), &Limits::default()).unwrap()
}

async fn engine_with(component: Component, schema: Value, timeout_ms: u64) -> Engine {
    let engine = Engine::with_dependencies(Config::default(), Dependencies::default()).unwrap();
    let tool = WasmTool::new(component, Sandbox::default(), "{}".into(), engine.limits());
    let mut definition = Definition::new("guest", "A component.", Arc::new(tool));
    definition.input = Some(schema.into());
    definition.timeout_ms = Some(timeout_ms);
    engine.pipeline.tools.register(definition).unwrap();
    engine.ready().await.unwrap();
    engine
}

async fn call(engine: &Engine, input: Value) -> Arc<CallResult> {
    engine.call(CallRequest::new("guest", input.to_string(), None), CallOptions::default()).await
}

#[tokio::test]
async fn a_component_runs_under_the_schema_that_it_brings() {
    let redact = component("examples/support-desk/guest/redact.wasm");
    let schema = redact.describe().await.unwrap().input;
    let engine = engine_with(redact, schema.into(), 10_000).await;

    let result = call(&engine, json!({ "text": "Card 4242 4242 4242 4242, mail ana@example.com." })).await;
    let value: Value = serde_json::from_str(result.value.as_ref().unwrap()).unwrap();
    assert_eq!(value, json!({ "text": "Card [card], mail [email].", "found": { "cards": 1, "emails": 1 } }));
    assert_eq!(call(&engine, json!({})).await.status, Status::Error);
}

#[tokio::test]
async fn a_spinner_shares_even_a_single_thread() {
    let engine = engine_with(component("guests/probe.wasm"), json!({ "type": "object" }), 1000).await;
    let mut spinner = std::pin::pin!(call(&engine, json!({ "steps": [{ "op": "spin" }] })));
    tokio::select! {
        biased;
        _ = &mut spinner => panic!("the short call had to wait for the spinner"),
        short = call(&engine, json!({ "steps": [] })) => assert_eq!(short.status, Status::Ok),
    }
    assert_eq!(spinner.await.status, Status::Timeout);
}

/// Whether one of many calls, on a thread with an inline budget, ended without yielding.
async fn ever_ends_at_once(engine: &Engine) -> bool {
    for _ in 0..2000 {
        toolbay_wasm::set_inline_budget(Duration::from_secs(1));
        let mut call = std::pin::pin!(call(engine, json!({ "steps": [] })));
        if call.as_mut().now_or_never().is_some() {
            return true;
        }
        assert_eq!(call.await.status, Status::Ok);
    }
    false
}

async fn engine_of(guest: &str) -> Engine {
    engine_with(component(guest), json!({ "type": "object" }), 10_000).await
}

#[tokio::test]
async fn a_short_guest_borrows_the_thread_unless_it_imports_http() {
    assert!(ever_ends_at_once(&engine_of("guests/fickle.wasm").await).await);
    assert!(!ever_ends_at_once(&engine_of("guests/probe.wasm").await).await);
}

#[tokio::test]
async fn a_guest_that_wants_much_memory_leaves_a_lent_thread_first() {
    let engine = engine_of("guests/fickle.wasm").await;
    // A tick could make it leave too, so one round proves little.
    for _ in 0..5 {
        assert!(ever_ends_at_once(&engine).await);
        let mut call = std::pin::pin!(call(&engine, json!({ "way": "reserve" })));
        assert!(call.as_mut().now_or_never().is_none());
        assert_eq!(call.await.status, Status::Ok);
    }
}
