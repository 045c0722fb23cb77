//! Descriptions: the constraints that move into them, and where they are missing.

use serde_json::{Value, json};

use super::{
    Keywords,
    changes::{Log, Step},
    keywords::{children, constrains, is_anything, is_nothing, list},
    source::Source,
};

/// The bound that schema libraries put on every integer. It tells a model nothing.
const SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// Moves a keyword that can't be sent into the description.
pub(super) fn describe(keywords: &mut Keywords, keyword: &str, value: &Value, log: &mut Log) {
    match sentence(keyword, value) {
        Some(sentence) => {
            append(keywords, &sentence);
            log.lost(format!("{keyword} is moved into the description."));
        }
        None => log.reshaped(format!("{keyword} is left out.")),
    }
}

pub(super) fn append(keywords: &mut Keywords, sentence: &str) {
    match keywords.get_mut("description") {
        Some(Value::String(text)) if !text.trim().is_empty() => {
            text.extend([if text.trim_end().ends_with(['.', '!', '?']) { " " } else { ". " }, sentence]);
        }
        _ => drop(keywords.insert("description".into(), sentence.into())),
    }
}

fn sentence(keyword: &str, value: &Value) -> Option<String> {
    let text = value.as_str().unwrap_or_default();
    let count = |bound: &str, noun: &str| format!("{bound} {value} {noun}{}.", if value == 1 { "" } else { "s" });
    Some(match keyword {
        "minimum" | "maximum" if value.as_f64().is_some_and(|bound| bound.abs() == SAFE_INTEGER) => return None,
        "propertyNames" if is_anything(value) || *value == json!({ "type": "string" }) => return None,
        "uniqueItems" | "deprecated" if value != true => return None,
        "minimum" => format!("At least {value}."),
        "maximum" => format!("At most {value}."),
        "exclusiveMinimum" => format!("Greater than {value}."),
        "exclusiveMaximum" => format!("Less than {value}."),
        "multipleOf" => format!("A multiple of {value}."),
        "minLength" => count("At least", "character"),
        "maxLength" => count("At most", "character"),
        "minItems" => count("At least", "item"),
        "maxItems" => count("At most", "item"),
        "minProperties" => count("At least", "key"),
        "maxProperties" => count("At most", "key"),
        "minContains" => count("At least", "such item"),
        "maxContains" => count("At most", "such item"),
        "uniqueItems" => "No item may repeat.".to_owned(),
        "deprecated" => "Deprecated.".to_owned(),
        "pattern" => format!("Must match the regular expression /{text}/."),
        "format" => format!("Format: {text}."),
        "contentEncoding" => format!("Encoding: {text}."),
        "contentMediaType" => format!("Media type: {text}."),
        "default" => format!("The default is {value}."),
        "examples" | "example" => format!("For example: {value}."),
        "const" => format!("Must be {value}."),
        "enum" => format!("Must be one of {value}."),
        "propertyNames" => format!("Each key must fit {value}."),
        "patternProperties" => format!("Where a key matches one of these patterns, its value must fit: {value}."),
        "dependentRequired" => format!("Each of these keys needs those listed for it: {value}."),
        "dependentSchemas" => format!("With each of these keys, the object must also fit: {value}."),
        "contains" => format!("Must hold an item that fits {value}."),
        "anyOf" => format!("Must fit at least one of {value}."),
        "oneOf" => format!("Must fit exactly one of {value}."),
        "not" => format!("Must not fit {value}."),
        "if" => format!("Condition: it fits {value}."),
        "then" => format!("Where the condition holds, it must fit {value}."),
        "else" => format!("Where the condition fails, it must fit {value}."),
        _ if constrains(keyword) => format!("Must also fit {}.", json!({ keyword: value })),
        _ => return None,
    })
}

/// The paths of the properties that have no description.
pub(crate) fn undescribed(schema: &Value) -> Vec<String> {
    let mut log = Log::default();
    let Ok(source) = Source::read(schema, &mut log) else { return Vec::new() };
    let mut paths = Vec::new();
    for number in 0..source.len() {
        source.begin(number, &mut log);
        find_undescribed(&source, &source.schema(number), &mut log, &mut paths);
    }
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}

fn find_undescribed(source: &Source, schema: &Value, log: &mut Log, paths: &mut Vec<String>) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        // These restate properties that are declared elsewhere.
        if matches!(keyword.as_str(), "not" | "if" | "then" | "else" | "dependentSchemas") {
            continue;
        }
        for (step, child) in children(keyword, value) {
            let before = log.enter(step);
            if matches!(step, Step::Property(_)) && !is_described(source, child) {
                paths.push(log.path.clone());
            }
            find_undescribed(source, child, log, paths);
            log.leave(before);
        }
    }
}

/// A constant needs no description, and one on a branch or a definition serves.
fn is_described(source: &Source, schema: &Value) -> bool {
    let has_text =
        |schema: &Value| schema.get("description").and_then(Value::as_str).is_some_and(|text| !text.trim().is_empty());
    let Some(keywords) = schema.as_object() else { return is_nothing(schema) };
    let mut parts = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|keyword| list(keywords, keyword));
    has_text(schema)
        || keywords.contains_key("const")
        || source.target(keywords).is_some_and(|number| has_text(&source.schema(number)))
        || parts.any(|part| part.get("const").is_none() && is_described(source, part))
}
