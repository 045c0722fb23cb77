//! `kv.get`, `kv.put` and `kv.delete`: JSON values under the keys that tools reach through their context.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::builtin::{Builtin, READS, REPLACES, argument_error, output, quoted};
use crate::{Definition, Output, Result, Run};

pub fn tools() -> [Definition; 3] {
    let key = json!({ "type": "string", "minLength": 1, "maxLength": 1024, "description": "The name of the value." });
    let getting = Builtin {
        name: "kv.get",
        description: "Read the value that is stored under a key. Fails if the key has none.",
        annotations: READS,
        properties: json!({ "key": key }),
        required: &["key"],
    };
    let putting = Builtin {
        name: "kv.put",
        description: "Store a JSON value under a key, in place of any that it has.",
        annotations: REPLACES,
        properties: json!({ "key": key, "value": { "description": "Any JSON value." } }),
        required: &["key", "value"],
    };
    let deleting = Builtin {
        name: "kv.delete",
        description: "Delete a key, and say whether it had a value.",
        annotations: REPLACES,
        properties: json!({ "key": key }),
        required: &["key"],
    };
    [getting.with_handler(get), putting.with_handler(put), deleting.with_handler(delete)]
}

#[derive(Deserialize)]
struct Key {
    key: String,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    key: String,
    value: Box<RawValue>,
}

async fn get(run: Run, Key { key }: Key) -> Result<Output> {
    let Some(bytes) = run.scope()?.get(&key)?.await? else {
        return Err(argument_error("not_found", "key", format!("No value is stored under the key {}.", quoted(&key))));
    };
    match serde_json::from_slice(&bytes) {
        Ok(value) => output(&Entry { key, value }),
        // Rust and wasm tools may store any bytes.
        Err(_) => match str::from_utf8(&bytes) {
            Ok(text) => output(&json!({ "key": key, "value": text, "encoding": "utf8" })),
            Err(_) => output(&json!({ "key": key, "value": BASE64_STANDARD.encode(&bytes), "encoding": "base64" })),
        },
    }
}

async fn put(run: Run, entry: Entry) -> Result<Output> {
    let (trust, value) = (run.input_trust().await?, Bytes::copy_from_slice(entry.value.get().as_bytes()));
    run.scope()?.set_as(trust, &entry.key, Some(value))?.await?;
    output(&entry)
}

async fn delete(run: Run, Key { key }: Key) -> Result<Output> {
    let scope = run.scope()?;
    let deleted = scope.has(&key).await?;
    scope.set(&key, None)?.await?;
    output(&json!({ "key": key, "deleted": deleted }))
}
