//! For random schemas: a value that fits what was exported decodes to one that fits the original.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Map, Value, json};

use crate::{GEMINI, MODES, object, send};

const KEYS: [&str; 9] = ["a", "b", "c", "key", "value", "input", "item0", "w[x]", "w_x_"];

/// A schema of structure alone, as a constraint may move into a description.
fn schema(rng: &mut StdRng, depth: usize) -> Value {
    let next = depth.saturating_sub(1);
    match rng.random_range(0..if depth == 0 { 5 } else { 16 }) {
        0 => json!({ "type": "string" }),
        1 => json!({ "type": "integer", "description": "A count" }),
        2 => json!({ "type": ["number", "null"] }),
        3 => json!({ "enum": ["up", "down"] }),
        4 => json!({ "type": "boolean" }),
        5 | 6 => fields(rng, &KEYS, next),
        7 => json!({ "type": "array", "items": schema(rng, next) }),
        8 => json!({ "type": "object", "additionalProperties": schema(rng, next) }),
        9 => {
            let rest = if rng.random_bool(0.3) { schema(rng, next) } else { false.into() };
            json!({ "type": "array", "prefixItems": [schema(rng, next), schema(rng, next)], "items": rest, "minItems": 2 })
        }
        10 => json!({ "anyOf": [schema(rng, next), schema(rng, next)] }),
        11 => json!({ "anyOf": [fields(rng, &KEYS[..2], next), fields(rng, &KEYS[..2], next)] }),
        12 => json!({ "allOf": [fields(rng, &KEYS[..3], next), fields(rng, &KEYS[3..], next)] }),
        13 => tagged(rng, next),
        14 => json!({ "$ref": "#/$defs/Shared", "description": "Shared" }),
        _ => json!({ "type": "array", "items": { "$ref": *["#", "#/$defs/Shared"].choose(rng).unwrap() } }),
    }
}

fn fields(rng: &mut StdRng, keys: &[&str], depth: usize) -> Value {
    let mut properties = Map::new();
    for _ in 0..rng.random_range(1..4) {
        properties.insert((*keys.choose(rng).unwrap()).into(), schema(rng, depth));
    }
    let required: Vec<_> = properties.keys().filter(|_| rng.random_bool(0.5)).collect();
    json!({ "type": "object", "properties": properties, "required": required })
}

/// A union that shares some properties among its branches.
fn tagged(rng: &mut StdRng, depth: usize) -> Value {
    let mut union = if rng.random_bool(0.5) { fields(rng, &KEYS[..3], depth) } else { json!({}) };
    let branch = |tag| json!({ "allOf": [object(json!({ "op": { "const": tag } })), fields(rng, &KEYS[3..], depth)] });
    union["oneOf"] = ["add", "drop"].map(branch).to_vec().into();
    union
}

fn document(rng: &mut StdRng) -> Value {
    let mut root = match rng.random_range(0..6) {
        0 => tagged(rng, 2),
        1 => json!({ "type": "object", "additionalProperties": schema(rng, 2) }),
        2 => json!({ "allOf": [{ "$ref": "#/$defs/Shared" }, fields(rng, &KEYS[3..], 2)] }),
        _ => fields(rng, &KEYS, 3),
    };
    root["$defs"] = json!({ "Shared": fields(rng, &KEYS[..3], 1) });
    root
}

/// A try at a value for the schema. `None` where it can't be made to end.
fn value(rng: &mut StdRng, schema: &Value, root: &Value, depth: usize) -> Option<Value> {
    let next = depth.checked_sub(1)?;
    let mut parts = Vec::from_iter(schema["$ref"].as_str().and_then(|pointer| root.pointer(&pointer[1..])));
    parts.extend(["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()?.choose(rng)));
    parts.extend(schema["allOf"].as_array().into_iter().flatten());
    if let Some(fixed) = schema.get("const").or_else(|| schema["enum"].as_array()?.choose(rng)) {
        return Some(fixed.clone());
    }
    let name = schema["type"].as_array().map_or(&schema["type"], |names| names.choose(rng).unwrap());
    let extra = if depth > 6 { rng.random_range(0..3) } else { 0 };
    let mut made = match name.as_str() {
        Some("string") => json!(format!("s{}", rng.random::<u32>())),
        Some("integer") => json!(rng.random_range(0..9)),
        Some("number") => json!(1.5),
        Some("boolean") => json!(rng.random::<bool>()),
        Some("array") => {
            let mut items: Vec<_> = schema["prefixItems"].as_array().into_iter().flatten().collect();
            let count = schema["minItems"].as_u64().map_or(0, |least| least as usize).saturating_sub(items.len());
            let count = if schema.get("maxItems").is_some() { count } else { count + extra };
            items.extend(std::iter::repeat_n(&schema["items"], count).filter(|item| item.is_object()));
            items.into_iter().map(|item| value(rng, item, root, next)).collect::<Option<_>>()?
        }
        Some("object") => {
            let mut members = Map::new();
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if schema["required"].as_array().is_some_and(|all| all.contains(&json!(key)))
                    || (depth > 6 && rng.random())
                {
                    members.insert(key.clone(), value(rng, property, root, next)?);
                }
            }
            for index in (0..extra).filter(|_| schema["additionalProperties"].is_object()) {
                members.insert(KEYS[index + 7].into(), value(rng, &schema["additionalProperties"], root, next)?);
            }
            members.into()
        }
        _ => Value::Null,
    };
    for part in parts {
        match (&mut made, value(rng, part, root, next)?) {
            (Value::Object(members), Value::Object(more)) => members.extend(more),
            (made, other) => *made = other,
        }
    }
    Some(made)
}

#[test]
fn a_value_that_fits_the_export_decodes_to_one_that_fits_the_original() {
    let (mut tried, mut changed, mut strict) = (0, 0, 0);
    for seed in 0..300 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let original = document(rng);
        let validator = jsonschema::validator_for(&original).unwrap();
        for mode in MODES {
            let sent = send(mode, &original);
            strict += usize::from(sent.strict);
            // Here the export says in words what its structure can't.
            let in_words = |words: &str| sent.schema.to_string().contains(words);
            if in_words("2 items.") || (mode == GEMINI && (in_words("Required.") || in_words("Has the shape"))) {
                continue;
            }
            let exported = jsonschema::validator_for(&sent.schema).unwrap();
            let values = (0..6).filter_map(|_| value(rng, &sent.schema, &sent.schema, 14));
            for arguments in values.filter(|arguments| exported.is_valid(arguments)) {
                let decoded = sent.decode(arguments.clone());
                assert!(
                    validator.is_valid(&decoded),
                    "seed {seed}, {mode:?}\n{original}\n{}\n{arguments}\n{decoded}",
                    sent.schema
                );
                tried += 1;
                changed += usize::from(decoded != arguments);
            }
        }
    }
    assert!(tried > 7000 && changed > 2000 && strict > 300, "{tried} tried, {changed} changed, {strict} strict");
}

#[test]
fn a_value_in_the_original_shape_stays_valid() {
    let mut tried = 0;
    for seed in 1000..1200 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let original = document(rng);
        let validator = jsonschema::validator_for(&original).unwrap();
        for mode in MODES {
            let sent = send(mode, &original);
            for arguments in
                (0..4).filter_map(|_| value(rng, &original, &original, 14)).filter(|v| validator.is_valid(v))
            {
                let decoded = sent.decode(arguments.clone());
                assert!(validator.is_valid(&decoded), "seed {seed}, {mode:?}\n{original}\n{arguments}\n{decoded}");
                tried += 1;
            }
        }
    }
    assert!(tried > 3000, "{tried} tried");
}
