//! Which tools an engine offers. A view is the same engine with more tools, or with fewer.

use std::{collections::HashSet, sync::Arc};

use super::{
    skills::Guidance,
    tool::{Catalog, Tool, Work},
};
use crate::{Result, engine::Engine};

pub(crate) struct View {
    parent: Engine,
    own: Catalog,
    /// Which of the parent's tools the active skills offer. `None` if no skill is active.
    allowed: Option<HashSet<String>>,
    guidance: Guidance,
}

impl View {
    fn allows(&self, tool: &Tool) -> bool {
        matches!(tool.work, Work::ReadResult) || self.allowed.as_ref().is_none_or(|names| names.contains(&*tool.name))
    }
}

impl Engine {
    /// The same engine, with its store, hooks and calls. Tools that are registered with the view are its alone, and
    /// with any `skills`, it offers only their tools and those named in `also` besides.
    pub fn view(&self, skills: &[String], also: Vec<String>) -> Result<Self> {
        let (mut allowed, guidance) = match skills {
            [] => (None, self.guidance()),
            skills => self.0.skills.activate(skills).map(|(allowed, guidance)| (Some(allowed), guidance))?,
        };
        if let Some(allowed) = &mut allowed {
            allowed.extend(also);
        }
        let view = View { parent: self.clone(), own: Catalog::default(), allowed, guidance };
        Ok(Self(self.0.clone(), Some(Arc::new(view))))
    }

    /// What the active skills say.
    pub fn guidance(&self) -> Guidance {
        self.1.as_ref().map(|view| view.guidance.clone()).unwrap_or_default()
    }

    /// Where new tools go.
    pub(crate) fn catalog(&self) -> &Catalog {
        self.1.as_ref().map_or(&self.0.catalog, |view| &view.own)
    }

    /// The tool that a model may call by this name.
    pub(crate) fn offered_tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.catalog().get(name).or_else(|| {
            let view = self.1.as_ref()?;
            view.parent.offered_tool(name).filter(|tool| view.allows(tool))
        })
    }

    /// The tool of this name, whatever skills are active.
    pub(crate) fn known_tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.catalog().get(name).or_else(|| self.1.as_ref()?.parent.known_tool(name))
    }

    /// In the order of registration, with `read_result` last.
    pub(crate) fn offered_tools(&self) -> Vec<Arc<Tool>> {
        let mut tools = Vec::new();
        if let Some(view) = &self.1 {
            tools = view.parent.offered_tools();
            tools.retain(|tool| view.allows(tool));
        }
        tools.extend(self.catalog().all());
        tools.sort_by_key(|tool| matches!(tool.work, Work::ReadResult));
        tools
    }
}
