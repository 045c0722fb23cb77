//! Exporting tools for each provider, and reading and answering their calls.

mod answers;
mod decoding;
mod limits;
mod plain;
mod reports;
mod round_trip;
mod rules;
mod strict;
mod turns;

use std::sync::Arc;

use serde_json::{Value, json};
use toolbay::{
    Result,
    json::parse,
    providers::{Definition, Dialect, Provider},
};

/// A provider, and whether strict mode is asked for.
type Mode = (Provider, bool);

const OPENAI: Mode = (Provider::OpenaiResponses, false);
const OPENAI_STRICT: Mode = (Provider::OpenaiResponses, true);
const ANTHROPIC: Mode = (Provider::Anthropic, false);
const ANTHROPIC_STRICT: Mode = (Provider::Anthropic, true);
const GEMINI: Mode = (Provider::Gemini, false);
const MCP: Mode = (Provider::Mcp, false);
const MODES: [Mode; 6] = [OPENAI, OPENAI_STRICT, ANTHROPIC, ANTHROPIC_STRICT, GEMINI, MCP];

fn definition<'a>(name: &'a str, input: &'a Arc<Value>) -> Definition<'a> {
    Definition {
        name,
        description: "Does it.",
        input,
        output: None,
        exports: Box::leak(Box::default()),
        annotations: Default::default(),
        is_foreign: false,
        is_built_in: false,
    }
}

/// An object that requires all of these properties.
fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({ "type": "object", "properties": properties, "required": required })
}

fn add_or_drop() -> Value {
    json!([
        object(json!({ "op": { "type": "string", "const": "add" }, "qty": { "type": "integer" } })),
        object(json!({ "op": { "type": "string", "const": "drop" }, "reason": { "type": "string" } })),
    ])
}

fn tree() -> Value {
    let node = json!({ "$ref": "#/$defs/Node" });
    let mut schema = object(json!({ "root": node }));
    let fields = json!({ "label": { "type": "string" }, "kids": { "type": "array", "items": node } });
    schema["$defs"] = json!({ "Node": object(fields) });
    schema
}

/// One tool, exported.
#[derive(Debug)]
struct Sent {
    provider: Provider,
    dialect: Dialect,
    schema: Value,
    strict: bool,
}

fn try_send((provider, strict): Mode, schema: &Value) -> Result<Sent> {
    let dialect = Dialect::new(provider, strict, &[definition("stock", &Arc::new(schema.clone()))])?;
    let tool = &dialect.tools()[0];
    let place = match provider {
        Provider::OpenaiChat => "/function/parameters",
        Provider::OpenaiResponses => "/parameters",
        Provider::Anthropic => "/input_schema",
        Provider::Gemini => "/functionDeclarations/0/parametersJsonSchema",
        Provider::Mcp => "/inputSchema",
    };
    Ok(Sent { provider, schema: tool.pointer(place).unwrap().clone(), strict: tool["strict"] == true, dialect })
}

/// Exports a schema, and holds the result to the provider's rules.
#[track_caller]
fn send(mode: Mode, schema: &Value) -> Sent {
    let sent = try_send(mode, schema).unwrap_or_else(|error| panic!("{mode:?}: {error}\n{schema}"));
    if let Err(broken) = rules::check((mode.0, sent.strict), &sent.schema) {
        panic!("{mode:?}: {broken}\nsent: {}\nfrom: {schema}", sent.schema);
    }
    sent
}

impl Sent {
    fn decode_text(&self, arguments: &str) -> Result<String> {
        let turn = match self.provider {
            Provider::OpenaiChat => {
                json!({ "tool_calls": [{ "id": "c", "function": { "name": "stock", "arguments": arguments } }] })
                    .to_string()
            }
            Provider::OpenaiResponses => {
                json!([{ "type": "function_call", "call_id": "c", "name": "stock", "arguments": arguments }])
                    .to_string()
            }
            Provider::Anthropic => {
                format!(r#"{{"content":[{{"type":"tool_use","id":"c","name":"stock","input":{arguments}}}]}}"#)
            }
            Provider::Gemini => format!(r#"{{"parts":[{{"functionCall":{{"name":"stock","args":{arguments}}}}}]}}"#),
            Provider::Mcp => format!(r#"{{"name":"stock","arguments":{arguments}}}"#),
        };
        let call = self.dialect.read_turn(&turn)?.remove(0);
        let mut node = parse(&call.arguments, 500).unwrap();
        if let Some(decoder) = &call.decoder {
            decoder.decode(&mut node)?;
        }
        Ok(node.to_json())
    }

    fn decode(&self, arguments: Value) -> Value {
        serde_json::from_str(&self.decode_text(&arguments.to_string()).unwrap()).unwrap()
    }

    /// Decodes arguments that must fit the exported schema.
    #[track_caller]
    fn call(&self, arguments: Value) -> Value {
        assert!(self.accepts(&arguments), "{arguments} doesn't fit {}", self.schema);
        self.decode(arguments)
    }

    fn accepts(&self, arguments: &Value) -> bool {
        jsonschema::is_valid(&self.schema, arguments)
    }

    fn property(&self, name: &str) -> &Value {
        &self.schema["properties"][name]
    }

    #[track_caller]
    fn assert_warns(&self, path: &str, words: &str) {
        let warnings = self.dialect.warnings();
        assert!(
            warnings.iter().any(|w| w.tool == "stock" && w.path == path && w.message.contains(words)),
            "{warnings:#?}"
        );
    }
}
