//! Finding tools by what they do, for an app or a model that has too many to list.
//!
//! `terms` makes terms of a text, `index` ranks by them, and `embedding` adds the app's vectors. `built_ins` defines the
//! two tools that a model is offered, and `found` writes what it is shown.

mod built_ins;
mod embedding;
mod found;
mod index;
mod terms;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashSet},
    iter,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::Deserialize;

pub use self::embedding::Embedder;
pub(crate) use self::{built_ins::CALL_TOOL, index::Index};
use self::{
    built_ins::FIND_TOOLS,
    embedding::{Embeddings, Vector},
    index::Document,
};
use super::{Tool, Tools, Work};
use crate::{Opaque, Result, event::Listeners};

/// How many tools a search gives, unless it is told.
pub(crate) const DEFAULT_LIMIT: usize = 5;

/// Offers a model `find_tools` and `call_tool` in place of the app's tools.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SearchSettings {
    /// The tools that it is offered all the same.
    pub always: HashSet<String>,
}

/// How an engine and its views search.
pub(crate) struct Search {
    /// Present if `search` is on. An app can search without it.
    settings: Option<SearchSettings>,
    embeddings: Option<Embeddings>,
    /// Scripts need `find_tools` for their declarations.
    has_scripts: bool,
}

impl Search {
    pub fn new(settings: Option<SearchSettings>, embedder: Option<Arc<dyn Embedder>>, has_scripts: bool) -> Self {
        Self { settings, embeddings: embedder.map(Embeddings::new), has_scripts }
    }

    pub fn is_on(&self) -> bool {
        self.settings.is_some()
    }

    /// The built-in tools that it adds.
    pub fn tool_names(&self) -> &'static [&'static str] {
        match (self.is_on(), self.has_scripts) {
            (true, _) => &[FIND_TOOLS, CALL_TOOL],
            (false, true) => &[FIND_TOOLS],
            (false, false) => &[],
        }
    }
}

/// What searches have worked out about a tool, so that each is read and embedded once.
#[derive(Default)]
pub(crate) struct SearchCache {
    document: OnceLock<Document>,
    vector: OnceLock<Vector>,
}

/// What to look for, and on whose behalf.
pub(crate) struct Query<'a> {
    pub text: &'a str,
    pub limit: usize,
    /// Whether it wants only the tools that a script may call.
    pub is_for_scripts: bool,
    /// How long `embed` may take in all.
    pub time_limit: Option<Duration>,
    pub locals: &'a Opaque,
    /// Are warned if `embed` fails.
    pub listeners: &'a Listeners,
}

impl Tools {
    pub(super) fn add_search_tools(&self) -> Result<()> {
        let (policy, limits) = &self.defaults;
        if self.search.is_on() || self.search.has_scripts {
            self.add(built_ins::find_tools(*policy, limits)?)?;
        }
        if self.search.is_on() {
            self.add(built_ins::call_tool(*policy, limits)?)?;
        }
        Ok(())
    }

    /// Whether a provider is sent this tool. One that isn't can still be found and called.
    pub(super) fn is_listed(&self, tool: &Tool) -> bool {
        if matches!(tool.work, Work::FindTools) {
            return self.is_scripts_only() || self.script_declarations().is_none();
        }
        let always = self.search.settings.as_ref().map(|settings| &settings.always);
        tool.is_built_in() || always.is_none_or(|names| names.contains(&*tool.name))
    }

    /// The names in `search.always` that no tool has.
    pub(crate) fn missing_from_always(&self) -> impl Iterator<Item = &String> {
        self.search.settings.iter().flat_map(|settings| &settings.always).filter(|name| self.get(name).is_none())
    }

    /// What to add to the error for a name that no tool has.
    pub(super) fn search_advice(&self) -> &'static str {
        if self.search.is_on() { " Search for a tool with find_tools." } else { "" }
    }

    /// The app's offered tools that match, best first. A query that is a tool's name puts that tool first.
    pub(crate) async fn search(&self, query: &Query<'_>) -> Vec<Arc<Tool>> {
        let text = query.text.trim();
        if text.is_empty() {
            return Vec::new();
        }
        let indexes = self.indexes();
        let tools: Vec<&Arc<Tool>> = indexes.iter().flat_map(|index| index.tools()).collect();
        let mut scores = index::scores(&indexes, text);
        let is_offered = |tool: &Arc<Tool>| {
            self.offered(&tool.name).is_some_and(|now| Arc::ptr_eq(&now, tool))
                && (!query.is_for_scripts || self.scripts_may_call(tool))
        };

        if let Some(embeddings) = &self.search.embeddings {
            let offered = tools.iter().zip(&mut scores).filter(|(tool, _)| is_offered(tool));
            let (offered, scores): (Vec<_>, Vec<_>) = offered.map(|(tool, score)| (&***tool, score)).unzip();
            match embeddings.similarities(&offered, query).await {
                Ok(similarities) => embedding::fuse(scores, &similarities),
                Err(why) => {
                    let message = format!("search.embed failed, so tools are ranked by their words alone: {why}");
                    query.listeners.warn("TOOLBAY_SEARCH", message);
                }
            }
        }

        let named = self.offered(text).filter(|tool| !tool.is_built_in() && is_offered(tool));
        let ranked = best_first(&scores).map(|place| tools[place]);
        let others = ranked.filter(|tool| *tool.name != *text && is_offered(tool)).cloned();
        named.into_iter().chain(others).take(query.limit).collect()
    }

    /// The engine's index, then each view's. One is built by the first search after its tools have changed.
    fn indexes(&self) -> Vec<Arc<Index>> {
        let mut indexes = self.parent().map(Self::indexes).unwrap_or_default();
        let own = self.own.read();
        let searchable = || own.ordered.iter().filter(|tool| matches!(tool.work, Work::Executor(_))).cloned().collect();
        indexes.push(own.index.get_or_init(|| Arc::new(Index::new(searchable()))).clone());
        indexes
    }
}

/// The places of the scores above 0, sorted only as far as they are read. Of equal scores the earlier comes first.
fn best_first(scores: &[f32]) -> impl Iterator<Item = usize> {
    let matches = scores.iter().enumerate().filter(|(_, score)| **score > 0.0);
    // Positive floats are ordered as their bits are.
    let mut heap: BinaryHeap<_> = matches.map(|(place, score)| (score.to_bits(), Reverse(place))).collect();
    iter::from_fn(move || heap.pop().map(|(_, place)| place.0))
}
