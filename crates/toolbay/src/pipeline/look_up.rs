//! The stage that finds a call's tool, and repairs a name that has a model's markup or namespace around it.

use std::sync::Arc;

use super::{CallRequest, Pipeline};
use crate::{Trust, markup, providers::Dialect, tools::Tool};

impl Pipeline {
    /// The offered tool that a call's name means. A request for `call_tool` becomes one for the tool that it names.
    pub(crate) fn look_up(&self, request: &mut CallRequest) -> Option<Arc<Tool>> {
        let tool = self.tool_requested(request)?;
        if !tool.is_call_tool() {
            return Some(tool);
        }
        self.unwrap_call(&tool, request);
        self.tool_requested(request)
    }

    fn tool_requested(&self, request: &CallRequest) -> Option<Arc<Tool>> {
        let tool = self.tool_meant(request.name(), request.dialect.as_deref());
        tool.filter(|tool| request.dialect.is_none() || self.tools.is_exported(tool))
    }

    /// The name under which a dialect exported the tool that `sent` means. For frameworks that look tools up themselves.
    pub fn repaired_name(&self, sent: &str, dialect: &Dialect) -> Option<String> {
        let tool = self.tool_meant(dialect.own_name(sent), Some(dialect))?;
        Some(dialect.exported_name(&tool.name).to_owned())
    }

    /// The trust of the results that a history has under this name, which is a tool's own or its exported one. `None`
    /// if no offered tool has it, and for `call_tool`, whose results are another's.
    pub fn result_trust(&self, name: &str, dialect: &Dialect) -> Option<Trust> {
        self.tools.offered(dialect.own_name(name)).filter(|tool| !tool.is_call_tool()).map(|tool| tool.result_trust)
    }

    pub(super) fn tool_meant(&self, name: &str, dialect: Option<&Dialect>) -> Option<Arc<Tool>> {
        self.tools.offered(name).or_else(|| {
            let repaired = markup::tool_names(name).filter(|_| self.repair);
            let repaired = repaired.map(|name| dialect.map_or(name, |dialect| dialect.own_name(name)));
            // The name of a tool that isn't offered is never taken for another's.
            match [name].into_iter().chain(repaired).find(|name| self.tools.get(name).is_some()) {
                Some(meant) => self.tools.offered(meant),
                None if self.repair && self.tools.is_for_script() => self.tools.respelt(name),
                None => None,
            }
        })
    }
}
