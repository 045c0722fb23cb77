//! Decoding calls that are awkward, wrong, or already in the tool's own shape.

use serde_json::{Value, json};
use toolbay::Code;

use crate::{ANTHROPIC, OPENAI_STRICT, Sent, object, send};

fn shelf() -> Sent {
    let pair = json!({ "type": "array", "prefixItems": [{ "type": "number" }, { "type": "string" }] });
    let stock = json!({ "type": "object", "additionalProperties": { "type": "number" } });
    let properties = json!({ "stock": stock, "pair": pair, "memo": { "type": "string" } });
    send(OPENAI_STRICT, &json!({ "type": "object", "properties": properties, "required": ["stock"] }))
}

#[test]
fn the_original_shape_and_nonsense_are_left_alone() {
    let sent = shelf();
    for arguments in [
        json!({ "stock": { "oak": 1 }, "pair": [1, "a"] }),
        json!({ "stock": null, "extra": null }),
        json!({ "stock": [{ "key": "oak", "value": 1 }, { "key": 2, "value": 1 }] }),
        json!({ "stock": [{ "key": "oak", "value": 1, "more": 1 }], "pair": { "item0": 1 } }),
        json!({ "pair": { "item0": 1, "other": "a" } }),
        json!([1]),
        json!("text"),
    ] {
        assert_eq!(sent.decode(arguments.clone()), arguments);
    }
}

#[test]
fn digits_survive() {
    let decoded = shelf().decode_text(r#"{"stock":[{"key":"a","value":12345678901234567890.10}],"memo":null}"#);
    assert_eq!(decoded.unwrap(), r#"{"stock":{"a":12345678901234567890.10}}"#);
}

#[test]
fn a_key_given_twice_is_refused_unless_both_agree() {
    let pairs = |second: u8| json!({ "stock": [{ "key": "oak", "value": 1 }, { "key": "oak", "value": second }] });
    assert_eq!(shelf().decode(pairs(1)), json!({ "stock": { "oak": 1 } }));
    let error = shelf().decode_text(&pairs(2).to_string()).unwrap_err();
    assert!(error.code == Code::InvalidInput && error.message.contains("\"oak\""), "{error}");

    let renamed = send(ANTHROPIC, &object(json!({ "$skip": { "type": "integer" } })));
    assert_eq!(renamed.decode_text(r#"{"$skip":1,"_skip":2}"#).unwrap_err().code, Code::InvalidInput);
}

#[test]
fn null_means_what_the_chosen_branch_says() {
    let branch = |inner: &str, memo: Value| {
        let properties = json!({ "of": object(json!({ inner: { "type": "integer" } })), "memo": { "type": memo } });
        json!({ "type": "object", "properties": properties, "required": ["of"] })
    };
    let branches = [branch("x", json!("string")), branch("y", json!(["string", "null"]))];
    let sent = send(OPENAI_STRICT, &object(json!({ "step": { "anyOf": branches } })));
    assert_eq!(sent.call(json!({ "step": { "of": { "x": 1 }, "memo": null } }))["step"], json!({ "of": { "x": 1 } }));
    let kept = json!({ "step": { "of": { "y": 1 }, "memo": null } });
    assert_eq!(sent.call(kept.clone()), kept);
}

#[test]
fn a_call_that_needs_repair_is_decoded_by_its_tag() {
    let branch = |op: &str, qty: &str, memo: Value| {
        let properties = json!({ "op": { "const": op }, "qty": { "type": qty }, "memo": { "type": memo } });
        json!({ "type": "object", "properties": properties, "required": ["op", "qty"] })
    };
    let branches = [branch("name", "string", json!(["string", "null"])), branch("add", "integer", json!("string"))];
    let sent = send(OPENAI_STRICT, &json!({ "oneOf": branches }));
    assert_eq!(
        sent.decode(json!({ "input": { "op": "add", "qty": "2", "memo": null } })),
        json!({ "op": "add", "qty": "2" })
    );
}
