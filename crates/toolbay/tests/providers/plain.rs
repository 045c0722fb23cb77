//! Exporting without strict mode, and what all modes share: roots, references and names.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, json};
use toolbay::{
    Code,
    providers::{Dialect, Provider},
};

use crate::*;

#[test]
fn an_ordinary_schema_is_sent_as_it_is() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "shelf": { "type": "string", "minLength": 1, "description": "Which shelf." },
            "due": { "type": "string", "format": "date-time" },
            "floor": { "type": "integer", "enum": [1, 2, 3], "default": 1 },
            "stock": { "type": "object", "additionalProperties": { "type": ["integer", "null"] } },
        },
        "required": ["shelf"],
    });
    for mode in [OPENAI, ANTHROPIC, GEMINI, MCP] {
        let sent = send(mode, &schema);
        assert_eq!((&sent.schema, sent.dialect.warnings()), (&schema, &[][..]), "{mode:?}");
    }
}

#[test]
fn each_provider_gets_its_own_form_of_definition() {
    let schema = Arc::new(object(json!({ "a": { "type": "string" } })));
    let annotations = toolbay::Annotations { read_only: Some(true), destructive: Some(false), ..Default::default() };
    let tool = Definition { annotations, ..definition("t", &schema) };
    let tools = |provider| Dialect::new(provider, false, &[tool]).unwrap().tools();
    let function = json!({ "name": "t", "description": "Does it.", "parameters": schema, "strict": false });
    assert_eq!(tools(Provider::OpenaiChat), json!([{ "type": "function", "function": function }]));
    assert_eq!(
        tools(Provider::OpenaiResponses),
        json!([{ "type": "function", "name": "t", "description": "Does it.", "parameters": schema, "strict": false }])
    );
    assert_eq!(tools(Provider::Anthropic), json!([{ "name": "t", "description": "Does it.", "input_schema": schema }]));
    assert_eq!(
        tools(Provider::Gemini),
        json!([{ "functionDeclarations": [{ "name": "t", "description": "Does it.", "parametersJsonSchema": schema }] }])
    );
    assert_eq!(tools(Provider::Mcp)[0]["annotations"], json!({ "readOnlyHint": true, "destructiveHint": false }));
}

#[test]
fn an_unknown_provider_lists_the_known_ones() {
    assert_eq!("openai-responses".parse(), Ok(Provider::OpenaiResponses));
    let error = "openai".parse::<Provider>().unwrap_err();
    assert!(Provider::ALL.iter().all(|provider| error.message.contains(&format!("\"{provider}\""))), "{error}");
}

#[test]
fn openai_loses_what_it_refuses_in_any_mode() {
    let sent = send(
        OPENAI,
        &object(json!({
            "stock": { "type": "object", "propertyNames": { "maxLength": 3 } },
            "slug": { "type": "string", "pattern": "^(?!tmp-)" },
            "list": { "type": "array" },
        })),
    );
    assert_eq!(sent.property("stock")["description"], r#"Each key must fit {"maxLength":3}."#);
    sent.assert_warns("slug", "pattern");
    sent.assert_warns("list", "items");
}

#[test]
fn a_union_at_the_root_is_wrapped_and_unwrapped() {
    for keyword in ["anyOf", "oneOf"] {
        for arguments in [json!({ "op": "add", "qty": 2 }), json!({ "op": "drop", "reason": "torn" })] {
            for mode in MODES {
                let sent = send(mode, &json!({ keyword: add_or_drop() }));
                assert_eq!(sent.strict, mode.1);
                let written = if mode == MCP { arguments.clone() } else { json!({ "input": arguments }) };
                assert_eq!(sent.call(written), arguments);
                assert_eq!(sent.decode(arguments.clone()), arguments);
            }
        }
    }
}

#[test]
fn the_wrapper_is_never_a_key_of_the_tool() {
    let branches = [object(json!({ "input": { "type": "string" } })), object(json!({ "n": { "type": "integer" } }))];
    let sent = send(ANTHROPIC, &json!({ "anyOf": branches }));
    assert_eq!(sent.call(json!({ "input_2": { "input": "x" } })), json!({ "input": "x" }));
    assert_eq!(sent.decode(json!({ "input": "x" })), json!({ "input": "x" }));
}

#[test]
fn a_rule_at_the_root_is_described_and_not_wrapped() {
    let properties = json!({ "a": { "type": "string" }, "b": { "type": "string" } });
    let schema =
        json!({ "type": "object", "properties": properties, "anyOf": [{ "required": ["a"] }, { "required": ["b"] }] });
    let sent = send(ANTHROPIC, &schema);
    assert_eq!(sent.schema["properties"], properties);
    assert_eq!(sent.schema["description"], r#"Must fit at least one of [{"required":["a"]},{"required":["b"]}]."#);
}

#[test]
fn a_wrapped_root_can_still_refer_to_itself() {
    let schema =
        json!({ "anyOf": [object(json!({ "n": { "type": "integer" } })), object(json!({ "not": { "$ref": "#" } }))] });
    for mode in [OPENAI, OPENAI_STRICT, ANTHROPIC, GEMINI] {
        let arguments = json!({ "not": { "not": { "n": 1 } } });
        assert_eq!(send(mode, &schema).call(json!({ "input": arguments })), arguments);
    }
}

#[test]
fn anthropic_gets_keys_that_it_accepts() {
    let long = "k".repeat(80);
    let inner = object(json!({ "größe": { "type": "integer" }, &long: { "type": "integer" } }));
    let free = json!({ "type": "object", "additionalProperties": { "type": "integer" } });
    let string = json!({ "type": "string" });
    let schema = object(json!({ "where[colour]": string, "where_colour_": string, "$skip": inner, "free": free }));
    let sent = send(ANTHROPIC, &schema);
    let keys = |schema: &Value| -> Vec<String> { schema["properties"].as_object().unwrap().keys().cloned().collect() };
    let (top, below) = (keys(&sent.schema), keys(sent.property("_skip")));
    assert_eq!((top.len(), &sent.schema["required"]), (4, &json!(top)));
    assert_eq!(
        sent.call(json!({ &top[0]: "a", "where_colour_": "b", "_skip": { &below[0]: 1, &below[1]: 2 }, "free": { "_skip": 3 } })),
        json!({ "where[colour]": "a", "where_colour_": "b", "$skip": { "größe": 1, &long: 2 }, "free": { "_skip": 3 } })
    );
}

#[test]
fn gemini_gets_only_keywords_that_it_knows() {
    let sent = send(
        GEMINI,
        &object(json!({
            "copies": { "type": "integer", "exclusiveMinimum": 0 },
            "op": { "type": "string", "const": "add" },
            "sure": { "const": true },
        })),
    );
    assert_eq!(*sent.property("copies"), json!({ "type": "integer", "description": "Greater than 0." }));
    assert_eq!(*sent.property("op"), json!({ "type": "string", "enum": ["add"] }));
    assert_eq!(*sent.property("sure"), json!({ "type": "boolean", "description": "Must be true." }));
}

#[test]
fn a_cycle_for_gemini_passes_through_an_optional_property() {
    let sent = send(GEMINI, &tree());
    assert_eq!(
        sent.call(json!({ "root": { "label": "a", "kids": [{ "label": "b" }] } })),
        json!({ "root": { "label": "a", "kids": [{ "label": "b", "kids": [] }] } })
    );

    let mut already = tree();
    already["$defs"]["Node"]["required"] = json!(["label"]);
    assert_eq!(send(GEMINI, &already).schema, already);

    let lists = json!({ "anyOf": [{ "type": "string" }, { "type": "array", "items": { "$ref": "#/$defs/Node" } }] });
    already["$defs"]["Node"] = lists;
    assert!(send(GEMINI, &already).accepts(&json!({ "root": ["a", ["b"]] })));
}

#[test]
fn a_draft_07_tuple_is_upgraded() {
    let items = json!([{ "type": "number" }, { "type": "string" }]);
    let mut schema =
        object(json!({ "pair": { "type": "array", "items": items, "additionalItems": false, "minItems": 2 } }));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    for mode in [OPENAI, ANTHROPIC, GEMINI, MCP] {
        let sent = send(mode, &schema);
        assert!(sent.schema.get("$schema").is_none());
        let fits =
            [json!([1, "a"]), json!(["a", 1]), json!([1, "a", 2])].map(|pair| sent.accepts(&json!({ "pair": pair })));
        assert_eq!(fits, [true, false, false]);
    }
}

#[test]
fn every_kind_of_local_reference_is_followed() {
    let schema = json!({
        "type": "object",
        "properties": {
            "first": { "type": "integer" },
            "same": { "$ref": "#/properties/first" },
            "escaped": { "$ref": "#/definitions/a~1b%20c" },
            "anchored": { "$ref": "#flag" },
            "embedded": { "$ref": "urn:example:word" },
        },
        "required": ["first", "same", "escaped", "anchored", "embedded"],
        "definitions": { "a/b c": { "type": "null" } },
        "$defs": {
            "first": { "$anchor": "flag", "type": "boolean" },
            "word": { "$id": "urn:example:word", "$ref": "#/$defs/first", "$defs": { "first": { "type": "string" } } },
        },
    });
    for mode in MODES {
        let sent = send(mode, &schema);
        let mut arguments = json!({ "first": 1, "same": 2, "escaped": null, "anchored": true, "embedded": "w" });
        assert!(sent.accepts(&arguments) && sent.strict == mode.1, "{mode:?}");
        arguments["embedded"] = true.into();
        assert!(!sent.accepts(&arguments), "{mode:?}");
    }
}

#[test]
fn a_relative_reference_is_resolved_against_its_own_base() {
    let mut schema = object(json!({ "a": { "$ref": "a/id.json" }, "b": { "$ref": "b/id.json" } }));
    schema["$id"] = "https://example.com/order.json".into();
    schema["$defs"] = json!({
        "a": { "$id": "https://example.com/a/id.json", "type": "integer" },
        "b": { "$id": "https://example.com/b/id.json", "type": "boolean" },
    });
    for mode in MODES {
        let sent = send(mode, &schema);
        assert!(sent.accepts(&json!({ "a": 1, "b": true })) && !sent.accepts(&json!({ "a": 1, "b": 1 })), "{mode:?}");
    }
}

#[test]
fn in_draft_07_an_id_beside_a_reference_does_not_change_its_base() {
    let mut schema = object(json!({ "n": { "$id": "https://example.com/other/", "$ref": "n.json" } }));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["$id"] = "https://example.com/own/".into();
    schema["definitions"] = json!({
        "own": { "$id": "n.json", "type": "integer" },
        "other": { "$id": "https://example.com/other/n.json", "type": "boolean" },
    });
    for mode in MODES {
        assert!(send(mode, &schema).accepts(&json!({ "n": 1 })), "{mode:?}");
    }
}

#[test]
fn a_reference_to_elsewhere_names_the_tool_and_the_path() {
    let schema = object(json!({ "rows": { "type": "array", "items": { "$ref": "other.json#/row" } } }));
    for mode in MODES {
        let error = try_send(mode, &schema).unwrap_err();
        assert_eq!(error.code, Code::InvalidDefinition);
        assert!(["\"stock\"", "rows[]", "other.json"].iter().all(|words| error.message.contains(words)), "{error}");
    }
}

#[test]
fn tool_names_stay_distinct_and_do_not_depend_on_order() {
    let schema = Arc::new(object(json!({})));
    let long = ["x".repeat(127) + "a", "x".repeat(127) + "b"];
    let mut names = vec!["kv.get", "kv:get", "kv_get", "fs.read", "3d", &long[0], &long[1]];
    for provider in Provider::ALL {
        let export = |names: &[&str]| {
            Dialect::new(provider, false, &names.iter().map(|name| definition(name, &schema)).collect::<Vec<_>>())
                .unwrap()
        };
        let forward = export(&names);
        names.reverse();
        let backward = export(&names);
        let exported: HashSet<_> = names.iter().map(|name| forward.exported_name(name)).collect();
        assert_eq!(exported.len(), names.len());
        assert!(names.iter().all(|name| forward.exported_name(name) == backward.exported_name(name)));
        assert_eq!(forward.exported_name("kv_get"), "kv_get");
        match provider {
            Provider::Gemini => {
                assert_eq!((forward.exported_name("3d"), forward.exported_name("kv:get")), ("_3d", "kv:get"))
            }
            Provider::Mcp => assert_eq!(forward.exported_name("fs.read"), "fs.read"),
            Provider::Anthropic => assert_eq!(forward.exported_name("fs.read"), "fs_read"),
            _ => assert!(exported.iter().all(|name| name.len() <= 64 && !name.contains(['.', ':']))),
        }
    }
}

#[test]
fn a_meta_schema_can_be_referred_to_once_it_is_copied_into_the_schema() {
    let id = "https://json-schema.org/draft/2020-12/meta/format-annotation";
    let mut schema = object(json!({ "rule": { "$ref": id } }));
    assert!(try_send(ANTHROPIC, &schema).unwrap_err().message.contains("Put it in $defs"));

    schema["$defs"] = json!({ "meta": object(json!({ "format": { "type": "string" } })) });
    schema["$defs"]["meta"]["$id"] = id.into();
    for mode in MODES {
        let sent = send(mode, &schema);
        assert!(sent.accepts(&json!({ "rule": { "format": "uri" } })), "{mode:?}");
        assert!(!sent.accepts(&json!({ "rule": { "format": 1 } })), "{mode:?}");
    }
}

#[test]
fn references_are_followed_where_a_library_writes_an_id_that_is_no_uri() {
    for (id, reference) in
        [("Größe", "Größe"), ("a size", "a size"), ("#size", "#size"), ("a size", "#/$defs/a%20size")]
    {
        let mut schema = object(json!({ "n": { "$ref": reference } }));
        schema["$defs"] = json!({ "a size": { "$id": id, "type": "integer" } });
        let sent = send(GEMINI, &schema);
        assert!(sent.accepts(&json!({ "n": 1 })) && !sent.accepts(&json!({ "n": "one" })), "{reference}");
    }
}
