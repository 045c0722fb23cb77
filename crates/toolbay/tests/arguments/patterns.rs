//! Patterns that backtrack have one budget for a whole value.

use serde_json::{Value, json};
use toolbay::{
    Code,
    schema::{Validator, describe_issues},
};

use crate::harness::*;

const BACKREFERENCE: &str = r"^(a+)+\1b$";
const LIMIT: &str = "the pattern step limit";

/// Each takes a small part of the budget.
fn words() -> Vec<String> {
    (0..2000).map(|n| format!("{}-{n}", "a".repeat(16))).collect()
}

#[test]
fn the_budget_is_for_the_whole_value() {
    let text = json!({ "type": "string", "pattern": BACKREFERENCE });
    let keys: Value = words().into_iter().map(|word| (word, json!(1))).collect();
    for (schema, value) in [
        (array(text.clone()), json!(words())),
        (array(json!({ "anyOf": [text, { "type": "string" }] })), json!(words())),
        (array(json!({ "not": text })), json!(words())),
        (json!({ "contains": text }), json!(words())),
        (json!({ "allOf": [{}], "unevaluatedItems": text }), json!(words())),
        (object(json!({ "x": array(text.clone()) })), json!({ "x": json!(words()).to_string() })),
        (json!({ "patternProperties": { BACKREFERENCE: {} } }), keys.clone()),
        (json!({ "propertyNames": text }), keys),
    ] {
        let tool = Tool::new(&schema, CORE);
        let error = tool.call(value.to_string()).unwrap_err();
        assert!(error.code == Code::LimitExceeded && error.message.contains(LIMIT), "{error} under {schema}");
    }
    let tool = Tool::new(&array(text), CORE);
    assert!(describe_issues(&tool.schema.check(&json!(words()).to_string())).contains(LIMIT));
    assert_eq!(tool.call(json!(words()[..1]).to_string()).unwrap_err().code, Code::InvalidInput);
}

#[test]
fn only_a_library_backtracks_on_any_pattern() {
    for (pattern, text) in [("^(a+)+$", "a".repeat(40) + "!"), (r"\s+$", " ".repeat(20_000) + "!")] {
        let (schema, raw) = (array(json!({ "pattern": pattern })), json!([text]).to_string());
        assert_eq!(Tool::new(&schema, CORE).call(raw.as_str()).unwrap_err().code, Code::InvalidInput);
        assert!(Tool::new(&schema, Validator::Library).call(raw).unwrap_err().message.contains(LIMIT));
    }
}

#[test]
fn matches_in_proportion_to_their_text_are_free() {
    let slugs = vec!["oak-leaf-".repeat(30) + "end"; 50_000];
    let tool = Tool::new(&array(json!({ "pattern": "^(?!tmp-)[a-z]+(?:-[a-z]+)*$" })), Validator::Library);
    assert!(tool.call_with(json!(slugs).to_string(), |_| Vec::new()).is_ok());
    assert_untouched(&array(json!({ "pattern": BACKREFERENCE })), &json!(vec!["aaaab"; 2000]).to_string());
}
