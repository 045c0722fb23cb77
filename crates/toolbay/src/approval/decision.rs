//! What people say of a recorded call: yes, no, or how it really ended.

use std::sync::Arc;

use super::edit::edit_note;
use crate::{
    Access, CallResult, Code, Error, Id, Identity, Opaque, Outcome, Result, Status, Text,
    calls::{live::Fate, watch::Found},
    engine::{CallOptions, Engine},
    hooks::Proposal,
    pipeline::result::Subject,
    store::{Change, Query, Record, Stage, Updated},
};

impl Engine {
    /// The calls that wait for a decision, oldest first.
    pub async fn approvals(&self, access: &Access) -> Result<Vec<Proposal>> {
        let records = self.records(access, Query { undecided: true, ..Query::default() }).await?;
        Ok(records.into_iter().map(|record| record.call).collect())
    }

    /// Records a yes, once. An `edit` that is invalid or that `onToolCall` denies is refused, and the call stays
    /// undecided. If this engine lacks the tool or the hook, the one that runs the call checks the edit.
    pub async fn approve(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        edit: Option<Text>,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        let edit = match edit {
            Some(input) => {
                let record = self.record(id, access).await?;
                if !matches!(record.stage, Stage::Pending) {
                    return Err(already_decided(&record));
                }
                self.check_edit(&record, input, &CallOptions { locals: locals.clone(), ..CallOptions::default() })
                    .await?
            }
            None => self.check_reach(id, access).await.map(|()| None)?,
        };
        self.decide(id, Change::Decide { approved: true, by, reason: None, edit }).await
    }

    /// Records a no, once. The reason reaches the model.
    pub async fn deny(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        reason: Option<String>,
    ) -> Result<Arc<CallResult>> {
        self.check_reach(id, access).await?;
        self.decide(id, Change::Decide { approved: false, by, reason, edit: None }).await
    }

    /// Cancels a session's calls that have yet to start, and deletes its stored results.
    #[doc(hidden)]
    pub async fn end_session(&self, tenant: String, session: String) -> Result<()> {
        let session = Identity { tenant_id: Some(tenant), session_id: Some(session), ..Identity::default() };
        let access = Access::Matching(session);
        for record in self.records(&access, Query { status: Some(Status::Pending), ..Query::default() }).await? {
            self.change(record.id(), Change::Cancel).await?;
        }
        self.0.results.delete(&access).await
    }

    async fn check_reach(&self, id: Id, access: &Access) -> Result<()> {
        match access {
            Access::Operator => Ok(()),
            _ => self.record(id, access).await.map(drop),
        }
    }

    async fn decide(&self, id: Id, decision: Change) -> Result<Arc<CallResult>> {
        match self.change(id, decision).await? {
            Updated { record, applied: true } => Ok(self.result_of(&record)),
            Updated { record, applied: false } => Err(already_decided(&record)),
        }
    }

    /// Replaces the status `unknown` with what really happened.
    #[doc(hidden)]
    pub async fn resolve(
        &self,
        id: Id,
        access: &Access,
        outcome: Outcome,
        by: Option<String>,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        let found = self.find(id, access).await?;
        let before = self.standing(&found).await;
        let not_unknown = |status: Status| {
            let status = format!("{status:?}").to_lowercase();
            Error::new(Code::Conflict, format!("Only an unknown call can be resolved, and call {id} is {status}."))
        };
        if before.status != Status::Unknown {
            return Err(not_unknown(before.status));
        }
        let (subject, trust) = match &found {
            Found::Live(call) => (Subject::of(self, call, None, true, locals), before.trust),
            Found::Stored(record) => {
                (Subject::of_record(self, record, locals), before.trust.max(self.recorded_trust(record)))
            }
        };
        let tool = self.known_tool(subject.name);
        let policy = tool.as_ref().map_or(subject.policy, |tool| &tool.policy);
        // It stands in for what the tool gave, so it is trusted no further. A large value is stored under an id of
        // its own, as a late outcome or another operator may be storing one too.
        let subject = Subject { id: Id::random(), trust, policy, ..subject };
        let (repairs, decision) = (before.repairs.clone(), before.decision.clone());
        let mut result = Arc::new(CallResult { id, repairs, decision, ..self.settle(&subject, outcome).await });
        if let Found::Stored(record) = &found
            && let Some(note) = edit_note(record, record.input())
        {
            result = self.with_note(&result, subject.identity, &note).await;
        }
        match found {
            Found::Live(call) => drop(call.conclude(Fate::Done(result.clone()))),
            Found::Stored(_) => {
                if let Updated { record, applied: false } =
                    self.change(id, Change::Resolve { result: result.clone(), by }).await?
                {
                    return Err(not_unknown(record.stage.status()));
                }
            }
        }
        Ok(result)
    }
}

fn already_decided(record: &Record) -> Error {
    let what = match (&record.stage, &record.decision) {
        (Stage::Expired, _) => "has expired".to_owned(),
        (Stage::Cancelled, _) => "was cancelled".to_owned(),
        (_, Some(decision)) => {
            let by = decision.by.as_ref().map(|by| format!(" by {by:?}")).unwrap_or_default();
            format!("was already {}{by}", if decision.approved { "approved" } else { "denied" })
        }
        (_, None) => "needed no approval".to_owned(),
    };
    Error::new(Code::AlreadyDecided, format!("Call {} {what}.", record.id()))
}
