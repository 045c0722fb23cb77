//! The definitions of `find_tools` and `call_tool`. They say nothing of the app's tools, so that they never change.

use serde_json::json;

use super::DEFAULT_LIMIT;
use crate::{
    Annotations, Limits, Result,
    results::Policy,
    tools::{Tool, Work},
};

pub(super) const FIND_TOOLS: &str = "find_tools";
pub(crate) const CALL_TOOL: &str = "call_tool";

/// The most that a model gets of one search.
pub(super) const MAX_LIMIT: usize = 25;

pub(super) fn find_tools(policy: Policy, limits: &Limits) -> Result<Tool> {
    let description = "Search the tools that you have but that aren't listed here. It gives the best matches, with the \
                       arguments that each takes. Search before you conclude that something can't be done.";
    let input = json!({
        "type": "object",
        "properties": {
            "query": { "type": "string", "description": "What you want to do, in a few words, or a tool's exact name." },
            "limit": {
                "type": "integer",
                "minimum": 1,
                "description": format!("How many tools to give: {DEFAULT_LIMIT} by default, and {MAX_LIMIT} at most."),
            },
        },
        "required": ["query"],
        "additionalProperties": false,
    });
    let tool = Tool::built_in(FIND_TOOLS, description, input, Work::FindTools, policy, limits)?;
    Ok(Tool { annotations: Annotations::HARMLESS, parallel: true, ..tool })
}

/// No strict mode can describe its `arguments`, so it is sent with `strict: false`.
pub(super) fn call_tool(policy: Policy, limits: &Limits) -> Result<Tool> {
    let input = json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "description": "The tool's name, as find_tools gave it." },
            "arguments": { "type": "object", "additionalProperties": true, "description": "That tool's arguments." },
        },
        "required": ["name"],
        "additionalProperties": false,
    });
    Tool::built_in(CALL_TOOL, "Call a tool that find_tools has given you.", input, Work::CallTool, policy, limits)
}
