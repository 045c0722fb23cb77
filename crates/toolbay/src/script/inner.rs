//! One of a script's calls: making it, or picking it up where an earlier run left it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio_util::sync::CancellationToken;

use super::{
    journal::{Effect, Ended, Journal},
    time_limit::TimeLimit,
};
use crate::{
    Access, Annotations, CallOptions, CallRequest, CallResult, Code, Error, Id, Identity, Opaque, Result, Status, Text,
    Trust,
    calls::Writer,
    pipeline::Pipeline,
    results,
    store::{Change, Record, Stage},
    transaction::Transaction,
};

/// For a host that keeps state for each call. Without one, inner calls share their script's `locals`.
pub trait Children: Send + Sync {
    /// The `locals` of a call that is made on behalf of the one that has `parent`: a script's call, or the script that
    /// a resumed call continues.
    fn begin(&self, parent: &Opaque, identity: &Identity, is_script: bool) -> Opaque;

    /// The engine is done with that call for now.
    fn end(&self, child: &Opaque, result: Option<Arc<CallResult>>);
}

/// The options of a call that is made on behalf of another. Dropping it tells the host.
pub(crate) struct Child {
    pub options: CallOptions,
    pub result: Option<Arc<CallResult>>,
}

impl Child {
    pub fn of(parent: &CallOptions, identity: &Identity, is_script: bool) -> Self {
        let begin = |children: &dyn Children| children.begin(&parent.locals, identity, is_script);
        let locals = parent.children.map_or_else(|| parent.locals.clone(), begin);
        Self {
            options: CallOptions { identity: identity.clone(), locals, place: None, ..parent.clone() },
            result: None,
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(children) = self.options.children {
            children.end(&self.options.locals, self.result.take());
        }
    }
}

/// What a run of a script shares with its calls.
pub(super) struct Parent {
    pub id: Id,
    /// Offers the tools that the script may call.
    pub pipeline: Arc<Pipeline>,
    /// With the script's identity, and `interrupted` as its signal.
    pub options: CallOptions,
    pub journal: Arc<Journal>,
    pub time_limit: TimeLimit,
    /// Set once the script is recorded, which is before its first call.
    pub claim: OnceLock<Writer>,
    pub transaction: OnceLock<Transaction>,
    /// Cancels the calls that `onApproval` is being asked about.
    pub failed: CancellationToken,
    /// Cancels all of its calls.
    pub interrupted: CancellationToken,
}

/// What the pipeline knows of the script that a call belongs to.
pub struct InnerCall {
    parent: Arc<Parent>,
    /// Whether an untrusted result had reached the script.
    pub(crate) trust: Trust,
    is_recorded: AtomicBool,
}

impl InnerCall {
    pub(crate) fn parent_id(&self) -> Id {
        self.parent.id
    }

    /// Must succeed before the call is recorded.
    pub(crate) async fn before_recording(&self) -> Result<()> {
        self.is_recorded.store(true, Relaxed);
        self.parent.journal.save().await?;
        let Some(claim) = self.parent.claim.get() else { return Ok(()) };
        claim.confirm().await.map_err(|error| Error { code: Code::StoreUnavailable, ..error })
    }

    /// Stops the script's clock while `onApproval` is asked. It resolves if the script fails meanwhile.
    pub(crate) async fn while_asking(&self) {
        let _asking = self.parent.time_limit.asking();
        self.parent.failed.cancelled().await;
    }
}

/// How far a call has come. An `Err` in its place means that the store has failed, so nobody knows.
pub(super) enum Progress {
    /// It waits for a decision.
    Waiting,
    /// It has no record, and won't be made.
    NotMade,
    Ended(Box<Ended>),
}

impl Parent {
    /// Makes a call, unless `may_exist` and the store shows that an earlier run did.
    pub async fn call(
        self: Arc<Self>,
        number: usize,
        (name, input): (String, Text),
        trust: Trust,
        may_exist: bool,
    ) -> Result<Progress> {
        let _working = self.time_limit.working();
        let id = self.id.child(number);
        if may_exist && let Some(record) = self.pipeline.calls.records.find(id).await? {
            return Box::pin(self.pick_up(number, record)).await;
        }
        let inner = Arc::new(InnerCall { parent: self.clone(), trust, is_recorded: AtomicBool::new(false) });
        let mut child = Child::of(&self.options, &self.options.identity, false);
        let mut options = CallOptions { inner: Some(inner.clone()), ..child.options.clone() };
        let mut request = CallRequest::new(name, input, None).already_parsed();
        request.id = id;
        let annotations = self.pipeline.look_up(&mut request).map(|tool| tool.annotations).unwrap_or_default();
        let result = match self.transaction.get() {
            Some(transaction) => Box::pin(transaction.call(request, options)).await.result,
            None => {
                let guard = self.pipeline.start(&mut request, &mut options);
                self.pipeline.run(guard, &request, &options, None).await
            }
        };
        let result = self.until_it_stops(result).await?;
        child.result = Some(result.clone());
        self.progress(number, &result, annotations, inner.is_recorded.load(Relaxed))
    }

    /// Runs a recorded call if it is approved, and waits for one that is running.
    async fn pick_up(self: &Arc<Self>, number: usize, mut record: Record) -> Result<Progress> {
        let (id, annotations) = (record.id(), record.call.annotations);
        if matches!(record.stage, Stage::Pending) && !record.parked {
            let inner = InnerCall { parent: self.clone(), trust: record.call.trust, is_recorded: true.into() };
            let options = CallOptions { inner: Some(Arc::new(inner)), ..self.options.clone() };
            record = self.pipeline.approvals.ask_if_unanswered(record, &self.pipeline.tools, &options).await?;
        }
        if matches!(record.stage, Stage::Running { .. }) {
            self.until_it_stops(self.pipeline.results.for_record(&record)).await?;
            record = self.pipeline.calls.records.load(id).await?;
        }
        if !record.may_be_claimed() {
            return self.progress(number, &self.pipeline.results.for_record(&record), annotations, true);
        }
        let mut child = Child::of(&self.options, &self.options.identity, false);
        let result = self.until_it_stops(self.pipeline.advance(record, &child.options).await?).await?;
        child.result = Some(result.clone());
        self.progress(number, &result, annotations, true)
    }

    /// For a script that has failed: cancels a call that is waiting, and waits for one that is running.
    pub async fn close(self: Arc<Self>, number: usize) -> Result<Progress> {
        let record = match self.pipeline.calls.records.change(self.id.child(number), Change::CancelIfWaiting).await {
            Err(error) if error.code == Code::NotFound => return Ok(Progress::NotMade),
            changed => changed?.record,
        };
        let result = self.until_it_stops(self.pipeline.results.for_record(&record)).await?;
        self.progress(number, &result, record.call.annotations, true)
    }

    /// Waits for a call that runs in the background, or for another caller. If the script is interrupted, the call is
    /// cancelled, and one that another process runs is then still `running`.
    async fn until_it_stops(&self, result: Arc<CallResult>) -> Result<Arc<CallResult>> {
        if result.status != Status::Running {
            return Ok(result);
        }
        let (calls, access) = (&self.pipeline.calls, &Access::Operator);
        match self.interrupted.run_until_cancelled(Box::pin(calls.wait(result.id, access))).await {
            Some(Ok(ended)) => Ok(ended),
            Some(Err(error)) if error.code != Code::Closed => Err(error),
            _ => Box::pin(calls.cancel(result.id, access)).await,
        }
    }

    fn progress(&self, call: usize, result: &CallResult, tool: Annotations, is_recorded: bool) -> Result<Progress> {
        let CallResult { status, trust, has_started, .. } = *result;
        let code = result.error.as_ref().map(|error| &error.code);
        match (status, &result.error) {
            (Status::Pending, _) => return Ok(Progress::Waiting),
            // It may have been recorded all the same, so the script must not go on as if it had been refused.
            (_, Some(error)) if result.is_unrecorded() && is_recorded => {
                return Err(error.clone());
            }
            _ => {}
        }
        let is_in_doubt = match status {
            Status::Unknown | Status::Running => true,
            Status::Timeout | Status::Cancelled => has_started,
            _ => false,
        };
        let is_withheld =
            result.is_withheld || has_started && matches!(code, Some(Code::InvalidOutput | Code::PolicyError));
        let effect = match self.transaction.get() {
            _ if tool.read_only == Some(true) => Effect::None,
            _ if is_in_doubt => Effect::InDoubt,
            _ if !(result.tool_succeeded() || is_withheld) => Effect::None,
            Some(transaction) if transaction.can_undo_last_step() => Effect::Undoable,
            _ => Effect::Taken,
        };
        let (notes, words) = result.content.split_at_checked(result.note_bytes).unwrap_or(("", &result.content));
        let error = (status != Status::Ok).then(|| Error {
            message: results::unmarked(words, trust).to_owned(),
            ..result.error.clone().unwrap_or_else(|| Error::new(Code::Unknown, ""))
        });
        let is_edited = result.decision.as_ref().is_some_and(|decision| decision.edited);
        Ok(Progress::Ended(Box::new(Ended {
            call,
            status,
            value: result.value.clone(),
            error,
            trust,
            effect,
            stops_script: is_in_doubt && !tool.may_repeat(),
            is_recorded,
            edit: is_edited.then(|| notes.trim_end().to_owned()),
            media: result.media.clone(),
            usage: result.usage.clone(),
        })))
    }
}
