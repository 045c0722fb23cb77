//! The strict modes of OpenAI and Anthropic.

use std::sync::Arc;

use serde_json::{Value, json};
use toolbay::providers::{Dialect, Provider};

use crate::{ANTHROPIC_STRICT, OPENAI_STRICT, add_or_drop, definition, object, send, tree};

fn optionals(count: usize) -> Value {
    let properties: Value = (0..count).map(|index| (format!("f{index}"), json!({ "type": "string" }))).collect();
    json!({ "type": "object", "properties": properties })
}

#[test]
fn a_schema_that_is_already_strict_is_sent_as_it_is() {
    let mut schema = object(json!({
        "code": { "type": "string", "pattern": "^[a-z]+$", "description": "The code." },
        "memo": { "type": ["string", "null"] },
        "when": { "$ref": "#/$defs/When" },
    }));
    schema["additionalProperties"] = false.into();
    schema["$defs"] = json!({ "When": { "anyOf": [{ "type": "string", "format": "date" }, { "type": "integer" }] } });
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    for mode in [OPENAI_STRICT, ANTHROPIC_STRICT] {
        let sent = send(mode, &schema);
        assert!(sent.strict);
        assert_eq!((&sent.schema, sent.dialect.warnings()), (&schema, &[][..]));
    }
}

#[test]
fn optional_properties_become_nullable_and_null_comes_back_absent() {
    let order = json!({ "type": "string", "enum": ["up", "down"] });
    let row = json!({ "type": "object", "properties": { "qty": { "type": "integer" }, "order": order }, "required": ["qty"] });
    let sent = send(OPENAI_STRICT, &object(json!({ "rows": { "type": "array", "items": row } })));
    assert!(sent.strict);
    let rows = json!({ "rows": [{ "qty": 1, "order": null }, { "qty": 2, "order": "up" }] });
    assert_eq!(sent.call(rows), json!({ "rows": [{ "qty": 1 }, { "qty": 2, "order": "up" }] }));
    sent.assert_warns("rows[].order", "nullable");
}

#[test]
fn every_kind_of_optional_takes_null() {
    let properties = json!({
        "fixed": { "const": 4 },
        "named": { "$ref": "#/$defs/Word" },
        "described": { "$ref": "#/$defs/Word", "description": "A word." },
        "either": { "oneOf": [{ "type": "string" }, { "type": "integer" }] },
        "several": { "type": ["string", "array"], "items": { "type": "string" }, "format": "email" },
        "stock": { "type": "object", "additionalProperties": { "type": "integer" } },
    });
    let nulls: Value = properties.as_object().unwrap().keys().map(|key| (key.clone(), Value::Null)).collect();
    let sent = send(OPENAI_STRICT, &json!({ "properties": properties, "$defs": { "Word": { "type": "string" } } }));
    assert_eq!(sent.call(nulls), json!({}));
}

#[test]
fn null_is_kept_where_the_tool_allows_it() {
    let properties =
        json!({ "a": { "type": ["string", "null"] }, "b": { "$ref": "#/$defs/B" }, "c": { "enum": ["x", null] } });
    let definitions = json!({ "B": { "anyOf": [{ "type": "integer" }, { "type": "null" }] } });
    let sent = send(OPENAI_STRICT, &json!({ "type": "object", "properties": properties, "$defs": definitions }));
    let nulls = json!({ "a": null, "b": null, "c": null });
    assert_eq!(sent.call(nulls.clone()), nulls);
    sent.assert_warns("a", "can't leave it out");
}

#[test]
fn keywords_that_openai_lacks_move_into_descriptions() {
    let properties = json!({
        "link": { "type": "string", "format": "uri", "description": "Where" },
        "copies": { "type": "integer", "default": 3 },
        "slug": { "type": "string", "pattern": "^(?!tmp-)[a-z-]+$" },
        "tags": { "type": "array", "items": { "type": "string" }, "uniqueItems": true },
    });
    let sent =
        send(OPENAI_STRICT, &json!({ "type": "object", "properties": properties, "required": ["link", "slug"] }));
    assert_eq!(*sent.property("link"), json!({ "type": "string", "description": "Where. Format: uri." }));
    assert_eq!(*sent.property("copies"), json!({ "type": ["integer", "null"], "description": "The default is 3." }));
    assert_eq!(sent.property("slug")["description"], "Must match the regular expression /^(?!tmp-)[a-z-]+$/.");
    assert_eq!(sent.property("tags")["description"], "No item may repeat.");
}

#[test]
fn bounds_that_anthropic_lacks_move_into_descriptions() {
    let sent = send(
        ANTHROPIC_STRICT,
        &object(json!({
            "copies": { "type": "integer", "minimum": 1, "maximum": 9 },
            "tags": { "type": "array", "items": { "type": "string", "maxLength": 8 }, "minItems": 2 },
            "any": { "type": "integer", "minimum": -9007199254740991_i64, "maximum": 9007199254740991_i64 },
            "word": { "type": "string", "pattern": "\\bx" },
            "long": { "type": "string", "pattern": "^a{1,500}$" },
        })),
    );
    assert!(sent.strict);
    assert_eq!(sent.property("copies")["description"], "At least 1. At most 9.");
    assert_eq!(sent.property("tags")["description"], "At least 2 items.");
    assert_eq!(sent.property("tags")["items"]["description"], "At most 8 characters.");
    assert_eq!(*sent.property("any"), json!({ "type": "integer" }));
    assert!(sent.property("word").get("pattern").or(sent.property("long").get("pattern")).is_none());
}

#[test]
fn a_property_named_like_a_keyword_is_not_one() {
    let names = json!({ "default": { "type": "string" }, "oneOf": { "type": "string" }, "$ref": { "type": "string" } });
    let sent = send(OPENAI_STRICT, &object(names.clone()));
    assert_eq!(sent.schema["properties"], names);
}

#[test]
fn one_of_becomes_any_of() {
    for mode in [OPENAI_STRICT, ANTHROPIC_STRICT] {
        let sent = send(mode, &object(json!({ "step": { "oneOf": add_or_drop() } })));
        assert!(sent.strict);
        assert_eq!(sent.property("step")["anyOf"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_record_goes_as_pairs() {
    let record = json!({ "type": "object", "propertyNames": { "type": "string" }, "additionalProperties": { "type": "integer" } });
    for mode in [OPENAI_STRICT, ANTHROPIC_STRICT] {
        let pairs = json!([{ "key": "oak", "value": 2 }, { "value": 3, "key": "__proto__" }]);
        let stock = json!({ "oak": 2, "__proto__": 3 });
        assert_eq!(
            send(mode, &object(json!({ "stock": record }))).call(json!({ "stock": pairs })),
            json!({ "stock": stock })
        );
        assert_eq!(send(mode, &record).call(json!({ "input": pairs })), stock);
    }
}

#[test]
fn a_record_that_requires_keys_never_goes_as_pairs() {
    let mut record =
        json!({ "type": "object", "additionalProperties": { "type": "integer" }, "required": ["oak", "elm"] });
    assert!(!send(OPENAI_STRICT, &record).strict);
    record["propertyNames"] = json!({ "enum": ["oak", "elm"] });
    let sent = send(OPENAI_STRICT, &record);
    assert!(sent.strict && sent.accepts(&json!({ "oak": 1, "elm": 2 })) && !sent.accepts(&json!({ "oak": 1 })));
}

#[test]
fn a_tuple_goes_as_an_object_unless_its_items_are_alike() {
    let (number, string) = (json!({ "type": "number" }), json!({ "type": "string" }));
    let sent = send(
        OPENAI_STRICT,
        &object(json!({
            "pair": { "type": "array", "prefixItems": [number, string], "items": false, "minItems": 2, "maxItems": 2 },
            "line": { "type": "array", "items": [string], "additionalItems": number },
            "point": { "type": "array", "prefixItems": [number, number] },
        })),
    );
    assert_eq!(*sent.property("point"), json!({ "type": "array", "items": number, "minItems": 2, "maxItems": 2 }));
    let arguments =
        json!({ "pair": { "item1": "a", "item0": 1 }, "line": { "item0": "x", "rest": [1, 2] }, "point": [3, 4] });
    assert_eq!(sent.call(arguments), json!({ "pair": [1, "a"], "line": ["x", 1, 2], "point": [3, 4] }));
}

#[test]
fn all_of_is_merged_even_where_it_recurs() {
    let named = json!({ "allOf": [{ "$ref": "#/$defs/Base" }, object(json!({ "name": { "type": "string" } }))] });
    let base =
        json!({ "type": "object", "properties": { "id": { "type": "integer" }, "next": named }, "required": ["id"] });
    let sent = send(OPENAI_STRICT, &json!({ "$ref": "#/$defs/Base", "$defs": { "Base": base } }));
    let link = |id: u8, next: Value| json!({ "id": id, "name": "n", "next": next });
    let decoded = sent.call(json!({ "id": 1, "next": link(2, link(3, link(4, Value::Null))) }));
    assert_eq!(decoded["next"]["next"]["next"], json!({ "id": 4, "name": "n" }));
}

#[test]
fn merging_keeps_the_tighter_rule() {
    let parts =
        json!([{ "type": "number", "minimum": 1, "maximum": 9 }, { "type": "integer", "minimum": 3, "maximum": 20 }]);
    let words = json!([{ "type": "string", "pattern": "^a" }, { "pattern": "z$" }]);
    let sent = send(OPENAI_STRICT, &object(json!({ "n": { "allOf": parts }, "word": { "allOf": words } })));
    assert_eq!(*sent.property("n"), json!({ "type": "integer", "minimum": 3, "maximum": 9 }));
    assert_eq!(sent.property("word")["description"], "Must match the regular expression /z$/.");
}

#[test]
fn a_tool_with_no_arguments_stays_strict() {
    for mode in [OPENAI_STRICT, ANTHROPIC_STRICT] {
        assert!(send(mode, &json!({ "type": "object", "properties": {} })).strict);
        assert!(send(mode, &json!({ "type": "object", "additionalProperties": false })).strict);
    }
}

#[test]
fn what_strict_mode_cannot_express_goes_without_it() {
    let (number, string) = (json!({ "type": "number" }), json!({ "type": "string" }));
    let record = json!({ "type": "object", "additionalProperties": number });
    let conditional =
        json!({ "properties": { "a": string }, "if": { "required": ["a"] }, "then": object(json!({ "b": string })) });
    for value in [
        json!({}),
        json!({ "type": "object" }),
        json!({ "type": "object", "properties": { "a": string }, "additionalProperties": number }),
        json!({ "type": "object", "patternProperties": { "^x": string }, "additionalProperties": false }),
        json!({ "enum": [[1], [2]] }),
        json!({ "type": "array", "prefixItems": [number, string], "items": false, "minItems": 1 }),
        json!({ "anyOf": [record, { "type": "array", "items": number }] }),
        conditional,
    ] {
        for mode in [OPENAI_STRICT, ANTHROPIC_STRICT] {
            let schema = object(json!({ "data": value }));
            let sent = send(mode, &schema);
            assert_eq!((sent.strict, &sent.schema), (false, &schema));
            sent.assert_warns("data", "strict: false");
        }
    }
}

#[test]
fn only_openai_takes_recursion() {
    assert!(send(OPENAI_STRICT, &tree()).strict);
    let sent = send(ANTHROPIC_STRICT, &tree());
    assert_eq!((sent.strict, &sent.schema), (false, &tree()));
    sent.assert_warns("$defs.Node", "recursive");
}

#[test]
fn openai_limits_each_schema() {
    let nested =
        |levels: usize| (0..levels).fold(json!({ "type": "string" }), |inner, _| object(json!({ "a": inner })));
    let choices = |count: usize, width: usize| {
        object(json!({ "a": { "enum": (0..count).map(|index| format!("{index:width$}")).collect::<Vec<_>>() } }))
    };
    assert!(send(OPENAI_STRICT, &nested(10)).strict && send(OPENAI_STRICT, &choices(1000, 4)).strict);
    for (schema, limit) in [
        (nested(11), "10 levels"),
        (choices(1001, 4), "1000 enum values"),
        (choices(251, 60), "15000 characters"),
        (choices(200, 601), "120000 characters"),
        (optionals(5001), "5000 properties"),
    ] {
        let sent = send(OPENAI_STRICT, &schema);
        assert!(!sent.strict);
        sent.assert_warns("", limit);
    }
}

#[test]
fn anthropic_limits_the_request_as_a_whole() {
    let strictness = |schemas: Vec<Value>| -> Vec<bool> {
        let named: Vec<_> =
            schemas.into_iter().enumerate().map(|(n, schema)| (format!("t{n}"), Arc::new(schema))).collect();
        let tools: Vec<_> = named.iter().map(|(name, schema)| definition(name, schema)).collect();
        let dialect = Dialect::new(Provider::Anthropic, true, &tools).unwrap();
        dialect.tools().as_array().unwrap().iter().map(|tool| tool["strict"].as_bool().unwrap()).collect()
    };
    send(ANTHROPIC_STRICT, &optionals(25)).assert_warns("", "24 optional");
    assert_eq!(strictness(vec![optionals(20), optionals(5), optionals(4)]), [true, false, true]);
    assert_eq!(strictness(vec![optionals(0); 21]), [vec![true; 20], vec![false]].concat());
    let union = object(json!({ "a": { "type": ["string", "null"] } }));
    assert_eq!(strictness(vec![union; 17]), [vec![true; 16], vec![false]].concat());
}
