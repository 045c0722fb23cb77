//! Which tools an engine offers. A view is the same engine with more tools, or with fewer.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    Engine,
    catalog::{Catalog, Tool, Work},
    skills::Guidance,
};
use crate::{Id, Result, clock::now_ms, store::Record};

pub(super) struct View {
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
    pub(super) fn catalog(&self) -> &Catalog {
        self.1.as_ref().map_or(&self.0.catalog, |view| &view.own)
    }

    /// The tool that a model may call by this name.
    pub(super) fn offered_tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.catalog().get(name).or_else(|| {
            let view = self.1.as_ref()?;
            view.parent.offered_tool(name).filter(|tool| view.allows(tool))
        })
    }

    /// The tool of this name, whatever skills are active.
    pub(super) fn known_tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.catalog().get(name).or_else(|| self.1.as_ref()?.parent.known_tool(name))
    }

    /// In the order of registration, with `read_result` last.
    pub(super) fn offered_tools(&self) -> Vec<Arc<Tool>> {
        let mut tools = Vec::new();
        if let Some(view) = &self.1 {
            tools = view.parent.offered_tools();
            tools.retain(|tool| view.allows(tool));
        }
        tools.extend(self.catalog().all());
        tools.sort_by_key(|tool| matches!(tool.work, Work::ReadResult));
        tools
    }

    /// The tool that a recorded call is for.
    pub(super) fn tool_of(&self, record: &Record) -> Option<Arc<Tool>> {
        let lent = self.0.lent.0.lock().get(&record.id()).map(|(tool, _)| tool.clone());
        lent.or_else(|| self.known_tool(&record.call.name))
    }

    /// Keeps a view's own tool for as long as a call to it may wait, so that the engine itself can resume that call.
    pub(super) fn lend(&self, tool: Arc<Tool>, record: &Record) {
        if record.stage.is_waiting() && self.0.catalog.get(&tool.name).is_none_or(|own| !Arc::ptr_eq(&own, &tool)) {
            // The store's clock may be another machine's, so only the time left is taken from it.
            let expires_at = now_ms().saturating_add(record.expires_at.saturating_sub(record.updated_at));
            self.0.lent.0.lock().entry(record.id()).or_insert((tool, expires_at));
        }
    }
}

/// The tools of views that waiting calls are for, each with the time at which its call expires.
#[derive(Default)]
pub(super) struct Lent(Mutex<HashMap<Id, (Arc<Tool>, u64)>>);

impl Lent {
    pub fn end(&self, id: Id) {
        self.0.lock().remove(&id);
    }

    pub fn prune(&self) {
        let now = now_ms();
        self.0.lock().retain(|_, (_, expires_at)| now < *expires_at);
    }
}
