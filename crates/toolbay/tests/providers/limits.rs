//! Schemas and calls that would take for ever, or the whole stack, if they were walked naively.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use toolbay::{
    Code,
    providers::{Dialect, Provider, check},
};

use crate::{GEMINI, MODES, OPENAI_STRICT, definition, object, send, try_send};

/// Definitions that each refer to the next, ending in a string.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let to = |index: usize| json!({ "$ref": format!("#/$defs/d{index}") });
    let mut definitions: Map<_, _> = (0..length).map(|index| (format!("d{index}"), link(to(index + 1)))).collect();
    definitions.insert(format!("d{length}"), json!({ "type": "string" }));
    json!({ "type": "object", "properties": { "a": to(0) }, "$defs": definitions })
}

#[test]
fn a_reference_that_only_leads_to_itself_is_refused() {
    let back = json!({ "$ref": "#/$defs/d0" });
    for schema in
        [chain(1, |_| back.clone()), chain(3, |next| json!({ "anyOf": [next, back] })), json!({ "$ref": "#" })]
    {
        for mode in MODES {
            let error = try_send(mode, &schema).unwrap_err();
            assert!(error.code == Code::LimitExceeded && error.message.contains("without end"), "{error}");
        }
    }
}

#[test]
fn references_that_double_at_each_step_are_not_expanded() {
    let links: [fn(Value) -> Value; 3] = [
        |next| object(json!({ "left": next, "right": next })),
        |next| json!({ "anyOf": [next, next] }),
        |next| json!({ "allOf": [next, next] }),
    ];
    for link in links {
        let schema = chain(60, link);
        for mode in MODES {
            let sent = try_send(mode, &schema).unwrap();
            assert!(sent.schema.to_string().len() < 2 * schema.to_string().len());
            assert_eq!(sent.decode(json!({ "a": [1] })), json!({ "a": [1] }));
        }
    }
}

#[test]
fn a_long_chain_of_references_does_not_use_the_stack() {
    for schema in [chain(5000, |next| next), chain(5000, |next| json!({ "type": "array", "items": next }))] {
        for mode in MODES {
            assert_eq!(try_send(mode, &schema).unwrap().schema["$defs"].as_object().unwrap().len(), 5001);
        }
    }
}

#[test]
fn unions_that_multiply_go_without_strict_mode_or_are_refused() {
    let either = |n: usize| json!({ "anyOf": (["a", "b"].map(|key| object(json!({ format!("{key}{n}"): { "type": "string" } })))) });
    let schema = object(json!({ "all": { "allOf": (0..40).map(either).collect::<Vec<_>>() } }));
    send(OPENAI_STRICT, &schema).assert_warns("all", "32 times its size");
    let error = try_send(GEMINI, &schema).unwrap_err();
    assert!(error.code == Code::LimitExceeded && error.message.contains("32 times its size"), "{error}");
}

#[test]
fn nesting_is_limited() {
    let nested =
        |levels: usize| (0..levels).fold(json!({ "type": "string" }), |inner, _| object(json!({ "a": inner })));
    for mode in MODES {
        assert!(try_send(mode, &nested(100)).is_ok());
        for levels in [101, 200] {
            assert!(try_send(mode, &nested(levels)).unwrap_err().message.contains("100 levels"));
        }
    }
}

#[test]
fn branches_that_differ_only_at_the_bottom_are_told_apart() {
    let branch = |key: &str| json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/N" }, key: { "type": "string" } } });
    let mut schema = object(json!({ "top": { "$ref": "#/$defs/N" } }));
    schema["$defs"] = json!({ "N": { "anyOf": [branch("a"), branch("b"), branch("c")] } });
    let sent = send(OPENAI_STRICT, &schema);
    let nested =
        |levels: usize| format!(r#"{{"top":{}null{}}}"#, r#"{"next":"#.repeat(levels), r#","c":null}"#.repeat(levels));
    assert_eq!(
        sent.decode_text(&nested(240)).unwrap(),
        format!(r#"{{"top":{}{{}}{}}}"#, r#"{"next":"#.repeat(239), "}".repeat(239))
    );
    assert_eq!(sent.decode_text(&nested(495)).unwrap_err().code, Code::LimitExceeded);
}

#[test]
fn a_large_record_is_decoded() {
    let sent = send(OPENAI_STRICT, &json!({ "type": "object", "additionalProperties": { "type": "integer" } }));
    let pairs: Vec<_> = (0..100_000).map(|index| format!(r#"{{"key":"k{index}","value":{index}}}"#)).collect();
    let decoded = sent.decode_text(&format!(r#"{{"input":[{}]}}"#, pairs.join(","))).unwrap();
    assert!(decoded.starts_with(r#"{"k0":0,"#) && decoded.ends_with(r#""k99999":99999}"#));
}

#[test]
fn too_many_tools_are_a_warning_and_a_refusal_in_a_check() {
    let schema = Arc::new(object(json!({ "a": { "type": "string" } })));
    let names: Vec<_> = (0..10_000).map(|index| format!("{}.{index}", "x".repeat(70))).collect();
    let tools: Vec<_> = names.iter().map(|name| definition(name, &schema)).collect();
    let dialect = Dialect::new(Provider::OpenaiChat, true, &tools).unwrap();
    assert_eq!(dialect.tools().as_array().unwrap().len(), 10_000);
    assert!(
        dialect.warnings().last().is_some_and(|warning| warning.tool.is_empty() && warning.message.contains("128"))
    );
    assert!(
        check(Provider::OpenaiChat, false, &tools[..128]).ok && !check(Provider::OpenaiChat, false, &tools[..129]).ok
    );
    assert!(check(Provider::Gemini, false, &tools[..513]).refused[0].contains("512"));
}
