//! Laws that hold for any schema, checked against `serde_json` and the `jsonschema` crate on its own trees.

use serde_json::{Value, json};
use toolbay::{Text, json as tree, schema::Validator};

use crate::{generated::Generator, harness::*};

const SEEDS: u64 = 1000;

/// The schema with every object that lists properties closed, but for those that only test a value.
fn closed(schema: &Value) -> Value {
    match schema {
        Value::Array(schemas) => schemas.iter().map(closed).collect(),
        Value::Object(keywords) => {
            let close =
                |key: &str, inner: &Value| if matches!(key, "if" | "not") { inner.clone() } else { closed(inner) };
            let copy = keywords.iter().map(|(key, inner)| (key.clone(), close(key, inner))).collect();
            if keywords.contains_key("properties") { with(copy, "additionalProperties", json!(false)) } else { copy }
        }
        other => other.clone(),
    }
}

#[test]
fn an_undeclared_key_is_dropped_or_refused_at_any_depth() {
    let (mut dropped, mut refused) = (0, 0);
    for seed in 0..SEEDS {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(false);
        let (extra, mut widened) = (json!((seed % 2 == 0).then_some(true)), value.clone());
        let Some(listed) = generator.add_key(&schema, &schema, &mut widened, &extra) else { continue };
        let raw = generator.stringify(&widened, 1).to_string();
        for tool in Tool::both(&schema) {
            assert_eq!(tool.schema.check(&widened.to_string()), [], "seed {seed}");
            match tool.call(raw.as_str()) {
                Ok(arguments) => {
                    assert!(extra.is_null() || listed == 0, "seed {seed}");
                    assert_eq!(parse(&arguments.json), value, "seed {seed}");
                    assert!(arguments.repairs.iter().any(|repair| repair.path.ends_with("dryRun")), "seed {seed}");
                    dropped += 1;
                }
                Err(error) => {
                    assert!(!extra.is_null() && error.message.contains("dryRun: unknown key"), "seed {seed}: {error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(dropped > 300 && refused > 300, "{dropped} and {refused}");
}

#[test]
fn a_library_that_accepts_anything_gets_only_declared_keys_and_types() {
    /// What is left of a schema without all that a library is trusted to check.
    fn types_and_keys(schema: &Value) -> Value {
        match schema {
            Value::Array(schemas) => schemas.iter().map(types_and_keys).collect(),
            Value::Object(keywords) if keywords.contains_key("enum") => json!({ "type": "string" }),
            Value::Object(keywords) => keywords
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "required" | "minimum" | "maxLength"))
                .map(|(key, inner)| (key.clone(), types_and_keys(inner)))
                .collect(),
            other if other == "integer" => json!("number"),
            other => other.clone(),
        }
    }
    let mut repaired = 0;
    for seed in 0..SEEDS * 3 {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(false);
        let damaged = generator.damage(&value);
        let raw = generator.stringify(&damaged, 1).to_string();
        if let Ok(arguments) = Tool::new(&schema, Validator::Library).call_with(raw, |_| Vec::new()) {
            assert!(jsonschema::is_valid(&closed(&types_and_keys(&schema)), &parse(&arguments.json)), "seed {seed}");
            repaired += usize::from(!arguments.repairs.is_empty());
        }
    }
    assert!(repaired > 300, "{repaired}");
}

#[test]
fn valid_input_is_never_changed() {
    let mut checked = 0;
    for seed in 0..SEEDS {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(true);
        for value in [generator.damage(&value), generator.stringify(&value, 2), value] {
            if jsonschema::is_valid(&closed(&schema), &value) && jsonschema::is_valid(&schema, &value) {
                assert_untouched(&schema, &format!("{value:#}"));
                checked += 1;
            }
        }
    }
    assert!(checked > SEEDS, "{checked}");
}

#[test]
fn repaired_input_is_valid_and_the_rest_is_explained() {
    let (mut repaired, mut refused) = (0, 0);
    for seed in 0..SEEDS * 3 {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(true);
        let damaged = generator.damage(&value);
        let damaged = generator.stringify(&damaged, 1);
        let tool = Tool::new(&schema, CORE);
        assert_eq!(
            tool.schema.check(&damaged.to_string()).is_empty(),
            jsonschema::is_valid(&schema, &damaged),
            "seed {seed}"
        );
        match tool.call(damaged.to_string()) {
            Ok(arguments) => {
                let value = parse(&arguments.json);
                assert!(jsonschema::is_valid(&schema, &value), "seed {seed}");
                assert_eq!(arguments.repairs.is_empty(), value == damaged, "seed {seed}");
                repaired += usize::from(value != damaged);
            }
            Err(error) => {
                let is_ours = |line: &str| {
                    ["expected", "missing", "unknown key", "rules out", "more", "JSON", "repeated"]
                        .iter()
                        .any(|word| line.contains(word))
                };
                assert!(
                    error.message.lines().filter(|line| *line != "Invalid arguments:").all(is_ours),
                    "seed {seed}: {error}"
                );
                refused += 1;
            }
        }
    }
    assert!(repaired > 300 && refused > 300, "{repaired} and {refused}");
}

#[test]
fn without_unions_stringified_values_come_back() {
    for seed in 0..SEEDS {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(false);
        let garbled = generator.stringify(&value, 3).to_string();
        for tool in Tool::both(&schema) {
            let arguments = tool.call(garbled.as_str()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert_eq!(parse(&arguments.json), value, "seed {seed}");
        }
    }
}

#[test]
fn literals_wrappers_and_tokens_leave_the_value_as_it_was() {
    for seed in 0..SEEDS {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(false);
        let literal = generator.literal(&value);
        for raw in [format!("{{}}{literal}<|call|>"), format!("{{'shelf.add': {literal}}}"), literal] {
            for tool in Tool::both(&schema) {
                match tool.call(raw.as_str()) {
                    Ok(arguments) => assert_eq!(parse(&arguments.json), value, "seed {seed}: {raw}"),
                    // The wrapper may stand for a property such as `input`.
                    Err(error) => assert!(error.message.contains(r#"["shelf.add"]: unknown"#), "seed {seed}: {error}"),
                }
            }
        }
    }
}

#[test]
fn no_cut_off_prefix_is_accepted_whatever_is_around_it() {
    let tools = Tool::both(&object(json!({ "x?": array(json!({})) })));
    for seed in 0..SEEDS / 25 {
        let mut generator = Generator::new(seed);
        let value = json!({ "x": [generator.case(true).1] });
        let (whole, list) = (generator.literal(&value), generator.literal(&value["x"]));
        let cuts = |text: &str| text.char_indices().skip(1).map(|(end, _)| text[..end].to_owned()).collect::<Vec<_>>();
        let around = |cut: String| {
            [format!("{{}}{cut}"), format!("{cut}</tool_call>"), json!({ "input": cut }).to_string(), cut]
        };
        let in_string = cuts(&list).into_iter().map(|cut| json!({ "x": cut }).to_string());
        for raw in cuts(&whole).into_iter().flat_map(around).chain(in_string) {
            assert!(tools.iter().all(|tool| tool.call(raw.as_str()).is_err()), "{raw}");
        }
    }
}

#[test]
fn no_cut_off_prefix_is_accepted() {
    let tools = Tool::both(&json!({ "type": "object" }));
    for seed in 0..SEEDS / 5 {
        let (_, value) = Generator::new(seed).case(true);
        let plain = value.to_string();
        let encoded = Value::from(plain.as_str()).to_string();
        for whole in [format!("```json\n{value:#}\n```"), plain.replace("\\n", "\n"), encoded, plain] {
            for (end, _) in whole.char_indices().skip(1) {
                for tool in &tools {
                    assert!(tool.call(&whole[..end]).is_err(), "{}", &whole[..end]);
                }
            }
        }
    }
}

#[test]
fn any_text_is_answered_and_parsed_as_serde_does() {
    let pieces = [
        "{", "}", "[", "]", "\"", "\\", ",", ":", "\\u", "\\ud83c", "\\udf42", "é", "\n", "\0", "-", ".", "e", "0",
        "null", "```", " ", "'", "(", "None", "<|", "</s>", "｜",
    ];
    for seed in 0..SEEDS {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(true);
        let tool = Tool::new(&schema, CORE);
        let mut characters: Vec<char> = value.to_string().chars().collect();
        for _ in 0..6 {
            let start = generator.below(characters.len() + 1);
            let end = (start + generator.below(2)).min(characters.len());
            characters.splice(start..end, pieces[generator.below(pieces.len())].chars());
            let text = Text::from(String::from_iter(&characters));
            let ours = tree::parse(&text, 100).ok().map(|node| node.to_json());
            match serde_json::from_str::<Value>(&text) {
                Err(error) if error.to_string().contains("out of range") => {}
                theirs => assert_eq!(ours.as_deref().map(parse), theirs.ok(), "{text}"),
            }
            if let Ok(arguments) = tool.call(text.clone()) {
                assert!(jsonschema::is_valid(&schema, &parse(&arguments.json)), "{text}");
            }
        }
    }
}
