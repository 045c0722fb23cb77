//! The pipeline that every call takes, whoever made it and wherever it runs. This file is its order, top to bottom:
//!
//! ```text
//! check         look up -> wait for earlier calls of its turn -> parse and repair -> add fixed arguments -> validate -> gates
//! (approval)    only if a gate holds it: record it -> ask `onApproval`, or leave it for a person -> claim it, once
//! execute       wait under `concurrency` -> charge its quotas -> journal -> run the tool, again under `retry`
//! build_result  check output -> `onToolResult` -> mark the session's trust -> size policy, or hints for an error
//! finish        commit or undo -> store the result -> fire `tool_result`
//! ```
//!
//! A stage is a file of this folder, and is called from here. Where a new one goes:
//!
//! - One that denies a valid call or holds it for approval is a gate, and goes in [`Gates`], beside `onToolCall` and
//!   `needsApproval`. An approver's edit is checked there too.
//! - One that must happen as the tool starts, which may be days later in another process, goes in [`Pipeline::execute`].
//! - One that reads or changes results goes in [`build_result`]. What a tool emits takes `events.rs`.
//!
//! A call for which no stage has work but validation, `onToolCall` and the size policy takes a fast path instead, so
//! [`Pipeline::allows_fast_path`] must say no wherever a new stage applies.
//!
//! `run_script` has `script.rs` in place of an executor. Each call that its script makes comes through all of the stages.
//!
//! Where a tool runs is no stage: that is its [`Executor`](crate::Executor), which its `Definition` carries.

mod approval;
mod budget;
mod call_tool;
mod concurrency;
mod entry;
mod events;
mod execute;
mod fixed;
mod fixed_repeats;
mod gate;
mod guard;
mod ignored_keys;
mod library_defaults;
mod look_up;
mod output;
mod queue;
mod quota;
mod request;
mod result;
mod result_hook;
mod retry;
mod script;
mod size_policy;
mod trust;
mod validate;

use std::{
    panic::AssertUnwindSafe,
    pin::{Pin, pin},
    sync::Arc,
    time::Instant,
};

use futures_util::{FutureExt, future::BoxFuture};

use self::{approval::IfApproved, validate::Validated};
pub use self::{
    budget::NOTICE_BYTES,
    entry::{
        fast_path::PlainCall,
        prepared::{Preparation, PreparedCall},
    },
    queue::{CallQueue, Place},
    request::{CallOptions, CallRequest},
    result_hook::{ResultHook, Review, Shown},
    retry::Retry,
};
pub(crate) use self::{
    concurrency::Concurrency,
    execute::StartedTool,
    gate::{Gated, Gates, Verdicts},
    guard::CallGuard,
    queue::HeldBack,
    quota::RepeatKeys,
    result::{ResultContext, Results},
    retry::is_retryable,
    validate::{Validation, validate},
};
use crate::{
    Approval, CallResult, Code, Error, EventType, Identity, Outcome, Repair, Result, Status, Text, Trust,
    approval::Approvals,
    calls::{Calls, LiveCall, Nesting, ValidatedInput},
    engine::{Journal, Services},
    hooks::Proposal,
    model::Model,
    results::no_value,
    script::Scripts,
    tools::{Tool, Tools, Work},
    transaction::Transactions,
};

/// Takes calls through the stages.
#[derive(Clone)]
pub struct Pipeline {
    /// The tools that it offers.
    pub tools: Arc<Tools>,
    pub(crate) gates: Gates,
    pub(crate) approvals: Arc<Approvals>,
    /// The calls that have been made.
    pub calls: Arc<Calls>,
    /// Builds their results.
    pub results: Arc<Results>,
    pub(crate) transactions: Arc<Transactions>,
    pub(crate) scripts: Arc<Scripts>,
    pub(crate) concurrency: Arc<Concurrency>,
    pub(crate) services: Arc<Services>,
    pub(crate) model: Option<Arc<dyn Model>>,
    pub(crate) repair: bool,
    pub(crate) require_tenant: bool,
    pub(crate) journal: Journal,
}

/// A call that has passed [`Pipeline::check`].
struct Checked {
    tool: Arc<Tool>,
    input: Text,
    /// Present if it needs approval.
    gated: Option<Gated>,
}

impl Pipeline {
    /// The same pipeline, offering other tools. See [`Engine::view`](crate::Engine::view).
    pub(crate) fn with_tools(&self, tools: Arc<Tools>) -> Arc<Self> {
        Arc::new(Self { tools, ..self.clone() })
    }

    /// [`Engine::call`](crate::Engine::call). It is boxed so that the stages are compiled once, together, in this crate.
    pub fn call(
        self: &Arc<Self>,
        mut request: CallRequest,
        mut options: CallOptions,
    ) -> BoxFuture<'static, Arc<CallResult>> {
        let pipeline = self.clone();
        boxed(|| async move {
            let guard = pipeline.start(&mut request, &mut options);
            pipeline.run(guard, &request, &options, None).await
        })
    }

    /// Looks up the call's tool, and registers the call so that it can be watched and cancelled.
    pub(crate) fn start(self: &Arc<Self>, request: &mut CallRequest, options: &mut CallOptions) -> Box<CallGuard> {
        let tool = self.look_up(request);
        let name = tool.as_ref().map_or_else(|| request.name().into(), |tool| tool.name.clone());
        let is_repaired = *name != *request.name();
        let identity = std::mem::take(&mut options.identity);
        let parent_id = options.inner.as_ref().map(|inner| inner.parent_id());
        let nesting = Nesting { parent_id, is_script: tool.as_ref().is_some_and(|tool| tool.is_script()) };
        let call = LiveCall::new(request.id, request.call_id.take(), name, identity, nesting, &self.services);
        let mut guard = CallGuard::new(self, call, tool, options);
        if is_repaired {
            guard.metadata.repairs.push(Repair { path: String::new(), kind: "tool_name".into() });
        }
        guard
    }

    /// Takes a call to its result, or as far as it can go for now. A turn passes the `trust` that its session had before
    /// it, so that its calls don't taint each other.
    pub(crate) async fn run(
        self: &Arc<Self>,
        mut guard: Box<CallGuard>,
        request: &CallRequest,
        options: &CallOptions,
        trust: Option<Trust>,
    ) -> Arc<CallResult> {
        let checked = catch_panic(pin!(self.check(&mut guard, request, options, trust))).await;
        match checked {
            Err(refusal) => self.end(guard, refusal).await,
            Ok(Checked { gated: None, tool, input }) => self.execute(guard, tool, input, options).await,
            // Once it is approved, `entry/resume.rs` brings it to `execute`.
            Ok(Checked { gated: Some(gated), .. }) => Box::pin(self.hold(guard, gated, options, IfApproved::Run)).await,
        }
    }

    /// The stages before approval. An `Err` is why the tool won't run.
    async fn check(
        &self,
        guard: &mut CallGuard,
        request: &CallRequest,
        options: &CallOptions,
        mut trust: Option<Trust>,
    ) -> Result<Checked, Outcome> {
        let call = guard.call().clone();
        // A script that is under way may finish while the engine closes.
        if options.inner.is_none() {
            self.check_caller(&call.identity)?;
        }
        guard.check_live()?;
        let tool =
            guard.tool().cloned().ok_or_else(|| self.tools.unknown(request.name(), request.dialect.as_deref()))?;

        if let Some(place) = &options.place {
            Box::pin(guard.race(place.wait(&tool))).await?;
            self.services.shutdown.check_open()?;
        }

        if trust.is_none() && self.shows_stored_trust(&tool) && !self.decides_by_trust(&tool, options) {
            trust = Some(Box::pin(guard.race(self.stored_or_untrusted(&call.identity).map(Ok::<_, Error>))).await?);
        }

        // Validators and hooks get a time limit of their own, so that they can't use up the tool's.
        guard.start_time_limit(Instant::now());
        let may_be_gated = self.gates.apply_to(&tool, options);
        guard.trust = match trust {
            Some(trust) => trust,
            None if self.services.store.is_durable() && self.decides_by_trust(&tool, options) => {
                Box::pin(guard.race(self.calls.trust.stored(&call.identity))).await?
            }
            None => self.calls.trust.known(&call.identity),
        }
        .max(options.inner.as_ref().map_or(Trust::Trusted, |inner| inner.trust));

        let has_listener = self.services.listeners.wants(EventType::ToolCall);
        let validation = Validation {
            repair: self.repair,
            decoder: request.decoder.as_deref(),
            library_defaults: may_be_gated
                || has_listener
                || self.results.has_hooks_for(&tool)
                || self.journal == Journal::All,
        };
        let raw = request.arguments.as_ref().map_err(Error::clone)?;
        let (limits, locals, trust) = (&self.services.limits, &options.locals, guard.trust);
        let Validated { arguments, as_written } = match &tool.fixed {
            None => guard.race(boxed(|| validate(&tool, raw, validation, limits, locals))).await?,
            Some(fixed) => {
                let show = |input| call.proposal(ValidatedInput::new(input, tool.annotations, trust));
                Box::pin(guard.race(fixed.validate(&tool, raw, validation, limits, locals, show))).await?
            }
        };
        let input = guard.accept(arguments);

        let validated = guard.fire_tool_call(input.clone());
        if has_listener {
            guard.let_listeners_cancel().await?;
        }

        let mut gated = None;
        if may_be_gated {
            let shown = call.proposal(validated);
            // Repeats are compared as the model wrote them, since a library's defaults may be random.
            let keys =
                || request.join_keys(&Proposal { input: as_written.clone(), ..shown.clone() }, call.call_id.as_deref());
            let joins_nothing = guard.participant().is_some() || options.inner.is_some();
            let repeat = self.gates.repeat_keys(&tool.name, &as_written, keys, joins_nothing);
            gated = guard.race(boxed(|| self.gates.check(&shown, &tool, keys, &repeat, options))).await?;
            guard.repeat = repeat;
        }
        if let Some(shown) = call.nesting.is_script.then(|| call.shown()).flatten() {
            guard.repeat.script = Some(Box::new(request.join_keys(&shown, call.call_id.as_deref())));
        }
        Ok(Checked { tool, input, gated })
    }

    /// The stages as the tool starts. Every call that runs comes here once, unless it took the fast path.
    async fn execute(
        self: &Arc<Self>,
        mut guard: Box<CallGuard>,
        tool: Arc<Tool>,
        input: Text,
        options: &CallOptions,
    ) -> Arc<CallResult> {
        if tool.concurrency.is_some()
            && let Err(refusal) = Box::pin(self.concurrency.admit(&mut guard, &tool)).await
        {
            return self.end(guard, refusal).await;
        }
        if let Err(gone) = self.tools.check_current(&tool) {
            return self.end(guard, gone.into()).await;
        }
        if guard.reservation.is_none() && self.gates.quotas.cover(&tool.name) {
            match Box::pin(self.charge(&mut guard, &input)).await {
                Ok(None) => {}
                Ok(Some(gated)) => return self.hold_for_quotas(guard, gated, options).await,
                Err(refusal) => return self.end(guard, refusal).await,
            }
        }

        if let Work::Script(engine) = &tool.work {
            return self.run_script(guard, Some(&**engine), input, options).await;
        }

        // A step of a transaction is always recorded, and its caller waits for any rewind that its failure causes.
        let step = guard.participant().cloned();
        let may_start = async {
            if self.journal == Journal::All
                || step.is_some()
                || guard.is_inner_write() && self.services.store.is_durable()
            {
                Box::pin(guard.record_as_running()).await?;
            }
            guard.check_live()
        };
        if let Err(refusal) = may_start.await {
            return self.end(guard, refusal).await;
        }

        let result = execute::run_tool(self, guard, tool, input, Instant::now()).await;

        if let Some(step) = step.filter(|_| result.status.is_final() && !result.tool_succeeded()) {
            Box::pin(step.await_rewind()).await;
        }
        result
    }

    /// Ends a call with its tool's outcome, or with why it didn't run.
    pub(crate) async fn end(&self, guard: Box<CallGuard>, outcome: Outcome) -> Arc<CallResult> {
        let result = match build_result_at_once(&guard.result_context(), outcome).map(Arc::new) {
            Ok(result) => result,
            Err(outcome) => Box::pin(async { Arc::new(build_result(&guard.result_context(), outcome).await) }).await,
        };
        self.finish(guard, result).await
    }

    /// The stages after a result has been built.
    async fn finish(&self, mut guard: Box<CallGuard>, result: Arc<CallResult>) -> Arc<CallResult> {
        let result = guard.commit_or_undo(result).await;
        let result = guard.add_metadata(result).await;
        guard.fire_withheld_events(&result);
        let result = guard.record_result(result).await;
        guard.complete(result.clone());
        result
    }

    /// Whether no stage has work to do for this call but validation, `onToolCall` and the size policy.
    fn allows_fast_path(&self, tool: &Tool, identity: &Identity, has_own_hook: bool) -> bool {
        let has_hook = has_own_hook || self.gates.on_tool_call.is_some();
        matches!((&tool.work, &tool.approval), (Work::Executor(_), Approval::Never))
            && tool.result_trust == Trust::Trusted
            && (tool.fixed.is_none() && tool.retry.is_none() && tool.concurrency.is_none() && !tool.is_gate_waived)
            && !self.results.has_hooks_for(tool)
            && self.journal == Journal::Gated
            && !self.services.listeners.wants(EventType::ToolCall)
            && !self.services.listeners.want_measurements()
            && !self.gates.quotas.cover(&tool.name)
            && !((has_hook || tool.reads_trust) && self.services.store.is_durable())
            && self.check_caller(identity).is_ok()
            && self.calls.trust.known(identity) == Trust::Trusted
    }

    pub(crate) fn check_caller(&self, identity: &Identity) -> Result<()> {
        self.services.shutdown.check_open()?;
        if self.require_tenant && identity.tenant_id.is_none() {
            return Err(Error::new(Code::TenantRequired, "This runtime requires a tenantId on every call."));
        }
        Ok(())
    }
}

/// The stages from an outcome to a result. A partial result and an operator's resolution take them too.
pub(crate) async fn build_result(context: &ResultContext<'_>, mut outcome: Outcome) -> CallResult {
    if let Outcome::Ok(value) = outcome {
        outcome = output::check(context, value).await;
    }
    let tool_succeeded = matches!(outcome, Outcome::Ok(_));
    if let Some(call) = context.hooked_call.and_then(result_hook::shown_call) {
        outcome = Box::pin(result_hook::apply(context, context.tool, &call, outcome)).await;
    }
    if let Err(error) = context.results.trust.mark_if_untrusted(context.trust, context.identity).await {
        return CallResult { error: Some(error), ..context.trusted().with_text(Status::Error, no_value::WITHHELD) };
    }
    let result = match outcome {
        Outcome::Ok(value) => size_policy::apply(context, value).await,
        failure => context.failure(failure),
    };
    CallResult { is_reversed: tool_succeeded != (result.status == Status::Ok), ..result }
}

/// What [`build_result`] would give, where none of its stages has work to do: for a small, trusted value with no schema
/// and no hook.
fn build_result_at_once(context: &ResultContext<'_>, outcome: Outcome) -> Result<CallResult, Outcome> {
    let is_simple = context.trust == Trust::Trusted
        && context.hooked_call.is_none()
        && context.tool.is_none_or(|tool| tool.output.is_none());
    match outcome {
        Outcome::Ok(value) if is_simple => size_policy::inline(context, value).map_err(Outcome::Ok),
        other => Err(other),
    }
}

async fn catch_panic(check: impl Future<Output = Result<Checked, Outcome>>) -> Result<Checked, Outcome> {
    let failed = || Error::new(Code::Internal, "Toolbay failed to read the call.").into();
    AssertUnwindSafe(check).catch_unwind().await.unwrap_or_else(|_| Err(failed()))
}

/// Builds a future where it will stay. `Box::pin` would copy all of it, though little is in use before it starts.
fn boxed<F: Future>(build: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), build()))
}
