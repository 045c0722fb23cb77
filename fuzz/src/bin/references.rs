//! Step references and their paths, in a real transaction. The input is step 1's output on one line, and then a string.
#![no_main]

use std::sync::LazyLock;

use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use toolbay::{
    CallOptions, CallRequest, Code, Error,
    engine::{
        Channels, Config, Engine, Identity, MemoryStore, OnFailure, References, Tool, ToolContext, ToolError,
        ToolRegistry, Transaction, UndoRegistry, async_trait,
    },
};
use toolbay_fuzz::{assert_readable, exactly};

/// Gives its argument `value`.
struct Give;

#[async_trait]
impl Tool for Give {
    fn name(&self) -> &str {
        "give"
    }

    async fn execute(&self, _: &ToolContext, arguments: Value) -> Result<Value, ToolError> {
        Ok(arguments["value"].clone())
    }
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let tools = ToolRegistry::new();
    tools.register(Give).unwrap();
    Engine::new(MemoryStore::default(), tools, UndoRegistry::new(), Channels::none(), Config::default()).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Some((output, text)) = input.split_once('\n')
        && let Some(output) = exactly(output).filter(|output| !output.to_string().contains("${"))
    {
        RUNTIME.block_on(async {
            let transaction =
                ENGINE.begin(Identity::of_tenant("acme"), OnFailure::Step, References::Resolve).await.unwrap();
            if let Ok(output) = give(&transaction, &output).await {
                check(&transaction, &output, text).await;
            }
            transaction.rollback().await.unwrap();
        });
    }
});

async fn give(transaction: &Transaction, value: &Value) -> Result<Value, Error> {
    let request = CallRequest::new("give", json!({ "value": value }).to_string(), None);
    let result = transaction.call(request, CallOptions::default()).await.result;
    match (&result.value, &result.error) {
        (Some(json), None) => Ok(serde_json::from_str(json).unwrap()),
        (_, error) => Err(error.clone().expect("a call has a value or an error")),
    }
}

async fn check(transaction: &Transaction, output: &Value, text: &str) {
    let mut parts = Vec::new();
    list_parts(output, String::new(), &mut parts);
    let (path, part) = &parts[text.len() % parts.len()];
    let reference = format!("${{steps.1{path}}}");
    let as_text = part.as_str().map_or_else(|| part.to_string(), str::to_owned);
    let written = json!([reference, format!("<{reference}>"), text.replace("${steps.", "$${steps.")]);
    match give(transaction, &written).await {
        Ok(resolved) => assert_eq!(resolved, json!([part, format!("<{as_text}>"), text]), "{written}"),
        Err(error) => assert_eq!(error.code, Code::LimitExceeded, "{written}: {error}"),
    }

    match give(transaction, &text.into()).await {
        Ok(resolved) => assert!(resolved == text || text.contains("${steps."), "became {resolved}"),
        Err(error) => {
            assert!(text.contains("${steps.") && matches!(error.code, Code::InvalidInput | Code::LimitExceeded));
            assert_readable(&error.message);
        }
    }
}

/// Every part of a value, with the path that leads to it.
fn list_parts<'a>(value: &'a Value, path: String, parts: &mut Vec<(String, &'a Value)>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        list_parts(item, format!("{path}[{index}]"), parts);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        let is_plain = !key.is_empty() && key.chars().all(char::is_alphanumeric);
        list_parts(member, if is_plain { format!("{path}.{key}") } else { format!("{path}[{}]", json!(key)) }, parts);
    }
    parts.push((path, value));
}
