//! What each provider refuses, written apart from the exporter so that it can check it.

use serde_json::Value;
use toolbay::providers::Provider;

use crate::{ANTHROPIC_STRICT, GEMINI, Mode, OPENAI_STRICT};

const COMMON: &str =
    "$schema $id $defs $ref type title description properties required additionalProperties items anyOf";

pub fn check(mode: Mode, schema: &Value) -> Result<(), String> {
    jsonschema::validator_for(schema).map_err(|error| format!("not a schema: {error}"))?;
    let combines = ["anyOf", "oneOf", "allOf", "enum", "$ref"].iter().any(|keyword| schema.get(keyword).is_some());
    if schema["type"] != "object" || (combines && mode.0 != Provider::Mcp) {
        return Err("the root is not a plain object".into());
    }
    if (mode == ANTHROPIC_STRICT || mode == GEMINI) && has_cycle(schema, schema, mode == GEMINI, &mut vec!["#"]) {
        return Err("a forbidden cycle".into());
    }
    walk(mode, schema)
}

fn below(schema: &Value) -> Vec<&Value> {
    let named = ["properties", "$defs"].into_iter().filter_map(|keyword| schema[keyword].as_object());
    let listed = ["anyOf", "oneOf", "allOf", "prefixItems"].into_iter().filter_map(|k| schema[k].as_array());
    let single = ["items", "additionalProperties"].into_iter().map(|keyword| &schema[keyword]);
    named.flat_map(|map| map.values()).chain(listed.flatten()).chain(single.filter(|s| s.is_object())).collect()
}

fn walk(mode: Mode, schema: &Value) -> Result<(), String> {
    let rule = |holds: bool, what: &str| if holds { Ok(()) } else { Err(format!("{what} in {schema}")) };
    let has = |keyword: &str| schema.get(keyword).is_some();
    let is =
        |name: &str| schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()));
    let keywords = || schema.as_object().into_iter().flat_map(|map| map.keys());
    let names: Vec<_> = schema["properties"].as_object().into_iter().flat_map(|map| map.keys()).collect();
    let pattern = schema["pattern"].as_str().unwrap_or_default();

    let own = match mode {
        OPENAI_STRICT => {
            "enum const pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems"
        }
        ANTHROPIC_STRICT => "enum const pattern format default minItems",
        GEMINI => "enum oneOf prefixItems pattern format default minimum maximum minItems maxItems minLength maxLength",
        _ => "",
    };
    let is_known = |keyword: &String| COMMON.split(' ').chain(own.split(' ')).any(|known| known == keyword);
    rule(own.is_empty() || keywords().all(is_known), "an unknown keyword")?;
    rule(!schema["items"].is_array(), "a draft-07 tuple")?;
    if mode == OPENAI_STRICT || mode == GEMINI {
        rule(!has("$ref") || keywords().count() == 1, "a keyword beside $ref")?;
    }
    if mode.0 == Provider::OpenaiResponses {
        rule(!has("propertyNames") && !pattern.contains("(?!") && !pattern.contains("(?="), "a refused keyword")?;
        rule(!is("array") || has("items"), "an array without items")?;
    }
    if mode.0 == Provider::Anthropic {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        rule(names.iter().all(|name| (1..=64).contains(&name.len()) && name.chars().all(is_allowed)), "a bad key")?;
    }
    if mode.1 {
        rule(["type", "anyOf", "$ref"].into_iter().filter(|keyword| has(keyword)).count() == 1, "not one type")?;
        rule(!is("object") || schema["additionalProperties"] == false, "an open object")?;
        rule(!is("array") || schema["items"].is_object(), "no schema for items")?;
    }
    if mode == OPENAI_STRICT && is("object") {
        let required = schema["required"].as_array().ok_or("no required")?;
        rule(
            required.len() == names.len() && required.iter().all(|r| names.iter().any(|n| r == *n)),
            "an optional key",
        )?;
    }
    if mode == ANTHROPIC_STRICT {
        rule(schema["minItems"].as_u64().is_none_or(|least| least <= 1), "minItems above 1")?;
    }
    below(schema).into_iter().try_for_each(|child| walk(mode, child))
}

fn has_cycle<'a>(schema: &'a Value, root: &'a Value, only_required: bool, open: &mut Vec<&'a str>) -> bool {
    if let Some(pointer) = schema["$ref"].as_str() {
        if open.contains(&pointer) {
            return true;
        }
        open.push(pointer);
        let found = has_cycle(root.pointer(&pointer[1..]).unwrap(), root, only_required, open);
        open.pop();
        return found;
    }
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let optional = schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| !is_required(name));
    let skipped: Vec<_> = optional.filter(|_| only_required).map(|(_, child)| child).collect();
    let definitions: Vec<_> = schema["$defs"].as_object().into_iter().flat_map(|map| map.values()).collect();
    let among = |all: &[&Value], child: &Value| all.iter().any(|other| std::ptr::eq(*other, child));
    below(schema).into_iter().filter(|child| !among(&skipped, child)).any(|child| match among(&definitions, child) {
        true => open.len() == 1 && has_cycle(child, root, only_required, &mut vec!["", ""]),
        false => has_cycle(child, root, only_required, open),
    })
}
