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
fn literals_of_python_and_javascript_are_read() {
    let cases: [(&str, Value, &[&str]); 7] = [
        (r#"{'a': 'it\'s "so"', 'b': "it's"}"#, json!({ "a": "it's \"so\"", "b": "it's" }), &["python_literal"]),
        (r"{'a': '\x1b\u00e9\U0001f342\\\n'}", json!({ "a": "\u{1b}é🍂\\\n" }), &["python_literal"]),
        (r#"{"a": [True, False, None, "None"]}"#, json!({ "a": [true, false, null, "None"] }), &["python_literal"]),
        (r#"{"a": [(), (1,), (1, 2)]}"#, json!({ "a": [[], [1], [1, 2]] }), &["python_literal"]),
        (r#"{$a_1: "b: c", größe: {7: 1}}"#, json!({ "$a_1": "b: c", "größe": { "7": 1 } }), &["unquoted_key"]),
        ("{\"a\": [1, \",]\" , ],\r\n}", json!({ "a": [1, ",]"] }), &["trailing_comma"]),
        ("{a: 'b',}", json!({ "a": "b" }), &["python_literal", "unquoted_key", "trailing_comma"]),
    ];
    for (raw, expected, kinds) in cases {
        assert_repaired(&json!({ "type": "object" }), raw, expected, kinds);
    }
    assert_refused(&shelf(), "{shelf: 'north', 'shelf': 'south'}", "repeated");
}

#[test]
fn an_empty_object_first_and_stray_tokens_are_dropped() {
    let north = || json!({ "shelf": "north" });
    assert_repaired(&shelf(), "{} { }\n{\"shelf\":\"north\"}", north(), &["empty_object"]);
    for token in [
        "<|call|>",
        "\t<|im_end|><|endoftext|>\n",
        "</function>",
        "<｜tool▁call▁end｜>",
        "<tool_call|>",
        "[/TOOL_CALLS]",
    ] {
        assert_repaired(&shelf(), &format!("{}{token}", north()), north(), &["stray_token"]);
    }
    assert_repaired(&shelf(), &format!("<tool_call>\n{}\n</tool_call>", north()), north(), &["stray_token"]);
    assert_repaired(&shelf(), &format!("{}\n```</s>", north()), north(), &["stray_token", "code_fence"]);
    assert_untouched(&shelf(), " {\"shelf\":\"<|call|>\"}\n");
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
        r#"{}{"shelf":"no"#,
        r#"{"shelf":"north"</tool_call>"#,
        "{'shelf': 'no",
        "{'shelf': 'north', dry: Tr",
        "{shelf",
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
        r#"{}{"shelf":"north"}{"shelf":"south"}"#,
        r#"{"shelf":"south"}{}"#,
        r#"{"shelf":"a","n":9007199254740992}{"shelf":"a","n":9007199254740993}"#,
    ] {
        assert_refused(&shelf(), raw, "several different JSON objects");
    }
    for raw in [
        r#"{"shelf":"north"}}}"#,
        r#"{"shelf":"north"},"row":2}"#,
        r#"{"shelf":"north"} Done!"#,
        r#"{"shelf":"north"}<dry_run>"#,
        r#"{"shelf":"north"}<|call|> or south"#,
        r#"{"shelf":"north"}<|call|>{"shelf":"south"}"#,
        r#"{"shelf":"north"}<|ca"#,
        "<|call|>",
        r#"{"shelf":"north",,}"#,
        r#"{"shelf":[,]}"#,
        "{,}",
        "{shelf: north}",
        "{top shelf: 'north'}",
        "{top.shelf: 'north'}",
        "{010: 'north'}",
        "{'shelf': 'the king's'}",
        "{'shelf': 'north' 'south'}",
        r"{'shelf': 'a\/b'}",
        "{'shelf': ('north')}",
        "{'shelf': {'north'}}",
        "{'shelf': Nonesuch}",
        r#"{"shelf":"C:\x64"}"#,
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
