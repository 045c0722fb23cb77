//! The `x-toolbay-*` keywords, which say what JSON Schema can't. The model is never sent them.

use serde_json::Value;

use super::subschemas::{Holds, holds};

/// A string that stands for a `Date` or a `BigInt`.
pub(crate) const REVIVE: &str = "x-toolbay-revive";
/// The app's code rewrites the value before this subschema applies, so the library may accept any value.
pub(super) const PREPROCESS: &str = "x-toolbay-preprocess";
/// The library takes the first branch of this `anyOf` that fits, and drops the keys which that branch doesn't declare.
pub(super) const FIRST_MATCH: &str = "x-toolbay-first-match";
/// A regular expression that has flags, and so is no `pattern`, as `/source/flags`.
pub(super) const REGEXP: &str = "x-toolbay-regexp";
/// At the root: the schema is a server's, which the app can't mend, so the tool gets undeclared keys.
pub(super) const PASS_UNDECLARED: &str = "x-toolbay-pass-undeclared";
/// At the root: someone else wrote the schema. It is read as they meant it, and its formats and defaults are left to them.
pub(super) const FOREIGN: &str = "x-toolbay-foreign";
/// At the root: a hash of the request that the arguments are written into, to which a waiting call is pinned. The core
/// validates, and the tool's own validator only refuses what can't be written.
pub(crate) const REQUEST: &str = "x-toolbay-request";

pub(super) fn is_extension(keyword: &str) -> bool {
    matches!(keyword, REVIVE | PREPROCESS | FIRST_MATCH | REGEXP | PASS_UNDECLARED | FOREIGN | REQUEST)
}

/// Removes these keywords from every subschema, and leaves data and property names alone.
pub(super) fn strip(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(strip),
        Value::Object(keywords) => {
            keywords.retain(|keyword, _| !is_extension(keyword));
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("const" | "enum" | "default" | "examples", _) => {}
                    (keyword, Value::Object(schemas)) if holds(keyword) == Some(Holds::Named) => {
                        schemas.values_mut().for_each(strip)
                    }
                    (_, value) => strip(value),
                }
            }
        }
        _ => {}
    }
}
