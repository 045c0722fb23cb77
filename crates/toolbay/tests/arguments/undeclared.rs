//! In a tool's arguments, an object that lists properties is closed.

use serde_json::{Value, json};

use crate::harness::*;

fn purge() -> Value {
    object(json!({ "table": "string", "before?": "string" }))
}

#[test]
fn an_undeclared_key_is_refused_with_the_keys_that_there_are() {
    let expected = r#"unknown key; expected "table" or "before""#;
    assert_refused(&purge(), r#"{"table":"logs","dryRun":true}"#, &format!("dryRun: {expected}"));
    assert_refused(&purge(), r#"{"table":"logs","older_than":"2020"}"#, &format!("older_than: {expected}"));
    let jobs = object(json!({ "jobs": array(json!({ "anyOf": [{ "$ref": "#/$defs/Job" }, { "type": "null" }] })) }));
    let jobs = with(jobs, "$defs", json!({ "Job": purge() }));
    assert_refused(&jobs, r#"{"jobs":[null,{"table":"a","dryRun":true}]}"#, &format!("jobs[1].dryRun: {expected}"));
    assert_refused(&jobs, r#"{"jobs":"[{\"table\":\"a\",\"dryRun\":0}]"}"#, &format!("jobs[0].dryRun: {expected}"));
}

#[test]
fn it_is_told_along_with_other_faults() {
    for tool in Tool::both(&purge()) {
        let message = tool.call(r#"{"dryRun":true}"#).unwrap_err().message;
        assert!(message.contains("- dryRun: unknown key") && message.contains("- table: missing"), "{message}");
        assert_eq!(message.lines().count(), 3, "{message}");
    }
}

#[test]
fn a_key_that_can_mean_nothing_is_dropped() {
    let raw = r#"{"table":7,"dryRun":null}"#;
    assert_repaired(&purge(), raw, json!({ "table": "7" }), &["table number_to_string", "dryRun null_to_absent"]);
    assert_repaired(&purge(), r#"{"table":"a","befor":null}"#, json!({ "table": "a" }), &["befor null_to_absent"]);
    assert_repaired(&object(json!({})), r#"{"reason":"asked"}"#, json!({}), &["reason undeclared_key"]);

    let nullable = object(json!({ "assignee?": { "type": ["string", "null"] } }));
    assert_refused(&nullable, r#"{"asignee":null}"#, r#"did you mean "assignee"?"#);
    let optional = json!({ "anyOf": [object(json!({})), object(json!({ "n": "integer" }))] });
    assert_refused(&optional, r#"{"n":"many"}"#, "n: ");
    assert_refused(&with(purge(), "additionalProperties", json!(false)), r#"{"table":"a","z":null}"#, "z");
}

#[test]
fn every_subschema_that_applies_declares_keys() {
    let (a, b) = (object(json!({ "a?": "integer" })), object(json!({ "b?": "integer" })));
    for schema in [
        json!({ "allOf": [a, b] }),
        json!({ "anyOf": [a, b] }),
        with(with(a.clone(), "$ref", json!("#/$defs/B")), "$defs", json!({ "B": b })),
        with(a.clone(), "required", json!(["b"])),
        with(a.clone(), "patternProperties", json!({ "^b": {} })),
        with(a.clone(), "oneOf", json!([{ "required": ["b"] }, { "required": ["c"] }])),
        with(a.clone(), "dependentRequired", json!({ "a": ["b"] })),
        with(a.clone(), "dependentSchemas", json!({ "a": b })),
        with(with(a.clone(), "if", json!({ "required": ["a"] })), "then", b.clone()),
        with(with(a.clone(), "if", object(json!({ "b": { "const": 9 } }))), "then", json!({ "required": ["a"] })),
    ] {
        assert_untouched(&schema, r#"{"a":1,"b":2}"#);
        assert_refused(&schema, r#"{"a":1,"b":2,"zone":3}"#, r#"zone: unknown key; expected ""#);
    }
    let nest = |inner: &Value| object(json!({ "x": inner }));
    assert_untouched(&json!({ "allOf": [nest(&a), nest(&b)] }), r#"{"x":{"a":1,"b":2}}"#);
}

#[test]
fn a_subschema_that_does_not_apply_declares_none() {
    let shape = |kind: &str, size: &str| object(json!({ "kind": { "const": kind }, size: "number" }));
    let tagged = json!({ "oneOf": [shape("circle", "radius"), shape("square", "side")] });
    assert_refused(
        &tagged,
        r#"{"kind":"circle","radius":1,"side":2}"#,
        r#"side: unknown key; expected "kind" or "radius""#,
    );
    let conditional = with(object(json!({ "on": "boolean" })), "if", object(json!({ "on": { "const": true } })));
    let conditional = with(conditional, "then", object(json!({ "level?": "integer" })));
    assert_untouched(&conditional, r#"{"on":true,"level":1}"#);
    assert_refused(&conditional, r#"{"on":false,"level":1}"#, "level: unknown key");
}

#[test]
fn an_object_that_speaks_of_other_keys_or_lists_none_is_open() {
    for schema in [
        json!({ "type": "object" }),
        json!({ "required": ["table"] }),
        json!({ "patternProperties": { "^t": {} } }),
        with(purge(), "additionalProperties", json!(true)),
        with(purge(), "additionalProperties", json!({ "type": ["boolean", "null"] })),
        with(purge(), "unevaluatedProperties", json!(true)),
        with(purge(), "propertyNames", json!({ "maxLength": 9 })),
        json!({ "anyOf": [purge(), { "type": "object" }] }),
        json!({ "allOf": [purge(), { "additionalProperties": true }] }),
    ] {
        assert_untouched(&schema, r#"{"table":"logs","dryRun":true,"note":null}"#);
    }
}

#[test]
fn a_union_is_repaired_toward_the_branch_that_declares_the_keys() {
    let schema = json!({ "anyOf": [object(json!({ "n": "integer" })), object(json!({ "name?": "string" }))] });
    assert_repaired(&schema, r#"{"n":"1"}"#, json!({ "n": 1 }), &["n string_to_number"]);
}

#[test]
fn a_servers_tool_gets_a_key_unless_it_is_a_typo_or_at_another_depth() {
    let schema = object(json!({ "query?": "string", "page?": object(json!({ "limit?": "integer" })) }));
    let tool = Tool::new(&with(schema.clone(), "x-toolbay-pass-undeclared", json!(true)), CORE);
    assert_eq!(**tool.schema.document(), schema);
    let raw = r#"{"query":"oak","sort":"new","page":{"after":null}}"#;
    let arguments = tool.call(raw).unwrap();
    assert_eq!((&*arguments.json, arguments.undeclared), (raw, vec!["sort".to_owned(), "page.after".to_owned()]));
    assert!(tool.call(r#"{"query":"oak"}"#).unwrap().undeclared.is_empty());
    for (raw, expected) in [
        (r#"{"querry":"oak"}"#, r#"querry: unknown key; did you mean "query"?"#),
        (r#"{"limit":5}"#, r#"limit: unknown key; expected "query" or "page"; it belongs at page.limit"#),
        (r#"{"page":{"query":"oak"}}"#, r#"page.query: unknown key; expected "limit"; it belongs at query"#),
        (
            r#"{"search":{"query":"oak"}}"#,
            r#"search: unknown key; expected "query" or "page"; the keys in it belong one level up"#,
        ),
    ] {
        assert_eq!(tool.call(raw).unwrap_err().message, format!("Invalid arguments: {expected}"));
    }
}
