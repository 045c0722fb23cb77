//! What MCP has and the model APIs don't: annotations, output schemas and structured content.

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    Definition, Provider,
    export::{self, Change, Grammar},
    media::{Delivery, MediaBudget},
};
use crate::{Annotations, CallResult, Status, Trust};

/// A client throws if a tool with an output schema answers without structured content that fits it. A value that is too
/// large, untrusted or not there yet can't be given, so every output schema also allows this one key in its place.
const TEXT_KEY: &str = "toolbay_text";

/// The fields of a definition that only MCP has.
pub(super) fn own_fields(tool: &Definition<'_>, changes: &mut Vec<Change>) -> Map<String, Value> {
    let mut fields = Map::new();
    match tool.output.map(|schema| tool.exports.output(|| output_schema(schema))) {
        Some(Some(schema)) => drop(fields.insert("outputSchema".into(), schema)),
        Some(None) => {
            changes.push(Change::lost("", "The output schema is not sent, as it is not that of one plain object."));
        }
        None => {}
    }
    let Annotations { read_only, destructive, idempotent, open_world } = tool.annotations;
    let hints = [
        ("readOnlyHint", read_only),
        ("destructiveHint", destructive),
        ("idempotentHint", idempotent),
        ("openWorldHint", open_world),
    ];
    let hints: Map<_, _> = hints.into_iter().filter_map(|(key, hint)| Some((key.to_owned(), hint?.into()))).collect();
    if !hints.is_empty() {
        fields.insert("annotations".into(), hints.into());
    }
    fields
}

fn output_schema(schema: &Value) -> Option<Value> {
    if schema.get("type")? != "object" {
        return None;
    }
    let Value::Object(mut schema) = export::export(Grammar::Mcp, schema).ok()?.schema else { return None };
    let allows_text = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "type" | "properties" | "required" | "additionalProperties" | "$defs" | "definitions" => true,
        "propertyNames" => *value == json!({ "type": "string" }),
        other => !export::constrains(other),
    };
    if !schema.iter().all(allows_text) {
        return None;
    }
    let text = json!({ "type": "string", "description": "Given alone, in place of a value that is not shown whole." });
    let properties = schema.entry("properties").or_insert_with(|| json!({})).as_object_mut()?;
    if properties.insert(TEXT_KEY.into(), text).is_some() {
        return None;
    }
    if let Some(required) = schema.shift_remove("required") {
        schema.insert("anyOf".into(), json!([{ "required": required }, { "required": [TEXT_KEY] }]));
    }
    Some(schema.into())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    content: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
}

/// JSON text of an array of `tools/call` results.
pub(super) fn results(results: &[&CallResult], has_output_schema: impl Fn(&str) -> bool) -> String {
    let convert = |result: &CallResult| {
        let Delivery { text, parts } = Delivery::new(Provider::Mcp, result, &mut MediaBudget::new(Some(Provider::Mcp)));
        let is_error = result.status.is_failure();
        let structured_content = whole_value(result).or_else(|| {
            let stand_in = (!is_error && has_output_schema(&result.name)).then(|| json!({ TEXT_KEY: text }))?;
            serde_json::value::to_raw_value(&stand_in).ok()
        });
        let text = (!text.is_empty() || parts.is_empty()).then(|| json!({ "type": "text", "text": text }));
        ToolResult { content: text.into_iter().chain(parts).collect(), structured_content, is_error }
    };
    serde_json::to_string(&results.iter().copied().map(convert).collect::<Vec<_>>()).unwrap_or_default()
}

/// Clients may show structured content to the model, so it is given only where the content already is that value.
fn whole_value(result: &CallResult) -> Option<Box<RawValue>> {
    let value = result.value.as_ref().filter(|value| **value == result.content && value.starts_with('{'))?;
    let shown = result.status == Status::Ok && result.trust == Trust::Trusted;
    shown.then(|| RawValue::from_string(value.to_string()).ok())?
}
