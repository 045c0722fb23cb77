//! What `find_tools` gives: as many whole definitions as the size policy inlines, and a line on each of the others.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{DEFAULT_LIMIT, Query, built_ins::MAX_LIMIT};
use crate::{
    Code, Error, Opaque, Output, Result,
    declarations::declare_tools,
    event::Listeners,
    schema::wording::clip,
    tools::{Tool, Tools},
};

const NO_MATCH: &str = "No tool matches. Search again with other words.";
const SHORTENED: &str = "Search for this exact name to get its arguments.";
const SHORT_DESCRIPTION: usize = 120;

#[derive(Deserialize)]
struct Input {
    query: String,
    /// JSON Schema takes `5.0` for an integer.
    limit: Option<f64>,
}

impl Tools {
    /// Answers a valid call of `find_tools`. `embed` gets half its time, so that a slow one costs only the fusion.
    pub(crate) async fn find_tools(
        &self,
        input: &str,
        time_limit: Option<Duration>,
        locals: &Opaque,
        listeners: &Listeners,
    ) -> Result<Output> {
        let Input { query, limit } =
            serde_json::from_str(input).map_err(|error| Error::new(Code::InvalidInput, error.to_string()))?;
        let limit = limit.map_or(DEFAULT_LIMIT, |limit| limit as usize).min(MAX_LIMIT);
        let time_limit = time_limit.map(|time| time / 2);
        // Without `call_tool`, a model can use what it finds only in a script.
        let is_for_scripts = !self.search.is_on() || self.is_scripts_only();
        let tools = self.search(&Query { text: &query, limit, is_for_scripts, time_limit, locals, listeners }).await;
        if tools.is_empty() {
            return Ok(Output { content: Some(NO_MATCH.into()), ..Output::json("[]") });
        }
        let entries = self.fit(&tools, query.trim());
        let value: Value = entries.iter().map(|entry| entry.json()).collect();
        Ok(Output { content: self.as_declarations(&entries), ..Output::json(value.to_string()) })
    }

    /// The better matches are the first to be given whole. One that was asked for by name always is, alone if need be.
    fn fit<'a>(&self, tools: &'a [Arc<Tool>], query: &str) -> Vec<Entry<'a>> {
        let size = |entry: Entry<'_>| {
            self.as_declarations(&[entry]).map_or_else(|| entry.json().to_string().len() + ",".len(), |text| text.len())
        };
        let mut entries: Vec<_> = tools.iter().map(|tool| Entry { tool, is_whole: false }).collect();
        let mut used = "[".len() + entries.iter().copied().map(size).sum::<usize>();
        for entry in &mut entries {
            let whole = Entry { is_whole: true, ..*entry };
            let with_whole = used - size(*entry) + size(whole);
            if with_whole <= self.defaults.0.inline_bytes {
                (*entry, used) = (whole, with_whole);
            } else if *entry.tool.name == *query {
                return vec![whole];
            }
        }
        entries
    }

    /// Declares the tools that a script may call, if there are any. The other entries follow as JSON.
    fn as_declarations(&self, entries: &[Entry<'_>]) -> Option<String> {
        let (declared, others): (Vec<Entry<'_>>, Vec<Entry<'_>>) =
            entries.iter().copied().partition(|entry| entry.is_whole && self.scripts_may_call(entry.tool));
        if declared.is_empty() {
            return None;
        }
        let text = declare_tools(declared.iter().map(|entry| entry.tool.listing()), usize::MAX)?;
        Some(others.iter().fold(text, |text, entry| format!("{text}\n{}", entry.json())))
    }
}

/// A tool that was found, and how much of it is shown.
#[derive(Clone, Copy)]
struct Entry<'a> {
    tool: &'a Tool,
    is_whole: bool,
}

impl Entry<'_> {
    fn json(self) -> Value {
        let Tool { name, description, .. } = self.tool;
        if self.is_whole {
            json!({ "name": name, "description": description, "inputSchema": self.tool.offered_schema().document() })
        } else {
            json!({ "name": name, "description": clip(description, SHORT_DESCRIPTION), "note": SHORTENED })
        }
    }
}
