//! Defaults, which only the core fills in.

use serde_json::{Value, json};
use toolbay::schema::Validator;

use crate::harness::*;

#[track_caller]
fn filled(schema: &Value, raw: &str) -> Value {
    parse(&Tool::new(schema, CORE).call(raw).unwrap().json)
}

fn three() -> Value {
    json!({ "type": "integer", "default": 3 })
}

#[test]
fn an_absent_key_gets_its_default() {
    let schema = object(json!({ "copies?": three() }));
    for raw in ["", "{}", r#"{"copies": null}"#] {
        assert_eq!(filled(&schema, raw), json!({ "copies": 3 }));
    }
    assert_untouched(&schema, r#"{ "copies": 0 }"#);
    assert_eq!(filled(&object(json!({ "copies": three() })), "{}"), json!({ "copies": 3 }));
    assert_eq!(&*Tool::new(&schema, Validator::Library).call("{}").unwrap().json, "{}");

    let mut strict = Tool::new(&schema, CORE);
    strict.repair = false;
    let arguments = strict.call("{}").unwrap();
    assert_eq!((&*arguments.json, arguments.repairs.len()), (r#"{"copies":3}"#, 0));
}

#[test]
fn defaults_are_found_through_references_items_and_other_defaults() {
    let row = object(json!({ "n?": { "$ref": "#/$defs/Three" } }));
    let schema =
        object(json!({ "rows": array(row.clone()), "page?": with(row.clone(), "default", json!({})), "other?": row }));
    let schema = with(schema, "$defs", json!({ "Three": three() }));
    assert_eq!(
        filled(&schema, r#"{"rows":[{},{"n":1}]}"#),
        json!({ "rows": [{ "n": 3 }, { "n": 1 }], "page": { "n": 3 } })
    );
}

#[test]
fn only_the_branch_that_fits_gives_defaults() {
    let branch = |kind: &str, key: &str| object(json!({ "kind": { "const": kind, "default": kind }, key: three() }));
    let schema = json!({ "oneOf": [branch("a", "x?"), branch("b", "y?")] });
    assert_eq!(filled(&schema, r#"{"kind":"b"}"#), json!({ "kind": "b", "y": 3 }));
    assert_refused(&schema, "{}", r#"kind: missing; expected "a" or "b""#);
}

#[test]
fn a_default_never_makes_valid_arguments_invalid() {
    let unfit = object(json!({ "note?": { "type": "string", "default": null }, "n?": three() }));
    assert_eq!(filled(&unfit, "{}"), json!({ "n": 3 }));
    assert_eq!(filled(&with(unfit, "maxProperties", json!(1)), r#"{"note":"a"}"#), json!({ "note": "a" }));
}

#[test]
fn a_default_that_holds_itself_is_filled_in_once() {
    let schema = object(json!({ "next?": { "$ref": "#", "default": {} } }));
    assert_eq!(filled(&schema, "{}"), json!({ "next": {} }));
}

#[test]
fn a_default_does_not_hide_a_misspelling() {
    let schema = object(json!({ "copies?": three() }));
    assert_refused(&schema, r#"{"copes":1}"#, "did you mean");
    assert_refused(&with(schema, "additionalProperties", json!(false)), r#"{"copes":1}"#, "did you mean");
}

#[test]
fn a_required_key_gets_its_default_inside_a_nullable_object() {
    let schema = json!({ "anyOf": [object(json!({ "copies": three() })), { "type": "null" }] });
    assert_eq!(filled(&schema, "{}"), json!({ "copies": 3 }));
}
