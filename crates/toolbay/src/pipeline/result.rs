//! From an outcome to a result: the output check, the session's trust, hints and the size policy.

use std::{future::pending, sync::Arc, time::Duration};

use serde_json::{Value, json};

use crate::{
    Body, CallResult, Code, Error, Failure, Id, Identity, Opaque, Outcome, Output, Status, Text, Thrown, Trust,
    approval::edit::edit_note,
    calls::live::LiveCall,
    engine::Engine,
    hints,
    results::{self, About, Policy, no_value as notice},
    schema::describe_issues,
    store::{Record, Stage},
    tools::tool::{Tool, duration},
};

/// The call that a result is being made for.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub id: Id,
    pub call_id: Option<&'a str>,
    pub name: &'a Text,
    pub identity: &'a Identity,
    pub tool: Option<&'a Tool>,
    pub limit: Option<Duration>,
    pub started: bool,
    /// Whether the store keeps the result, which may then point to an artifact.
    pub is_recorded: bool,
    pub trust: Trust,
    pub policy: &'a Policy,
    pub locals: &'a Opaque,
}

impl<'a> Subject<'a> {
    pub fn of(
        engine: &'a Engine,
        call: &'a LiveCall,
        tool: Option<&'a Tool>,
        started: bool,
        locals: &'a Opaque,
    ) -> Self {
        Self {
            id: call.id,
            call_id: call.call_id.as_deref(),
            name: &call.name,
            identity: &call.identity,
            tool,
            limit: tool.and_then(|tool| tool.timeout),
            started,
            is_recorded: false,
            trust: tool.filter(|_| started).map_or(Trust::Trusted, |tool| tool.result_trust),
            policy: tool.map_or(&engine.0.policy, |tool| &tool.policy),
            locals,
        }
    }

    /// A stored call, of which the engine says only its own words or an operator's.
    pub fn of_record(engine: &'a Engine, record: &'a Record, locals: &'a Opaque) -> Self {
        Self {
            id: record.id(),
            call_id: record.call_id.as_deref(),
            name: &record.call.name,
            identity: &record.call.identity,
            tool: None,
            limit: None,
            started: record.stage.status() == Status::Unknown,
            is_recorded: true,
            trust: Trust::Trusted,
            policy: &engine.0.policy,
            locals,
        }
    }

    pub fn result(&self, status: Status, content: Text) -> CallResult {
        let result = CallResult::new(self.id, self.name.clone(), status, content);
        CallResult { call_id: self.call_id.map(str::to_owned), trust: self.trust, ..result }
    }

    /// A result that has only words for the model, within the size policy like any other.
    pub fn worded(&self, status: Status, words: &str) -> CallResult {
        self.result(status, results::fit(words, self.trust, self.policy))
    }

    fn ok(&self, output: Output, content: Text) -> CallResult {
        let mut result = self.result(Status::Ok, content);
        (result.value, result.shows_value) = (output.body.json().cloned(), output.content.is_none());
        (result.media, result.original) = (output.media, output.original);
        result
    }

    fn trusted(&self) -> Self {
        Self { trust: Trust::Trusted, ..*self }
    }
}

/// What [`Engine::settle`] would give, where that has nothing to wait for: a small, trusted value with no schema.
pub(crate) fn settle_at_once(subject: &Subject<'_>, outcome: Outcome) -> Result<CallResult, Outcome> {
    let unchecked = subject.trust == Trust::Trusted && subject.tool.is_none_or(|tool| tool.output.is_none());
    match outcome {
        Outcome::Ok(output) if unchecked => match results::present_inline(&output, subject.trust, subject.policy) {
            Some(content) => Ok(subject.ok(output, content)),
            None => Err(Outcome::Ok(output)),
        },
        other => Err(other),
    }
}

impl Engine {
    pub(crate) async fn settle(&self, subject: &Subject<'_>, mut outcome: Outcome) -> CallResult {
        if let Outcome::Ok(output) = outcome {
            outcome = self.check_output(subject, output).await;
        }
        if let Err(error) = self.taint_if_untrusted(subject.trust, subject.identity).await {
            return CallResult { error: Some(error), ..subject.trusted().worded(Status::Error, notice::WITHHELD) };
        }
        match outcome {
            Outcome::Ok(output) => self.show(subject, output).await,
            failure => self.failed(subject, failure),
        }
    }

    /// A `running` result. A partial value that may not be shown is left out, and the tool goes on.
    pub(crate) async fn settle_partial(&self, subject: &Subject<'_>, output: Output) -> CallResult {
        let room = subject.policy.inline_bytes.saturating_sub(notice::PARTIAL.len());
        let prefaced = output.content.is_none() && room > notice::PARTIAL.len();
        let policy = prefaced.then_some(Policy { inline_bytes: room, ..*subject.policy });
        // It is stored under an id of its own, so that it can't overwrite the final result.
        let partial = Subject { id: Id::random(), policy: policy.as_ref().unwrap_or(subject.policy), ..*subject };
        let result = self.settle(&partial, Outcome::Ok(output)).await;
        if result.status != Status::Ok {
            return subject.trusted().worded(Status::Running, &notice::running(subject.id));
        }
        let content = match policy {
            Some(_) => format!("{}{}", notice::PARTIAL, result.content).into(),
            None => result.content.clone(),
        };
        CallResult { id: subject.id, status: Status::Running, content, shows_value: false, ..result }
    }

    pub(crate) async fn check_output(&self, subject: &Subject<'_>, output: Output) -> Outcome {
        let Some(contract) = subject.tool.and_then(|tool| tool.output.as_ref()) else { return Outcome::Ok(output) };
        if let Some(Err(mut error)) = output.body.json().map(|json| contract.schema.check_pattern_cost(json)) {
            error.message.insert_str(0, "The tool ran, but its result can't be checked. ");
            return error.into();
        }
        let validated = match (&contract.validator, &output.body) {
            (Some(validator), _) => match self.in_time(subject, validator.validate(output, subject.locals)).await {
                Ok(validated) => validated,
                Err(cause) => return cause,
            },
            (None, Body::Oversized) => {
                let what = "The result is too large to check against the output schema";
                return Error::limit(what, "limits.resultBytes", self.0.limits.result_bytes).into();
            }
            (None, body) => {
                let issues = contract.schema.check(body.json().map_or("null", |json| json));
                Ok(if issues.is_empty() { Ok(output) } else { Err(issues) })
            }
        };
        match validated {
            Ok(Ok(output)) => Outcome::Ok(output),
            Ok(Err(issues)) => {
                let message = format!(
                    "The tool ran, but its result doesn't fit its output schema:\n{}",
                    describe_issues(&issues)
                );
                Error::new(Code::InvalidOutput, message).into()
            }
            Err(failure) => Outcome::Error(Failure { code: Code::InvalidOutput, ..failure }),
        }
    }

    /// Applies the size policy to a value.
    async fn show(&self, subject: &Subject<'_>, output: Output) -> CallResult {
        let Subject { id, identity: owner, trust, policy, .. } = *subject;
        let policy = &if subject.is_recorded { self.outlasting_record(*policy) } else { *policy };
        let link = if results::spills(&output, policy) { self.link(subject).await } else { None };
        let shown = self.0.results.present(&output, &About { id, owner, trust, policy, link: link.as_deref() }).await;
        self.warn_if_unstored(id, shown.storage_error);
        CallResult { artifact: shown.artifact, ..subject.ok(output, shown.content) }
    }

    /// The policy for a result that is recorded: its artifact lasts until the record has been pruned.
    pub(crate) fn outlasting_record(&self, policy: Policy) -> Policy {
        let record_ms = self.0.limits.keep_records_ms;
        Policy { keep_ms: policy.keep_ms.max(record_ms.saturating_add(self.0.prune_interval_ms())), ..policy }
    }

    pub(crate) fn warn_if_unstored(&self, id: Id, storage_error: Option<Error>) {
        if let Some(error) = storage_error {
            self.0.listeners.warn("TOOLBAY_ARTIFACTS", format!("The result of call {id} could not be stored: {error}"));
        }
    }

    async fn link(&self, subject: &Subject<'_>) -> Option<String> {
        let linker = self.0.hooks.link.as_ref()?;
        let problem = match self.in_time(subject, linker.link(subject.id, subject.locals)).await {
            Ok(Ok(link)) => return Some(link),
            Ok(Err(failure)) => failure.thrown.message,
            Err(_) => "it didn't answer in time.".to_owned(),
        };
        let message = format!("results.url failed, so the result keeps its toolbay:// URL: {problem}");
        self.0.listeners.warn("TOOLBAY_HOOK", message);
        None
    }

    /// The app's code that runs after the tool gets the tool's time limit afresh, and can't hold up `close`.
    async fn in_time<T>(&self, subject: &Subject<'_>, work: impl Future<Output = T>) -> Result<T, Outcome> {
        let timer = async {
            match subject.tool.map_or_else(|| duration(self.0.limits.timeout_ms), |tool| tool.timeout) {
                Some(limit) => tokio::time::sleep(limit).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = timer => Err(Outcome::Timeout),
            () = self.0.shutdown.halted.cancelled() => Err(Outcome::Cancelled),
        }
    }

    /// The result of a call that has no value.
    pub(crate) fn failed(&self, subject: &Subject<'_>, outcome: Outcome) -> CallResult {
        let own_words = |status, error: Error| {
            let result = subject.worded(status, &error.message);
            CallResult { error: Some(error), ..result }
        };
        match outcome {
            Outcome::Error(failure) => self.explain(subject, failure),
            Outcome::Timeout => own_words(Status::Timeout, notice::timeout(subject.limit, subject.started)),
            Outcome::Unknown(why) => {
                let result = subject.worded(Status::Unknown, &notice::unknown(&hints::scrub(&why)));
                CallResult { error: Some(Error::new(Code::Unknown, why)), ..result }
            }
            Outcome::Cancelled | Outcome::Ok(_) => own_words(Status::Cancelled, notice::cancelled(subject.started)),
        }
    }

    /// The app gets a failure in its original wording. What the model gets depends on whose words those are.
    fn explain(&self, subject: &Subject<'_>, failure: Failure) -> CallResult {
        let Failure { code, mut thrown, content, original } = failure;
        let mut error = Error::new(code, "");
        error.retryable = thrown.properties.get("retryable").and_then(Value::as_bool);
        error.details = thrown.properties.get("details").cloned().map(Box::new);

        let words = match (&error.code, subject.started) {
            (Code::Internal | Code::Closed | Code::TenantRequired, _) => notice::UNAVAILABLE.to_owned(),
            (Code::PolicyError, false) => notice::POLICY_FAILED.to_owned(),
            (Code::StoreUnavailable, false) => notice::STORE_FAILED.to_owned(),
            (Code::ToolError | Code::Other(_), _) => self.hint(&thrown, &mut error),
            (Code::Denied | Code::InvalidInput | Code::UnknownTool, false) => thrown.message.clone(),
            _ => hints::scrub(&thrown.message),
        };
        let content = content.as_deref().map(crate::mask::text);
        let status = if error.code == Code::Denied && !subject.started { Status::Denied } else { Status::Error };
        error.message = std::mem::take(&mut thrown.message);
        CallResult { error: Some(error), original, ..subject.worded(status, content.as_deref().unwrap_or(&words)) }
    }

    fn hint(&self, thrown: &Thrown, error: &mut Error) -> String {
        let hint = self.0.hints.explain(thrown);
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

    /// How a stored call stands.
    #[doc(hidden)]
    pub fn result_of(&self, record: &Record) -> Arc<CallResult> {
        let no_locals = Opaque::default();
        let subject = Subject::of_record(self, record, &no_locals);
        let reason = record.decision.as_ref().and_then(|decision| decision.reason.as_deref());
        let result = match &record.stage {
            Stage::Done { result } | Stage::Running { interim: Some(result), .. } => return result.clone(),
            Stage::Pending => subject.worded(Status::Pending, &notice::pending(subject.id)),
            Stage::Approved => subject.worded(Status::Pending, &notice::approved(subject.id)),
            Stage::Running { .. } => subject.worded(Status::Running, &notice::running(subject.id)),
            Stage::Lost { .. } => {
                let edit = edit_note(record, record.input()).map(|note| format!(" {note}")).unwrap_or_default();
                self.failed(&subject, Outcome::Unknown(format!("{}{edit}", notice::LEASE_RAN_OUT)))
            }
            Stage::Denied => self.failed(&subject, notice::denied(reason).into()),
            Stage::Expired => self.failed(&subject, notice::expired().into()),
            Stage::Cancelled => self.failed(&subject, Outcome::Cancelled),
        };
        Arc::new(CallResult {
            repairs: record.repairs.clone(),
            decision: record.decision.clone().map(Box::new),
            ..result
        })
    }
}
