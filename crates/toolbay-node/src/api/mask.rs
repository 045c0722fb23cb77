//! Masking secrets.

use napi_derive::napi;
use toolbay::mask::{self, Credentials};

use crate::executor::RuntimeRef;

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
