//! Turns a call of `call_tool` into the named tool's own call, before any other stage sees it.

use super::{CallRequest, Pipeline};
use crate::{
    Code, Error, Limits, Result, Text,
    arguments::{self, Rules, Step},
    json::{self, Node},
    tools::{Tool, search::CALL_TOOL},
};

impl Pipeline {
    /// A request that names no tool stays one for `call_tool`, whose arguments are refused.
    pub(super) fn unwrap_call(&self, call_tool: &Tool, request: &mut CallRequest) {
        let Ok(raw) = &request.arguments else { return };
        match self.named_call(call_tool, raw) {
            Ok((name, arguments)) => {
                // A model may use the name that its provider was sent.
                let dialect = request.dialect.as_ref().filter(|_| self.tools.get(&name).is_none());
                let name = dialect.map_or(&*name, |dialect| dialect.own_name(&name)).to_owned();
                request.redirect(name, arguments);
            }
            Err(refusal) => request.arguments = Err(refusal),
        }
    }

    fn named_call(&self, call_tool: &Tool, raw: &Text) -> Result<(String, Text)> {
        // The tool's own arguments may nest as deeply as in a direct call.
        let limits = Limits { depth: self.services.limits.depth.saturating_add(1), ..self.services.limits };
        let (schema, rules) =
            (&call_tool.input.schema, Rules { repair: self.repair, tool: CALL_TOOL, limits: &limits, decoder: None });
        // Whatever is wrong inside `arguments` is for the named tool to repair or refuse.
        let mut parts = arguments::read(schema, raw, &rules).ok().as_ref().and_then(parts_of);
        if parts.is_none() {
            parts = match arguments::prepare(schema, raw, &rules) {
                Step::Accepted(it) => json::parse(&it.json, limits.depth).ok().as_ref().and_then(parts_of),
                Step::Refused(error) => return Err(error),
                Step::Validate(_) => None,
            };
        }
        let parts = parts.filter(|(name, _)| self.tool_meant(name, None).is_none_or(|tool| !tool.is_call_tool()));
        parts.ok_or_else(|| Error::new(Code::InvalidInput, "Invalid arguments: name: give the tool that is to run."))
    }
}

/// The name and the argument text, if the object has nothing else.
fn parts_of(node: &Node<'_>) -> Option<(String, Text)> {
    let (name, arguments) = (node.get("name")?.as_str()?, node.get("arguments"));
    let is_all = node.as_object()?.len() == 1 + usize::from(arguments.is_some());
    is_all.then(|| (name.to_owned(), arguments.map_or_else(|| "{}".into(), |it| it.to_json().into())))
}
