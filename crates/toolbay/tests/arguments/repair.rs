//! Repairs that the schema guides.

use serde_json::{Value, json};
use toolbay::{
    Result, Text,
    arguments::{Decode, Rules, Step, prepare},
    json::Node,
};

use crate::harness::*;

fn field(schema: Value) -> Value {
    object(json!({ "x": schema }))
}

#[test]
fn exact_numerals_and_the_two_words_convert() {
    assert_repaired(
        &object(json!({ "copies": "integer", "offset": "number", "code": "string" })),
        r#"{"copies": "12", "offset": "-0.25", "code": "0042"}"#,
        json!({ "copies": 12, "offset": -0.25, "code": "0042" }),
        &["copies string_to_number", "offset string_to_number"],
    );
    let flag = object(json!({ "dryRun": "boolean" }));
    assert_repaired(&flag, r#"{"dryRun": "false"}"#, json!({ "dryRun": false }), &["dryRun string_to_boolean"]);
    for word in [r#""yes""#, r#""True ""#, r#""1""#, "1", r#""""#] {
        assert_refused(&flag, &format!(r#"{{"dryRun":{word}}}"#), &format!("dryRun: expected a boolean, got {word}"));
    }
    for text in ["2.5", "", " 12", "12 ", "+12", "012", "0x10", "1,000", "12px", "true", "1.0000000000000000001"] {
        let raw = json!({ "copies": text }).to_string();
        assert_refused(
            &object(json!({ "copies": "integer" })),
            &raw,
            &format!("copies: expected an integer, got {text:?}"),
        );
    }
}

#[test]
fn a_number_keeps_its_own_digits_as_a_string() {
    for digits in ["1234567890123456789", "1.50", "-0", "1e999"] {
        let raw = format!(r#"{{"x":{digits}}}"#);
        assert_repaired(&field(json!("string")), &raw, json!({ "x": digits }), &["x number_to_string"]);
    }
    assert_refused(&field(json!("string")), r#"{"x":true}"#, "x: expected a string, got true");
}

#[test]
fn a_wrong_number_does_not_get_in_as_a_string() {
    let schema = field(json!({ "anyOf": [{ "type": "integer", "minimum": 10 }, { "type": "string" }] }));
    assert_refused(&schema, r#"{"x":5}"#, "got 5");
    assert_refused(&schema, r#"{"x":2.5}"#, "x: expected an integer or a string, got 2.5");
}

#[test]
fn listed_values_convert_too() {
    assert_repaired(&field(json!({ "enum": [1, 2] })), r#"{"x":"2"}"#, json!({ "x": 2 }), &["x string_to_number"]);
    assert_repaired(&field(json!({ "enum": ["1", "2"] })), r#"{"x":2}"#, json!({ "x": "2" }), &["x number_to_string"]);
    assert_repaired(&field(json!({ "enum": ["all", 1] })), r#"{"x":"1"}"#, json!({ "x": 1 }), &["x string_to_number"]);
    assert_refused(&field(json!({ "enum": [1, 2] })), r#"{"x":"3"}"#, r#"x: expected 1 or 2, got "3""#);
}

#[test]
fn json_text_becomes_the_array_or_object_that_is_wanted() {
    let tags = object(json!({ "tags": array(json!("string")) }));
    assert_repaired(
        &tags,
        r#"{"tags": "[\"oak\", \"elm\"]"}"#,
        json!({ "tags": ["oak", "elm"] }),
        &["tags string_to_array"],
    );
    for text in ["oak, elm", "oak elm", "", "null", "[\"oak\",", "[\"oak\"] [\"elm\"]", "{}"] {
        assert_refused(&tags, &json!({ "tags": text }).to_string(), "tags: expected an array");
    }
    let size = object(json!({ "w": "integer", "h": "integer" }));
    let sized = with(object(json!({ "size": { "$ref": "#/$defs/Size" } })), "$defs", json!({ "Size": size }));
    let expected = json!({ "size": { "w": 3, "h": 4 } });
    assert_repaired(&sized, r#"{"size": "{\"w\": 3, \"h\": 4}"}"#, expected.clone(), &["size string_to_object"]);
    let kinds = ["size string_to_object", "size.w string_to_number"];
    assert_repaired(&sized, r#"{"size": "{\"w\": \"3\", \"h\": 4}"}"#, expected, &kinds);
    assert_refused(&sized, r#"{"size": "{\"w\": 3}"}"#, "size.h: missing");
    assert_untouched(&object(json!({ "body": "string" })), r#"{"body": "{\"w\": 3}"}"#);
}

#[test]
fn null_stands_for_an_optional_key_that_is_absent() {
    let schema = object(json!({ "shelf": "string", "order?": { "type": "string", "enum": ["up", "down"] } }));
    assert_repaired(
        &schema,
        r#"{"shelf": "north", "order": null}"#,
        json!({ "shelf": "north" }),
        &["order null_to_absent"],
    );
    assert_refused(&schema, r#"{"shelf": null}"#, "shelf: expected a string, got null");
    assert_refused(
        &schema,
        r#"{"shelf":"a","order":""}"#,
        r#"order: expected "up" or "down", got ""; it can be left out"#,
    );
    assert_untouched(&object(json!({ "suffix?": "string" })), r#"{"suffix": ""}"#);
    assert_refused(&field(array(json!("string"))), r#"{"x":["a",null]}"#, "x[1]: expected a string, got null");

    let nullable = object(json!({ "n": "integer", "note?": { "type": ["string", "null"] } }));
    assert_repaired(&nullable, r#"{"n":"1","note":null}"#, json!({ "n": 1, "note": null }), &["n string_to_number"]);
}

#[test]
fn booleans_and_null_convert_in_any_case() {
    assert_repaired(&field(json!("boolean")), r#"{"x":"FALSE"}"#, json!({ "x": false }), &["x string_to_boolean"]);
    let or_null = |schema: Value| field(json!({ "anyOf": [schema, { "type": "null" }] }));
    for schema in [json!({ "type": "integer" }), array(json!("string")), json!({ "enum": ["up"] })] {
        for raw in [r#"{"x":"null"}"#, r#"{"x":"None"}"#] {
            assert_repaired(&or_null(schema.clone()), raw, json!({ "x": null }), &["x string_to_null"]);
            assert_refused(&field(schema.clone()), raw, "x: expected");
        }
        assert_repaired(&object(json!({ "x?": schema })), r#"{"x":"null"}"#, json!({}), &["x null_to_absent"]);
    }
    assert_untouched(&or_null(json!({ "type": "string" })), r#"{"x":"null"}"#);
    assert_refused(&object(json!({ "x?": { "enum": ["up"] } })), r#"{"x":"None"}"#, "x: expected");
    assert_refused(&or_null(json!({ "enum": ["none"] })), r#"{"x":"None"}"#, "x: expected");
    assert_refused(&field(json!({ "enum": ["none", null] })), r#"{"x":"None"}"#, "x: expected");
}

#[test]
fn a_listed_value_in_another_case_is_that_value_if_no_other_is() {
    let consts =
        |words: &[&str]| json!({ "anyOf": words.iter().map(|word| json!({ "const": word })).collect::<Value>() });
    for schema in [json!({ "enum": ["Été", "kB", "Kb"] }), consts(&["Été", "kB", "Kb"])] {
        assert_repaired(&field(schema.clone()), r#"{"x":"ÉTÉ"}"#, json!({ "x": "Été" }), &["x enum_case"]);
        assert_refused(&field(schema), r#"{"x":"kb"}"#, r#"got "kb""#);
    }
    let step = |op: &str, key: &str| object(json!({ "op": { "const": op }, key: "integer" }));
    let steps = json!({ "oneOf": [step("add", "n"), step("m", "milli"), step("M", "mega")] });
    assert_repaired(&steps, r#"{"op":"Add","n":1}"#, json!({ "op": "add", "n": 1 }), &["op enum_case"]);
    assert_refused(&steps, r#"{"op":"m","mega":1}"#, "milli: missing");
}

#[test]
fn one_item_becomes_an_array() {
    let row = object(json!({ "n?": "integer" }));
    let cases: [(Value, Value, Value, &[&str]); 7] = [
        (json!("string"), json!("src/*.rs"), json!("src/*.rs"), &[]),
        (json!("boolean"), json!(true), json!(true), &[]),
        (json!("integer"), json!("7"), json!(7), &["x string_to_number"]),
        (json!({ "enum": ["a, b"] }), json!("A, B"), json!("a, b"), &["x enum_case"]),
        (row.clone(), json!({ "n": "7" }), json!({ "n": 7 }), &["x.n string_to_number"]),
        (row.clone(), json!("{'n': 7}"), json!({ "n": 7 }), &["x string_to_object"]),
        (json!({}), json!(7), json!(7), &[]),
    ];
    for (items, sent, item, kinds) in cases {
        for schema in [array(items.clone()), json!({ "anyOf": [{ "type": "null" }, array(items)] })] {
            let kinds = [kinds, &["x item_to_array"]].concat();
            assert_repaired(&field(schema), &json!({ "x": sent }).to_string(), json!({ "x": [item] }), &kinds);
        }
    }
    let numbers = || array(json!("integer"));
    for (schema, sent) in [
        (array(row.clone()), json!({})),
        (array(row), json!({ "item": [{ "n": 1 }] })),
        (numbers(), json!("oak")),
        (array(numbers()), json!([1, 2])),
        (array(numbers()), json!(1)),
        (with(numbers(), "minItems", json!(2)), json!(1)),
        (json!({ "type": "array", "prefixItems": [{}, {}] }), json!(1)),
        (json!({ "anyOf": [{ "const": "all" }, array(json!("string"))] }), json!("al")),
    ] {
        assert_refused(&field(schema), &json!({ "x": sent }).to_string(), "an array, got");
    }
    let either = field(json!({ "anyOf": [numbers(), { "type": "integer" }] }));
    assert_repaired(&either, r#"{"x":"7"}"#, json!({ "x": 7 }), &["x string_to_number"]);
}

#[test]
fn repair_reaches_every_kind_of_place() {
    let int = json!({ "type": "integer" });
    let places = [
        (array(object(json!({ "n": int }))), r#"[{"n":1},{"n":"7"}]"#, "x[1].n"),
        (json!({ "additionalProperties": int }), r#"{"a b":"7"}"#, r#"x["a b"]"#),
        (json!({ "patternProperties": { "^n": int } }), r#"{"n1":"7","s":"8"}"#, "x.n1"),
        (json!({ "prefixItems": [{ "type": "string" }, int] }), r#"["8","7"]"#, "x[1]"),
        (json!({ "allOf": [object(json!({ "n": int })), object(json!({ "n": "number" }))] }), r#"{"n":"7"}"#, "x.n"),
        (json!({ "anyOf": [{ "type": "null" }, array(int.clone())] }), r#"["7"]"#, "x[0]"),
        (json!({ "oneOf": [{ "const": "auto" }, int] }), r#""7""#, "x"),
        (json!({ "if": { "required": ["a"] }, "then": object(json!({ "n": int })) }), r#"{"a":1,"n":"7"}"#, "x.n"),
        (json!({ "dependentSchemas": { "a": object(json!({ "n": int })) } }), r#"{"a":1,"n":"7"}"#, "x.n"),
        (json!({ "$ref": "#seven", "$defs": { "a": { "$anchor": "seven", "type": "integer" } } }), r#""7""#, "x"),
        (json!({ "$id": "urn:own", "$ref": "#/$defs/a%20b", "$defs": { "a b": int } }), r#""7""#, "x"),
    ];
    for (schema, value, path) in places {
        let expected = json!({ "x": parse(&value.replace("\"7\"", "7")) });
        assert_repaired(
            &field(schema),
            &format!(r#"{{"x":{value}}}"#),
            expected,
            &[&format!("{path} string_to_number")],
        );
    }
    let tree = object(json!({ "n": "integer", "kids?": array(json!({ "$ref": "#" })) }));
    let kinds = ["kids string_to_array", "kids[0].n string_to_number", "kids[0].kids null_to_absent"];
    let raw = r#"{"n":1,"kids":"[{\"n\":\"2\",\"kids\":null}]"}"#;
    assert_repaired(&tree, raw, json!({ "n": 1, "kids": [{ "n": 2 }] }), &kinds);
}

#[test]
fn a_union_is_repaired_only_if_its_branches_agree() {
    let by_tag = json!({ "oneOf": [
        object(json!({ "kind": { "const": 1 }, "id": "integer" })),
        object(json!({ "kind": { "const": 2 }, "id": "string" })),
    ] });
    assert_repaired(&by_tag, r#"{"kind":"2","id":"5"}"#, json!({ "kind": 2, "id": "5" }), &["kind string_to_number"]);
    assert_repaired(&by_tag, r#"{"kind":1,"id":"5"}"#, json!({ "kind": 1, "id": 5 }), &["id string_to_number"]);

    let pair = |kind: &str| object(json!({ "a": kind, "b": kind }));
    assert_refused(&json!({ "anyOf": [pair("integer"), pair("string")] }), r#"{"a":"1","b":2}"#, "closest option");
    let agreeing = json!({ "anyOf": [pair("integer"), pair("number")] });
    assert_repaired(&agreeing, r#"{"a":"1","b":2}"#, json!({ "a": 1, "b": 2 }), &["a string_to_number"]);

    let either = object(json!({ "n": "integer", "id": { "type": ["integer", "string"] } }));
    assert_repaired(&either, r#"{"n":"1","id":"2"}"#, json!({ "n": 1, "id": "2" }), &["n string_to_number"]);
}

#[test]
fn one_repair_can_reveal_the_next() {
    let schema = with(object(json!({ "on": "boolean" })), "if", object(json!({ "on": { "const": true } })));
    let tool = Tool::new(&with(schema, "then", object(json!({ "n": "integer" }))), CORE);
    assert_eq!(&*tool.call(r#"{"on":"true","n":"2"}"#).unwrap().json, r#"{"on":true,"n":2}"#);
}

#[test]
fn keys_that_javascript_treats_specially_stay_data() {
    let schema = object(json!({ "counts": { "type": "object", "additionalProperties": { "type": "integer" } } }));
    assert_untouched(&schema, r#"{"counts":{"__proto__":2,"constructor":5}}"#);
    let expected = parse(r#"{"counts":{"__proto__":2}}"#);
    assert_repaired(&schema, r#"{"counts":{"__proto__":"2"}}"#, expected, &["counts.__proto__ string_to_number"]);
}

struct Rename;

impl Decode for Rename {
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()> {
        if let Node::Object(members) = arguments {
            members.iter_mut().filter(|(key, _)| key == "a_b").for_each(|(key, _)| *key = "a.b".into());
        }
        Ok(())
    }
}

#[test]
fn a_decoder_runs_first_and_is_no_repair() {
    let tool = Tool::new(&object(json!({ "a.b": "integer" })), CORE);
    let call =
        |raw: &Text, repair| prepare(&tool.schema, raw, &Rules { repair, decoder: Some(&Rename), ..tool.rules() });
    let Step::Accepted(decoded) = call(&r#"{"a_b":1}"#.into(), false) else { panic!("refused") };
    assert_eq!((&*decoded.json, decoded.repairs.len()), (r#"{"a.b":1}"#, 0));
    let Step::Accepted(repaired) = call(&r#""{\"a_b\":\"1\"}""#.into(), true) else { panic!("refused") };
    assert_eq!(&*repaired.json, r#"{"a.b":1}"#);
    let plain = Text::from(r#"{ "a.b": 1 }"#);
    assert!(matches!(call(&plain, true), Step::Accepted(same) if same.json.is(&plain)));
    let clash = call(&r#"{"a.b":1,"a_b":2}"#.into(), true);
    assert!(matches!(clash, Step::Refused(error) if error.message.contains("repeated")));
}
