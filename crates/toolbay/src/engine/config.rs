//! What an engine is built from.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;

use super::{Artifacts, Dispatcher, Embedder, HintRule, Limits, Overrides, Quota, SearchSettings, Store, Undoer};
use crate::{
    Observer,
    hooks::Hooks,
    script::{ScriptEngine, ScriptSettings},
};

/// Which calls the store records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Journal {
    /// Those that need approval, and the steps of transactions.
    #[default]
    Gated,
    /// Every one.
    All,
}

/// The settings of an engine that are plain data. Start from [`Config::default`], and set its fields.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The bounds on what a call may cost.
    pub limits: Limits,
    /// The size policy, where a tool has none of its own.
    pub results: Overrides,
    /// Whether arguments with one possible reading are repaired.
    pub repair: bool,
    /// Rules for thrown errors, tried before the built-in ones.
    pub hints: Vec<HintRule>,
    /// Whether a call that names no tenant is refused.
    pub require_tenant: bool,
    /// Which calls the store records.
    pub journal: Journal,
    /// Turns `find_tools` and `call_tool` on.
    pub search: Option<SearchSettings>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            results: Overrides::default(),
            repair: true,
            hints: Vec::new(),
            require_tenant: false,
            journal: Journal::default(),
            search: None,
        }
    }
}

impl Config {
    /// Sets `limits.step_timeout_ms`: how long a step, an undo or a delivery may take.
    #[must_use]
    pub fn with_step_timeout(mut self, limit: Duration) -> Self {
        self.limits.step_timeout_ms = u64::try_from(limit.as_millis()).unwrap_or(Limits::NONE);
        self
    }
}

/// What an engine is given besides its settings.
#[derive(Default)]
pub struct Dependencies {
    /// Where calls and trust are recorded. Memory, by default.
    pub store: Option<Arc<dyn Store>>,
    /// Where large results are kept. Bounded memory, by default.
    pub artifacts: Option<Arc<dyn Artifacts>>,
    /// The app's hooks.
    pub hooks: Hooks,
    /// The bounds on what calls may use.
    pub quotas: Vec<Quota>,
    /// What gives a search its vectors.
    pub embedder: Option<Arc<dyn Embedder>>,
    /// What runs undos.
    pub undoer: Option<Arc<dyn Undoer>>,
    /// What delivers committed effects.
    pub dispatcher: Option<Arc<dyn Dispatcher>>,
    /// What receives events and warnings.
    pub observer: Option<Arc<dyn Observer>>,
    /// Turns `run_script` on.
    pub scripts: Option<(ScriptSettings, Arc<dyn ScriptEngine>)>,
}
