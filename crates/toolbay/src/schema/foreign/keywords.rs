//! Keywords that are in another dialect's form, or in the form that a serialiser gave them.

use std::collections::HashSet;

use serde_json::{Number, Value, json};

use super::Keywords;
use crate::schema::subschemas::{Holds, holds};

pub(super) fn is_newer_than_draft_07(keyword: &str) -> bool {
    matches!(keyword, "prefixItems" | "dependentRequired" | "dependentSchemas" | "minContains" | "maxContains")
        || matches!(keyword, "unevaluatedProperties" | "unevaluatedItems" | "$anchor" | "$dynamicRef")
}

/// Moves OpenAPI's `components.schemas` into `$defs`, where references find them by name.
pub(super) fn gather_definitions(root: &mut Keywords) {
    let Some(Value::Object(models)) =
        root.get_mut("components").and_then(|all| all.get_mut("schemas")).map(Value::take)
    else {
        return;
    };
    root.shift_remove("components");
    match root.get_mut("$defs") {
        Some(Value::Object(definitions)) => {
            models.into_iter().for_each(|(name, model)| _ = definitions.entry(name).or_insert(model));
        }
        _ => _ = root.insert("$defs".into(), models.into()),
    }
}

/// Reads what stands in a schema's place: a type's name, or nothing, which PHP writes as `[]`.
pub(super) fn expand_shorthand(schema: &mut Value) {
    if let Some(flag) = flag(schema) {
        *schema = flag.into();
    } else if schema.is_string() {
        *schema = json!({ "type": schema.take() });
    } else if schema.is_null() || is_empty_list(schema) {
        *schema = json!({});
    }
}

/// Gives each keyword's value the type that the standard asks for, and drops those that say nothing.
pub(super) fn tidy(schema: &mut Keywords) {
    schema.retain(|keyword, value| match keyword.as_str() {
        "const" | "default" => true,
        "$schema" => false,
        // An unset field, as Go, Java and Python write one.
        _ if value.is_null() => false,
        "title" | "description" | "$comment" | "format" | "pattern" | "$id" => value.is_string(),
        "minimum" | "maximum" => read_number(value).is_some(),
        "exclusiveMinimum" | "exclusiveMaximum" => read_number(value).is_some() || read_flag(value),
        "multipleOf" => read_number(value).is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            read_number(value).is_some_and(|count| count >= 0.0 && count.fract() == 0.0)
        }
        "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" => read_flag(value),
        "examples" => value.is_array(),
        "enum" => value.as_array_mut().is_some_and(|values| {
            deduplicate(values);
            !values.is_empty()
        }),
        _ if is_empty_list(value) && holds(keyword).is_some() => {
            *value = json!({});
            holds(keyword) != Some(Holds::List)
        }
        _ => true,
    });
}

/// Makes one list of `required`, wherever it was written: draft 3 has a flag on each property.
pub(super) fn gather_required(schema: &mut Keywords) {
    let mut keys = match schema.get_mut("required").map(Value::take) {
        Some(Value::Array(keys)) => Some(keys),
        Some(key @ Value::String(_)) if flag(&key).is_none() => Some(vec![key]),
        _ => None,
    };
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        // A list that was closed one brace too early. A property of that name would be a schema.
        if let Some(Value::Array(misplaced)) = properties.get_mut("required").filter(|list| !is_empty_list(list)) {
            keys.get_or_insert_default().append(misplaced);
            properties.shift_remove("required");
        }
        for (key, property) in properties {
            if property.get("required").and_then(flag) == Some(true) {
                keys.get_or_insert_default().push(key.as_str().into());
            }
        }
    }
    match keys {
        Some(mut keys) => {
            keys.retain(Value::is_string);
            deduplicate(&mut keys);
            schema.insert("required".into(), keys.into());
        }
        None => _ = schema.shift_remove("required"),
    }
}

/// Draft 4 and OpenAPI 3.0 make a limit exclusive with a flag beside it.
pub(super) fn read_exclusive_bounds(schema: &mut Keywords) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        let Some(is_exclusive) = schema.get(exclusive).and_then(Value::as_bool) else { continue };
        match is_exclusive.then(|| schema.shift_remove(inclusive)).flatten() {
            Some(limit) => schema.insert(exclusive.into(), limit),
            None => schema.shift_remove(exclusive),
        };
    }
}

/// Removes OpenAPI 3.0's `nullable` and Swagger's `x-nullable`, and says whether either was set.
pub(super) fn take_nullable(schema: &mut Keywords) -> bool {
    ["nullable", "x-nullable"].map(|keyword| schema.shift_remove(keyword).as_ref().and_then(flag)).contains(&Some(true))
}

/// Tells the model of a rule that is left to the tool's own side.
pub(super) fn describe(schema: &mut Keywords, note: &str) {
    let written = schema.get("description").and_then(Value::as_str);
    let description = written.map_or_else(|| note.to_owned(), |written| format!("{written} {note}"));
    schema.insert("description".into(), description.into());
}

pub(super) fn deduplicate(values: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(value.to_string()));
}

fn is_empty_list(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
}

fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
}

/// Unquotes a boolean, and says whether the value is one.
fn read_flag(value: &mut Value) -> bool {
    flag(value).map(|flag| *value = flag.into()).is_some()
}

/// Unquotes a number, as Protocol Buffers write a 64-bit one.
fn read_number(value: &mut Value) -> Option<f64> {
    if let Some(text) = value.as_str() {
        *value = text.parse::<Number>().ok()?.into();
    }
    value.as_f64()
}
