//! Laws that hold for any schema, checked against `serde_json` and the `jsonschema` crate on its own trees.

use serde_json::{Value, json};
use toolbay::{Text, json as tree};

use crate::{generated::Generator, harness::*};

const SEEDS: u64 = 1000;

#[test]
fn valid_input_is_never_changed() {
    let mut checked = 0;
    for seed in 0..SEEDS {
        let mut generator = Generator::new(seed);
        let (schema, value) = generator.case(true);
        for value in [generator.damage(&value), generator.stringify(&value, 2), value] {
            if jsonschema::is_valid(&schema, &value) {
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
                    ["expected", "missing", "unknown key", "rules out", "more", "JSON"]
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
        "null", "```", " ",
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
