//! What a schema asks of a value that a type can't say. A model that sees only declarations needs it to call a tool.

use serde_json::Value;

const KEYWORDS: [&str; 13] = [
    "format",
    "pattern",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "default",
];
/// Zod gives every integer this bound, which says nothing.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
const MAX_VALUE_BYTES: usize = 120;

/// Such as `integer, minimum 1, default 10`.
pub(super) fn constraints(schema: &Value) -> String {
    let constraint = |keyword: &str| {
        let value = schema.get(keyword)?;
        let is_implied = match keyword {
            "pattern" => schema.get("format").is_some(),
            _ => value.as_f64().is_some_and(|bound| bound.abs() == MAX_SAFE_INTEGER),
        };
        let text = value.to_string();
        (!is_implied && text.len() <= MAX_VALUE_BYTES).then(|| format!("{keyword} {text}"))
    };
    let integer = (schema["type"] == "integer").then(|| "integer".to_owned());
    integer.into_iter().chain(KEYWORDS.into_iter().filter_map(constraint)).collect::<Vec<_>>().join(", ")
}
