//! Putting an embedded engine together.

use std::{borrow::Borrow, io::Write, sync::Arc};

use super::{ToolRegistry, UndoRegistry, hooks::Closure};
use crate::{
    Config, Dependencies, Engine, Result,
    artifacts::Artifacts,
    engine::{Dispatcher, Notice, Quota, ResultHook},
    hooks::{Consent, Proposal, Verdict},
    model::{Answer, Request},
    store::Store,
};

impl Engine {
    /// Builds an engine. It does no I/O. Each part may be given bare or in an `Arc`, and a registry by reference too.
    ///
    /// # Errors
    /// `invalid_definition` for a bad setting, such as a time limit of 0.
    pub fn new(
        store: impl IntoShared<dyn Store>,
        tools: impl Borrow<ToolRegistry>,
        undo: impl Borrow<UndoRegistry>,
        dispatcher: impl IntoShared<dyn Dispatcher>,
        config: Config,
    ) -> Result<Self> {
        Self::builder(store, tools, undo, dispatcher, config).build()
    }

    /// As [`Engine::new`], for an engine that also has hooks, a model or artifact storage.
    ///
    /// ```
    /// use toolbay::engine::{Channels, Config, Consent, Engine, MemoryStore, ToolRegistry, UndoRegistry, Verdict};
    ///
    /// let (tools, undo) = (ToolRegistry::new(), UndoRegistry::new());
    /// let engine = Engine::builder(MemoryStore::default(), &tools, &undo, Channels::none(), Config::default())
    ///     .on_tool_call(|call| async move {
    ///         if call.annotations.destructive == Some(true) { Verdict::Defer } else { Verdict::Run }
    ///     })
    ///     .on_approval(|call| async move {
    ///         if call.identity.tenant() == "staff" { Consent::Yes(None) } else { Consent::Later }
    ///     })
    ///     .on_warning(|code, message| eprintln!("{code}: {message}"))
    ///     .build()?;
    /// # Ok::<(), toolbay::Error>(())
    /// ```
    pub fn builder(
        store: impl IntoShared<dyn Store>,
        tools: impl Borrow<ToolRegistry>,
        undo: impl Borrow<UndoRegistry>,
        dispatcher: impl IntoShared<dyn Dispatcher>,
        config: Config,
    ) -> EngineBuilder {
        let dependencies = Dependencies {
            store: Some(store.into_shared()),
            undoer: Some(Arc::new(undo.borrow().clone())),
            dispatcher: Some(dispatcher.into_shared()),
            observer: Some(Arc::new(Closure(print_warning))),
            ..Dependencies::default()
        };
        EngineBuilder { tools: tools.borrow().clone(), config, dependencies }
    }
}

fn print_warning(code: &str, message: &str) {
    let _nowhere_to_say_so = writeln!(std::io::stderr(), "{code}: {message}");
}

/// An engine that is yet to be built. See [`Engine::builder`].
#[must_use]
pub struct EngineBuilder {
    tools: ToolRegistry,
    config: Config,
    dependencies: Dependencies,
}

impl EngineBuilder {
    /// Sees every valid call, and may defer or deny it. If it panics, the call doesn't run.
    pub fn on_tool_call<A>(mut self, hook: impl Fn(Proposal) -> A + Send + Sync + 'static) -> Self
    where
        A: Future<Output = Verdict> + Send,
    {
        self.dependencies.hooks.on_tool_call = Some(Arc::new(Closure(hook)));
        self
    }

    /// Sees what every tool gives, after the tool's own hooks, and may replace it.
    pub fn on_tool_result(mut self, hook: ResultHook) -> Self {
        self.dependencies.hooks.on_tool_result = Some(hook);
        self
    }

    /// Is asked about a call that needs approval. With no such hook, or if it panics, the call is parked.
    pub fn on_approval<A>(mut self, hook: impl Fn(Proposal) -> A + Send + Sync + 'static) -> Self
    where
        A: Future<Output = Consent> + Send,
    {
        self.dependencies.hooks.on_approval = Some(Arc::new(Closure(hook)));
        self
    }

    /// Adds a quota. Engines that share a store share the allowances of quotas that have the same name.
    ///
    /// ```
    /// use std::time::Duration;
    /// use toolbay::engine::{Channels, Config, Engine, MemoryStore, Over, Per, Quota, ToolRegistry, UndoRegistry};
    ///
    /// let (tools, undo) = (ToolRegistry::new(), UndoRegistry::new());
    /// let engine = Engine::builder(MemoryStore::default(), &tools, &undo, Channels::none(), Config::default())
    ///     .quota(Quota::new("calls", Per::User, 100).window(Duration::from_secs(60)).over(Over::Defer))
    ///     .quota(Quota::new("loops", Per::Run, 3).same_input())
    ///     .build()?;
    /// # Ok::<(), toolbay::Error>(())
    /// ```
    pub fn quota(mut self, quota: Quota) -> Self {
        self.dependencies.quotas.push(quota);
        self
    }

    /// Hears that a call has been parked, and how it has ended: at least once, and under a stable id. If it fails or
    /// panics, the notice stays in the outbox. After a restart, [`Engine::ready`] starts to send what is left.
    pub fn notify<A>(mut self, notify: impl Fn(Notice) -> A + Send + Sync + 'static) -> Self
    where
        A: Future<Output = Result<(), String>> + Send,
    {
        self.dependencies.hooks.notify = Some(Arc::new(Closure(notify)));
        self
    }

    /// Receives the warnings that no caller gets, such as an effect that stays in the outbox. It gets a code and a message, and
    /// must not call the engine. Without one, warnings go to standard error.
    pub fn on_warning(mut self, listener: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        self.dependencies.observer = Some(Arc::new(Closure(listener)));
        self
    }

    /// Answers the requests that tools make of the model.
    pub fn model<A>(mut self, generate: impl Fn(Request) -> A + Send + Sync + 'static) -> Self
    where
        A: Future<Output = Result<Answer, String>> + Send,
    {
        self.dependencies.hooks.model = Some(Arc::new(Closure(generate)));
        self
    }

    /// Where large results are kept, if not with the store. `toolbay_store::artifacts::at` gives a folder or S3.
    pub fn artifacts(mut self, artifacts: Arc<dyn Artifacts>) -> Self {
        self.dependencies.artifacts = Some(artifacts);
        self
    }

    /// Builds the engine, and fails as [`Engine::new`] does, or for a quota that doesn't fit the tools.
    pub fn build(self) -> Result<Engine> {
        let engine = Engine::with_dependencies(self.config, self.dependencies)?;
        self.tools.attach(&engine)?;
        engine.check_quotas()?;
        Ok(engine)
    }
}

/// A store or a dispatcher, bare or in an `Arc`.
pub trait IntoShared<T: ?Sized> {
    /// The same, in an `Arc`.
    fn into_shared(self) -> Arc<T>;
}

macro_rules! into_shared {
    ($part:ident) => {
        impl<T: $part + 'static> IntoShared<dyn $part> for T {
            fn into_shared(self) -> Arc<dyn $part> {
                Arc::new(self)
            }
        }

        impl<T: $part + 'static> IntoShared<dyn $part> for Arc<T> {
            fn into_shared(self) -> Arc<dyn $part> {
                self
            }
        }

        impl IntoShared<dyn $part> for Arc<dyn $part> {
            fn into_shared(self) -> Arc<dyn $part> {
                self
            }
        }
    };
}

into_shared!(Store);
into_shared!(Dispatcher);
