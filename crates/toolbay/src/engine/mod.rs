//! The engine, and all that a program needs to embed it. The [crate's page](crate) has an example.

// The engine sequences every call, and all that needs I/O. Start reading at `pipeline/mod.rs`.

mod services;
mod shutdown;
mod transactions;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::Deserialize;

pub use crate::calls::watch::Events;
pub use crate::embed::{
    Channels, EffectKey, EngineBuilder, IntoShared, Outgoing, State, Tool, ToolContext, ToolError, ToolRegistry,
    TypedTool, UndoAction, UndoRegistry,
};
pub use crate::pipeline::{CallOptions, CallRequest};
pub use crate::tools::skills::{Guidance, Skill};
pub use crate::tools::tool::Listing;
pub use crate::transaction::{
    Delivery, Dispatcher, OnFailure, Owner, Recovery, References, Rewound, StepResult, Summary, Transaction,
    TransactionStatus, UndoError,
};
pub use async_trait::async_trait;
pub use tokio_util::sync::CancellationToken;

#[doc(inline)]
pub use crate::{
    Access, Annotations, Approval, CallResult, Definition, Identity, Limits, Status, Trust,
    artifacts::Artifacts,
    builtins as builtin_tools,
    hints::HintRule,
    hooks::{Consent, HeldFor, Proposal, Verdict},
    results::Overrides,
    store::{Effect, MemoryStore, Store, Undelivered},
};

// Shared with Toolbay's other crates. These are not part of the stable API.
#[doc(hidden)]
pub use crate::{
    calls::access::AccessRequest,
    pipeline::entry::fast_path::PlainCall,
    pipeline::entry::prepared::{Admission, Pass},
    pipeline::entry::turn::NOTICE_BYTES,
    pipeline::queue::{CallQueue, Place},
    transaction::{RESERVED_KINDS, Scope, StoreFuture, UndoHandle, Undoer},
};

pub(crate) use self::{
    services::Services,
    shutdown::{Busy, Shutdown, closed},
};
use crate::{
    Observer, Outcome, Result,
    artifacts::MemoryArtifacts,
    calls::{registry, timer as alarm, waiting},
    hints::Hints,
    hooks::Hooks,
    model::Model,
    pipeline::queue,
    results::{Policy, ResultStorage},
    store::Documents,
    tools::{skills, tool as catalog, view},
    transaction,
};

/// How long [`Engine::close`] lets calls finish, unless it is told otherwise.
const DEFAULT_GRACE: Duration = Duration::from_secs(3);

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

/// What an engine is plugged into.
#[doc(hidden)]
#[derive(Default)]
pub struct Parts {
    /// Where calls and trust are recorded. Memory, by default.
    pub store: Option<Arc<dyn Store>>,
    /// Where large results are kept. Bounded memory, by default.
    pub artifacts: Option<Arc<dyn Artifacts>>,
    /// The app's hooks.
    pub hooks: Hooks,
    /// What runs undos.
    pub undoer: Option<Arc<dyn Undoer>>,
    /// What delivers committed effects.
    pub dispatcher: Option<Arc<dyn Dispatcher>>,
    /// Who hears of events and warnings.
    pub observer: Option<Arc<dyn Observer>>,
}

/// Runs tool calls. It is cheap to clone, and its futures must be polled inside a tokio context.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>, pub(crate) Option<Arc<view::View>>);

pub(crate) struct Shared {
    pub(crate) services: Arc<Services>,
    pub(crate) policy: Policy,
    pub(crate) repair: bool,
    pub(crate) require_tenant: bool,
    pub(crate) journal: Journal,
    pub(crate) hints: Hints,
    pub(crate) hooks: Hooks,
    pub(crate) results: ResultStorage,
    pub(crate) catalog: catalog::Catalog,
    pub(crate) skills: skills::Skills,
    pub(crate) waiting: waiting::Waiting,
    pub(crate) held_back: queue::HeldBack,
    pub(crate) registry: registry::Registry,
    pub(crate) transactions: Arc<transaction::Transactions>,
    pub(crate) alarm: alarm::Alarm,
}

impl std::ops::Deref for Shared {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}

impl Engine {
    /// Builds an engine with no tool but `read_result`. It does no I/O, and fails only for a bad setting.
    #[doc(hidden)]
    pub fn with_parts(config: Config, parts: Parts) -> Result<Self> {
        let Config { limits, results, repair, hints, require_tenant, journal } = config;
        limits.check()?;
        let policy = Policy::default().with(&results)?;
        let artifacts = match (parts.artifacts, &parts.store) {
            (None, Some(store)) => Arc::clone(store).artifacts()?,
            (given, _) => given,
        };
        let artifacts = artifacts.unwrap_or_else(|| Arc::new(MemoryArtifacts::default()));
        let store = parts.store.unwrap_or_else(|| Arc::new(MemoryStore::new(limits.keep_calls)));
        let services = Services::new(limits, store, parts.observer);
        let (hints, catalog) = (Hints::new(hints)?, catalog::Catalog::new(policy, &limits)?);
        let undoer = builtin_tools::with_builtin_undos(parts.undoer);
        let shared = Arc::new_cyclic(|engine| Shared {
            services: services.clone(),
            policy,
            repair,
            require_tenant,
            journal,
            hints,
            hooks: parts.hooks,
            results: ResultStorage::new(artifacts, policy, &limits),
            catalog,
            skills: skills::Skills::default(),
            waiting: waiting::Waiting::default(),
            held_back: queue::HeldBack::default(),
            registry: registry::Registry::new(limits.keep_calls),
            transactions: transaction::Transactions::new(
                services,
                undoer,
                parts.dispatcher,
                transactions::cancel_call_through(engine.clone()),
            ),
            alarm: alarm::Alarm::default(),
        });
        Ok(Self(shared, None))
    }

    /// The engine's limits.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(crate) fn model(&self) -> Option<&dyn Model> {
        self.0.hooks.model.as_deref()
    }

    /// Adds a tool. A bad definition or a taken name is an error that names the tool and the field.
    /// Gives the time limit that its calls will have.
    #[doc(hidden)]
    pub fn register(&self, definition: Definition) -> Result<Option<Duration>> {
        let tool = catalog::Tool::new(definition, self.0.policy, &self.0.limits)?;
        let timeout = tool.timeout;
        self.known_tool(&tool.name).map_or_else(|| self.catalog().add(tool), |taken| Err(taken.name_is_taken()))?;
        Ok(timeout)
    }

    /// Opens the stores and readies every executor, so that the first call pays for neither.
    pub async fn ready(&self) -> Result<()> {
        self.0.shutdown.check_open()?;
        self.0.store.open().await?;
        self.0.results.open().await?;
        self.prune_now_and_then();
        try_join_all(self.offered_tools().iter().map(|tool| tool.ready())).await?;
        Ok(())
    }

    /// The documents of the engine's store.
    #[doc(hidden)]
    pub fn documents(&self) -> &dyn Documents {
        &*self.0.store
    }

    /// The bytes of a stored result, by its URL or id.
    pub async fn read_artifact(&self, url: &str, access: &Access) -> Result<Bytes> {
        match access {
            // A stored result belongs to a session, and not to one run of it.
            Access::Matching(owner) => {
                self.0.results.read(url, &Access::Matching(Identity { run_id: None, ..owner.clone() })).await
            }
            _ => self.0.results.read(url, access).await,
        }
    }

    /// Refuses new calls, lets the others finish within `grace` and cancels the rest. Open transactions are rolled
    /// back, and other parked calls stay stored.
    pub async fn close(&self, grace: Option<Duration>) {
        self.wind_down(grace).await;
        self.0.store.close().await;
    }

    /// All of [`Engine::close`] but letting go of the store, for a host that has yet to save how its calls ended.
    #[doc(hidden)]
    pub async fn wind_down(&self, grace: Option<Duration>) {
        self.0.shutdown.close();
        let _drained = tokio::time::timeout(grace.unwrap_or(DEFAULT_GRACE), self.0.shutdown.idle()).await;
        self.0.store.prepare_to_close();
        self.cancel_calls();
        self.0.shutdown.idle().await;
        self.0.transactions.abort_all().await;
        self.0.transactions.stop();
    }

    /// Refuses new calls and cancels the others, without waiting. For a host that is being torn down.
    /// Its transactions are left to recovery.
    pub fn halt(&self) {
        self.0.transactions.stop();
        self.cancel_calls();
    }

    fn cancel_calls(&self) {
        self.0.shutdown.close();
        self.0.shutdown.halted.cancel();
        for call in self.0.registry.all() {
            call.interrupt(Outcome::Cancelled);
        }
    }
}
