//! Registering and calling tools.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolbay::{
    Code,
    engine::{
        Access, Approval, CallOptions, CallRequest, CallResult, Channels, Config, Consent, Dispatcher, Engine,
        EngineBuilder, MemoryStore, Status, Store, Tool, ToolContext, ToolError, ToolRegistry, TypedTool, UndoRegistry,
        Verdict, async_trait,
    },
    model::Answer,
};

use crate::{Log, Plain, tool};

#[derive(Deserialize, JsonSchema)]
struct Amount {
    /// In cents.
    cents: u32,
}

struct Refund;

#[async_trait]
impl TypedTool for Refund {
    type Input = Amount;
    type Output = u32;

    fn name(&self) -> &str {
        "refund"
    }

    fn approval(&self) -> Approval {
        Approval::when(|args| args["cents"].as_u64() > Some(100))
    }

    async fn execute(&self, _ctx: &ToolContext, amount: Amount) -> Result<u32, ToolError> {
        Ok(amount.cents)
    }
}

fn echo(name: &'static str) -> Plain {
    tool(name, async |_, args| Ok(args))
}

fn with(tool: impl Tool) -> EngineBuilder {
    let tools = ToolRegistry::new();
    tools.register(tool).unwrap();
    Engine::builder(MemoryStore::default(), tools, UndoRegistry::new(), Channels::none(), Config::default())
}

async fn call(engine: &Engine, name: &str, arguments: Value) -> Arc<CallResult> {
    engine.call(CallRequest::json(name, &arguments), CallOptions::default()).await
}

#[tokio::test]
async fn parts_go_in_bare_or_shared_and_registries_stay_live() {
    let (tools, undo) = (Arc::new(ToolRegistry::new()), Arc::new(UndoRegistry::new()));
    tools.register(echo("bare")).unwrap();
    tools.register(Arc::new(Refund)).unwrap();
    let (store, none): (Arc<dyn Store>, Arc<dyn Dispatcher>) =
        (Arc::new(MemoryStore::default()), Arc::new(Channels::none()));
    let engines = [
        Engine::new(store, tools.clone(), undo.clone(), none, Config::default()).unwrap(),
        Engine::new(Arc::new(MemoryStore::default()), &*tools, &*undo, Arc::new(Channels::none()), Config::default())
            .unwrap(),
    ];
    tools.register(Arc::new(echo("late")) as Arc<dyn Tool>).unwrap();
    for engine in engines {
        let names: Vec<_> = engine.tools().iter().map(|tool| tool.name.to_string()).collect();
        assert_eq!((names, tools.names()), (tools.names(), ["bare", "refund", "late"].map(String::from).into()));
        assert_eq!(engine.invoke("late", json!({ "any": [1] })).await.unwrap(), json!({ "any": [1] }));
        assert_eq!(engine.invoke("late", json!([1])).await.unwrap_err().code, Code::InvalidInput);
    }
}

#[test]
fn bad_definitions_are_refused_at_once() {
    let tools = ToolRegistry::new();
    tools.register(echo("one")).unwrap();
    for name in ["one", "read_result", "has space", ""] {
        let error = tools.register(echo(name)).unwrap_err();
        assert!(error.message.starts_with(&format!("Tool {name:?}: name: ")), "{error}");
    }
    assert_eq!(tools.names(), ["one"]);

    let undo = Log::default().undo_registry();
    for (kind, cause) in [("release", "a factory already"), ("toolbay.fs.restore", "built-in")] {
        let error = undo.register(kind, |_| Err("unused".into())).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    let config = Config::default().with_step_timeout(std::time::Duration::ZERO);
    let refused = Engine::new(MemoryStore::default(), tools, undo, Channels::none(), config).err().unwrap();
    assert!(refused.message.contains("stepTimeoutMs"), "{refused}");
}

#[tokio::test]
async fn a_typed_tool_is_described_repaired_validated_and_gated() {
    let engine = with(Refund).build().unwrap();
    let cents = json!({ "description": "In cents.", "type": "integer", "minimum": 0 });
    assert_eq!(engine.tools()[0].input_schema["properties"]["cents"], cents);
    assert_eq!(call(&engine, "refund", json!({ "cents": "12" })).await.parse::<u32>().unwrap(), 12);
    assert_eq!(engine.invoke("refund", json!({ "cents": -1 })).await.unwrap_err().code, Code::InvalidInput);

    let parked = call(&engine, "refund", json!({ "cents": 500 })).await;
    assert_eq!(parked.parse::<Value>().unwrap_err().details.unwrap()["status"], "pending");
    engine.approve(parked.id, &Access::Operator, None, None, &Default::default()).await.unwrap();
    let resumed = engine.resume(parked.id, &Access::Operator, CallOptions::default()).await.unwrap();
    assert_eq!(resumed.parse::<u32>().unwrap(), 500);
}

#[tokio::test]
async fn a_remembered_yes_answers_later_calls_and_notify_hears_of_parked_ones() {
    use toolbay::engine::{Identity, Remember, RememberPer};

    let (log, all) = (crate::Log::default(), Access::Operator);
    let heard = log.clone();
    let notifying = with(Refund).notify(move |notice| {
        heard.note(notice.id);
        async { Ok(()) }
    });
    let engine = notifying.build().unwrap();
    let identity = Identity { user_id: Some("ann".into()), ..Identity::default() };
    let options = CallOptions { identity, ..CallOptions::default() };
    let refund =
        |cents: u32| engine.call(toolbay::CallRequest::json("refund", &json!({ "cents": cents })), options.clone());

    let (id, mut remember) = (refund(500).await.id, Remember::per(RememberPer::User));
    remember.same = Some(Vec::new());
    engine.approve_and_remember(id, &all, None, None, Some(remember), &Default::default()).await.unwrap();
    engine.resume(id, &all, CallOptions::default()).await.unwrap();
    let standing = engine.standing_approvals(&all).await.unwrap()[0].id;
    assert_eq!(refund(600).await.decision.as_ref().unwrap().standing_id, Some(standing));
    crate::eventually(async || (log.lines() == [format!("{id}_awaiting"), format!("{id}_result")]).then_some(())).await;
    engine.revoke_standing(standing, &all).await.unwrap();
    assert_eq!(refund(600).await.status, Status::Pending);
}

#[tokio::test]
async fn a_tool_and_its_approval_rule_read_the_arguments_as_the_validator_did() {
    let engine = with(Refund).build().unwrap();
    assert_eq!(engine.invoke("refund", json!({ "cents": 12.0 })).await.unwrap(), 12);
    assert_eq!(call(&engine, "refund", json!({ "cents": 500.0 })).await.status, Status::Pending);

    let counting = tool("keys", async |_, args| Ok(args.as_object().map(|members| members.len()).into()));
    let special = json!({ "$serde_json::private::RawValue": "[]" });
    assert_eq!(with(counting).build().unwrap().invoke("keys", special).await.unwrap(), 1);
}

#[tokio::test]
async fn hooks_decide_and_one_that_panics_lets_nothing_run() {
    let engine = with(Refund)
        .on_tool_call(|call| async move {
            match call.arguments().unwrap()["cents"].as_u64() {
                Some(1) => Verdict::Deny(Some("Too little.".into())),
                Some(2) => panic!("a bug in the hook"),
                _ => Verdict::Run,
            }
        })
        .on_approval(|call| async move {
            assert_eq!(call.arguments().unwrap()["cents"], 200, "a bug in the approver");
            Consent::Yes(Some(r#"{"cents":150}"#.into()))
        })
        .build()
        .unwrap();
    let refund = async |cents: u32| call(&engine, "refund", json!({ "cents": cents })).await;
    assert_eq!(refund(1).await.status, Status::Denied);
    assert_eq!(refund(2).await.parse::<u32>().unwrap_err().code, Code::PolicyError);
    assert_eq!(refund(200).await.parse::<u32>().unwrap(), 150);
    assert_eq!(refund(300).await.status, Status::Pending);
}

#[tokio::test]
async fn the_model_sees_a_failure_but_not_an_internal_error_or_a_panic() {
    let failing = tool("fail", async |_, args| match args["how"].as_str() {
        Some("failed") => Err(ToolError::Failed("UNIQUE constraint failed: users.email".into())),
        Some("internal") => Err(ToolError::Internal("the vault is sealed".into())),
        Some("panic") => panic!("the vault is on fire"),
        _ => Ok(serde_json::from_value::<Amount>(args)?.cents.into()),
    });
    let engine = with(failing).build().unwrap();
    let fail = async |how: &str| call(&engine, "fail", json!({ "how": how })).await;
    assert!(fail("failed").await.content.starts_with("A record with this email already exists"));
    assert!(fail("serde").await.content.contains("Give cents a value"));
    for how in ["internal", "panic"] {
        let result = fail(how).await;
        let error = result.error.as_ref().unwrap();
        assert!(error.code == Code::Internal && error.message.contains("vault") && !result.content.contains("vault"));
    }
}

#[tokio::test]
async fn a_tool_reaches_the_model_and_a_large_value_is_summarised() {
    let asking = tool("ask", async |ctx, _| {
        let answer = ctx.model(json!({ "messages": [{ "role": "user", "content": "Go on." }] })).await?;
        Ok(answer.text.into())
    });
    let engine =
        with(asking).model(async |_| Ok(Answer::new("and on ".repeat(50_000), Default::default()))).build().unwrap();
    let result = call(&engine, "ask", json!({})).await;
    assert_eq!(result.parse::<String>().unwrap().len(), 350_000);
    assert!(result.content.len() <= 10 * 1024 && result.artifact.is_some());
}
