//! What `JSON.parse` can't do.

use std::collections::HashMap;

use napi_derive::napi;
use serde_json::value::RawValue;

/// A member of a JSON object, exactly as it was written. Of repeated keys the last counts, as in `JSON.parse`.
#[napi(catch_unwind, namespace = "json")]
pub fn member(object: String, key: String) -> Option<String> {
    let members: HashMap<String, &RawValue> = serde_json::from_str(&object).ok()?;
    members.get(&key).map(|value| value.get().to_owned())
}
