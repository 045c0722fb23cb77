//! Quotas.

use std::time::Duration;

use serde_json::{Value, json};
use toolbay::{
    Code, Opaque, Result,
    engine::{
        Access, CallOptions, CallRequest, Channels, Config, Engine, HeldFor, Identity, MemoryStore, Over, Per, Quota,
        Status, ToolRegistry, UndoRegistry,
    },
};

use crate::tool;

fn engine(quota: Quota) -> Result<Engine> {
    let tools = ToolRegistry::new();
    tools.register(tool("pay", async |_, args| Ok(args)))?;
    Engine::builder(MemoryStore::default(), tools, UndoRegistry::new(), Channels::none(), Config::default())
        .quota(quota)
        .build()
}

async fn used(engine: &Engine) -> f64 {
    engine.quota_usage("budget", &Identity::default()).await.unwrap().used
}

#[tokio::test]
async fn a_call_past_its_quota_is_denied() {
    let euros = |call: &toolbay::engine::Proposal| call.arguments().unwrap()["euros"].as_f64().unwrap();
    let engine =
        engine(Quota::new("budget", Per::User, 0.3).amount_with(euros).window(Duration::from_secs(60))).unwrap();
    for _ in 0..3 {
        engine.invoke("pay", json!({ "euros": 0.1 })).await.unwrap();
    }
    let denial = engine.invoke("pay", json!({ "euros": 0.1 })).await.unwrap_err();
    assert_eq!((denial.code, denial.retryable), (Code::QuotaExceeded, Some(true)));
    // The function panics.
    assert_eq!(engine.invoke("pay", json!({})).await.unwrap_err().code, Code::PolicyError);
    assert_eq!(used(&engine).await, 0.3);
}

#[tokio::test]
async fn a_yes_lets_a_deferred_call_past() {
    let engine = engine(Quota::new("budget", Per::All, 5).tools(["p*"]).amount_at("cents").over(Over::Defer)).unwrap();
    let parked = engine.call(CallRequest::json("pay", &json!({ "cents": 6 })), CallOptions::default()).await;
    let waiting = engine.approvals(&Access::Operator).await.unwrap();
    assert_eq!((parked.status, used(&engine).await), (Status::Pending, 0.0));
    assert_eq!(waiting[0].held_for, [HeldFor::Quota { name: "budget".into() }]);

    engine.approve(parked.id, &Access::Operator, None, None, &Opaque::default()).await.unwrap();
    let result = engine.resume(parked.id, &Access::Operator, CallOptions::default()).await.unwrap();
    assert_eq!((result.parse::<Value>().unwrap(), used(&engine).await), (json!({ "cents": 6 }), 6.0));
}

#[tokio::test]
async fn a_bad_quota_fails_the_build() {
    let quota = || Quota::new("budget", Per::All, 1);
    for (quota, field) in [
        (quota().tools(["pai"]), "tools"),
        (quota().window(Duration::ZERO), "windowMs"),
        (Quota::new("budget", Per::All, f64::NAN), "max"),
    ] {
        let error = engine(quota).err().unwrap();
        assert_eq!(error.code, Code::InvalidDefinition);
        assert!(error.message.starts_with(&format!("Quota \"budget\": {field}: ")), "{error}");
    }
}
