//! A schema as a JSON document: its size and its draft.

use std::collections::HashMap;

use jsonschema::Draft;
use serde_json::Value;

use super::{extensions::is_extension, wording::quote};
use crate::{Code, Error, Result};

/// Levels of JSON. An object in the arguments takes two: `properties`, and its key.
const MAX_DEPTH: usize = 256;
const MAX_VALUES: usize = 500_000;

/// What one pass over a document finds.
pub(crate) struct Survey<'d> {
    pub draft: Draft,
    pub has_references: bool,
    pub has_extensions: bool,
    /// The objects that have an `$id`, by its text without any `#` at the end.
    pub ids: HashMap<&'d str, &'d Value>,
}

/// Checks that a document is small enough for recursive code to handle.
pub(crate) fn survey(document: &Value) -> Result<Survey<'_>> {
    if !(document.is_object() || document.is_boolean()) {
        return Err(Error::new(Code::InvalidDefinition, "A JSON Schema must be an object."));
    }
    let (mut has_references, mut has_extensions, mut has_old_tuples) = (false, false, false);
    let mut ids = HashMap::new();
    let mut pending = vec![(document, 0)];
    let mut count = 0;
    while let Some((value, depth)) = pending.pop() {
        count += 1;
        if count > MAX_VALUES {
            return Err(Error::limit("The schema has too many values", "the schema size limit", MAX_VALUES));
        }
        if depth > MAX_DEPTH {
            return Err(Error::limit("The schema is nested too deeply", "the schema depth limit", MAX_DEPTH));
        }
        match value {
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, depth + 1))),
            object @ Value::Object(members) => {
                for (key, value) in members {
                    match (key.as_str(), value) {
                        ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(_)) => has_references = true,
                        ("items", Value::Array(_)) => has_old_tuples |= members.contains_key("type"),
                        ("$id", Value::String(id)) => _ = ids.insert(id.trim_end_matches('#'), object),
                        (key, _) if is_extension(key) => has_extensions = true,
                        _ => {}
                    }
                    pending.push((value, depth + 1));
                }
            }
            _ => {}
        }
    }
    Ok(Survey { draft: draft(document, has_old_tuples)?, has_references, has_extensions, ids })
}

/// The draft that a document names. Without one it is 2020-12, unless its tuples are written as only draft-07 allows.
fn draft(document: &Value, has_old_tuples: bool) -> Result<Draft> {
    let Some(name) = document.get("$schema").and_then(Value::as_str) else {
        return Ok(if has_old_tuples { Draft::Draft7 } else { Draft::Draft202012 });
    };
    match Draft::from_schema_uri(name) {
        draft @ (Draft::Draft4 | Draft::Draft6 | Draft::Draft7 | Draft::Draft201909 | Draft::Draft202012) => Ok(draft),
        _ => Err(Error::new(
            Code::InvalidDefinition,
            format!("The schema's $schema, {}, is not a known draft. Use 2020-12 or draft-07.", quote(name, 100)),
        )),
    }
}
