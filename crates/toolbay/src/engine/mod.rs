//! The engine, and all that a program needs to embed it. The [crate's page](crate) has an example.

// The engine only builds its parts and passes calls on to them. Start reading at `pipeline/mod.rs`.

mod calls;
mod config;
mod quotas;
mod search;
mod services;
mod shutdown;
mod transactions;

use std::{sync::Arc, time::Duration};

pub use async_trait::async_trait;
use futures_util::future::try_join_all;
pub use tokio_util::sync::CancellationToken;

pub use self::config::{Config, Journal};
#[doc(inline)]
pub use crate::{
    Access, Annotations, Approval, CallResult, Definition, Identity, Limits, Status, Trust,
    approval::{
        notice::Notice,
        standing::{Remember, RememberPer, StandingApproval},
    },
    artifacts::Artifacts,
    builtins as builtin_tools,
    calls::{CallList, Events, ListRequest, Order},
    embed::{
        Channels, EffectKey, EngineBuilder, IntoShared, Outgoing, State, Tool, ToolContext, ToolError, ToolOutcome,
        ToolRegistry, TypedTool, UndoAction, UndoRegistry,
    },
    hints::HintRule,
    hooks::{Consent, HeldFor, Proposal, Verdict, guard_untrusted},
    pipeline::{CallOptions, CallRequest, ResultHook, Retry},
    quota::{Over, Per, Quota, QuotaUsage},
    results::Overrides,
    store::{Effect, MemoryStore, Store, Undelivered},
    tools::{
        Listing,
        fixed::Fixed,
        overrides::Override,
        search::SearchSettings,
        skills::{Guidance, Skill},
    },
    transaction::{
        Delivery, Dispatcher, OnFailure, Owner, Recovery, References, Rewound, StepResult, Summary, Transaction,
        TransactionStatus, UndoError,
    },
};

// Shared with Toolbay's other crates. These are not part of the stable API.
#[doc(hidden)]
pub use {
    self::config::Dependencies,
    crate::{
        approval::notice::Notifier,
        calls::AccessRequest,
        pipeline::{CallQueue, NOTICE_BYTES, Place, PlainCall, Preparation, PreparedCall, Review, Shown},
        quota::AmountFunction,
        tools::{claims::Reach, fixed::Supply, search::Embedder},
        transaction::{RESERVED_KINDS, Scope, StoreFuture, UndoHandle, Undoer},
    },
};

pub(crate) use self::{
    services::Services,
    shutdown::{Busy, Shutdown, closed},
};
use crate::{
    Result,
    approval::{Approvals, notice::NoticeChannel, standing::StandingApprovals},
    artifacts::MemoryArtifacts,
    calls::{Calls, SessionTrust},
    hints::Hints,
    hooks::Hooks,
    pipeline::{Gates, Pipeline, Results},
    quota::Quotas,
    results::{Policy, ResultStorage},
    tools::{Tools, search::Search},
    transaction::Transactions,
};

/// How long [`Engine::close`] lets calls finish, unless it is told otherwise.
const DEFAULT_GRACE: Duration = Duration::from_secs(3);

/// Runs tool calls. It is cheap to clone, and its futures must be polled inside a tokio context.
#[derive(Clone)]
pub struct Engine {
    /// It holds the other parts. The binding reaches through it what the stable API doesn't offer.
    #[doc(hidden)]
    pub pipeline: Arc<Pipeline>,
}

impl Engine {
    /// Builds an engine with no tool but `read_result`. It does no I/O, and fails only for a bad setting.
    #[doc(hidden)]
    pub fn with_dependencies(config: Config, dependencies: Dependencies) -> Result<Self> {
        let Config { limits, results, repair, hints, require_tenant, journal, search } = config;
        let Dependencies { store, artifacts, hooks, quotas, embedder, undoer, dispatcher, observer, scripts } =
            dependencies;
        let Hooks { on_tool_call, on_tool_result, on_approval, notify, link, model } = hooks;
        limits.check()?;
        let policy = Policy::default().with(&results)?;
        let artifacts = match (artifacts, &store) {
            (None, Some(store)) => Arc::clone(store).artifacts()?,
            (given, _) => given,
        };
        let artifacts = artifacts.unwrap_or_else(|| Arc::new(MemoryArtifacts::default()));
        let store = store.unwrap_or_else(|| Arc::new(MemoryStore::new(limits.keep_calls)));

        // Each part uses only those above it.
        let services = Services::new(limits, store.clone(), observer);
        let results = Arc::new(Results {
            services: services.clone(),
            policy,
            storage: ResultStorage::new(artifacts, policy, &limits),
            linker: link,
            hints: Hints::new(hints)?,
            on_tool_result,
            trust: SessionTrust(store),
        });
        let search = Arc::new(Search::new(search, embedder, scripts.is_some()));
        let quotas = Quotas::new(&services, quotas, search.tool_names())?;
        let tools = Tools::new(policy, limits, quotas.clone(), search, scripts)?;
        let gates = Gates { on_tool_call, quotas, standing: StandingApprovals(services.clone()) };
        let calls = Calls::new(&services, &results);
        let approvals = Approvals::new(&services, &calls, &results, &gates, on_approval);
        let notices = notify.map(|notifier| NoticeChannel { notifier, results: results.clone() });
        let transactions = Transactions::new(services.clone(), calls.records.clone(), undoer, dispatcher, notices);
        let pipeline = Pipeline {
            tools,
            gates,
            approvals,
            calls,
            results,
            transactions,
            scripts: Arc::default(),
            concurrency: Arc::default(),
            services,
            model,
            repair,
            require_tenant,
            journal,
        };
        Ok(Self { pipeline: Arc::new(pipeline) })
    }

    /// The engine's limits.
    pub fn limits(&self) -> &Limits {
        &self.pipeline.services.limits
    }

    /// The registered tools, in order.
    pub fn tools(&self) -> Vec<Listing> {
        self.pipeline.tools.list()
    }

    /// Adds a skill, whose tools must have been registered.
    pub fn register_skill(&self, skill: Skill) -> Result<()> {
        self.pipeline.tools.register_skill(skill)
    }

    /// The registered skills, in order.
    pub fn skills(&self) -> Vec<Skill> {
        self.pipeline.tools.skills()
    }

    /// The same engine, with its store, hooks and calls. Tools that are registered with the view are its alone, and
    /// with any `skills`, it offers only their tools and those named in `also` besides.
    pub fn view(&self, skills: &[String], also: Vec<String>) -> Result<Self> {
        Ok(Self { pipeline: self.pipeline.with_tools(self.pipeline.tools.view(skills, also)?) })
    }

    /// What the active skills say.
    pub fn guidance(&self) -> Guidance {
        self.pipeline.tools.guidance()
    }

    /// Opens the stores and readies every executor, so that the first call pays for neither.
    pub async fn ready(&self) -> Result<()> {
        let Pipeline { services, results, transactions, tools, .. } = &*self.pipeline;
        services.shutdown.check_open()?;
        services.store.open().await?;
        results.storage.open().await?;
        transactions.start_recovery();
        services.prune_if_due();
        try_join_all(tools.all_offered().iter().map(|tool| tool.ready())).await?;
        Ok(())
    }

    /// Refuses new calls, lets the others finish within `grace` and cancels the rest. Open transactions are rolled
    /// back, and other parked calls stay stored.
    pub async fn close(&self, grace: Option<Duration>) {
        self.drain(grace).await;
        self.pipeline.services.store.close().await;
    }

    /// All of [`Engine::close`] but closing the store, for a host that has yet to save how its calls ended.
    #[doc(hidden)]
    pub async fn drain(&self, grace: Option<Duration>) {
        let Pipeline { services, transactions, .. } = &*self.pipeline;
        services.shutdown.close();
        let _drained = tokio::time::timeout(grace.unwrap_or(DEFAULT_GRACE), services.shutdown.idle()).await;
        services.store.prepare_to_close();
        self.cancel_calls();
        services.shutdown.idle().await;
        transactions.abort_all().await;
        transactions.stop();
    }

    /// Refuses new calls and cancels the others, without waiting. For a host that is being torn down.
    /// Its transactions are left to recovery.
    pub fn halt(&self) {
        self.pipeline.transactions.stop();
        self.cancel_calls();
    }

    fn cancel_calls(&self) {
        self.pipeline.services.shutdown.close();
        self.pipeline.services.shutdown.halted.cancel();
        self.pipeline.calls.cancel_all();
    }
}
