//! Keys that hide what a call means: a wrapper, a model's markup, and the wrong depth.

use serde_json::{Value, json};

use crate::harness::*;

fn search() -> Value {
    object(json!({ "query?": "string", "page?": object(json!({ "limit?": "integer" })) }))
}

/// A schema as an app's, as one that forbids other keys, and as a server's.
fn tools(schema: &Value) -> Vec<Tool> {
    let mut tools = Vec::from(Tool::both(schema));
    tools.extend(Tool::both(&with(schema.clone(), "additionalProperties", json!(false))));
    tools.push(Tool::new(&with(schema.clone(), "x-toolbay-pass-undeclared", json!(true)), CORE));
    tools
}

#[track_caller]
fn assert_all_repair(schema: &Value, sent: &Value, expected: &Value, kinds: &[&str]) {
    for mut tool in tools(schema) {
        let arguments = tool.call(sent.to_string()).unwrap_or_else(|error| panic!("{sent}: {error}"));
        assert_eq!(parse(&arguments.json), *expected, "{sent}");
        assert_eq!(repairs(&arguments), kinds, "{sent}");
        tool.repair = false;
        assert!(!tool.call(sent.to_string()).is_ok_and(|arguments| arguments.undeclared.is_empty()), "{sent}");
    }
}

#[track_caller]
fn assert_all_refuse(schema: &Value, sent: &Value, expected: &str) {
    for tool in tools(schema) {
        let error = tool.call(sent.to_string()).expect_err(&sent.to_string());
        assert!(error.message.contains(expected), "{sent}: {error}");
    }
}

#[test]
fn a_wrapper_comes_off() {
    let oak = json!({ "query": "oak" });
    for sent in [
        json!({ "arguments": oak }),
        json!({ "Parameters": oak.to_string() }),
        json!({ "kwargs": "{'query': 'oak'}" }),
        json!({ "shelf.add": oak }),
        json!({ "functions.shelf_add": oak }),
        json!({ "type": "object", "properties": oak }),
        json!({ "type": "function", "name": "shelf.add", "parameters": oak }),
    ] {
        assert_all_repair(&search(), &sent, &oak, &["wrapper"]);
    }
    assert_all_repair(&search(), &json!({ "input": {} }), &json!({}), &["wrapper"]);
    let twice = json!({ "function": { "name": "shelf.add", "arguments": { "query": 7 } } });
    assert_all_repair(&search(), &twice, &json!({ "query": "7" }), &["wrapper", "wrapper", "query number_to_string"]);
}

#[test]
fn a_key_that_may_mean_something_else_is_no_wrapper() {
    let oak = json!({ "query": "oak" });
    for sent in [
        json!({ "shelf.remove": oak }),
        json!({ "name": "shelf.remove", "arguments": oak }),
        json!({ "arguments": oak, "query": "elm" }),
        json!({ "arguments": oak.to_string(), "page": {} }),
    ] {
        assert_all_refuse(&search(), &sent, "the keys in it belong one level up");
    }
    assert_all_refuse(&search(), &json!({ "input": { "querry": "oak" } }), r#"did you mean "query"?"#);
    assert_all_refuse(&search(), &json!({ "input": r#"{"query":"oak","query":"elm"}"# }), "repeated");
    assert_all_refuse(&search(), &json!({ "input": r#"{"query":"oa"# }), "input: unknown key");

    let nested = object(json!({ "query?": "string", "params?": search() }));
    assert_untouched(&nested, r#"{"params":{"query":"oak"}}"#);
    assert_all_refuse(&nested, &json!({ "parameters": oak }), "parameters: unknown key");
    let named = object(json!({ "name?": "string", "query?": "string" }));
    assert_all_refuse(&named, &json!({ "name": "shelf.add", "input": oak }), "input: unknown key");
}

#[test]
fn an_open_object_is_repaired_only_if_it_lacks_a_required_key() {
    let open = |key: &str| with(object(json!({ key: "string" })), "additionalProperties", json!(true));
    for (raw, kind) in
        [(r#"{"input":{"query":"oak"}}"#, "wrapper"), (r#"{"query</arg_key>":"oak"}"#, "query markup_in_key")]
    {
        assert_untouched(&open("query?"), raw);
        assert_repaired(&open("query"), raw, json!({ "query": "oak" }), &[kind]);
    }
}

#[test]
fn markup_comes_off_a_declared_key() {
    for key in [
        "query</arg_key>",
        "<arg_key>query</arg_key>\n<arg_value>",
        "query<arg_key",
        "<parameter=query>",
        "</parameter>\n<parameter name=\"query",
        "<|\"|>query<|\"|>",
        "\"query\"",
    ] {
        assert_all_repair(&search(), &json!({ key: "oak" }), &json!({ "query": "oak" }), &["query markup_in_key"]);
    }
    let sent = json!({ "<arg_key>page": { "<arg_key>limit": "5" } });
    let kinds = ["page markup_in_key", "page.limit string_to_number", "page.limit markup_in_key"];
    for tool in tools(&search()) {
        let arguments = tool.call(sent.to_string()).unwrap();
        assert_eq!(parse(&arguments.json), json!({ "page": { "limit": 5 } }));
        assert!(kinds.iter().all(|kind| repairs(&arguments).iter().any(|made| made == kind)));
    }
    let step = |op: &str| object(json!({ "op": { "const": op } }));
    let steps = json!({ "oneOf": [step("add"), step("drop")] });
    assert_repaired(&steps, r#"{"op</arg_key>":"add"}"#, json!({ "op": "add" }), &["op markup_in_key"]);
    let id = object(json!({ "id": "string" }));
    let kinds = ["id markup_in_key", "id number_to_string"];
    assert_repaired(&id, r#"{"<arg_key>id":9007199254740993}"#, json!({ "id": "9007199254740993" }), &kinds);
}

#[test]
fn markup_that_may_hold_more_is_refused() {
    for key in
        ["query</arg_key><arg_key>page", "query</arg_key><arg_value>oak", "page<parameter=query>", "sort</arg_key>"]
    {
        assert_all_refuse(&search(), &json!({ key: "elm" }), "unknown key");
        assert_all_refuse(&search(), &json!({ key: null }), "unknown key");
    }
    assert_all_refuse(&search(), &json!({ "query": "oak", "<arg_key>query": "elm" }), "query: this key is repeated");
    assert_refused(&search(), r#"{"query>":"oak"}"#, "unknown key");
    assert_untouched(&object(json!({ "a</b>": "integer", "a?": "integer" })), r#"{"a</b>":1}"#);
}

#[test]
fn a_key_at_the_wrong_depth_is_told_its_place() {
    assert_all_refuse(&search(), &json!({ "limit": 5 }), "it belongs at page.limit");
    assert_all_refuse(&search(), &json!({ "input": { "limit": 5 } }), "it belongs at page.limit");
    assert_all_refuse(&search(), &json!({ "page": { "query": "oak" } }), "it belongs at query");
    assert_all_refuse(&search(), &json!({ "page.limit": 5 }), "write a path as nested objects");
    for tool in tools(&search()) {
        assert_eq!(tool.call(r#"{"limit":5}"#).unwrap_err().message.lines().count(), 1);
    }
}
