//! What `JSON.parse` can't do.

use napi_derive::napi;

use crate::wire::Utf8;

/// [`toolbay::json::member`].
#[napi(catch_unwind, namespace = "json")]
pub fn member(object: Utf8, key: Utf8) -> Option<String> {
    toolbay::json::member(&object.0, &key.0).map(str::to_owned)
}
