//! Finding the value in the text.

use serde_json::{Value, json};

use crate::harness::*;

fn shelf() -> Value {
    object(json!({ "shelf": "string" }))
}

#[test]
fn blank_text_and_null_mean_no_arguments() {
    let nothing = object(json!({}));
    for raw in ["", " \n\t", "\u{feff}"] {
        assert_repaired(&nothing, raw, json!({}), &["blank_text"]);
    }
    assert_repaired(&nothing, "null", json!({}), &["null_arguments"]);
    assert_refused(&shelf(), "", "shelf: missing; expected a string");
    assert_refused(&shelf(), "null", "shelf: missing");
    assert_untouched(&json!({ "type": ["object", "null"] }), "null");
}

#[test]
fn wrappers_come_off() {
    let cases: [(&str, &[&str]); 11] = [
        (r#""{\"shelf\": \"north\"}""#, &["double_encoding"]),
        (r#""\"{\\\"shelf\\\":\\\"north\\\"}\"""#, &["double_encoding", "double_encoding"]),
        ("```json\n{\"shelf\":\"north\"}\n```", &["code_fence"]),
        ("\n```JSON\r\n{\"shelf\":\"north\"}\r\n```\n", &["code_fence"]),
        ("```{\"shelf\":\"north\"}```", &["code_fence"]),
        ("````\n{\"shelf\":\"north\"}\n````", &["code_fence"]),
        (r#""```json\n{\"shelf\":\"north\"}\n```""#, &["double_encoding", "code_fence"]),
        (r#"{"shelf":"north"}{"shelf": "north"}"#, &["repeated_object"]),
        (r#"{"shelf":"north"} {"shelf":"n\u006frth"} {"shelf":"north"}"#, &["repeated_object"]),
        (r#"{"shelf":"north"}}"#, &["extra_brace"]),
        ("```json\n{\"shelf\":\"north\"}\n}\n```", &["code_fence", "extra_brace"]),
    ];
    for (raw, kinds) in cases {
        assert_repaired(&shelf(), raw, json!({ "shelf": "north" }), kinds);
    }
}

#[test]
fn a_fence_inside_a_string_is_data() {
    assert_untouched(&shelf(), r#"{"shelf":"```js\nx\n```"}"#);
    assert_repaired(&shelf(), "```\n{\"shelf\":\"```\"}\n```", json!({ "shelf": "```" }), &["code_fence"]);
}

#[test]
fn raw_control_characters_stand_for_themselves() {
    let raw = "{\"shelf\":\"one\r\n\ttwo\nthree\u{1}\"}";
    assert_repaired(&shelf(), raw, json!({ "shelf": "one\r\n\ttwo\nthree\u{1}" }), &["control_characters"]);
}

#[test]
fn a_byte_order_mark_is_dropped_even_with_repair_off() {
    for mut tool in Tool::both(&shelf()) {
        tool.repair = false;
        let arguments = tool.call("\u{feff}{\"shelf\":\"a\"}").unwrap();
        assert_eq!((&*arguments.json, arguments.repairs.len()), (r#"{"shelf":"a"}"#, 0));
    }
}

#[test]
fn cut_off_text_is_refused() {
    for raw in [
        r#"{"shelf":"The first half of a sent"#,
        r#"{"tags":["oak","elm","#,
        r#"{"shelf":"north""#,
        r#"{"shelf":"a","dry":tr"#,
        r#"{"shelf":"a\ud83c"#,
        r#"{"shelf":"north"}{"shelf":"no"#,
        r#""{\"shelf\":\"north\"""#,
        "```json\n{\"shelf\":\"north\"}",
        "```json\n{\"shelf\":\"north\"\n```",
    ] {
        assert_refused(&shelf(), raw, "truncated");
    }
}

#[test]
fn text_with_several_readings_is_refused() {
    assert_refused(&shelf(), r#""north""#, r#"expected an object, got "north""#);
    assert_refused(&shelf(), r#"[{"shelf":"north"}]"#, "expected an object, got an array");
    for raw in [
        r#"{"shelf":"north"}{"shelf":"south"}"#,
        r#"{}{"shelf":"south"}"#,
        r#"{"shelf":"a","n":9007199254740992}{"shelf":"a","n":9007199254740993}"#,
    ] {
        assert_refused(&shelf(), raw, "several different JSON objects");
    }
    for raw in [
        r#"{"shelf":"north"}}}"#,
        r#"{"shelf":"north"},"row":2}"#,
        r#"{"shelf":"north"} Done!"#,
        r#"{"shelf":"north",}"#,
        r#"{'shelf':'north'}"#,
        r#"{"shelf":"C:\dir"}"#,
        r#"{"shelf":"a","n":NaN}"#,
        r#"{"shelf":"a","n":012}"#,
        "Here: ```json\n{\"shelf\":\"north\"}\n```",
        "```json\n{\"shelf\":\"north\"}\n``` or not",
    ] {
        assert_refused(&shelf(), raw, "not valid JSON");
    }
}

#[test]
fn half_a_character_is_refused_and_a_pair_is_one() {
    for raw in
        [r#"{"shelf":"leaf \ud83c"}"#, r#"{"shelf":"\udf42"}"#, r#"{"shelf":"\ud83c\u0041"}"#, r#"{"\ud83cx":1}"#]
    {
        assert_refused(&shelf(), raw, "surrogate");
    }
    assert_untouched(&shelf(), r#"{"shelf":"\\ud83c"}"#);
    assert_untouched(&object(json!({ "icon": { "type": "string", "maxLength": 1 } })), r#"{"icon":"\ud83c\udf42"}"#);
}
