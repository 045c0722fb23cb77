//! A tool that uses its transaction and the model as its input says, through `toolbay-guest`.
//!
//! The input is `{ steps: [{ op, ... }] }`, and the result has one entry per step. A refusal fails the call.

use std::hint::black_box;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolbay_guest::{
    Answer, Context, Error, Result,
    bindings::{brain::tool::host, toolbay::tool::transaction},
};

#[derive(Deserialize, JsonSchema)]
struct Script {
    steps: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
enum Step {
    Get {
        key: String,
    },
    Put {
        key: String,
        value: Value,
    },
    GetBytes {
        key: String,
    },
    PutBytes {
        key: String,
        bytes: Vec<u8>,
    },
    Delete {
        key: String,
    },
    Undo {
        kind: String,
        payload: Value,
        amend: Option<Value>,
    },
    Stage {
        channel: String,
        payload: Value,
        key: Option<String>,
    },
    Ask {
        prompt: String,
    },
    Model {
        request: Value,
    },

    RawModel {
        json: String,
    },
    RawUndo {
        kind: String,
        json: String,
    },
    RawAmend {
        undo: u32,
        json: String,
    },
    RawStage {
        channel: String,
        json: String,
    },

    Emit {
        kind: String,
    },
    Finish,
    Fail,
    Panic,
    Spin,
    /// Registers undos without end, so that it is nearly always in a host call.
    Churn {
        kind: String,
    },
    /// Writes new keys without end.
    Hoard,
}

fn obey(script: Script, context: &Context) -> Result<Vec<Value>> {
    script.steps.into_iter().map(|step| take(serde_json::from_value(step)?, context)).collect()
}

#[allow(clippy::unit_arg, reason = "a step that gives nothing becomes null")]
fn take(step: Step, context: &Context) -> Result<Value> {
    let store = context.store();
    let refused = |refusal: transaction::Refusal| Error::new(refusal.code, refusal.message);
    let said = |Answer { text, usage, .. }| json!([text, usage.input_tokens, usage.output_tokens, usage.total_tokens]);
    Ok(match step {
        Step::Get { key } => store.get(&key)?.unwrap_or_default(),
        Step::Put { key, value } => store.put(&key, &value)?.into(),
        Step::GetBytes { key } => store.get_bytes(&key)?.into(),
        Step::PutBytes { key, bytes } => store.put_bytes(&key, &bytes)?.into(),
        Step::Delete { key } => store.delete(&key)?.into(),
        Step::Undo { kind, payload, amend } => {
            let undo = context.register_undo(&kind, &payload)?;
            amend.map(|more| undo.amend(&more)).transpose()?.into()
        }
        Step::Stage { channel, payload, key } => context.stage_effect(&channel, &payload, key.as_deref())?.into(),
        Step::Ask { prompt } => said(context.ask(&prompt)?),
        Step::Model { request } => said(context.model(&request)?),

        Step::RawModel { json } => {
            serde_json::from_str(&host::model(&json).map_err(|error| Error::new(error.code, error.message))?)?
        }
        Step::RawUndo { kind, json } => transaction::register_undo(&kind, &json).map_err(refused)?.into(),
        Step::RawAmend { undo, json } => transaction::amend(undo, &json).map_err(refused)?.into(),
        Step::RawStage { channel, json } => transaction::stage_effect(&channel, &json, None).map_err(refused)?.into(),

        Step::Emit { kind } => context.emit(&kind, &())?.into(),
        Step::Finish => context.finish(&["finished"], None)?.into(),
        Step::Fail => return Err(Error::failed("The clerk gave up.")),
        Step::Panic => panic!("The clerk fainted."),
        Step::Spin => loop {
            black_box(());
        },
        Step::Churn { kind } => {
            let register = |seat: u64| context.register_undo(&kind, &json!({ "seat": seat })).map(drop);
            (0..).try_for_each(register)?.into()
        }
        Step::Hoard => (0_u64..).try_for_each(|key| store.put(&key.to_string(), &()))?.into(),
    })
}

toolbay_guest::tool!(obey, name: "clerk", description: "Does as it is told.");
