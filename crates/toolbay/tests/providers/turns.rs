//! Finding the calls in a turn.

use std::sync::Arc;

use serde_json::json;
use toolbay::{
    CallResult, Code,
    json::{Node, parse},
    providers::{Dialect, Provider, TurnCall},
};

use crate::{definition, object};

fn dialect(provider: Provider) -> Dialect {
    Dialect::new(provider, false, &[definition("kv.get", &Arc::new(object(json!({}))))]).unwrap()
}

fn read(provider: Provider, turn: &str) -> Vec<TurnCall> {
    dialect(provider).read_turn(turn).unwrap()
}

fn outline(calls: &[TurnCall]) -> Vec<(&str, Option<&str>, &str)> {
    calls.iter().map(|call| (&*call.name, call.call_id.as_deref(), &*call.arguments)).collect()
}

#[test]
fn each_kind_of_turn_gives_its_calls_with_their_digits() {
    let arguments = r#"{"n":9007199254740993}"#;
    let quoted = json!(arguments);
    for (provider, turn) in [
        (
            Provider::OpenaiChat,
            format!(r#"{{"tool_calls":[{{"id":"c","function":{{"name":"kv_get","arguments":{quoted}}}}}]}}"#),
        ),
        (
            Provider::OpenaiResponses,
            format!(
                r#"[{{"type":"reasoning"}},{{"type":"function_call","id":"f","call_id":"c","name":"kv_get","arguments":{quoted}}}]"#
            ),
        ),
        (
            Provider::Anthropic,
            format!(
                r#"{{"content":[{{"type":"server_tool_use"}},{{"type":"tool_use","id":"c","name":"kv_get","input":{arguments}}}]}}"#
            ),
        ),
        (
            Provider::Gemini,
            format!(
                r#"{{"parts":[{{"text":""}},{{"functionCall":{{"id":"c","name":"kv.get","args":{arguments}}}}}]}}"#
            ),
        ),
    ] {
        assert_eq!(outline(&read(provider, &turn)), [("kv.get", Some("c"), arguments)]);
    }
    assert_eq!(outline(&read(Provider::Mcp, r#"{"name":"kv.get"}"#)), [("kv.get", None, "{}")]);
}

#[test]
fn a_turn_without_calls_is_empty() {
    for (provider, turn) in [
        (Provider::OpenaiChat, r#"{"role":"assistant","content":"Hi","tool_calls":null}"#),
        (Provider::OpenaiResponses, r#"[{"type":"message"}]"#),
        (Provider::Anthropic, r#"{"role":"assistant","content":"Hi"}"#),
        (Provider::Gemini, r#"{"role":"model"}"#),
    ] {
        assert!(read(provider, turn).is_empty());
        assert_eq!(dialect(provider).answer(&[], &[] as &[CallResult]), "[]");
    }
}

#[test]
fn the_wrong_thing_is_refused_with_what_to_pass() {
    for (provider, turn, advice) in [
        (Provider::OpenaiChat, r#"{"choices":[]}"#, "choices[0]"),
        (Provider::OpenaiChat, r#"{"role":"assistant","content":[{"type":"tool_use"}]}"#, "choices[0]"),
        (Provider::OpenaiResponses, r#"{"output":[]}"#, "response.output"),
        (Provider::Anthropic, r#"{"role":"assistant","content":"","tool_calls":[]}"#, "messages.create()"),
        (Provider::Gemini, r#"{"candidates":[]}"#, "candidates[0].content"),
        (Provider::Gemini, "null", "candidates[0].content"),
        (Provider::Mcp, r#"{"params":{}}"#, "tools/call"),
    ] {
        let error = dialect(provider).read_turn(turn).unwrap_err();
        assert!(error.code == Code::InvalidArgument && error.message.contains(advice), "{error}");
    }
}

#[test]
fn a_malformed_call_loses_neither_itself_nor_the_others() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let turn = format!(
        r#"{{"content":"\ud800","\udc00":1,"tool_calls":[
            {{"id":"a"}},
            {{"id":7,"function":{{"name":"nope","arguments":{deep}}}}},
            {{"id":"c","type":"custom","custom":{{"name":"shell","input":"ls"}}}},
            {{"id":"d","function":{{"name":"kv.get","arguments":{{"k":1}}}}}}]}}"#
    );
    assert_eq!(
        outline(&read(Provider::OpenaiChat, &turn)),
        [
            ("", Some("a"), "{}"),
            ("nope", Some("7"), &*deep),
            ("shell", Some("c"), "ls"),
            ("kv.get", Some("d"), r#"{"k":1}"#)
        ]
    );
}

#[test]
fn lone_surrogates_reach_the_parser() {
    for (written, expected) in [
        (r#"{\"a\":\"é\ud83d\ude00\ud83d!\"}"#, r#"{"a":"é😀\ud83d!"}"#),
        (r#"{\"a\":\"\\udc00\"}"#, r#"{"a":"\udc00"}"#),
        (r#"{\"a\":\"\\\udc00\"}"#, r#"{"a":"\\\udc00"}"#),
    ] {
        let calls = read(
            Provider::OpenaiResponses,
            &format!(r#"[{{"type":"function_call","call_id":"c","arguments":"{written}"}}]"#),
        );
        assert_eq!(&*calls[0].arguments, expected);
        assert!(parse(expected, 9).is_err());
    }
}

#[test]
fn a_call_that_the_provider_says_was_cut_off_is_refused() {
    let refused = |provider, turn: &str| -> Vec<bool> {
        let fails =
            |call: &TurnCall| call.decoder.as_ref().is_some_and(|d| d.decode(&mut Node::Object(Vec::new())).is_err());
        read(provider, turn).iter().map(fails).collect()
    };
    let block = |id: &str| json!({ "type": "tool_use", "id": id, "name": "kv_get", "input": {} });
    let message = |reason: &str| json!({ "content": [block("a"), block("b")], "stop_reason": reason }).to_string();
    assert_eq!(refused(Provider::Anthropic, &message("max_tokens")), [false, true]);
    assert_eq!(refused(Provider::Anthropic, &message("tool_use")), [false, false]);
    assert_eq!(
        refused(
            Provider::OpenaiResponses,
            r#"[{"type":"function_call","call_id":"c","arguments":"","status":"incomplete"}]"#
        ),
        [true]
    );
    assert_eq!(
        refused(Provider::Gemini, r#"{"parts":[{"functionCall":{"name":"kv.get","willContinue":true}}]}"#),
        [true]
    );
}
