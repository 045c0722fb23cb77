//! Scripts: a model's code, which calls tools, waits for approvals and outlives its process.
//!
//! A script's guest is deterministic, so its state is never saved. What it was told is, in a journal, and it continues by
//! being told the same again. Its calls start at most once because of two rules:
//!
//! - An inner call's id follows from the script's id and the call's number, and the store takes each id once. A call that
//!   may write is recorded before it starts, so a later run finds it.
//! - The journal is saved before any inner call is recorded. So a replay reaches each recorded call under the same
//!   number, and a crash loses only reads.
//!
//! | File | Job |
//! |---|---|
//! | `tool.rs`, `terms.rs` | `run_script`, and what a script may call |
//! | `guest.rs` | What the guest is told, and answers |
//! | `run.rs` | One run: the loop that starts calls, and gives the guest their results |
//! | `replay.rs`, `step.rs` | Taking the journal's steps again, and taking a new one |
//! | `ending.rs`, `report.rs` | Suspending or ending a run, and what the model is told |
//! | `inner.rs` | One inner call |
//! | `journal.rs`, `cleanup.rs` | The journal, and deleting it |
//! | `time_limit.rs`, `atomic.rs` | Its time, and its transaction |
//!
//! `pipeline/entry/script.rs` continues and cancels a script that is in the store.

mod atomic;
mod cleanup;
mod ending;
mod guest;
mod inner;
mod journal;
mod media;
mod replay;
mod report;
mod run;
mod step;
mod terms;
mod time_limit;
mod tool;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU64},
};

use parking_lot::Mutex;
use serde::Deserialize;

pub(crate) use self::{ending::Conclusion, inner::Child, run::ScriptRun, tool::run_script};
pub use self::{
    guest::{ScriptEngine, ScriptInstance},
    inner::{Children, InnerCall},
    terms::Terms,
};
use crate::{Id, capped_map::CappedMap, tools::Tools, transaction::Transaction};

/// Nothing says when another process has ended a script, so past this many the oldest view is forgotten.
const MOST_VIEWS: usize = 10_000;

/// The `scripts` option.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ScriptSettings {
    /// Whether a model is offered only the built-in tools.
    pub only: bool,
    /// Whether each script is a transaction.
    pub atomic: bool,
    /// The names or globs of the tools that a script may call. All, by default.
    pub tools: Option<Vec<String>>,
}

/// What an engine keeps for the scripts that it has suspended, where the store can't.
pub(crate) struct Scripts {
    /// The views that have tools of their own.
    pub views: Mutex<CappedMap<Id, Arc<Tools>>>,
    transactions: Mutex<HashMap<Id, Transaction>>,
    swept_at: AtomicU64,
}

impl Default for Scripts {
    fn default() -> Self {
        let views = Mutex::new(CappedMap::new(MOST_VIEWS, 0));
        Self { views, transactions: Mutex::default(), swept_at: AtomicU64::new(0) }
    }
}
