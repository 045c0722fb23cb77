//! What `find_tools` gives: as many whole definitions as the size policy inlines, and a line on each of the others.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{DEFAULT_LIMIT, Query, built_ins::MAX_LIMIT};
use crate::{
    Code, Error, Opaque, Output, Result,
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
        let tools = self.search(&Query { text: &query, limit, time_limit, locals, listeners }).await;
        if tools.is_empty() {
            return Ok(Output { content: Some(NO_MATCH.into()), ..Output::json("[]") });
        }
        let entries = fit(&tools, query.trim(), self.defaults.0.inline_bytes);
        Ok(Output::json(Value::from(entries).to_string()))
    }
}

/// The better matches are the first to be given whole. One that was asked for by name always is, alone if need be.
fn fit(tools: &[Arc<Tool>], query: &str, budget: usize) -> Vec<Value> {
    let size = |entry: &Value| entry.to_string().len() + ",".len();
    let mut entries: Vec<Value> = tools.iter().map(|tool| shortened(tool)).collect();
    let mut used = "[".len() + entries.iter().map(size).sum::<usize>();
    for (tool, entry) in tools.iter().zip(&mut entries) {
        let whole = whole(tool);
        let with_whole = used - size(entry) + size(&whole);
        if with_whole <= budget {
            (*entry, used) = (whole, with_whole);
        } else if *tool.name == *query {
            return vec![whole];
        }
    }
    entries
}

fn whole(tool: &Tool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.offered_schema().document() })
}

fn shortened(tool: &Tool) -> Value {
    json!({ "name": tool.name, "description": clip(&tool.description, SHORT_DESCRIPTION), "note": SHORTENED })
}
