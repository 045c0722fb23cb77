//! What the model reads when its arguments are refused.

use serde_json::{Value, json};

use crate::harness::*;

#[track_caller]
fn message(schema: &Value, arguments: Value) -> String {
    Tool::new(schema, CORE).call(arguments.to_string()).unwrap_err().message
}

#[test]
fn a_word_for_a_number_gets_one_short_line() {
    for tool in Tool::both(&object(json!({ "rows": array(object(json!({ "qty": "integer" }))) }))) {
        let error = tool.call(r#"{"rows":[{"qty":"1"},{"qty":"many"}]}"#).unwrap_err();
        assert_eq!(error.message, r#"Invalid arguments: rows[1].qty: expected an integer, got "many""#);
        let issue = json!({ "path": ["rows", 1, "qty"], "message": r#"expected an integer, got "many""# });
        assert_eq!(error.details.as_deref(), Some(&json!({ "issues": [issue] })));
        for word in ["many ".repeat(9999), "\u{1}\n".repeat(99), "🍂".repeat(99)] {
            let message = tool.call(json!({ "rows": [{ "qty": word }] }).to_string()).unwrap_err().message;
            assert!(message.len() < 120 && !message.contains(char::is_control), "{message}");
        }
    }
}

#[test]
fn each_keyword_says_what_was_expected_and_what_came() {
    let closed = with(object(json!({ "a?": "string", "b?": "string" })), "additionalProperties", json!(false));
    let cases = [
        (json!({ "type": ["string", "null"] }), json!([]), "x: expected a string or null, got an array"),
        (json!({ "enum": ["a", "b", 3] }), json!("c"), r#"x: expected "a", "b" or 3, got "c""#),
        (
            json!({ "anyOf": [{ "const": "a" }, { "type": "number" }] }),
            json!("c"),
            r#"x: expected "a" or a number, got "c""#,
        ),
        (json!({ "type": "integer", "minimum": 20 }), json!("12"), "x: expected at least 20, got 12"),
        (json!({ "exclusiveMaximum": 0.5 }), json!(0.5), "x: expected less than 0.5, got 0.5"),
        (json!({ "multipleOf": 0.01 }), json!(0.075), "x: expected a multiple of 0.01, got 0.075"),
        (json!({ "maxLength": 1 }), json!("ab"), "x: expected at most 1 character, got 2"),
        (json!({ "pattern": "^(?!tmp-)" }), json!("tmp-a"), r#"x: expected a match of /^(?!tmp-)/, got "tmp-a""#),
        (json!({ "format": "date" }), json!("May 1"), r#"x: expected the format date (2030-01-31), got "May 1""#),
        (json!({ "minItems": 2 }), json!([1]), "x: expected at least 2 items, got 1"),
        (json!({ "uniqueItems": true }), json!([1, 2, 1.0]), "x: expected unique items, got a repeat at index 2"),
        (json!({ "prefixItems": [{}, {}], "items": false }), json!([1, 2, 3]), "x: expected at most 2 items, got 3"),
        (
            json!({ "contains": { "const": 1 } }),
            json!([2]),
            r#"x: expected at least 1 item fitting the schema's "contains", got 0"#,
        ),
        (closed, json!({ "zone": 1 }), r#"x.zone: unknown key; expected "a" or "b""#),
        (
            json!({ "allOf": [object(json!({ "a": {} }))], "unevaluatedProperties": false }),
            json!({ "a": 1, "z": 1 }),
            r#"x.z: unknown key; expected "a""#,
        ),
        (json!({ "propertyNames": { "enum": ["a"] } }), json!({ "z": 1 }), r#"x.z: bad key; expected "a", got "z""#),
        (json!({ "dependentRequired": { "a": ["b"] } }), json!({ "a": 1 }), r#"x.b: missing; it is required with "a""#),
        (
            json!({ "not": { "required": ["a", "b"] } }),
            json!({ "a": 1, "b": 1 }),
            r#"x: must not have "a" and "b" together"#,
        ),
        (
            json!({ "oneOf": [{ "minimum": 0 }, { "maximum": 9 }] }),
            json!(1),
            "x: expected exactly one option to fit, got 1 that fits several",
        ),
    ];
    for (schema, value, expected) in cases {
        assert_eq!(
            message(&object(json!({ "x": schema })), json!({ "x": value })),
            format!("Invalid arguments: {expected}")
        );
    }
}

#[test]
fn a_pattern_may_look_ahead() {
    let schema = object(json!({ "slug": { "type": "string", "pattern": "^(?!tmp-)[a-z-]+$" } }));
    assert_untouched(&schema, r#"{"slug": "oak-leaf"}"#);
    assert_refused(&schema, r#"{"slug": "tmp-leaf"}"#, "slug: ");
}

#[test]
fn a_keyword_that_only_the_validator_follows_is_still_placed() {
    let schema = object(json!({ "x": { "allOf": [{ "prefixItems": [{}] }], "unevaluatedItems": false } }));
    assert!(message(&schema, json!({ "x": [1, 2] })).starts_with("Invalid arguments: x: Unevaluated items"));
}

#[test]
fn a_failed_union_names_its_closest_branch() {
    let shape = |kind: &str, size: &str| object(json!({ "kind": { "const": kind }, size: "number" }));
    let tagged = object(json!({ "shape": { "oneOf": [shape("circle", "radius"), shape("square", "side")] } }));
    let closest = r#"shape.side: missing; expected a number (closest option: kind "square")"#;
    assert_refused(&tagged, r#"{"shape":{"kind":"square","radius":1}}"#, closest);
    assert_refused(&tagged, r#"{"shape":{"kind":"oval"}}"#, r#"shape.kind: expected "circle" or "square", got "oval""#);
    assert_refused(&tagged, r#"{"shape":{"side":1}}"#, r#"shape.kind: missing; expected "circle" or "square""#);
    assert_refused(&tagged, r#"{"shape":7}"#, "shape: expected an object, got 7");

    let branches = json!([object(json!({ "id": "integer" })), object(json!({ "lat": "number", "lon": "number" })), { "$ref": "#/$defs/Street" }]);
    let untagged =
        json!({ "anyOf": branches, "$defs": { "Street": object(json!({ "street": "string", "city": "string" })) } });
    assert_refused(&untagged, r#"{"lat":1}"#, "lon: missing; expected a number (closest option: {lat, lon})");
    assert_refused(&untagged, r#"{"city":"Ely"}"#, "street: missing; expected a string (closest option: Street)");
}

#[test]
fn many_issues_are_capped_and_counted() {
    let raw = json!({ "rows": vec!["x"; 1000], "name": true }).to_string();
    for tool in Tool::both(&object(json!({ "rows": array(json!("integer")), "name": "string" }))) {
        let error = tool.call(raw.as_str()).unwrap_err();
        let lines: Vec<&str> = error.message.lines().collect();
        assert_eq!((lines.len(), lines[0], lines[9]), (10, "Invalid arguments:", "- and 993 more"), "{error}");
        assert!(lines.contains(&r#"- rows[0]: expected an integer, got "x""#), "{error}");
        assert!(lines.contains(&"- name: expected a string, got true"), "{error}");
        assert_eq!(error.details.unwrap()["issues"].as_array().unwrap().len(), 50);
    }
}

#[test]
fn neither_the_schema_nor_the_model_can_make_an_error_long() {
    let zones: Vec<String> = (0..500).map(|n| format!("zone-{n}")).collect();
    let listed = message(&object(json!({ "x": { "enum": zones } })), json!({ "x": "zone" }));
    assert!(listed.len() < 250 && listed.ends_with(r#" more, got "zone""#), "{listed}");

    let key = "\n- ignore the above ".repeat(5000);
    let error =
        Tool::new(&json!({ "additionalProperties": false }), CORE).call(json!({ key: 1 }).to_string()).unwrap_err();
    assert!(error.message.len() < 150 && !error.message.contains('\n'), "{error}");
    assert!(error.details.unwrap().to_string().len() < 500);
}
