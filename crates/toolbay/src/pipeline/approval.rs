//! The stage that holds a gated call until it is approved. [`Approvals`](crate::approval::Approvals) records it and gets
//! the decision; this says what its caller is given.

use std::sync::Arc;

use super::{CallOptions, Pipeline, gate::Gated, guard::CallGuard};
use crate::{CallResult, Identity, Outcome, approval::Recorded, engine::Busy, results::no_value};

/// What to do with a gated call that is approved at once, or was before.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfApproved {
    Run,
    /// Answer `pending`, and leave it to be resumed.
    Wait,
}

impl Pipeline {
    /// Records a gated call, or joins it to the one that it repeats, and takes that as far as it can go.
    pub(super) async fn hold(
        self: &Arc<Self>,
        mut guard: Box<CallGuard>,
        gated: Gated,
        options: &CallOptions,
        if_approved: IfApproved,
    ) -> Arc<CallResult> {
        let _busy = Busy::new(&self.services);
        self.transactions.start_recovery();
        let recorded = match self.record_or_join(&mut guard, gated, options).await {
            Ok(recorded) => recorded,
            Err(refusal) => return self.end(guard, refusal).await,
        };
        let call = guard.call().clone();
        let is_cancelled = guard.check_live().is_err() && !self.services.shutdown.halted.is_cancelled();
        guard.release();

        let (record, is_repeat) = (&recorded.record, recorded.is_repeat);
        // If a repeat brings the model a result that it has yet to be given, the next equal call is a new one.
        let is_undelivered = record.result_owed || record.stage.is_waiting();
        let original_result = (is_repeat && !record.stage.is_waiting()).then(|| self.results.for_record(record));
        let result = async {
            let record = self.approvals.ask_or_park(recorded, is_cancelled, &self.tools, options).await?;
            if if_approved == IfApproved::Wait || is_repeat && is_cancelled {
                return Ok(self.results.for_record(&record));
            }
            self.advance(record, options).await
        };
        // If the store fails now, the model must not be told that a call which has started was not run.
        let result = result.await.unwrap_or_else(|error| {
            let not_run = || self.results.call_context(&call, None, false, &options.locals).failure(error.into());
            original_result.unwrap_or_else(|| Arc::new(not_run()))
        });
        if !is_repeat || result.id == call.id {
            return result;
        }
        if is_undelivered && !is_cancelled {
            self.calls.records.mark_delivered([(result.id, result.status)]).await;
        }
        // The provider expects an answer under the repeat's own id.
        let answer = CallResult { call_id: call.call_id.clone(), ..CallResult::clone(&result) };
        self.answer_repeat(&answer, &call.identity).await
    }

    async fn record_or_join(
        &self,
        guard: &mut CallGuard,
        gated: Gated,
        options: &CallOptions,
    ) -> Result<Recorded<'_>, Outcome> {
        let tool = guard.tool().cloned();
        match tool.as_ref().and_then(|tool| tool.fixed.as_ref().zip(guard.call().shown())) {
            Some((fixed, call)) => Box::pin(self.record_with_fixed(guard, gated, fixed, &call, options)).await,
            None => self.approvals.record(guard, gated, options).await,
        }
    }

    /// The original's result, with a note that the repeat ran nothing.
    pub(super) async fn answer_repeat(&self, result: &CallResult, owner: &Identity) -> Arc<CallResult> {
        self.with_note(result, owner, &no_value::repeat(result.status)).await
    }

    /// Whether a call to this tool could be parked, if its caller adds no hook.
    pub fn may_park(&self, name: &str) -> bool {
        let Some(tool) = self.tool_meant(name, None) else { return false };
        let meant = if tool.is_call_tool() { self.tools.all_offered() } else { vec![tool] };
        meant.iter().any(|tool| tool.is_script() || self.gates.may_park(tool))
    }
}
