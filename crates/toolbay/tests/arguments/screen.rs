//! What is refused although a validator would pass it.

use serde_json::json;

use crate::harness::*;

#[test]
fn an_integer_that_javascript_would_round_is_refused() {
    let schema = object(json!({ "ticket": "number" }));
    for digits in ["9007199254740993", "-9007199254740993", "9007199254740993.0", "9.007199254740993e15", "1e999"] {
        assert_refused(&schema, &format!(r#"{{"ticket":{digits}}}"#), "ticket: expected a number within");
        assert_refused(&schema, &format!(r#"{{"ticket":"{digits}"}}"#), "ticket: expected a number within");
    }
    assert_refused(&json!({}), r#"{"a":[1,{"b":12345678901234567891}]}"#, "a[1].b: ");
    assert_refused(&object(json!({ "ids": array(json!("integer")) })), r#"{"ids":"[9007199254740993]"}"#, "ids[0]: ");
    for digits in [
        "9007199254740991",
        "9007199254740992",
        "18446744073709551616",
        "1234567890123456800",
        "1e21",
        "6.02214076e23",
        "0.1234567890123456789012",
    ] {
        assert_untouched(&schema, &format!(r#"{{"ticket":{digits}}}"#));
    }
    let ids = object(json!({ "at": "integer", "ticket": "integer" }));
    assert_untouched(&ids, r#"{"at":1700000000123,"ticket":9007199254740991}"#);
    assert_refused(&ids, r#"{"at":1,"ticket":9007199254740993}"#, "ticket");
}

#[test]
fn a_key_with_two_values_is_refused() {
    assert_refused(&json!({}), r#"{"to":"a","t\u006f":"b"}"#, "to: this key is repeated");
    assert_refused(&json!({}), r#"{"rows":[{},{"n":1,"n":2}]}"#, "rows[1].n: this key is repeated");
    assert_refused(&object(json!({ "o": "object" })), r#"{"o":"{\"n\":1,\"n\":2}"}"#, "o.n: this key is repeated");
    let many: String = (0..100).map(|n| format!(r#""k{n}":0,"#)).collect();
    assert_refused(&json!({}), &format!(r#"{{{many}"k7":1}}"#), "k7: this key is repeated");
    for tool in Tool::both(&json!({ "maxProperties": 1 })) {
        let arguments = tool.call(r#"{"a":{"x":1,"y":2},"a":{"y":2.0,"x":1}}"#).unwrap();
        assert_eq!((&*arguments.json, arguments.repairs.len()), (r#"{"a":{"x":1,"y":2}}"#, 0));
    }
}

#[test]
fn a_near_miss_of_an_absent_key_names_the_right_one() {
    for (meant, written) in [
        ("limit", "limt"),
        ("limit", "limits"),
        ("limit", "lmiit"),
        ("limit", "limet"),
        ("userId", "userID"),
        ("userId", "user_id"),
        ("dry_run", "DryRun"),
        ("id", "ID"),
        ("ids", "id"),
        ("größe", "größ"),
    ] {
        let schema = object(json!({ format!("{meant}?"): "integer" }));
        assert_refused(
            &schema,
            &json!({ written: 1 }).to_string(),
            &format!("{written}: unknown key; did you mean \"{meant}\"?"),
        );
        assert_refused(&schema, &json!({ written: 1, meant: 1 }).to_string(), "unknown key; expected");
    }
}

#[test]
fn different_words_are_not_near_misses() {
    for (declared, written) in [
        ("x", "y"),
        ("id", "in"),
        ("to", "top"),
        ("min", "max"),
        ("date", "data"),
        ("line1", "line2"),
        ("pointX", "pointY"),
    ] {
        let schema = object(json!({ format!("{declared}?"): "integer" }));
        assert_refused(&schema, &json!({ written: 1 }).to_string(), &format!("unknown key; expected \"{declared}\""));
    }
}

#[test]
fn near_misses_are_found_at_any_depth_and_with_repair_off() {
    let page = object(json!({ "limit?": "integer" }));
    let schema =
        object(json!({ "pages": array(json!({ "anyOf": [{ "$ref": "#/$defs/Page" }, { "type": "null" }] })) }));
    let schema = with(schema, "$defs", json!({ "Page": page }));
    assert_refused(&schema, r#"{"pages":[null,{"limt":1}]}"#, "pages[1].limt: unknown key");
    assert_refused(&schema, r#"{"pages":"[{\"limt\":1}]"}"#, "pages[0].limt: unknown key");
    assert_refused(&page, r#"{"limit":null,"limt":1}"#, "did you mean");
    for mut tool in Tool::both(&page) {
        tool.repair = false;
        assert!(tool.call(r#"{"limt":1}"#).unwrap_err().message.contains("did you mean"));
    }
}

#[test]
fn a_key_that_the_schema_provides_for_is_no_near_miss() {
    let page = object(json!({ "limit?": "integer" }));
    let other = object(json!({ "limits?": "integer" }));
    let nest = |inner| object(json!({ "page": inner }));
    for schema in [
        with(page.clone(), "additionalProperties", json!(true)),
        with(page.clone(), "additionalProperties", json!({})),
        with(page.clone(), "patternProperties", json!({ "s$": {} })),
        with(page.clone(), "oneOf", json!([other])),
        json!({ "allOf": [page, other] }),
        json!({ "anyOf": [page, other] }),
    ] {
        assert_untouched(&schema, r#"{"limits":1}"#);
    }
    assert_untouched(&json!({ "allOf": [nest(&page), nest(&other)] }), r#"{"page":{"limits":1}}"#);
}

#[test]
fn a_misspelt_required_key_is_one_issue() {
    let schema = with(object(json!({ "limit": "integer" })), "additionalProperties", json!(false));
    for tool in Tool::both(&schema) {
        let message = tool.call(r#"{"limt":1}"#).unwrap_err().message;
        assert_eq!(message, r#"Invalid arguments: limt: unknown key; did you mean "limit"?"#);
    }
}
