//! Calls that need approval: recording them, asking `onApproval` or parking them, and taking people's decisions.
//!
//! Once a gated call is recorded, the store is the only authority on it. The pipeline starts one that is approved.

pub(crate) mod decision;
pub(crate) mod edit;
pub(crate) mod notice;
pub(crate) mod repeats;
pub(crate) mod review;
pub(crate) mod standing;

use std::sync::Arc;

use self::standing::StandingApprovals;
use crate::{
    Code, Event, EventType, Failure, Id, Outcome, Result, StandingId,
    calls::{Calls, IdLock, IdLocks, Poller},
    engine::Services,
    hooks::{Approver, Consent, HeldFor},
    pipeline::{CallGuard, CallOptions, Gated, Gates, Results},
    store::{Change, JoinKeys, Notified, Record, Stage, Updated},
    tools::{Tool, Tools},
};

const INLINE_APPROVER: &str = "onApproval";

pub(crate) struct Approvals {
    services: Arc<Services>,
    calls: Arc<Calls>,
    results: Arc<Results>,
    /// An approver's edit must pass them too.
    gates: Gates,
    on_approval: Option<Arc<dyn Approver>>,
    pub standing: StandingApprovals,
    /// Locked by a call's id while `onApproval` is being asked about it.
    asking: IdLocks,
}

/// A gated call that has been recorded, or has joined the one that it repeats.
pub(crate) struct Recorded<'a> {
    /// Its own, or the original's.
    pub record: Record,
    pub is_repeat: bool,
    /// `onApproval`, if it may decide this call.
    approver: Option<&'a dyn Approver>,
    _asking: Option<IdLock<'a>>,
}

impl Approvals {
    pub fn new(
        services: &Arc<Services>,
        calls: &Arc<Calls>,
        results: &Arc<Results>,
        gates: &Gates,
        on_approval: Option<Arc<dyn Approver>>,
    ) -> Arc<Self> {
        let (services, calls, results, gates) = (services.clone(), calls.clone(), results.clone(), gates.clone());
        let standing = StandingApprovals(services.clone());
        Arc::new(Self { services, calls, results, gates, on_approval, standing, asking: IdLocks::default() })
    }

    /// Records a gated call, unless it repeats one. It begins as approved if a standing approval answers it. An `Err` is why it won't run.
    pub async fn record(
        &self,
        guard: &CallGuard,
        mut gated: Gated,
        options: &CallOptions,
    ) -> Result<Recorded<'_>, Outcome> {
        let (id, records) = (guard.call().id, &self.calls.records);
        // What a hook has deferred is for a person to decide.
        let approver = self.on_approval.as_deref().filter(|_| gated.held_for == [HeldFor::Tool]);
        let asking = approver.and_then(|_| self.asking.try_lock(id));
        let mut record = guard.record(Stage::Pending).ok_or(Outcome::Cancelled)?;
        (record.call.held_for, record.input_complete) = (gated.held_for, true);
        let tool = guard.tool().ok_or(Outcome::Cancelled)?;
        record.tool_hash = Some(tool.digest().to_owned());
        record.notified = records.notice_sender.get().map(|_| Notified::Nothing);
        if let Some(standing) = self.standing.answering(&record.call, tool).await? {
            record.approve_by(standing.id, standing.by);
            gated.keys.is_preapproved = true;
        } else if approver.is_none() {
            record.park();
        }
        guard.before_recording().await?;
        guard.check_live()?;
        let record = match (guard.participant(), &options.place) {
            (Some(step), _) => {
                step.record_parking().await?;
                // A step joins nothing: after a rewind, the same call has to run again.
                let record = records.insert(record, JoinKeys::default()).await?;
                if step.is_taken_over().await { records.change(id, Change::Cancel).await?.record } else { record }
            }
            (None, Some(place)) => place.repeats().insert_or_join(records, record, gated.keys).await?,
            (None, None) => records.insert(record, gated.keys).await?,
        };
        records.watch_until_started(&record, guard.tool().cloned());
        Ok(Recorded { is_repeat: record.id() != id, record, approver, _asking: asking })
    }

    /// Gets `onApproval`'s decision, or parks the call. Gives its record after that.
    pub async fn ask_or_park(
        &self,
        recorded: Recorded<'_>,
        is_cancelled: bool,
        tools: &Tools,
        options: &CallOptions,
    ) -> Result<Record> {
        let Recorded { record, is_repeat, approver, _asking } = recorded;
        let (id, records) = (record.id(), &self.calls.records);
        let record = match approver {
            // A repeat that is cancelled leaves the original as it is.
            _ if is_repeat && is_cancelled => return Ok(record),
            _ if is_repeat => return self.join(record, approver, tools, options).await,
            _ if is_cancelled => records.change(id, Change::Cancel).await?.record,
            _ if record.decision.is_some() || !record.stage.is_waiting() => record,
            Some(_) => self.ask(approver, record, tools, options).await?,
            None => {
                self.announce_parked(&record);
                record
            }
        };
        // The caller gave up while a yes was being written. Without this, a later repeat would run on that yes.
        if !record.parked && record.stage.is_waiting() && options.is_aborted() {
            return Ok(records.change(id, Change::Cancel).await?.record);
        }
        Ok(record)
    }

    /// A repeat waits while `onApproval` is being asked about the original. If nobody here is asking, the process that
    /// was may have died, so the repeat asks in its place.
    async fn join(
        &self,
        original: Record,
        approver: Option<&dyn Approver>,
        tools: &Tools,
        options: &CallOptions,
    ) -> Result<Record> {
        if !awaits_inline_answer(&original) {
            return Ok(original);
        }
        let asking = tokio::select! {
            biased;
            () = options.aborted() => None,
            () = self.services.shutdown.halted.cancelled() => None,
            asking = self.asking.lock(original.id()) => Some(asking),
        };
        let record = self.calls.records.load(original.id()).await?;
        if asking.is_some() && awaits_inline_answer(&record) {
            return self.ask(approver, record, tools, options).await;
        }
        Ok(record)
    }

    /// For a call that is picked up after a crash: asks `onApproval` again if it never answered, or else parks the call.
    pub async fn ask_if_unanswered(&self, record: Record, tools: &Tools, options: &CallOptions) -> Result<Record> {
        self.join(record, self.on_approval.as_deref(), tools, options).await
    }

    /// Asks `onApproval` about a recorded call, or parks it if there is none to ask. Someone else may decide it first.
    async fn ask(
        &self,
        approver: Option<&dyn Approver>,
        record: Record,
        tools: &Tools,
        options: &CallOptions,
    ) -> Result<Record> {
        let id = record.id();
        let poller = self.calls.records.poller(id);
        let consent = async {
            let Some(approver) = approver else { return Ok(Change::Park) };
            let (approved, reason, edit) = match approver.consent(&record.call, &options.locals).await? {
                Consent::Later => return Ok(Change::Park),
                Consent::No => (false, None, None),
                Consent::Yes(None) => (true, None, None),
                Consent::Yes(Some(input)) => match self.check_edit(&record, input.clone(), tools, options).await {
                    Ok(edit) => (true, None, edit),
                    Err(error) if error.code == Code::Denied => (false, Some(error.message), None),
                    Err(error) if error.code == Code::PolicyError => return Err(Failure::from(error)),
                    // The call then ends with what is wrong with the edit.
                    Err(_) => (true, None, Some(input.into())),
                },
            };
            Ok(Change::Decide { approved, by: Some(INLINE_APPROVER.into()), reason, edit })
        };
        let park_with_warning = |failure: Failure| {
            let what =
                if failure.code == Code::PolicyError { "onToolCall failed on an edit" } else { "onApproval threw" };
            let message = format!("{what}, so call {id} is parked: {}", failure.thrown.message);
            self.services.listeners.warn("TOOLBAY_HOOK", message);
            Change::Park
        };
        let change = tokio::select! {
            biased;
            () = options.aborted() => Change::Cancel,
            () = options.while_asking() => Change::Cancel,
            consent = consent => consent.unwrap_or_else(park_with_warning),
            () = self.services.shutdown.halted.cancelled() => Change::Park,
            decided = self.until_decided(record.clone(), poller) => return Ok(decided),
        };
        let parking = matches!(change, Change::Park);
        let Updated { record, applied } = self.calls.records.change(id, change).await?;
        if parking && applied {
            self.announce_parked(&record);
        }
        Ok(record)
    }

    /// A failed read doesn't end the wait, as the store may be back before a person answers.
    async fn until_decided(&self, mut record: Record, mut poller: Poller<'_>) -> Record {
        while matches!(record.stage, Stage::Pending) {
            poller.pause(&record).await;
            match self.calls.records.load(record.id()).await {
                Ok(found) => record = found,
                Err(_) => poller.retry_soon(),
            }
        }
        record
    }

    /// Parks an approved call whose yes was a standing approval's, if that has since been revoked or has expired.
    /// Gives its record then.
    pub async fn reopen_if_lapsed(&self, record: &Record) -> Result<Option<Record>> {
        let Some(standing) = record.decision.as_ref().and_then(|decision| decision.standing_id) else {
            return Ok(None);
        };
        if self.standing.is_in_force(record.call.identity.tenant(), standing).await? {
            return Ok(None);
        }
        self.reopen(record.id(), standing, Vec::new()).await.map(Some)
    }

    /// Parks a call that this standing approval has answered, unless it has started. These `quotas` now hold it too.
    pub async fn reopen(&self, id: Id, standing: StandingId, quotas: Vec<HeldFor>) -> Result<Record> {
        let Updated { record, applied } = self.calls.records.change(id, Change::Reopen { standing, quotas }).await?;
        if applied {
            self.announce_parked(&record);
        }
        Ok(record)
    }

    fn announce_parked(&self, record: &Record) {
        let Services { store, listeners, .. } = &*self.services;
        if !store.is_durable() {
            let message = "A call is parked in memory and won't survive a restart. \
                           Pass createRuntime a `store`, such as \"toolbay.db\", to keep it.";
            listeners.warn_once("TOOLBAY_MEMORY_STORE", message.to_owned());
        }
        listeners.emit(EventType::ToolAwaitingApproval, || Event::AwaitingApproval(record.call.clone()));
        self.calls.records.send_notices(record);
    }

    /// The tool that a recorded call is for. It is one that has been removed only if no other has taken its name.
    pub fn tool_of(&self, record: &Record, tools: &Tools) -> Option<Arc<Tool>> {
        match self.calls.records.waiting.tool(record.id()) {
            Some(tool) if !tool.revision.is_removed() => Some(tool),
            removed => tools.get(&record.call.name).or(removed),
        }
    }

    /// Fails if a call that has yet to be claimed was made for another definition than this.
    pub fn check_definition(&self, record: &Record, tool: &Tool) -> Result<()> {
        let was_removed = self.calls.records.waiting.tool(record.id()).is_some_and(|tool| tool.revision.is_removed());
        let has_changed = (tool.is_pinned() || was_removed) && tool.differs_from(record.tool_hash.as_deref());
        if has_changed { Err(tool.changed()) } else { Ok(()) }
    }
}

/// Whether the call went to `onApproval`, which has not answered.
fn awaits_inline_answer(record: &Record) -> bool {
    matches!(record.stage, Stage::Pending) && !record.parked
}
