//! What the result stages share, and the results of calls that have no final value: failed, waiting or still running.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{ResultHook, build_result};
use crate::{
    CallResult, Code, Error, Failure, Id, Identity, Opaque, Outcome, Output, Status, Text, Thrown, Trust,
    approval::edit::edit_note,
    calls::{LiveCall, SessionTrust, Snapshot},
    clock::{duration, sleep_or_never},
    engine::Services,
    hints::{self, Hints},
    hooks::Linker,
    results::{self, Policy, ResultStorage, no_value},
    store::{Record, Stage},
    tools::Tool,
};

/// Builds an engine's results.
pub struct Results {
    pub(crate) services: Arc<Services>,
    /// The size policy, where a tool has none of its own.
    pub(crate) policy: Policy,
    pub(crate) storage: ResultStorage,
    pub(crate) linker: Option<Arc<dyn Linker>>,
    pub(crate) hints: Hints,
    pub(crate) on_tool_result: Option<ResultHook>,
    pub(crate) trust: SessionTrust,
}

/// The call that a result is being built for.
#[derive(Clone, Copy)]
pub(crate) struct ResultContext<'a> {
    pub results: &'a Results,
    pub id: Id,
    pub call_id: Option<&'a str>,
    pub parent_id: Option<Id>,
    pub name: &'a Text,
    pub identity: &'a Identity,
    pub tool: Option<&'a Tool>,
    pub time_limit: Option<Duration>,
    pub started: bool,
    /// Whether the store keeps the result, which may then point to an artifact.
    pub is_recorded: bool,
    pub trust: Trust,
    pub policy: &'a Policy,
    pub locals: &'a Opaque,
    /// The call, if its tool has started and `onToolResult` must see what that gives.
    pub hooked_call: Option<&'a LiveCall>,
}

impl Results {
    pub(crate) fn call_context<'a>(
        &'a self,
        call: &'a LiveCall,
        tool: Option<&'a Tool>,
        started: bool,
        locals: &'a Opaque,
    ) -> ResultContext<'a> {
        let at_work = tool.filter(|_| started);
        let trust = at_work.map_or(Trust::Trusted, |tool| tool.result_trust);
        ResultContext {
            results: self,
            id: call.id,
            call_id: call.call_id.as_deref(),
            parent_id: call.nesting.parent_id,
            name: &call.name,
            identity: &call.identity,
            tool,
            time_limit: tool.and_then(|tool| tool.timeout),
            started,
            is_recorded: false,
            trust: if (at_work.is_some() || started && call.nesting.is_script) && call.has_read_untrusted() {
                Trust::Untrusted
            } else {
                trust
            },
            policy: tool.map_or(&self.policy, |tool| &tool.policy),
            locals,
            hooked_call: at_work.is_some_and(|tool| self.has_hooks_for(tool)).then_some(call),
        }
    }

    /// A result built for a stored call has only the engine's text or an operator's, so it is trusted.
    pub(crate) fn record_context<'a>(&'a self, record: &'a Record, locals: &'a Opaque) -> ResultContext<'a> {
        ResultContext {
            results: self,
            id: record.id(),
            call_id: record.call_id.as_deref(),
            parent_id: record.call.parent_id,
            name: &record.call.name,
            identity: &record.call.identity,
            tool: None,
            time_limit: None,
            started: record.stage.status() == Status::Unknown,
            is_recorded: true,
            trust: Trust::Trusted,
            policy: &self.policy,
            locals,
            hooked_call: None,
        }
    }

    /// The current result of a stored call.
    pub fn for_record(&self, record: &Record) -> Arc<CallResult> {
        let no_locals = Opaque::default();
        let context = self.record_context(record, &no_locals);
        let reason = record.decision.as_ref().and_then(|decision| decision.reason.as_deref());
        let result = match &record.stage {
            Stage::Done { result } | Stage::Running { interim: Some(result), .. } => return result.clone(),
            Stage::Pending => context.with_text(Status::Pending, &no_value::pending(context.id)),
            Stage::Approved => context.with_text(Status::Pending, &no_value::approved(context.id)),
            Stage::Suspended { waiting_for, .. } => {
                let result = context.with_text(Status::Pending, &no_value::suspended(context.id));
                CallResult { waiting_for: waiting_for.clone(), ..result }
            }
            Stage::Running { .. } => context.running(),
            Stage::Lost { .. } => {
                let edit = edit_note(record, record.input()).map(|note| format!(" {note}")).unwrap_or_default();
                context.failure(Outcome::Unknown(format!("{}{edit}", no_value::LEASE_RAN_OUT)))
            }
            Stage::Denied => context.failure(no_value::denied(reason).into()),
            Stage::Expired => context.failure(no_value::expired().into()),
            Stage::Cancelled => context.failure(Outcome::Cancelled),
        };
        let (repairs, decision) = (record.repairs.clone(), record.decision.clone().map(Box::new));
        Arc::new(CallResult { repairs, decision, ..result })
    }

    /// The current result of a call in memory. Until it is complete that is `running`, with its latest partial result.
    pub(crate) async fn for_live_call(&self, call: &LiveCall) -> Arc<CallResult> {
        let running = || self.call_context(call, None, false, &Opaque::default()).running();
        let (started, latest) = match call.snapshot() {
            Snapshot::Built(result) => return result,
            Snapshot::NotStarted => return Arc::new(running()),
            Snapshot::Running(started, latest) => (started, latest),
        };
        let seq = latest.as_ref().map(|latest| latest.0);
        let result = match latest.map(|latest| latest.1) {
            Some(Outcome::Ok(output)) => {
                self.call_context(call, Some(&started.tool), true, &started.locals).partial(output).await
            }
            _ => running(),
        };
        let (repairs, decision) = (started.metadata.repairs.clone(), started.metadata.decision.clone());
        let result = Arc::new(CallResult { repairs, decision, ..result });
        call.keep_interim(seq, result.clone());
        result
    }

    /// The policy for a result that is recorded: its artifact lasts until the record has been pruned.
    pub(super) fn outlasting_record(&self, policy: Policy) -> Policy {
        let record_ms = self.services.limits.keep_records_ms.saturating_add(self.services.prune_interval_ms());
        Policy { keep_ms: policy.keep_ms.max(record_ms), ..policy }
    }

    pub(super) fn warn_if_unstored(&self, id: Id, storage_error: Option<Error>) {
        if let Some(error) = storage_error {
            let message = format!("The result of call {id} could not be stored: {error}");
            self.services.listeners.warn("TOOLBAY_ARTIFACTS", message);
        }
    }
}

impl ResultContext<'_> {
    pub fn result(&self, status: Status, content: Text) -> CallResult {
        let result = CallResult::new(self.id, self.name.clone(), status, content);
        CallResult { call_id: self.call_id.map(str::to_owned), parent_id: self.parent_id, trust: self.trust, ..result }
    }

    /// A result with text for the model and no value. The size policy applies to it like any other.
    pub fn with_text(&self, status: Status, text: &str) -> CallResult {
        self.result(status, results::fit(text, self.trust, self.policy))
    }

    pub fn trusted(&self) -> Self {
        Self { trust: Trust::Trusted, ..*self }
    }

    fn running(&self) -> CallResult {
        self.trusted().with_text(Status::Running, &no_value::running(self.id))
    }

    /// A `running` result. A partial value that may not be shown is left out, and the tool goes on.
    async fn partial(&self, output: Output) -> CallResult {
        let room = self.policy.inline_bytes.saturating_sub(no_value::PARTIAL.len());
        let prefaced = output.content.is_none() && room > no_value::PARTIAL.len();
        let policy = prefaced.then_some(Policy { inline_bytes: room, ..*self.policy });
        // It is stored under an id of its own, so that it can't overwrite the final result.
        let partial = ResultContext { id: Id::random(), policy: policy.as_ref().unwrap_or(self.policy), ..*self };
        // Where there are hooks, it passed the output schema and them before its event was published.
        let partial =
            ResultContext { tool: self.tool.filter(|_| self.hooked_call.is_none()), hooked_call: None, ..partial };
        let result = build_result(&partial, Outcome::Ok(output)).await;
        if result.status != Status::Ok {
            return self.running();
        }
        let content = match policy {
            Some(_) => format!("{}{}", no_value::PARTIAL, result.content).into(),
            None => result.content.clone(),
        };
        CallResult { id: self.id, status: Status::Running, content, shows_value: false, ..result }
    }

    /// The result of a call that didn't end `ok`.
    pub fn failure(&self, outcome: Outcome) -> CallResult {
        let with_message = |status, error: Error| {
            let result = self.with_text(status, &error.message);
            CallResult { error: Some(error), ..result }
        };
        match outcome {
            Outcome::Error(failure) => self.explain(failure),
            Outcome::Timeout => with_message(Status::Timeout, no_value::timeout(self.time_limit, self.started)),
            Outcome::Unknown(why) => {
                let result = self.with_text(Status::Unknown, &no_value::unknown(&hints::scrub(&why)));
                CallResult { error: Some(Error::new(Code::Unknown, why)), ..result }
            }
            Outcome::Cancelled | Outcome::Ok(_) => with_message(Status::Cancelled, no_value::cancelled(self.started)),
        }
    }

    /// The app gets the original message. The model gets a hint, a scrubbed message or a fixed one, by who wrote it.
    fn explain(&self, failure: Failure) -> CallResult {
        let Failure { code, mut thrown, content, original } = failure;
        let mut error = Error::new(code, "");
        error.retryable = thrown.properties.get("retryable").and_then(Value::as_bool);
        error.details = thrown.properties.get("details").cloned().map(Box::new);

        let text = match (&error.code, self.started) {
            (Code::Internal | Code::Closed | Code::TenantRequired, _) => no_value::UNAVAILABLE.to_owned(),
            (Code::PolicyError, false) => no_value::POLICY_FAILED.to_owned(),
            (Code::StoreUnavailable, false) => no_value::STORE_FAILED.to_owned(),
            (Code::ToolError | Code::Other(_), _) | (Code::QuotaExceeded, true) => self.hint(&thrown, &mut error),
            (Code::Denied | Code::QuotaExceeded | Code::InvalidInput | Code::UnknownTool, false) => {
                thrown.message.clone()
            }
            _ => hints::scrub(&thrown.message),
        };
        let content = content.as_deref().map(crate::mask::text);
        let is_denial = matches!(error.code, Code::Denied | Code::QuotaExceeded) && !self.started;
        let status = if is_denial { Status::Denied } else { Status::Error };
        error.message = std::mem::take(&mut thrown.message);
        CallResult { error: Some(error), original, ..self.with_text(status, content.as_deref().unwrap_or(&text)) }
    }

    fn hint(&self, thrown: &Thrown, error: &mut Error) -> String {
        let hint = self.results.hints.explain(thrown);
        error.retryable = error.retryable.or(hint.retryable);
        if error.details.is_none() && (hint.category.is_some() || hint.key.is_some()) {
            let mut details = json!({ "category": hint.category, "key": hint.key });
            if let Some(fields) = details.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
            error.details = Some(Box::new(details));
        }
        hint.text
    }

    /// The app's code that runs after the tool gets the tool's time limit afresh, and can't hold up `close`.
    pub async fn within_time_limit<T>(&self, work: impl Future<Output = T>) -> Result<T, Outcome> {
        let services = &self.results.services;
        let timer = sleep_or_never(self.tool.map_or_else(|| duration(services.limits.timeout_ms), |tool| tool.timeout));
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = timer => Err(Outcome::Timeout),
            () = services.shutdown.halted.cancelled() => Err(Outcome::Cancelled),
        }
    }
}
