//! A person's yes or no to a parked call.

use std::sync::Arc;

use super::Approvals;
use crate::{
    Access, CallOptions, CallResult, Code, Error, Id, Opaque, Result, Text,
    hooks::Proposal,
    store::{Change, Query, Record, Stage, Updated},
    tools::Tools,
};

impl Approvals {
    pub async fn list(&self, access: &Access) -> Result<Vec<Proposal>> {
        let records = self.calls.records.list(access, Query { undecided: true, ..Query::default() }).await?;
        Ok(records.into_iter().map(|record| record.call).collect())
    }

    pub async fn approve(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        edit: Option<Text>,
        tools: &Tools,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        let edit = match edit {
            Some(input) => {
                let record = self.calls.records.get(id, access).await?;
                if !matches!(record.stage, Stage::Pending) {
                    return Err(already_decided(&record));
                }
                let options = CallOptions { locals: locals.clone(), ..CallOptions::default() };
                self.check_edit(&record, input, tools, &options).await?
            }
            None => self.check_access(id, access).await.map(|()| None)?,
        };
        self.decide(id, Change::Decide { approved: true, by, reason: None, edit }).await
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

    async fn check_access(&self, id: Id, access: &Access) -> Result<()> {
        match access {
            Access::Operator => Ok(()),
            _ => self.calls.records.get(id, access).await.map(drop),
        }
    }

    async fn decide(&self, id: Id, decision: Change) -> Result<Arc<CallResult>> {
        match self.calls.records.change(id, decision).await? {
            Updated { record, applied: true } => Ok(self.results.for_record(&record)),
            Updated { record, applied: false } => Err(already_decided(&record)),
        }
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
