//! Masking secrets.

use napi_derive::napi;
use toolbay::mask::{self, Credentials};

use crate::executor::runtime::RuntimeRef;

/// The text, with passwords, tokens and keys masked.
#[napi(catch_unwind)]
pub fn mask_text(text: String) -> String {
    mask::text(&text).into_owned()
}

/// The JSON, masked by the names of its keys and the shapes of its strings.
#[napi(catch_unwind)]
pub fn mask_json(json: String) -> String {
    mask::json(&json).into_owned()
}

/// Masks these values in all that the handler of the task `call` reports from now on.
#[napi(catch_unwind)]
pub fn mask_credentials(runtime: RuntimeRef, call: u32, values: Vec<String>) {
    if let Some(run) = runtime.run_of(call) {
        run.mask_credentials(&Credentials::new(values.iter().map(String::as_str), Credentials::SHORTEST_IN_RESULTS));
    }
}
