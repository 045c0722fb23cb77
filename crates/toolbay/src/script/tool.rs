//! The built-in tool `run_script`.

use std::sync::Arc;

use serde_json::json;

use super::ScriptEngine;
use crate::{
    Limits, Result,
    results::Policy,
    tools::{Tool, Work},
};

const NAME: &str = "run_script";
/// Each view adds the declarations of its tools.
const DESCRIPTION: &str = "Runs JavaScript or TypeScript that calls tools. Use it for a job of several calls, or to get \
    only part of a large result. `code` is the body of an async function: `await tools.NAME(input)` gives a tool's whole \
    value, or throws an Error with `status` and `code`. You get only what the script returns and logs. It has no imports, \
    files or network. If a call needs approval, the script waits and then goes on, so don't run it again.";

pub(crate) fn run_script(engine: Arc<dyn ScriptEngine>, policy: Policy, limits: &Limits) -> Result<Tool> {
    let input = json!({
        "type": "object",
        "properties": { "code": { "type": "string", "description": "The body of an async function." } },
        "required": ["code"],
        "additionalProperties": false,
    });
    Tool::built_in(NAME, DESCRIPTION, input, Work::Script(engine), policy, limits)
}
