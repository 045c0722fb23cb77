//! Where a tool runs. The pipeline starts an executor with a [`Run`], through which the executor reports everything.
//!
//! A new kind implements [`Executor`], and is put in a tool's `Definition`. The kinds so far are Rust tools (`embed/`),
//! built-in tools (`builtins/`), wasm components (`toolbay-wasm`) and JavaScript handlers (`toolbay-node`).

mod attempt;
mod report;

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use self::attempt::Attempt;
pub use self::report::OutcomeKind;
use crate::{
    Code, Error, Id, Identity, Opaque, Outcome, Result, Status, Text, Trust,
    calls::LiveCall,
    clock::unix_ms,
    engine::{Scope, Services},
    hints::scrub,
    mask::{Credentials, Cut},
    model,
    pipeline::{CallGuard, Pipeline},
    store::TrustKey,
    tools::{Tool, claims::Reach},
};

/// Runs the calls of one tool.
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Begins a call, without blocking. It is called inside a tokio context, so longer work can be spawned.
    fn start(&self, run: Run);

    /// The call has ended for a reason other than the tool's own `finish`.
    /// For executors that keep no task waiting on [`Run::over`].
    fn interrupted(&self, _locals: &Opaque, _status: Status) {}

    /// What its grants allow, if it runs the tool in a sandbox.
    fn reach(&self) -> Option<Reach> {
        None
    }

    /// Does ahead of time what the first call would have to do, such as compiling.
    async fn ready(&self) -> Result<()> {
        Ok(())
    }
}

/// A call in progress, as its executor sees it.
///
/// The reporting methods give the event's sequence number, or `None` once the call is over: the first cause
/// of its end wins. If every clone is dropped before that, the call is `unknown`.
#[derive(Clone)]
pub struct Run(Arc<Started>);

struct Started {
    pipeline: Arc<Pipeline>,
    call: Arc<LiveCall>,
    input: Text,
    trust: Trust,
    deadline: Option<Instant>,
    locals: Opaque,
    /// A step has one from the start, and any other call once its tool asks.
    scope: Mutex<Option<Scope>>,
    is_step: bool,
    needed_approval: bool,
    credentials: Mutex<Option<Credentials>>,
    /// Present if the tool has `retry`.
    attempt: Option<Box<Attempt>>,
}

impl Run {
    pub(crate) fn new(
        guard: &CallGuard,
        tool: &Tool,
        input: Text,
        deadline: Option<Instant>,
        scope: Option<Scope>,
    ) -> Self {
        Self(Arc::new(Started {
            pipeline: guard.pipeline().clone(),
            call: guard.call().clone(),
            input,
            trust: guard.trust,
            deadline,
            locals: guard.locals().clone(),
            is_step: scope.is_some(),
            needed_approval: guard.needed_approval || tool.is_gate_waived,
            scope: Mutex::new(scope),
            credentials: Mutex::default(),
            attempt: Attempt::first(tool),
        }))
    }

    /// The call's id. It stays the same across approval and restarts, so it serves as an idempotency key.
    pub fn id(&self) -> Id {
        self.0.call.id
    }

    /// The validated arguments, as JSON text.
    pub fn input(&self) -> &Text {
        &self.0.input
    }

    /// On whose behalf the call was made.
    pub fn identity(&self) -> &Identity {
        &self.0.call.identity
    }

    /// Whether the session had read untrusted content before this call.
    pub fn trust(&self) -> Trust {
        self.0.trust
    }

    /// The trust of the arguments. It reads the store, so a tool that only asks this need not have `reads_trust`.
    pub(crate) async fn input_trust(&self) -> Result<Trust> {
        Ok(self.0.trust.max(self.0.pipeline.calls.trust.stored(self.identity()).await?))
    }

    /// Must succeed before the tool writes its arguments to a file, so that they stay as untrusted as they are.
    pub(crate) async fn mark_written(&self, file: TrustKey) -> Result<()> {
        let is_untrusted = self.input_trust().await? == Trust::Untrusted;
        if is_untrusted { self.0.pipeline.calls.trust.mark(file).await } else { Ok(()) }
    }

    /// Makes the session and the call's result untrusted, if an untrusted session wrote the file.
    pub(crate) async fn note_read(&self, file: TrustKey) -> Result<()> {
        let marks = &self.0.pipeline.calls.trust;
        if marks.stored_of(file).await? == Trust::Untrusted {
            marks.mark(TrustKey::of(self.identity())).await?;
            self.0.call.note_untrusted_read();
        }
        Ok(())
    }

    /// Whether the tool's own `needsApproval` held the call, which has since been approved, or the app has waived that gate.
    /// A hook's deferral doesn't count.
    #[doc(hidden)]
    pub fn needed_approval(&self) -> bool {
        self.0.needed_approval
    }

    /// The caller's own object.
    pub fn locals(&self) -> &Opaque {
        &self.0.locals
    }

    /// When the call times out.
    pub fn deadline(&self) -> Option<Instant> {
        self.0.deadline
    }

    /// When the call times out, in Unix milliseconds.
    pub fn deadline_ms(&self) -> Option<u64> {
        self.0.deadline.map(unix_ms)
    }

    /// Masks these in all that is reported from now on. Call it before the tool is given them.
    pub fn mask_credentials(&self, credentials: &Credentials) {
        if !credentials.is_empty() {
            let known = &mut *self.0.credentials.lock();
            *known = Some(known.as_ref().map_or_else(|| credentials.clone(), |known| known.with(credentials)));
        }
    }

    /// The call, unless this is an attempt that has failed and been replaced.
    fn call(&self) -> Option<&LiveCall> {
        (!self.0.is_replaced()).then_some(&self.0.call)
    }

    fn credentials(&self) -> Option<Credentials> {
        self.0.credentials.lock().clone()
    }

    fn masked(&self, mut outcome: Outcome) -> Outcome {
        if let Some(credentials) = self.credentials() {
            credentials.mask_outcome(&mut outcome);
        }
        outcome
    }

    /// Reports progress. `json` must be well formed. Passing `limits.eventBytes` ends the call.
    pub fn emit(&self, kind: &str, json: Text) -> Option<u64> {
        let Some(credentials) = self.credentials() else { return self.call()?.emit(kind, json) };
        self.call()?.emit(&credentials.mask_text(kind, Cut::Neither), credentials.mask_json_text(json))
    }

    /// Reports a partial result.
    pub fn emit_result(&self, outcome: Outcome) -> Option<u64> {
        self.call()?.emit_result(self.masked(outcome))
    }

    /// Gives the caller a `running` result, while the tool goes on in the background.
    pub fn returned(&self, outcome: Option<Outcome>) -> Option<u64> {
        self.call()?.go_to_background(outcome.map(|outcome| self.masked(outcome)))
    }

    /// Ends the call. With no outcome, the last emitted one stands.
    pub fn finish(&self, outcome: Option<Outcome>) -> Option<u64> {
        match outcome {
            Some(outcome) => self.retry_after(&outcome).or_else(|| self.call()?.finish(self.masked(outcome))),
            None => self.finish_with_latest(None),
        }
    }

    /// Ends the call with the last emitted outcome. `content` replaces what the model would get of it.
    pub fn finish_with_latest(&self, mut content: Option<String>) -> Option<u64> {
        if let Some((content, credentials)) = content.as_mut().zip(self.credentials()) {
            credentials.mask_string(content);
        }
        let retried = self.0.attempt.as_ref().and_then(|_| self.retry_after(&self.call()?.latest()?));
        retried.or_else(|| self.call()?.finish_with_latest(content))
    }

    pub(crate) fn services(&self) -> &Services {
        &self.0.pipeline.services
    }

    /// Whether the call is a step of a transaction.
    pub fn is_step(&self) -> bool {
        self.0.is_step
    }

    /// The tool's access to state, undos and effects. A call outside a transaction gets one of its own, which is committed
    /// if the call ends `ok` and is otherwise rolled back. The first use must be inside a tokio context.
    pub fn scope(&self) -> Result<Scope> {
        let Started { pipeline, call, input, scope, .. } = &*self.0;
        let scope = &mut *scope.lock();
        if self.0.is_replaced() {
            return Err(Error::new(Code::Closed, "The call is over."));
        }
        Ok(match scope {
            Some(scope) => scope.clone(),
            None => scope.insert(pipeline.transactions.for_lone_call(call, input)?).clone(),
        })
    }

    /// Sends the tool's own [request](model::Request), as JSON text, to the model. It ends with the call.
    pub async fn model(&self, request: &str) -> Result<model::Answer> {
        let Started { pipeline, call, locals, .. } = &*self.0;
        let limits = &pipeline.services.limits;
        let model =
            pipeline.model.as_deref().ok_or_else(|| Error::new(Code::Unsupported, "This runtime has no model."))?;
        let masked = self.credentials().map(|credentials| credentials.mask_json(request));
        let request = model::Request::read(masked.as_deref().unwrap_or(request), limits)?;
        if call.count_model_call() > limits.model_calls {
            return Err(Error::limit(
                "The tool has asked the model too often",
                "limits.modelCalls",
                limits.model_calls,
            ));
        }
        let answer = tokio::select! {
            biased;
            () = self.over() => return Err(Error::new(Code::Closed, "The call is over.")),
            answer = model.generate(&request, locals) => answer,
        };
        // A provider's error may quote the app's key, which is not for a stranger's tool to see.
        let answer = answer.map_err(|failure| {
            let is_absent = failure.thrown.properties.get("code").is_some_and(|code| code == "unsupported");
            let code = if is_absent { Code::Unsupported } else { Code::ModelError };
            Error::new(code, scrub(&failure.thrown.message))
        })?;
        call.add_usage(answer.usage);
        Ok(answer)
    }

    /// Whether the call has finished, timed out or been cancelled, or this attempt at it has failed.
    pub fn is_over(&self) -> bool {
        self.call().is_none_or(LiveCall::is_over)
    }

    /// Says that the tool works on though this is dropped, until its host calls `Calls::tool_stopped`.
    pub fn detach(&self) {
        self.0.call.detach_tool();
    }

    /// Waits until the call is over.
    pub async fn over(&self) {
        match &self.0.attempt {
            Some(attempt) => drop(attempt.replaced.run_until_cancelled(self.0.call.over()).await),
            None => self.0.call.over().await,
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.is_replaced() {
            return;
        }
        if !self.call.is_over() {
            self.call.finish(Outcome::Unknown("The tool stopped without reporting an outcome.".to_owned()));
        }
        self.call.note_run_dropped();
    }
}
