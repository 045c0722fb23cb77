//! The built-in tools for state, records and effects.

use serde_json::{Value, json};
use toolbay::{
    Code,
    engine::{
        CallOptions, CallRequest, Config, Engine, Identity, MemoryStore, OnFailure, References, ToolRegistry,
        builtin_tools,
    },
};

use crate::{Log, begin, tool};

fn engine(log: &Log) -> Engine {
    let tools = ToolRegistry::new();
    builtin_tools::register_builtin_tools(&tools, "unused").unwrap();
    let own = tool("own", async |ctx, _| {
        ctx.store().put("text", b"not JSON")?;
        ctx.store().put("bytes", &[0xff])?;
        Ok(serde_json::from_slice(&ctx.store().get("plan")?.unwrap_or_default())?)
    });
    tools.register(own).unwrap();
    Engine::new(MemoryStore::default(), tools, log.undo_registry(), log.channels(), Config::default()).unwrap()
}

#[tokio::test]
async fn kv_shares_its_keys_with_the_context_but_not_with_records_or_other_tenants() {
    let engine = engine(&Log::default());
    let key = |key: &str| json!({ "key": key });
    for value in [Value::Null, json!("12"), json!({ "seats": [1, 2.5] })] {
        engine.invoke("kv.put", json!({ "key": "plan", "value": value })).await.unwrap();
        assert_eq!(engine.invoke("kv.get", key("plan")).await.unwrap(), json!({ "key": "plan", "value": value }));
        assert_eq!(engine.invoke("own", json!({})).await.unwrap(), value);
    }
    assert_eq!(engine.invoke("kv.get", key("text")).await.unwrap()["value"], "not JSON");
    assert_eq!(engine.invoke("kv.get", key("bytes")).await.unwrap()["encoding"], "base64");
    let other = engine.call(CallRequest::json("kv.get", &key("plan")), Identity::of_tenant("other").into()).await;
    assert_eq!(&*other.content, "No value is stored under the key \"plan\".");

    engine.invoke("record.insert", json!({ "table": "t", "id": 1 })).await.unwrap();
    for (name, deleted) in [("plan", true), ("plan", false), ("t/1", false)] {
        assert_eq!(engine.invoke("kv.delete", key(name)).await.unwrap()["deleted"], deleted);
    }
    assert_eq!(engine.invoke("kv.get", key("a\0b")).await.unwrap_err().code, Code::InvalidInput);
}

#[tokio::test]
async fn records_have_unique_ids_and_sound_references() {
    let engine = engine(&Log::default());
    let user = json!({ "table": "users", "id": 7, "fields": { "name": "Ada" } });
    let stored = json!({ "table": "users", "id": 7, "name": "Ada" });
    assert_eq!(engine.invoke("record.insert", user).await.unwrap(), stored);
    assert_eq!(engine.invoke("record.get", json!({ "table": "users", "id": "7" })).await.unwrap(), stored);

    let order =
        |user| json!({ "table": "orders", "id": "o", "fields": { "by": user }, "references": { "by": "users" } });
    let failures = [
        ("record.insert", json!({ "table": "users", "id": "7" }), "unique_violation", "id"),
        ("record.insert", json!({ "table": "users", "id": 7.0 }), "unique_violation", "id"),
        ("record.insert", order(json!(8)), "foreign_key_violation", "by"),
        ("record.insert", order(Value::Null), "not_null_violation", "by"),
        ("record.get", json!({ "table": "orders", "id": "o" }), "not_found", "id"),
    ];
    for (name, arguments, category, key) in failures {
        let result = engine.call(CallRequest::json(name, &arguments), CallOptions::default()).await;
        assert!(result.content.contains(key), "{}", result.content);
        assert_eq!(*result.parse::<Value>().unwrap_err().details.unwrap(), json!({ "category": category, "key": key }));
    }
    for bad in
        [order(json!([7])), json!({ "table": "a/b", "id": 1 }), json!({ "table": "t", "id": 1, "fields": { "id": 2 } })]
    {
        assert_eq!(engine.invoke("record.insert", bad).await.unwrap_err().code, Code::InvalidInput);
    }
    engine.invoke("record.insert", order(json!("7"))).await.unwrap();

    let (first, second) = (begin(&engine).await, begin(&engine).await);
    for tx in [&first, &second] {
        tx.invoke("record.insert", json!({ "table": "users", "id": 9 })).await.unwrap();
    }
    first.commit().await.unwrap();
    assert_eq!(second.commit().await.unwrap_err().code, Code::Conflict);
}

#[tokio::test]
async fn a_bad_reference_rewinds_to_the_step_that_produced_it() {
    for user in [json!("${steps.2.value}"), json!(404)] {
        let tx =
            engine(&Log::default()).begin(Identity::default(), OnFailure::Rewind, References::Resolve).await.unwrap();
        for (key, value) in [("a", 1), ("user", 404), ("b", 2), ("c", 3), ("d", 4)] {
            tx.invoke("kv.put", json!({ "key": key, "value": value })).await.unwrap();
        }
        let order = json!({ "table": "orders", "id": "o", "fields": { "by": user }, "references": { "by": "users" } });
        let step = tx.call(CallRequest::json("record.insert", &order), CallOptions::default()).await;
        assert_eq!((step.step, step.next_step), (6, 2), "{}", step.result.content);
    }
}

#[tokio::test]
async fn a_reference_may_have_a_brace_in_a_quoted_key() {
    let tx = begin(&engine(&Log::default())).await;
    tx.invoke("kv.put", json!({ "key": "a", "value": { "/users/{id}": 7, "\"]}": 8 } })).await.unwrap();
    let value =
        [r#"${steps.1.value["/users/{id}"]}"#, r#"{${steps.1.value['/users/{id}']}}"#, r#"${steps.1.value["\"]}"]}"#];
    assert_eq!(
        tx.invoke("kv.put", json!({ "key": "b", "value": value })).await.unwrap()["value"],
        json!([7, "{7}", 8])
    );
    let error = tx.invoke("kv.put", json!({ "key": "c", "value": r#"${steps.1["value}"# })).await.unwrap_err();
    assert!(error.message.contains("badly quoted key"), "{error}");
}

/// Copying the key for each reference would move a terabyte.
#[tokio::test]
async fn many_references_under_a_huge_key_cost_their_sum() {
    let tx = begin(&engine(&Log::default())).await;
    tx.invoke("kv.put", json!({ "key": "a", "value": "" })).await.unwrap();
    let key = "k".repeat(10_000_000);
    let value = json!({ &key: "${steps.1.value}".repeat(100_000) });
    assert_eq!(tx.invoke("kv.put", json!({ "key": "b", "value": value })).await.unwrap()["value"][&key], "");
}

#[tokio::test]
async fn a_staged_effect_leaves_once_and_only_on_commit() {
    let log = Log::default();
    let tx = begin(&engine(&log)).await;
    let mail = |key| json!({ "channel": "email", "payload": { "to": "ada" }, "idempotency_key": key });
    for key in ["welcome", "welcome", "dropped"] {
        assert_eq!(tx.invoke("effect.stage", mail(key)).await.unwrap()["idempotency_key"], key);
    }
    tx.rewind(3).await.unwrap();
    assert_eq!(tx.invoke("effect.stage", json!({ "channel": "fax" })).await.unwrap_err().code, Code::InvalidInput);
    assert!(log.lines().is_empty());
    tx.commit().await.unwrap();
    assert_eq!(log.lines(), [r#"welcome {"to":"ada"}"#]);
}

#[tokio::test]
async fn references_are_text_unless_they_are_asked_for() {
    let tx = engine(&Log::default()).begin(Identity::default(), OnFailure::Step, References::Ignore).await.unwrap();
    let put = |value| json!({ "key": "a", "value": value });
    assert_eq!(tx.invoke("kv.put", put("$${steps.1.key}")).await.unwrap()["value"], "$${steps.1.key}");
    assert_eq!(tx.invoke("kv.put", put("${steps.1.key}")).await.unwrap()["value"], "${steps.1.key}");
    let resolving = tx.with_references(References::Resolve);
    assert_eq!(resolving.invoke("kv.put", put("${steps.1.key}")).await.unwrap()["value"], "a");
}

#[tokio::test]
async fn a_step_that_had_to_work_rolls_the_commit_back() {
    let engine = engine(&Log::default());
    for is_optional in [false, true] {
        let tx = engine.begin(Identity::default(), OnFailure::RollBack, References::Ignore).await.unwrap();
        tx.invoke("kv.put", json!({ "key": "a", "value": 1 })).await.unwrap();
        let failing = if is_optional { tx.optional() } else { tx.clone() };
        failing.invoke("kv.get", json!({ "key": "absent" })).await.unwrap_err();
        assert_eq!(tx.commit().await.err().map(|error| error.code), (!is_optional).then_some(Code::ToolError));
        assert_eq!(engine.invoke("kv.get", json!({ "key": "a" })).await.is_ok(), is_optional);
    }
}
