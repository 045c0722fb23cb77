//! The tool definitions of one request.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{
    Definition, Provider,
    decode::Decoder,
    export::{self, Change, Export, Grammar, Refusal, StrictUsage},
    mcp,
};
use crate::Code;

/// One tool, ready to send.
pub(super) struct Entry {
    pub name: String,
    pub definition: Value,
    pub strict: bool,
    pub decoder: Option<Decoder>,
    pub changes: Vec<Change>,
}

/// Exports tools one by one, keeping count of what they share: names, and strict mode's limits.
pub(super) struct Catalog {
    provider: Provider,
    strict: Option<Grammar>,
    aliases: HashMap<String, String>,
    strict_usage: StrictUsage,
}

impl Catalog {
    pub fn new(provider: Provider, strict: bool, tools: &[Definition<'_>]) -> Self {
        Self {
            provider,
            strict: Grammar::strict(provider).filter(|_| strict),
            aliases: provider.tool_names().aliases(tools.iter().map(|tool| tool.name)),
            strict_usage: StrictUsage::default(),
        }
    }

    /// Whether strict mode was asked for, and the provider has one.
    pub fn is_strict(&self) -> bool {
        self.strict.is_some()
    }

    pub fn add(&mut self, tool: &Definition<'_>) -> Result<Entry, Refusal> {
        let mut changes = Vec::new();
        let name = self.aliases.get(tool.name).map_or(tool.name, String::as_str).to_owned();
        if name != tool.name {
            changes.push(Change::reshaped("", format!("The tool is sent under the name \"{name}\".")));
        }
        let (export, strict) = match self.export_strictly(tool) {
            Some(Ok(export)) => (export, true),
            attempt => {
                if let Some(Err(Refusal { path, reason, .. })) = attempt {
                    changes.push(Change::lost(&path, format!("The tool is sent with strict: false. {reason}")));
                }
                (export::export(Grammar::plain(self.provider), tool.input)?, false)
            }
        };
        changes.extend(export.changes);

        let mut fields = Map::new();
        fields.insert("name".into(), name.as_str().into());
        if !tool.description.is_empty() {
            fields.insert("description".into(), tool.description.into());
        }
        fields.insert(schema_key(self.provider).into(), export.schema);
        match self.provider {
            // Left out, it means one thing to Chat and another to Responses.
            Provider::OpenaiChat | Provider::OpenaiResponses => drop(fields.insert("strict".into(), strict.into())),
            Provider::Anthropic if self.is_strict() => drop(fields.insert("strict".into(), strict.into())),
            Provider::Anthropic | Provider::Gemini => {}
            Provider::Mcp => mcp::extend_definition(&mut fields, tool, &mut changes),
        }
        if tool.is_built_in {
            changes.clear();
        }
        Ok(Entry { name, definition: wrap_definition(self.provider, fields), strict, decoder: export.decoder, changes })
    }

    fn export_strictly(&mut self, tool: &Definition<'_>) -> Option<Result<Export, Refusal>> {
        let grammar = self.strict?;
        Some(export::export(grammar, tool.input).and_then(|export| {
            // To someone else's tool `null` may mean "clear it", and the app can neither know nor mend that.
            if let Some(path) = export.forced_null().filter(|_| tool.is_foreign) {
                let reason = "Strict mode would send null where this property is meant to be left out.".into();
                return Err(Refusal { code: Code::InvalidDefinition, path: path.to_owned(), reason });
            }
            self.strict_usage.add(grammar, &export.schema)?;
            Ok(export)
        }))
    }
}

pub(super) fn schema_key(provider: Provider) -> &'static str {
    match provider {
        Provider::OpenaiChat | Provider::OpenaiResponses => "parameters",
        Provider::Anthropic => "input_schema",
        Provider::Gemini => "parametersJsonSchema",
        Provider::Mcp => "inputSchema",
    }
}

fn wrap_definition(provider: Provider, mut fields: Map<String, Value>) -> Value {
    if provider == Provider::OpenaiChat {
        fields = Map::from_iter([("function".to_owned(), fields.into())]);
    }
    if matches!(provider, Provider::OpenaiChat | Provider::OpenaiResponses) {
        fields.shift_insert(0, "type".into(), "function".into());
    }
    fields.into()
}

/// The `tools` of a request.
pub(super) fn request_tools(provider: Provider, definitions: Vec<Value>) -> Value {
    match provider {
        Provider::Gemini if !definitions.is_empty() => json!([{ "functionDeclarations": definitions }]),
        _ => definitions.into(),
    }
}
