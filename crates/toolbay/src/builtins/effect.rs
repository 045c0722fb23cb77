//! `effect.stage`: something that is delivered only on commit.

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::builtin::{ADDS, Builtin, output};
use crate::{Annotations, Definition, Output, Result, Run};

pub fn tool() -> Definition {
    let name = |description| json!({ "type": "string", "minLength": 1, "maxLength": 1024, "description": description });
    let staging = Builtin {
        name: "effect.stage",
        description: "Queue something that can't be taken back, such as a mail or a webhook. \
                      It is sent once the transaction commits, and never if this step is undone.",
        annotations: Annotations { open_world: Some(true), ..ADDS },
        properties: json!({
            "channel": name("What delivers it, such as \"email\"."),
            "payload": { "description": "What the channel is given: any JSON value." },
            "idempotency_key": name("An effect is sent once under its key. Another payload needs another key."),
        }),
        required: &["channel"],
    };
    staging.with_handler(stage)
}

#[derive(Deserialize)]
struct Stage {
    channel: String,
    payload: Option<Box<RawValue>>,
    idempotency_key: Option<String>,
}

async fn stage(run: Run, Stage { channel, payload, idempotency_key }: Stage) -> Result<Output> {
    let scope = run.scope()?;
    let key = idempotency_key.unwrap_or_else(|| scope.new_effect_key());
    let payload = payload.as_deref().map_or("null", RawValue::get).into();
    scope.stage_effect(&channel, payload, Some(key.clone()))?.await?;
    output(&json!({ "staged": true, "channel": channel, "idempotency_key": key }))
}
