//! A schema library has the last word, and may differ from what it exported.

use serde_json::{Value, json};
use toolbay::{
    arguments::{Step, prepare},
    schema::{Issue, Validator},
};

use crate::harness::*;

/// Runs a call against a library that gives these verdicts in turn. Returns what it was offered, and any refusal.
fn converse(schema: &Value, raw: &str, verdicts: Vec<Vec<Issue>>) -> (Vec<String>, Option<String>) {
    let (mut offers, mut verdicts) = (Vec::new(), verdicts.into_iter());
    let result = Tool::new(schema, Validator::Library).call_with(raw, |candidate| {
        offers.push(candidate.json().to_string());
        verdicts.next().unwrap_or_default()
    });
    (offers, result.err().map(|error| error.message))
}

fn pair() -> Value {
    object(json!({ "a": "integer", "b": "integer" }))
}

fn preprocessed(kind: &str) -> Value {
    json!({ "type": kind, "x-toolbay-preprocess": true })
}

fn preprocessed_pair() -> Value {
    object(json!({ "a": preprocessed("integer"), "b": preprocessed("integer") }))
}

#[test]
fn the_library_never_sees_a_wrong_json_type() {
    assert_eq!(converse(&pair(), r#"{"a":"1","b":"2"}"#, vec![]), (vec![r#"{"a":1,"b":2}"#.to_owned()], None));
    let refusal = "Invalid arguments: b: expected an integer, got null".to_owned();
    assert_eq!(converse(&pair(), r#"{"a":"1","b":null}"#, vec![]), (vec![], Some(refusal)));
    // Any other fault is the library's to find.
    assert_eq!(converse(&pair(), r#"{"a":1.5}"#, vec![]), (vec![r#"{"a":1.5}"#.to_owned()], None));
}

#[test]
fn what_a_preprocess_accepts_is_never_rewritten() {
    let raw = r#"{"a":"1","b":"2"}"#;
    assert_eq!(converse(&preprocessed_pair(), raw, vec![]), (vec![raw.to_owned()], None));
    let (offers, refusal) = converse(&preprocessed_pair(), raw, vec![vec![issue("/b", "No")]]);
    assert_eq!((offers[1].as_str(), refusal), (r#"{"a":"1","b":2}"#, None));
}

#[test]
fn a_library_that_stops_at_its_first_issue_still_gets_everything_repaired() {
    let schema = array(preprocessed("integer"));
    let (offers, refusal) =
        converse(&schema, r#"["1","2","3","4"]"#, vec![vec![issue("/0", "No")], vec![issue("/1", "No")]]);
    assert_eq!((offers.last().unwrap().as_str(), refusal), ("[1,2,3,4]", None));
}

#[test]
fn the_library_never_sees_very_many_faults() {
    let rows = |row: Value, count: usize| json!(vec![row; count]).to_string();
    for (item, row) in [
        (pair(), json!({ "a": 1 })),
        (json!({ "enum": ["oak", "elm"] }), json!("teak")),
        (json!({ "minLength": 5 }), json!("teak")),
        (json!({ "pattern": "^e" }), json!("teak")),
    ] {
        let schema = array(item);
        assert_eq!(converse(&schema, &rows(row.clone(), 10_000), vec![]).0.len(), 1, "{schema}");
        let (offers, refusal) = converse(&schema, &rows(row, 10_001), vec![]);
        assert!(offers.is_empty() && refusal.unwrap().ends_with("- and 9993 more"), "{schema}");
    }
    let (_, refusal) = converse(&array(pair()), &rows(json!({}), 600_000), vec![]);
    assert!(refusal.unwrap().ends_with("- and at least 999994 more"));
}

#[test]
fn the_library_never_sees_what_must_be_refused_or_a_rounded_number() {
    for raw in [r#"{"a":9007199254740993,"b":1}"#, r#"{"A":1,"b":1}"#, r#"{"a":1,"b":1"#] {
        let (offers, refusal) = converse(&pair(), raw, vec![]);
        assert!(offers.is_empty() && refusal.is_some(), "{raw}");
    }
    let (offers, _) = converse(&object(json!({ "id": "string" })), r#"{"id":9007199254740993}"#, vec![]);
    assert_eq!(offers, [r#"{"id":"9007199254740993"}"#]);
}

#[test]
fn a_refinement_keeps_its_message_and_gains_the_value() {
    let refusal = |issues| converse(&pair(), r#"{"a":3,"b":4}"#, vec![issues]).1.unwrap();
    assert_eq!(refusal(vec![issue("/a", "Must be even")]), "Invalid arguments: a: Must be even (got 3)");
    assert_eq!(refusal(vec![issue("/a", "a must be even (was 3)")]), "Invalid arguments: a: a must be even (was 3)");
    assert_eq!(refusal(vec![issue("", "a must\nexceed b")]), "Invalid arguments: a must exceed b");
    assert!(refusal(vec![issue("/no/such/9", &"long ".repeat(9999))]).len() < 350);
}

#[test]
fn only_places_that_the_library_rejected_are_blamed() {
    let (_, refusal) =
        converse(&preprocessed_pair(), r#"{"a":"soon","b":"late"}"#, vec![vec![issue("/b", "Invalid input")]]);
    assert_eq!(refusal.unwrap(), r#"Invalid arguments: b: expected an integer, got "late""#);
}

#[test]
fn an_export_that_is_too_strict_or_broken_vetoes_no_repair() {
    for code in [
        json!({ "pattern": "^[a-z]+$" }),
        json!({ "format": "email" }),
        json!({ "pattern": "(" }),
        json!({ "$ref": "urn:absent" }),
    ] {
        let branches =
            json!([object(json!({ "code": code, "n": { "$ref": "#/$defs/N" } })), object(json!({ "other": "null" }))]);
        let schema = json!({ "anyOf": branches, "$defs": { "N": { "type": "integer" } } });
        let (offers, refusal) = converse(&schema, r#"{"code":"AB","n":"1"}"#, vec![]);
        assert_eq!((offers[0].as_str(), refusal), (r#"{"code":"AB","n":1}"#, None));
    }
}

fn marked(kind: &str) -> Value {
    json!({ "type": "string", "x-toolbay-revive": kind })
}

#[track_caller]
fn revivals(schema: &Value, arguments: Value) -> Value {
    let tool = Tool::new(schema, Validator::Library);
    let Step::Validate(candidate) = prepare(&tool.schema, &arguments.to_string().into(), &tool.rules()) else {
        panic!("refused")
    };
    json!(candidate.revivals())
}

#[test]
fn marked_strings_are_revived_wherever_they_are() {
    let schema = object(json!({
        "days": array(json!({ "anyOf": [{ "$ref": "#/$defs/Day" }, { "type": "null" }] })),
        "sums": { "type": "object", "additionalProperties": marked("bigint") },
        "note": "string",
    }));
    let arguments = json!({ "days": [null, "2030-01-31"], "sums": { "7": "-12" }, "note": "2030-01-31" });
    assert_eq!(
        revivals(&with(schema, "$defs", json!({ "Day": marked("date") })), arguments),
        json!([{ "path": ["days", 1], "kind": "date" }, { "path": ["sums", "7"], "kind": "bigint" }])
    );
}

#[test]
fn the_chosen_branch_decides_on_a_revival() {
    let count = |schema: Value, value: Value| revivals(&schema, value).as_array().unwrap().len();
    let day = || json!("2030-01-31");
    assert_eq!(count(json!({ "anyOf": [{ "type": "string" }, marked("date")] }), day()), 0);
    assert_eq!(count(json!({ "anyOf": [{ "type": "string", "format": "email" }, marked("date")] }), day()), 1);
    assert_eq!(count(json!({ "anyOf": [marked("date"), { "type": "string" }] }), json!("soon")), 0);
    let event = |kind: &str, at: Value| object(json!({ "kind": { "const": kind }, "at": at }));
    let events = json!({ "oneOf": [event("timed", marked("date")), event("vague", json!("string"))] });
    assert_eq!(count(events.clone(), json!({ "kind": "timed", "at": day() })), 1);
    assert_eq!(count(events, json!({ "kind": "vague", "at": day() })), 0);
}

#[test]
fn only_text_with_one_meaning_is_revived() {
    let is_revived = |kind, text: &str| {
        let schema = object(json!({ "x": { "anyOf": [marked(kind), { "type": "string" }] } }));
        revivals(&schema, json!({ "x": text })) != json!([])
    };
    for text in ["2028-02-29", "2030-01-31T09:00Z", "2030-01-31T09:00:59.123456Z", "2030-01-31T23:00:00-05:30"] {
        assert!(is_revived("date", text), "{text}");
    }
    for text in [
        "",
        "1",
        "2030",
        "May 1",
        "2030-02-29",
        "2030-13-01",
        "2030-01-00",
        "2030-01-31T09:00:00",
        "2030-01-31T25:00Z",
        "2030-01-31T09:00Zx",
        "２０30-01-31",
    ] {
        assert!(!is_revived("date", text), "{text}");
    }
    for text in ["", "-", " 1", "0x10", "1.0", "1e3", "1n"] {
        assert!(!is_revived("bigint", text), "{text}");
    }
    let schema = object(json!({ "at": marked("date") }));
    let (_, refusal) =
        converse(&schema, r#"{"at":"May 1"}"#, vec![vec![issue("/at", "expected date, received string")]]);
    assert!(refusal.unwrap().ends_with(r#"at: expected an ISO 8601 date such as "2030-01-31T09:00:00Z", got "May 1""#));
}

#[test]
fn a_number_for_a_bigint_is_repaired_and_then_revived() {
    for digits in ["12", "123456789012345678901234567890"] {
        let tool = Tool::new(&object(json!({ "n": marked("bigint") })), Validator::Library);
        let arguments = tool.call_with(format!(r#"{{"n":{digits}}}"#), |candidate| {
            if candidate.revivals().is_empty() { vec![issue("/n", "expected bigint")] } else { Vec::new() }
        });
        assert_eq!(parse(&arguments.unwrap().json), json!({ "n": digits }));
    }
}
