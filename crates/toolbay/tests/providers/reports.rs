//! What `check` tells an author.

use std::sync::Arc;

use serde_json::json;
use toolbay::providers::{Definition, Dialect, Finding, Provider, check};

use crate::{definition, object};

#[test]
fn it_goes_on_past_a_refused_tool() {
    let broken = Arc::new(object(json!({ "a": { "$ref": "#/nowhere" } })));
    let fine = Arc::new(object(json!({ "n": { "type": "integer", "minimum": 1 } })));
    let report = check(
        Provider::Anthropic,
        true,
        &[definition("a", &broken), definition("b.c", &fine), definition("d", &broken)],
    );
    let paths = |findings: &[Finding]| findings.iter().map(|finding| finding.path.clone()).collect::<Vec<_>>();
    assert!(!report.ok);
    assert_eq!(report.tools.iter().map(|tool| paths(&tool.refused).join("")).collect::<Vec<_>>(), ["a", "", "a"]);
    let tool = &report.tools[1];
    assert_eq!((&*tool.exported_name, tool.strict), ("b_c", true));
    assert_eq!((paths(&tool.lost), tool.changed.len()), (vec!["n".to_owned()], 2));
}

#[test]
fn it_lists_missing_descriptions() {
    let mut schema = object(json!({
        "told": { "type": "string", "description": "Told." },
        "blank": { "type": "string", "description": " " },
        "op": { "const": "add" },
        "rows": { "type": "array", "description": "Rows.", "items": object(json!({ "qty": { "type": "integer" } })) },
        "place": { "$ref": "#/$defs/Place" },
    }));
    schema["$defs"] = json!({ "Place": { "description": "A place.", "properties": { "city": { "type": "string" } } } });
    let schema = Arc::new(schema);
    let report = check(Provider::Mcp, false, &[Definition { description: "", ..definition("t", &schema) }]);
    assert!(report.ok);
    assert_eq!(report.tools[0].missing_descriptions, ["", "blank", "rows[].qty", "$defs.Place.city"]);
}

#[test]
fn it_counts_the_bytes_that_are_sent() {
    let schema = Arc::new(object(json!({ "größe": { "type": "string" } })));
    let tools = [definition("a", &schema), definition("b", &schema)];
    for provider in Provider::ALL {
        let report = check(provider, true, &tools);
        assert_eq!(report.bytes, Dialect::new(provider, true, &tools).unwrap().tools().to_string().len());
        let wrapping = if provider == Provider::Gemini { r#"[{"functionDeclarations":[,]}]"# } else { "[,]" };
        assert_eq!(report.tools[0].bytes + report.tools[1].bytes + wrapping.len(), report.bytes);
    }
}
