//! The tool definitions of one request.

use std::{collections::HashMap, sync::Arc};

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value};

use super::{
    Definition, Provider,
    export::{Change, Export, Grammar, Refusal, StrictUsage},
    mcp,
};
use crate::Code;

/// One tool, ready to send. It serialises as the provider's definition.
#[derive(Clone)]
pub(super) struct Entry {
    provider: Provider,
    pub name: String,
    description: String,
    pub export: Arc<Export>,
    /// `None` where the definition doesn't say.
    pub strict: Option<bool>,
    pub mcp_fields: Map<String, Value>,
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

    /// Also gives what had to change.
    pub fn add(&mut self, tool: &Definition<'_>) -> Result<(Entry, Vec<Change>), Refusal> {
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
                (tool.exports.input(Grammar::plain(self.provider), tool.input)?, false)
            }
        };
        changes.extend_from_slice(&export.changes);

        let provider = self.provider;
        // Left out, it means one thing to Chat and another to Responses.
        let says_strict = matches!(provider, Provider::OpenaiChat | Provider::OpenaiResponses) || self.is_strict();
        let mcp_fields = if provider == Provider::Mcp { mcp::own_fields(tool, &mut changes) } else { Map::new() };
        if tool.is_built_in {
            changes.clear();
        }
        let (description, strict) = (tool.description.to_owned(), says_strict.then_some(strict));
        Ok((Entry { provider, name, description, export, strict, mcp_fields }, changes))
    }

    fn export_strictly(&mut self, tool: &Definition<'_>) -> Option<Result<Arc<Export>, Refusal>> {
        let grammar = self.strict?;
        Some(tool.exports.input(grammar, tool.input).and_then(|export| {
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

fn schema_key(provider: Provider) -> &'static str {
    match provider {
        Provider::OpenaiChat | Provider::OpenaiResponses => "parameters",
        Provider::Anthropic => "input_schema",
        Provider::Gemini => "parametersJsonSchema",
        Provider::Mcp => "inputSchema",
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "function")]
        struct Chat<'a> {
            function: Fields<'a>,
        }
        match self.provider {
            Provider::OpenaiChat => Chat { function: Fields(self) }.serialize(serializer),
            _ => Fields(self).serialize(serializer),
        }
    }
}

struct Fields<'a>(&'a Entry);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Entry { provider, name, description, export, strict, mcp_fields } = self.0;
        let mut fields = serializer.serialize_map(None)?;
        if *provider == Provider::OpenaiResponses {
            fields.serialize_entry("type", "function")?;
        }
        fields.serialize_entry("name", name)?;
        if !description.is_empty() {
            fields.serialize_entry("description", description)?;
        }
        fields.serialize_entry(schema_key(*provider), &export.schema)?;
        if let Some(strict) = strict {
            fields.serialize_entry("strict", strict)?;
        }
        mcp_fields.iter().try_for_each(|(key, value)| fields.serialize_entry(key, value))?;
        fields.end()
    }
}

/// The `tools` of a request, as JSON text.
pub(super) fn request_tools(provider: Provider, entries: &[Entry]) -> String {
    let list = serde_json::to_string(entries).unwrap_or_default();
    match provider {
        Provider::Gemini if !entries.is_empty() => format!(r#"[{{"functionDeclarations":{list}}}]"#),
        _ => list,
    }
}
