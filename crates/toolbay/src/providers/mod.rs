//! Each provider's way of describing tools, calling them and reading their results.
//!
//! On the way out, `export` rewrites a schema only as far as the provider needs, and records a `shape` of what it
//! did. On the way back, `turn` finds the calls, `decode` undoes the rewriting, and `answer` formats the results.

mod answer;
mod cache;
#[doc(hidden)]
pub mod call_ids;
mod catalog;
mod check;
mod decode;
mod export;
mod framework;
mod mcp;
mod media;
mod names;
mod provider;
mod shape;
mod turn;

use std::{
    borrow::Borrow,
    collections::HashMap,
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

pub use answer::{Form, present};
pub use cache::ExportCache;
pub use check::{Finding, Report, ToolReport, check};
pub use media::MediaBudget;
pub use provider::Provider;
pub use turn::Origin;

use self::catalog::{Catalog, Entry};
use crate::{Annotations, CallResult, Result, Text, arguments::Decode, markup, schema::wording::clip};

/// What a provider is told about one tool.
#[derive(Debug, Clone, Copy)]
pub struct Definition<'a> {
    /// The tool's own name.
    pub name: &'a str,
    pub description: &'a str,
    /// The JSON Schema of its arguments.
    pub input: &'a Arc<Value>,
    /// The JSON Schema of its value.
    pub output: Option<&'a Arc<Value>>,
    /// Where the exports of those two schemas, and of no others, are kept.
    pub exports: &'a ExportCache,
    pub annotations: Annotations,
    /// Whether someone else wrote its schema. A provider that can't take it then goes without the tool.
    pub is_foreign: bool,
    /// Whether it is Toolbay's own, so that an app can't act on what is said of it.
    pub is_built_in: bool,
}

/// Something that had to change for a provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// The tool's own name. Empty for the request as a whole.
    pub tool: String,
    /// Where in its arguments, as in `rows[].qty`. Empty for the tool as a whole.
    pub path: String,
    pub message: String,
}

/// One call of an assistant's turn.
#[derive(Clone)]
pub struct TurnCall {
    /// The tool's own name, or the name as it was sent if no tool has it.
    pub name: String,
    /// The name that the model used.
    pub sent_name: String,
    /// The provider's id for the call.
    pub call_id: Option<String>,
    /// The argument text, with every digit and escape as it came.
    pub arguments: Text,
    /// Turns the parsed arguments back into the shape that the tool declared.
    pub decoder: Option<Arc<dyn Decode>>,
    pub origin: Origin,
}

impl fmt::Debug for TurnCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnCall").field("name", &self.name).field("call_id", &self.call_id).finish_non_exhaustive()
    }
}

/// What is remembered of a tool beside its entry.
#[derive(Clone)]
struct Exported {
    /// Where its entry is.
    place: usize,
    input: Arc<Value>,
    exports: ExportCache,
    is_foreign: bool,
}

/// A list of tools as one provider sees it.
pub struct Dialect {
    provider: Provider,
    entries: Vec<Entry>,
    warnings: Vec<Warning>,
    by_own_name: HashMap<String, Exported>,
    own_names: HashMap<String, String>,
    tools_json: OnceLock<Text>,
    /// See [`Dialect::with_schemas_for`].
    variants: Mutex<HashMap<(Provider, bool), Arc<Dialect>>>,
}

impl Dialect {
    /// Exports the tools, in order. `strict` means nothing to a provider that has no such mode.
    ///
    /// # Errors
    /// A schema of the app's that can't be exported at all. The message names the tool and the path.
    pub fn new(provider: Provider, strict: bool, tools: &[Definition<'_>]) -> Result<Self> {
        let mut catalog = Catalog::new(provider, strict, tools);
        let (mut entries, mut warnings) = (Vec::new(), Vec::new());
        let (mut by_own_name, mut own_names) = (HashMap::new(), HashMap::new());
        for tool in tools {
            let (entry, changes) = match catalog.add(tool) {
                Ok(added) => added,
                Err(export::Refusal { path, reason, .. }) if tool.is_foreign => {
                    let message = format!("The tool is left out. {reason}");
                    warnings.push(Warning { tool: tool.name.to_owned(), path, message });
                    continue;
                }
                Err(refusal) => return Err(refusal.into_error(tool.name, provider)),
            };
            warnings.extend(changes.into_iter().map(|change| Warning {
                tool: tool.name.to_owned(),
                path: change.path,
                message: change.message,
            }));
            own_names.insert(entry.name.clone(), tool.name.to_owned());
            let (input, exports) = (tool.input.clone(), tool.exports.clone());
            let exported = Exported { place: entries.len(), input, exports, is_foreign: tool.is_foreign };
            by_own_name.insert(tool.name.to_owned(), exported);
            entries.push(entry);
        }
        if let Some(message) = provider.too_many(tools.len()) {
            warnings.push(Warning { tool: String::new(), path: String::new(), message });
        }
        Ok(Self::of_entries(provider, entries, warnings, by_own_name, own_names))
    }

    fn of_entries(
        provider: Provider,
        entries: Vec<Entry>,
        warnings: Vec<Warning>,
        by_own_name: HashMap<String, Exported>,
        own_names: HashMap<String, String>,
    ) -> Self {
        let (tools_json, variants) = Default::default();
        Self { provider, entries, warnings, by_own_name, own_names, tools_json, variants }
    }

    fn entry(&self, own_name: &str) -> Option<&Entry> {
        self.entries.get(self.by_own_name.get(own_name)?.place)
    }

    /// The array for the request, as JSON text.
    pub fn tools_json(&self) -> &Text {
        self.tools_json.get_or_init(|| catalog::request_tools(self.provider, &self.entries).into())
    }

    /// The same array, as a value.
    pub fn tools(&self) -> Value {
        match self.provider {
            Provider::Gemini if !self.entries.is_empty() => json!([{ "functionDeclarations": self.entries }]),
            _ => json!(self.entries),
        }
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The name that the model knows a tool by.
    pub fn exported_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.entry(name).map_or(name, |entry| &entry.name)
    }

    /// The tool's own name, for the one that the model knows it by.
    pub(crate) fn own_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.own_names.get(name).map_or(name, String::as_str)
    }

    /// The calls in an assistant's turn, which must be well-formed JSON. A malformed call is kept, so that it gets an answer.
    ///
    /// # Errors
    /// `invalid_argument` if the text is not this provider's kind of turn, has calls only in a shape that isn't read, or
    /// has one that can't be answered for want of an id of its own.
    pub fn read_turn(&self, turn_json: &str) -> Result<Vec<TurnCall>> {
        let resolve = |sent: turn::SentCall| {
            // No tool's name has a slash, so another's tool can't pass for ours.
            let name = match &sent.origin.namespace {
                Some(namespace) => format!("{namespace}/{}", sent.name),
                None => sent.name,
            };
            let call = TurnCall { origin: sent.origin, ..self.call(name, sent.id, sent.arguments.into()) };
            if sent.cut_off { TurnCall { decoder: Some(Arc::new(decode::CutOff)), ..call } } else { call }
        };
        Ok(turn::read(self.provider, turn_json)?.into_iter().map(resolve).collect())
    }

    /// A call to the tool that the model knows as `sent_name`.
    pub fn call(&self, sent_name: String, call_id: Option<String>, arguments: Text) -> TurnCall {
        let name = self.own_name(&sent_name).to_owned();
        // Whether a name with a model's markup runs that tool is for the pipeline to say.
        let meant = || markup::tool_names(&sent_name).find_map(|name| self.entry(self.own_name(name)));
        let decoder = self.entry(&name).or_else(meant).and_then(|entry| entry.export.decoder.clone());
        let decoder = decoder.map(|decoder| decoder as Arc<dyn Decode>);
        TurnCall { name, sent_name, call_id, arguments, decoder, origin: Origin::default() }
    }

    /// JSON text of the array of messages to append. `results[i]` answers `calls[i]`.
    pub fn answer(&self, calls: &[TurnCall], results: &[impl Borrow<CallResult>]) -> String {
        let results: &[&CallResult] = &results.iter().map(Borrow::borrow).collect::<Vec<_>>();
        match self.provider {
            _ if results.is_empty() => "[]".to_owned(),
            Provider::OpenaiChat => answer::chat(calls, results),
            Provider::OpenaiResponses => answer::responses(calls, results),
            Provider::Anthropic => answer::anthropic(calls, results),
            Provider::Gemini => answer::gemini(calls, results),
            Provider::Mcp => self.mcp_results(results),
        }
    }

    /// JSON text of the messages that deliver late results. Their calls have had an answer, so these come as the user's.
    pub fn follow_up(&self, results: &[CallResult]) -> String {
        match self.provider {
            _ if results.is_empty() => "[]".to_owned(),
            Provider::Mcp => self.mcp_results(&results.iter().collect::<Vec<_>>()),
            provider => {
                let named = results.iter().map(|result| (self.exported_name(&result.name), result));
                answer::late(provider, named).to_string()
            }
        }
    }

    fn mcp_results(&self, results: &[&CallResult]) -> String {
        mcp::results(results, |name| {
            self.entry(name).is_some_and(|entry| entry.mcp_fields.contains_key("outputSchema"))
        })
    }

    /// Whether a call's arguments come as an object, which an SDK has parsed, rather than as the model's own text.
    pub(crate) fn sends_objects(&self) -> bool {
        !matches!(self.provider, Provider::OpenaiChat | Provider::OpenaiResponses)
    }
}

impl fmt::Debug for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialect").field("provider", &self.provider).finish_non_exhaustive()
    }
}
