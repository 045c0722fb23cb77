//! A person's yes or no to a parked call.

use std::sync::Arc;

use super::{
    Approvals,
    standing::{Remember, StandingApproval},
};
use crate::{
    Access, CallOptions, CallResult, Code, Error, Id, Opaque, Result, Text,
    hooks::Proposal,
    store::{Change, Query, Record, Stage, Updated},
    tools::Tools,
};

/// What an approver may add to a yes.
pub(crate) struct Yes {
    pub by: Option<String>,
    pub edit: Option<Text>,
    pub remember: Option<Remember>,
}

impl Approvals {
    pub async fn list(&self, access: &Access) -> Result<Vec<Proposal>> {
        let records = self.calls.records.list(access, Query { undecided: true, ..Query::default() }).await?;
        Ok(records.into_iter().map(|record| record.call).collect())
    }

    pub async fn approve(
        &self,
        id: Id,
        access: &Access,
        Yes { by, edit, remember }: Yes,
        tools: &Tools,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        if edit.is_none() && remember.is_none() {
            self.check_access(id, access).await?;
            return self.decide(id, Change::Decide { approved: true, by, reason: None, edit: None }).await;
        }
        let record = self.undecided(id, access).await?;
        let options = CallOptions { locals: locals.clone(), ..CallOptions::default() };
        let edit = match edit {
            Some(input) => self.check_edit(&record, input, tools, &options).await?,
            None => None,
        };
        let mut documents = Vec::new();
        if let Some(remember) = remember {
            let (approved, tool) =
                (edit.as_ref().map_or(&record.call.input, |edit| &edit.input), self.tool_of(&record, tools));
            documents = StandingApproval::new(remember, &record, approved, by.clone(), tool.as_deref())?.revisions()?;
        }
        let decision = Change::Decide { approved: true, by, reason: None, edit };
        self.decided(self.calls.records.change_and_save(id, decision, documents).await?)
    }

    pub async fn deny(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        reason: Option<String>,
    ) -> Result<Arc<CallResult>> {
        self.check_access(id, access).await?;
        self.decide(id, Change::Decide { approved: false, by, reason, edit: None }).await
    }

    /// The record of a call that waits for a decision. Any other is `already_decided`.
    pub(super) async fn undecided(&self, id: Id, access: &Access) -> Result<Record> {
        let record = self.calls.records.get(id, access).await?;
        if matches!(record.stage, Stage::Pending) { Ok(record) } else { Err(already_decided(&record)) }
    }

    async fn check_access(&self, id: Id, access: &Access) -> Result<()> {
        match access {
            Access::Operator => Ok(()),
            _ => self.calls.records.get(id, access).await.map(drop),
        }
    }

    async fn decide(&self, id: Id, decision: Change) -> Result<Arc<CallResult>> {
        self.decided(self.calls.records.change(id, decision).await?)
    }

    fn decided(&self, updated: Updated) -> Result<Arc<CallResult>> {
        match updated {
            Updated { record, applied: true } => Ok(self.results.for_record(&record)),
            Updated { record, applied: false } => Err(already_decided(&record)),
        }
    }
}

fn already_decided(record: &Record) -> Error {
    let what = match (&record.stage, &record.decision) {
        (Stage::Suspended { .. }, _) => "is a script. Decide the calls in its waitingFor instead".to_owned(),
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
