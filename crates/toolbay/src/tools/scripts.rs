//! Which tools a script may call, and which a model is offered beside `run_script`.

use std::{collections::HashSet, sync::Arc};

use super::{Kind, Tool, Tools};
use crate::{
    Code, Error,
    glob::any_glob_matches,
    script::{ScriptSettings, Terms},
};

pub(super) struct Filter {
    /// The names that its skills offered.
    allowed: Option<HashSet<String>>,
    /// `scripts.tools`, as it was when the script began and as it is here. Each must match.
    patterns: Vec<Vec<String>>,
}

impl Filter {
    pub fn allows(&self, tool: &Tool) -> bool {
        if tool.is_built_in() {
            return !tool.is_script() && !tool.is_call_tool();
        }
        self.allowed.as_ref().is_none_or(|names| names.contains(&*tool.name))
            && self.patterns.iter().all(|patterns| any_glob_matches(patterns, &tool.name))
    }
}

impl Tools {
    pub(crate) fn script_settings(&self) -> Option<&ScriptSettings> {
        self.scripts.as_deref()
    }

    /// The view that a script's calls are looked up in.
    pub(crate) fn for_script(self: &Arc<Self>, terms: &Terms) -> Arc<Self> {
        let allowed = terms.allowed.as_ref().map(|names| names.iter().cloned().collect());
        let own = self.script_settings().and_then(|settings| settings.tools.as_ref());
        let patterns = terms.patterns.iter().chain(own).cloned().collect();
        self.derive(Kind::Script { parent: self.clone(), filter: Filter { allowed, patterns } })
    }

    pub(crate) fn is_for_script(&self) -> bool {
        matches!(self.kind, Kind::Script { .. })
    }

    /// The app's tools that a script which begins in this view may call.
    pub(crate) fn callable_by_scripts(&self) -> Vec<Arc<Tool>> {
        self.all_offered().into_iter().filter(|tool| !tool.is_built_in() && self.scripts_may_call(tool)).collect()
    }

    /// Whether scripts are on, and `scripts.tools` has this tool.
    pub(super) fn scripts_may_call(&self, tool: &Tool) -> bool {
        let matches = |patterns: &Vec<String>| any_glob_matches(patterns, &tool.name);
        self.script_settings().is_some_and(|settings| settings.tools.as_ref().is_none_or(matches))
    }

    /// Whether a model may call the app's tools only from a script.
    pub(super) fn is_scripts_only(&self) -> bool {
        self.script_settings().is_some_and(|settings| settings.only)
    }

    pub(crate) fn has_active_skills(&self) -> bool {
        matches!(self.kind, Kind::View { allowed: Some(_), .. }) || self.parent().is_some_and(Self::has_active_skills)
    }

    /// The names of the tools that it has and its engine doesn't.
    pub(crate) fn added_by_views(&self) -> Vec<String> {
        let Some(parent) = self.parent() else { return Vec::new() };
        let mut names = parent.added_by_views();
        names.extend(self.own.read().ordered.iter().map(|tool| tool.name.to_string()));
        names
    }

    /// Every tool, whatever skills are active.
    pub(super) fn all(&self) -> Vec<Arc<Tool>> {
        let mut tools = self.parent().map(Self::all).unwrap_or_default();
        tools.extend_from_slice(&self.own.read().ordered);
        tools
    }

    /// The one tool whose name differs from this only in case and punctuation, as `list_orders` does from `listOrders`.
    pub(crate) fn respelt(&self, name: &str) -> Option<Arc<Tool>> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(|byte| !b"_.:-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
        }
        let mut alike = self.all().into_iter().filter(|tool| letters(&tool.name).eq(letters(name)));
        let only = alike.next().filter(|_| alike.next().is_none())?;
        self.offered(&only.name)
    }

    /// Whether a model may call this tool itself, if it is offered.
    pub(crate) fn is_exported(&self, tool: &Tool) -> bool {
        !self.is_scripts_only() || (tool.is_built_in() && !tool.is_call_tool())
    }

    pub(super) fn exported(&self) -> Vec<Arc<Tool>> {
        self.all_offered().into_iter().filter(|tool| self.is_exported(tool)).collect()
    }

    /// The error for a tool that was called on the wrong side of a script.
    pub(super) fn only_in_scripts(&self, name: &str) -> Option<Error> {
        let message = if self.is_for_script() {
            self.get(name).filter(|tool| tool.is_script())?;
            "A script can't run another script. Call the tools themselves.".to_owned()
        } else {
            self.callable_by_scripts().iter().find(|tool| *tool.name == *name && !self.is_exported(tool))?;
            format!("Call this tool from run_script, as in: return await tools[{name:?}](input)")
        };
        Some(Error::new(Code::UnknownTool, message))
    }
}
