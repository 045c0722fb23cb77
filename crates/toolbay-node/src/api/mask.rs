//! Masking secrets.

use napi::bindgen_prelude::{External, Uint8Array};
use napi_derive::napi;
use serde::Deserialize;
use serde_json::json;
use toolbay::{
    Code, Failure, Outcome, Output, Result,
    mask::{self, Credentials, Pattern, Redactor},
};

use crate::{
    executor::RuntimeRef,
    from_json,
    wire::{Object, Throws, throws},
};

/// The options of `redact`.
#[derive(Deserialize)]
pub struct RedactSpec {
    patterns: Vec<Pattern>,
    keys: Vec<String>,
}

impl RedactSpec {
    pub fn redactor(self) -> Result<Redactor> {
        Redactor::new(&self.patterns, &self.keys)
    }
}

/// Compiles the options of `redact`.
#[napi(catch_unwind, namespace = "mask")]
pub fn redactor(spec: String) -> Throws<External<Redactor>> {
    Throws(from_json(&spec, Code::InvalidDefinition).and_then(RedactSpec::redactor).map(External::new))
}

/// The JSON of an outcome, masked. `null` if nothing in it is secret.
#[napi(catch_unwind, namespace = "mask")]
pub fn redact(redactor: &External<Redactor>, outcome: String) -> Throws<Option<String>> {
    throws(|| {
        let (masked, content) = match redactor.mask(&Outcome::from_envelope_json(outcome)?) {
            Some(Outcome::Ok(Output { body, content, .. })) => {
                (Object::new().field("status", &"ok").raw("value", body.json().map_or("null", |json| json)), content)
            }
            Some(Outcome::Error(Failure { mut thrown, content, .. })) => {
                thrown.properties.insert("message".into(), json!(thrown.message));
                (Object::new().field("status", &"error").field("error", &thrown.properties), content)
            }
            _ => return Ok(None),
        };
        Ok(Some(masked.optional("content", content.as_ref()).end()))
    })
}

/// The text of a file, masked. `null` if it isn't text, or nothing in it is secret.
#[napi(catch_unwind, namespace = "mask")]
pub fn redact_file(redactor: &External<Redactor>, media_type: String, bytes: Uint8Array) -> Option<String> {
    redactor.mask_file(&media_type, &bytes)
}

/// The text, with passwords, tokens and keys masked. JSON is also masked by the names of its keys.
#[napi(catch_unwind, namespace = "mask")]
pub fn secrets(text: String, is_json: bool) -> String {
    if is_json { mask::json(&text) } else { mask::text(&text) }.into_owned()
}

/// Masks these values in all that the handler of the task `call` reports from now on.
#[napi(catch_unwind, namespace = "mask")]
pub fn credentials(runtime: RuntimeRef, call: u32, values: Vec<String>) {
    if let Some(run) = runtime.run_of(call) {
        run.mask_credentials(&Credentials::new(values.iter().map(String::as_str), Credentials::SHORTEST_IN_RESULTS));
    }
}
