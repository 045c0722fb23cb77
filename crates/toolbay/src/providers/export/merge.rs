//! Writes a schema that is made of several (`allOf`, or `$ref` or a union beside other keywords) as one.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Keywords,
    changes::{Log, Refusal},
    descriptions::describe,
    keywords::{constrains, is_anything, is_nothing, list},
    source::Source,
};
use crate::providers::shape::Types;

#[derive(Default)]
pub(super) struct Merged {
    /// Without `$ref`, `allOf`, `anyOf` or `oneOf`.
    pub keywords: Keywords,
    /// The branches of each union that the value must also fit.
    pub unions: Vec<Vec<Value>>,
    /// Whether a definition was copied in.
    pub has_inlined: bool,
}

/// Whether a schema combines others in a way that a lone `$ref` or a lone union doesn't.
pub(super) fn is_composite(keywords: &Keywords) -> bool {
    let combines = ["$ref", "anyOf", "oneOf"].iter().any(|keyword| keywords.contains_key(*keyword));
    keywords.contains_key("allOf") || (combines && keywords.keys().filter(|keyword| constrains(keyword)).count() > 1)
}

/// `None` if no value can fit. Two rules that can't become one leave the second in the description.
pub(super) fn merge(schema: &Value, source: &mut Source, log: &mut Log) -> Result<Option<Merged>, Refusal> {
    source.spend(schema, log)?;
    let (mut merged, mut leftovers) = (Merged::default(), Vec::new());
    let (mut parts, mut inlined) = (vec![schema.clone()], HashSet::new());
    while let Some(part) = parts.pop() {
        if is_nothing(&part) {
            return Ok(None);
        }
        let Value::Object(part) = part else { continue };
        if let Some(number) = source.target(&part).filter(|number| inlined.insert(*number)) {
            let definition = source.schema(number);
            source.spend(&definition, log)?;
            parts.push(Value::clone(&definition));
            merged.has_inlined = true;
        }
        for (keyword, value) in part {
            match (keyword.as_str(), value) {
                ("$ref", _) => {}
                ("allOf", Value::Array(members)) => parts.extend(members.into_iter().rev()),
                ("anyOf" | "oneOf", Value::Array(branches)) if branches.len() == 1 => parts.extend(branches),
                ("anyOf" | "oneOf", Value::Array(branches)) if branches.iter().any(has_structure) => {
                    merged.unions.push(branches);
                }
                ("anyOf" | "oneOf", rules) => leftovers.push((keyword, rules)),
                (_, value) => match merged.keywords.get_mut(&keyword) {
                    Some(kept) if *kept == value || !constrains(&keyword) => {}
                    Some(_) if keyword == "const" => return Ok(None),
                    Some(kept) => leftovers.extend(combine(&keyword, kept, value).map(|value| (keyword, value))),
                    None => drop(merged.keywords.insert(keyword, value)),
                },
            }
        }
    }
    let keywords = &mut merged.keywords;
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        let mut seen = HashSet::new();
        required.retain(|name| seen.insert(name.clone()));
    }
    if let Some(constant) = keywords.get("const")
        && keywords.contains_key("enum")
    {
        if !list(keywords, "enum").contains(constant) {
            return Ok(None);
        }
        keywords.shift_remove("enum");
    }
    for (keyword, value) in leftovers {
        describe(keywords, &keyword, &value, log);
    }
    let is_empty = |keyword: &&str| keywords.get(*keyword).and_then(Value::as_array).is_some_and(Vec::is_empty);
    Ok((!["type", "enum"].iter().any(is_empty)).then_some(merged))
}

/// A branch such as `{ required: ["a"] }` only adds a rule to the schema around it.
fn has_structure(branch: &Value) -> bool {
    let structural = ["type", "properties", "items", "prefixItems", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"];
    structural.iter().any(|keyword| branch.get(keyword).is_some())
}

/// Narrows `kept` by another value of the same keyword, or gives that value back.
fn combine(keyword: &str, kept: &mut Value, other: Value) -> Option<Value> {
    match (keyword, &mut *kept, other) {
        ("type", _, other) => *kept = (Types::named(kept) & Types::named(&other)).keyword(),
        ("properties", Value::Object(kept), Value::Object(other)) => {
            for (name, schema) in other {
                both(kept.entry(name).or_insert(true.into()), schema);
            }
        }
        ("items" | "additionalProperties" | "unevaluatedProperties" | "propertyNames", _, other) => both(kept, other),
        ("required", Value::Array(kept), Value::Array(other)) => kept.extend(other),
        ("enum", Value::Array(kept), Value::Array(other)) => {
            let allowed: HashSet<Value> = other.into_iter().collect();
            kept.retain(|choice| allowed.contains(choice));
        }
        (_, Value::Number(bound), Value::Number(other)) if keyword != "multipleOf" => {
            let is_lower = keyword.starts_with("min") || keyword == "exclusiveMinimum";
            if (other.as_f64() > bound.as_f64()) == is_lower {
                *bound = other;
            }
        }
        (_, _, other) => return Some(other),
    }
    None
}

/// Makes `kept` the schema of the values that fit both. They are merged when the walk gets to them.
fn both(kept: &mut Value, other: Value) {
    if kept == true || other == false {
        *kept = other;
    } else if kept != false && *kept != other && !is_anything(&other) {
        let is_bare = kept.as_object().is_some_and(|keywords| keywords.len() == 1);
        match kept.get_mut("allOf").and_then(Value::as_array_mut).filter(|_| is_bare) {
            Some(members) => members.push(other),
            None => *kept = json!({ "allOf": [kept.take(), other] }),
        }
    }
}
