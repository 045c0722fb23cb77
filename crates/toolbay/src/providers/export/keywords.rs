//! What the keywords of JSON Schema hold, and which values they apply to.

use serde_json::Value;

use super::{Keywords, changes::Step};
use crate::{
    providers::shape::Types,
    schema::subschemas::{Holds, holds},
};

pub(super) fn holds_schemas(keyword: &str) -> bool {
    holds(keyword).is_some()
}

/// Whether the keyword's schemas apply to the same value as their parent.
pub(super) fn applies_in_place(keyword: &str) -> bool {
    matches!(keyword, "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" | "dependentSchemas")
}

/// The one type that a keyword applies to.
pub(super) fn subject(keyword: &str) -> Option<Types> {
    Some(match keyword {
        "properties" | "required" | "additionalProperties" | "patternProperties" | "propertyNames" => Types::OBJECT,
        "unevaluatedProperties" | "minProperties" | "maxProperties" => Types::OBJECT,
        "dependentRequired" | "dependentSchemas" | "dependencies" => Types::OBJECT,
        "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "minItems" | "maxItems" => Types::ARRAY,
        "uniqueItems" | "contains" | "minContains" | "maxContains" => Types::ARRAY,
        "minLength" | "maxLength" | "pattern" => Types::STRING,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => Types::NUMBER,
        _ => return None,
    })
}

/// Whether a keyword can make a value invalid.
pub(crate) fn constrains(keyword: &str) -> bool {
    matches!(keyword, "type" | "enum" | "const" | "format" | "$ref")
        || applies_in_place(keyword)
        || subject(keyword).is_some()
}

/// Whether every value fits.
pub(super) fn is_anything(schema: &Value) -> bool {
    schema == true || schema.as_object().is_some_and(|keywords| !keywords.keys().any(|keyword| constrains(keyword)))
}

/// Whether plainly no value fits.
pub(super) fn is_nothing(schema: &Value) -> bool {
    schema == false || schema.get("not").is_some_and(is_anything)
}

/// The items of a keyword that holds a list.
pub(super) fn list<'a>(keywords: &'a Keywords, keyword: &str) -> &'a [Value] {
    keywords.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn step<'a>(keyword: &str, name: Option<&'a str>, index: Option<usize>) -> Step<'a> {
    match (keyword, name, index) {
        ("properties" | "$defs" | "definitions", Some(name), _) => Step::Property(name),
        ("prefixItems" | "items", _, Some(index)) => Step::Position(index),
        _ if applies_in_place(keyword) => Step::Same,
        _ if subject(keyword) == Some(Types::ARRAY) => Step::Items,
        _ => Step::OtherKeys,
    }
}

/// The schemas that a keyword holds.
pub(super) fn children<'a>(keyword: &str, value: &'a Value) -> Vec<(Step<'a>, &'a Value)> {
    match (holds(keyword), value) {
        (Some(Holds::Named), Value::Object(named)) => {
            named.iter().map(|(name, child)| (step(keyword, Some(name), None), child)).collect()
        }
        (Some(Holds::One | Holds::List), Value::Array(listed)) => {
            listed.iter().enumerate().map(|(index, child)| (step(keyword, None, Some(index)), child)).collect()
        }
        (Some(Holds::One | Holds::List), child) => vec![(step(keyword, None, None), child)],
        _ => Vec::new(),
    }
}

/// A copy of a keyword's value, with each schema that it holds rewritten.
pub(super) fn map_children<'a, E>(
    keyword: &str,
    value: &'a Value,
    mut rewrite: impl FnMut(Step<'a>, &'a Value) -> Result<Value, E>,
) -> Result<Value, E> {
    let mut rewritten = Vec::new();
    for (step, child) in children(keyword, value) {
        rewritten.push(rewrite(step, child)?);
    }
    Ok(match (holds(keyword), value) {
        (Some(Holds::Named), Value::Object(named)) => named.keys().cloned().zip(rewritten).collect(),
        (Some(Holds::One | Holds::List), Value::Array(_)) => rewritten.into(),
        _ => rewritten.pop().unwrap_or_else(|| value.clone()),
    })
}
