//! Compiling schemas, and validating without repair.

use serde_json::{Value, json};
use toolbay::{
    Code, Error,
    schema::{Schema, Validator, describe_issues},
};

const CORE: Validator = Validator::Core { formats: true };

fn core(document: Value) -> Schema {
    Schema::new(document, CORE).unwrap()
}

#[track_caller]
fn assert_fails(error: Error, code: Code, expected: &str) {
    assert!(error.code == code && error.message.contains(expected), "{error:?}");
}

#[test]
fn a_bad_schema_says_what_is_wrong_and_where() {
    let cases = [
        (json!([]), "must be an object"),
        (json!({ "properties": { "a": { "type": "int" } } }), r#"at #/properties/a/type: "int" is not a type"#),
        (json!({ "properties": { "a": { "required": true } } }), "at #/properties/a/required"),
        (json!({ "properties": { "a": { "pattern": "(" } } }), "at #/properties/a/pattern"),
        (json!({ "properties": { "a": { "$ref": "#/$defs/Absent" } } }), "/$defs/Absent"),
        (json!({ "$ref": "urn:example:elsewhere" }), "is never fetched"),
        (json!({ "$schema": "urn:example:draft" }), "not a known draft"),
    ];
    for (document, expected) in cases {
        assert_fails(Schema::new(document, CORE).unwrap_err(), Code::InvalidDefinition, expected);
    }
}

#[test]
fn a_reference_to_a_file_is_not_read() {
    let file = concat!("file://", env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    assert_fails(Schema::new(json!({ "$ref": file }), CORE).unwrap_err(), Code::InvalidDefinition, "never fetched");
}

/// A schema whose definition `n` is `link` of a reference to definition `n + 1`.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |n: usize| json!({ "$ref": format!("#/$defs/{}", n + 1) });
    let mut definitions: Value = (0..length).map(|n| (n.to_string(), link(next(n)))).collect();
    definitions[length.to_string()] = json!({ "type": "integer" });
    json!({ "$ref": "#/$defs/0", "$defs": definitions })
}

#[test]
fn a_schema_that_expands_without_end_is_refused() {
    let cases = [
        (json!({ "$ref": "#" }), r##"$ref "#" is a cycle"##),
        (
            json!({ "items": { "$ref": "#/$defs/A" }, "$defs": { "A": { "anyOf": [{}, { "$ref": "#/$defs/A" }] } } }),
            "#/$defs/A",
        ),
        (chain(5000, |next| next), "chain limit"),
        (chain(40, |next| json!({ "allOf": [next, next] })), "expansion limit"),
        ((0..300).fold(json!({}), |inner, _| json!({ "items": inner })), "depth limit"),
        (json!({ "enum": vec![0; 500_001] }), "size limit"),
    ];
    for (document, expected) in cases {
        for validator in [CORE, Validator::Library] {
            assert_fails(Schema::new(document.clone(), validator).unwrap_err(), Code::LimitExceeded, expected);
        }
    }
}

#[test]
fn references_through_properties_may_multiply_and_run_long() {
    let schema = core(chain(2000, |next| json!({ "type": "object", "properties": { "l": next, "r": next } })));
    assert_eq!(describe_issues(&schema.check(r#"{"l":{"r":1}}"#)), "l.r: expected an object, got 1");
}

#[test]
fn check_neither_repairs_nor_fills() {
    let schema = core(json!({ "properties": { "limit": { "type": "integer", "default": 1 } }, "required": ["limit"] }));
    assert_eq!(schema.check(r#"{"limit":9007199254740993,"limt":1}"#), []);
    let issues = json!(schema.check(r#"{"limit":"1"}"#));
    assert_eq!(issues, json!([{ "path": ["limit"], "message": r#"expected an integer, got "1""# }]));
    assert_eq!(describe_issues(&schema.check("{}")), "limit: missing; expected an integer");
    assert!(describe_issues(&schema.check("{")).starts_with("not valid JSON"));
    assert!(describe_issues(&schema.check(&"[".repeat(9999))).contains("levels deep"));
}

#[test]
fn numbers_out_of_range_are_still_validated() {
    let schema = core(json!({ "items": { "type": "integer", "multipleOf": 0.5, "maximum": 9 }, "uniqueItems": true }));
    assert_eq!(describe_issues(&schema.check("[1e999]")).matches("got 1e999").count(), 1);
    assert_eq!(schema.check("[1e-99999999999999999999]").len(), 1);
}

#[test]
fn with_defaults_fills_but_does_not_repair() {
    let schema = core(json!({ "properties": { "n": { "type": "integer", "default": 1 } } }));
    assert_eq!(schema.with_defaults("{}").unwrap(), r#"{"n":1}"#);
    assert_eq!(schema.with_defaults(r#"{"n":2}"#).unwrap(), r#"{"n":2}"#);
    assert_eq!(
        describe_issues(&schema.with_defaults(r#"{"n":"2"}"#).unwrap_err()),
        r#"n: expected an integer, got "2""#
    );
}

#[test]
fn known_formats_are_asserted_in_both_drafts_unless_turned_off() {
    for draft in ["https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"] {
        for (format, good) in
            [("email", "a@example.com"), ("uuid", "123e4567-e89b-12d3-a456-426614174000"), ("duration", "P1D")]
        {
            let document = json!({ "$schema": draft, "format": format });
            assert_eq!(core(document.clone()).check(&json!(good).to_string()), []);
            assert_eq!(core(document.clone()).check(r#""no""#).len(), 1, "{document}");
            assert_eq!(Schema::new(document, Validator::Core { formats: false }).unwrap().check(r#""no""#), []);
        }
        assert_eq!(core(json!({ "$schema": draft, "format": "postcode" })).check(r#""no""#), []);
    }
}

#[test]
fn a_draft_07_tuple_needs_no_declaration() {
    let schema =
        core(json!({ "type": "array", "items": [{ "type": "string" }], "additionalItems": { "type": "integer" } }));
    assert_eq!(schema.check(r#"["a",1]"#), []);
    assert_eq!(describe_issues(&schema.check(r#"["a","b"]"#)), r#"[1]: expected an integer, got "b""#);
}

#[test]
fn extension_keywords_are_stripped_from_subschemas_only() {
    let document = |date: Value| {
        let data = json!({ "x-toolbay-revive": "date" });
        json!({ "properties": { "default": date, "x-toolbay-revive": { "anyOf": [date], "default": data } }, "$defs": { "unused": date } })
    };
    let schema =
        Schema::new(document(json!({ "type": "string", "x-toolbay-revive": "date" })), Validator::Library).unwrap();
    assert_eq!(**schema.document(), document(json!({ "type": "string" })));
}

#[test]
fn a_long_list_of_issues_is_cut_and_says_so() {
    let issues = core(json!({ "items": { "type": "null" } })).check(&json!(vec![0; 5000]).to_string());
    assert_eq!(issues.len(), 50);
    assert!(describe_issues(&issues).ends_with("\n- and at least 42 more"));
    assert!(describe_issues(&issues[..10]).ends_with("\n- [7]: expected null, got 0\n- and 2 more"));
}
