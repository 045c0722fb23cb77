//! Schemas in the shape that zod-to-json-schema gives: draft-07, written in place, with closed objects,
//! optional fields that are merely not required, and none of Rust's type names.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::transform_subschemas};
use serde_json::{Value, json};

/// The schema of the JSON that a `T` is read from.
pub(crate) fn read_as<T: JsonSchema>() -> Value {
    let mut schema = generate::<T>(SchemaSettings::draft07().for_deserialize());
    drop_optional_nulls(&mut schema);
    schema.to_value()
}

/// The schema of the JSON that a `T` is written as.
pub(crate) fn written_from<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft07().for_serialize()).to_value()
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    if schema.get("title").is_some_and(|title| *title == *T::schema_name()) {
        schema.remove("title");
    }
    drop_number_formats(&mut schema);
    close_objects(&mut schema, false);
    schema
}

/// `uint32` and `double` are not JSON Schema formats, and providers refuse them.
fn drop_number_formats(schema: &mut Schema) {
    let is_numeric = |format: &str| {
        matches!(format.trim_end_matches(|c: char| c.is_ascii_digit()), "int" | "uint" | "float" | "double")
    };
    if schema.get("format").and_then(Value::as_str).is_some_and(is_numeric) {
        schema.remove("format");
    }
    transform_subschemas(&mut drop_number_formats, schema);
}

/// A schema that is `partial` lists only some of an object's fields, as with a flattened enum, and stays open.
fn close_objects(schema: &mut Schema, partial: bool) {
    const BRANCHES: [&str; 3] = ["oneOf", "anyOf", "allOf"];
    let Some(keywords) = schema.as_object_mut() else { return };
    let branches: Vec<_> = BRANCHES.into_iter().filter_map(|key| Some((key, keywords.remove(key)?))).collect();
    let has_fields = keywords.contains_key("properties");
    let is_plain_object =
        keywords.get("type").is_some_and(|kind| kind == "object" || *kind == json!(["object", "null"]))
            && !["additionalProperties", "patternProperties", "$ref"].iter().any(|key| keywords.contains_key(*key));
    if is_plain_object && !partial && branches.is_empty() {
        keywords.entry("properties").or_insert_with(|| json!({}));
        keywords.insert("additionalProperties".into(), false.into());
    }
    transform_subschemas(&mut |child: &mut Schema| close_objects(child, false), schema);
    let is_split = partial || has_fields || branches.len() > 1;
    for (key, mut list) in branches {
        for branch in list.as_array_mut().into_iter().flatten().filter_map(|branch| branch.try_into().ok()) {
            close_objects(branch, is_split || key == "allOf");
        }
        schema.insert(key.into(), list);
    }
}

/// An `Option` field is optional rather than nullable. The host reads a model's `null` for one as absent.
fn drop_optional_nulls(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if !required.iter().any(|required| required == name) {
            drop_null(field);
        }
    }
    transform_subschemas(&mut drop_optional_nulls, schema);
}

fn drop_null(field: &mut Value) {
    let Some(keywords) = field.as_object_mut() else { return };
    // With a default of its own, `null` and absence mean different things.
    if keywords.get("default").is_some_and(|default| !default.is_null()) {
        return;
    }
    keywords.remove("default");
    for (key, null) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))] {
        if let Some(Value::Array(choices)) = keywords.get_mut(key)
            && choices.len() > 1
        {
            choices.retain(|choice| *choice != null);
        }
    }
    if let Some([only]) = keywords.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        keywords.insert("type".into(), only.clone());
    }
    // Draft-07 ignores what stands beside a `$ref`, so that one keeps its wrapper.
    if let Some([Value::Object(only)]) = keywords.get("anyOf").and_then(Value::as_array).map(Vec::as_slice)
        && !only.contains_key("$ref")
    {
        let only = only.clone();
        keywords.remove("anyOf");
        for (key, value) in only {
            keywords.entry(key).or_insert(value);
        }
    }
}
