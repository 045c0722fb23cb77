//! An operator's outcome for a call whose status is `unknown`. It takes the result stages, as a tool's own would.

use std::sync::Arc;

use crate::{
    Access, CallResult, Code, Error, Id, Opaque, Outcome, Result, Status,
    approval::edit::edit_note,
    calls::{Completion, Found},
    hooks::Proposal,
    pipeline::{Pipeline, ResultContext, build_result, result_hook},
    store::{Change, Updated},
};

impl Pipeline {
    /// Replaces the status `unknown` with what really happened.
    pub async fn resolve(
        self: &Arc<Self>,
        id: Id,
        access: &Access,
        outcome: Outcome,
        by: Option<String>,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        let found = self.calls.find(id, access).await?;
        let before = self.calls.result(&found).await;
        let not_unknown = |status: Status| {
            let status = format!("{status:?}").to_lowercase();
            Error::new(Code::Conflict, format!("Only an unknown call can be resolved, and call {id} is {status}."))
        };
        if before.status != Status::Unknown {
            return Err(not_unknown(before.status));
        }
        let (context, trust) = match &found {
            Found::Live(call) => (self.results.call_context(call, None, true, locals), before.trust),
            Found::Stored(record) => {
                (self.results.record_context(record, locals), before.trust.max(found.result_trust(&self.tools)))
            }
        };
        // It stands in for what the tool gave, so it is trusted no further. A large value is stored under an id of
        // its own, as a late outcome or another operator may be storing one too.
        let context = ResultContext { id: Id::random(), trust, policy: &self.tools.policy(context.name), ..context };
        let shown = match &found {
            Found::Live(call) => call.shown(),
            Found::Stored(record) => Some(Proposal { input: record.input().clone(), ..record.call.clone() }),
        };
        let outcome = match shown {
            Some(call) => result_hook::apply(&context, self.tools.get(&call.name).as_deref(), &call, outcome).await,
            None => outcome,
        };
        let (repairs, decision) = (before.repairs.clone(), before.decision.clone());
        let mut result = Arc::new(CallResult { id, repairs, decision, ..build_result(&context, outcome).await });
        match &found {
            Found::Live(call) => drop(call.complete(Completion::Done(result.clone()))),
            Found::Stored(record) => {
                if let Some(note) = edit_note(record, record.input()) {
                    result = self.with_note(&result, context.identity, &note).await;
                }
                let change = Change::Resolve { result: result.clone(), by };
                if let Updated { record, applied: false } = self.calls.records.change(id, change).await? {
                    return Err(not_unknown(record.stage.status()));
                }
                if record.call.is_script {
                    let _left_for_a_sweep = Box::pin(self.clean_up_script(id, record.call.identity.tenant())).await;
                }
            }
        }
        Ok(result)
    }
}
