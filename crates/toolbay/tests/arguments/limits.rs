//! Large and deep arguments. Each of these would take hours if its cost were quadratic or exponential.

use serde_json::{Value, json};
use toolbay::{Code, Error, schema::Validator};

use crate::harness::*;

const MANY: usize = 100_000;

fn nested(depth: usize, open: &str, core: &str, close: &str) -> String {
    [open.repeat(depth), core.to_owned(), close.repeat(depth)].concat()
}

fn listed(item: impl Fn(usize) -> String) -> String {
    (0..MANY).map(item).collect::<Vec<_>>().join(",")
}

#[track_caller]
fn assert_limit(error: Error, name: &str) {
    assert_eq!(error.code, Code::LimitExceeded, "{error}");
    assert!(error.message.contains(name), "{error}");
}

#[test]
fn size_and_depth_are_limited() {
    for mut tool in Tool::both(&json!({})) {
        assert!(tool.call(nested(100, "[", "", "]")).is_ok());
        assert_limit(tool.call(nested(101, "[", "", "]")).unwrap_err(), "limits.depth (100)");
        assert_limit(tool.call("[".repeat(1_000_000)).unwrap_err(), "limits.depth");
        tool.limits.argument_bytes = 10;
        assert!(tool.call(r#"{"a":"é"}"#).is_ok());
        assert_limit(tool.call(r#"{"a":"éa"}"#).unwrap_err(), "limits.argumentBytes (10)");
    }
}

#[test]
fn neither_repair_nor_defaults_get_past_a_limit() {
    let mut tool = Tool::new(&object(json!({ "x": "array" })), CORE);
    tool.limits.depth = 3;
    assert!(tool.call(r#"{"x":"[[]]"}"#).is_ok());
    assert!(tool.call(r#"{"x":"[[[]]]"}"#).is_err());

    let mut tool = Tool::new(&array(object(json!({ "text?": { "default": "x".repeat(1000) } }))), CORE);
    tool.limits.argument_bytes = 10_000;
    assert_limit(tool.call(json!(vec![json!({}); 100]).to_string()).unwrap_err(), "limits.argumentBytes");
}

#[test]
fn revivals_under_a_long_key_are_limited() {
    let schema = json!({ "additionalProperties": array(json!({ "type": "string", "x-toolbay-revive": "bigint" })) });
    let raw = json!({ "k".repeat(1_000_000): vec!["1"; 10_000] }).to_string();
    assert_limit(Tool::new(&schema, Validator::Library).call(raw).unwrap_err(), "limits.argumentBytes");
}

/// Every level has two branches that both look inside the same child, and differ only after it.
fn forking(keyword: &str) -> Value {
    let branch = |last: &str| object(json!({ "next?": { "$ref": "#" }, "n?": "integer", last: "boolean" }));
    json!({ keyword: [branch("a?"), branch("b?")], "type": "object" })
}

#[test]
fn nested_unions_are_read_once() {
    for keyword in ["anyOf", "allOf"] {
        let tool = Tool::new(&forking(keyword), CORE);
        let call = |core: &str| tool.call(nested(98, r#"{"n":0,"next":"#, core, "}"));
        assert!(call(r#"{"n":1}"#).unwrap().repairs.is_empty());
        assert_eq!(call(r#"{"n":"1"}"#).unwrap().repairs.len(), 1);
        let message = call(r#"{"n":"one"}"#).unwrap_err().message;
        assert!(message.contains(r#"next.n: expected an integer, got "one""#) && message.len() < 200, "{message}");
    }
}

#[test]
fn the_deepest_arguments_fit_on_the_stack() {
    let run = || {
        let chain: Value = (0..90).map(|n| (n.to_string(), json!({ "$ref": format!("#/$defs/{}", n + 1) }))).collect();
        let chained = json!({ "$ref": "#/$defs/0", "$defs": with(chain, "90", forking("anyOf")) });
        for (schema, depth) in [(forking("anyOf"), 499), (chained, 20)] {
            let mut tool = Tool::new(&schema, CORE);
            tool.limits.depth = 500;
            assert!(tool.call(nested(depth, r#"{"next":"#, r#"{"n":"1"}"#, "}")).is_ok());
            assert_eq!(
                tool.call(nested(depth, r#"{"next":"#, r#"{"n":true}"#, "}")).unwrap_err().code,
                Code::InvalidInput
            );
            assert_limit(tool.call(nested(depth + 1, r#"{"next":"#, "{}", "}")).unwrap_err(), "limits.depth");
        }
    };
    // Room for a build that isn't optimised, whose frames are several times larger.
    std::thread::Builder::new().stack_size(8 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn wide_objects_and_long_arrays_are_linear() {
    let keys = format!("{{{}}}", listed(|n| format!(r#""key{n}":"{n}""#)));
    let refusal = Tool::new(&object(json!({ "limit?": "integer" })), CORE).call(keys.as_str()).unwrap_err();
    assert!(refusal.message.ends_with(&format!("and {} more", MANY - 8)));
    let counts = Tool::new(&json!({ "additionalProperties": { "type": "integer" } }), CORE);
    assert_eq!(counts.call(keys.as_str()).unwrap().repairs.len(), MANY);
    let closed = Tool::new(&json!({ "additionalProperties": false }), CORE);
    assert!(closed.call(keys).unwrap_err().message.ends_with(&format!("and {} more", MANY - 8)));

    let unique = Tool::new(&json!({ "uniqueItems": true }), CORE);
    let brackets =
        |n: usize| format!("[{}]", (0..17).map(|bit| ["[]", "[[]]"][n >> bit & 1]).collect::<Vec<_>>().join(","));
    assert!(unique.call(format!("[{}]", (0..20_000).map(brackets).collect::<Vec<_>>().join(","))).is_ok());

    let rows = Tool::new(&json!({ "additionalProperties": array(object(json!({ "n?": "integer" }))) }), CORE);
    let long_key = format!(r#"{{"{}":[{}]}}"#, "k".repeat(1_000_000), listed(|_| r#"{"n":null}"#.to_owned()));
    assert!(rows.call(long_key).unwrap().repairs.iter().map(|repair| repair.path.len()).max().unwrap() < 100);
}

#[test]
fn every_repair_is_made_but_their_list_is_bounded() {
    let tool = Tool::new(&json!({ "additionalProperties": { "$ref": "#" }, "items": { "type": "string" } }), CORE);
    let (ones, strings) = (format!("[1,{}]", listed(|_| "1".into())), json!(vec!["1"; MANY + 1]).to_string());
    let flat = tool.call(ones.as_str()).unwrap();
    assert!(*flat.json == *strings);
    assert_eq!(flat.repairs.len(), MANY);

    let open = format!(r#"{{"{}":"#, "k".repeat(40));
    let deep = tool.call(nested(15, &open, &ones, "}")).unwrap();
    assert!(*deep.json == *nested(15, &open, &strings, "}"));
    assert!(deep.repairs.iter().map(|repair| repair.path.len()).sum::<usize>() < 5 << 20);
}
