//! `run_script`'s stage in place of an executor. [`crate::script`] runs it, and this makes a result of how it stopped.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{CallGuard, CallOptions, Pipeline, StartedTool, build_result};
use crate::{
    Access, CallResult, Code, Error, Identity, Outcome, Result, Status, Text,
    engine::Busy,
    script::{Conclusion, ScriptEngine, ScriptRun},
    store::{JoinKeys, Record},
};

impl Pipeline {
    /// Takes a script as far as it goes, from its start or its journal. With no `engine`, it is cancelled instead.
    ///
    /// Boxed, since its calls come through the pipeline again.
    pub(super) fn run_script<'a>(
        self: &'a Arc<Self>,
        mut guard: Box<CallGuard>,
        engine: Option<&'a dyn ScriptEngine>,
        input: Text,
        options: &'a CallOptions,
    ) -> BoxFuture<'a, Arc<CallResult>> {
        Box::pin(async move {
            if guard.participant().is_some() {
                let message = "run_script can't be a step of a transaction. Use scripts: { atomic: true } instead.";
                return self.end(guard, Error::new(Code::Unsupported, message).into()).await;
            }
            if let Some(tool) = guard.tool().cloned() {
                let (locals, metadata) = (guard.locals().clone(), guard.metadata.clone());
                let has_result_hooks = self.results.has_hooks_for(&tool);
                guard.call().note_started(StartedTool {
                    tool,
                    input: input.clone(),
                    locals,
                    metadata,
                    has_result_hooks,
                });
            }
            let mut run = ScriptRun::new(&mut guard, options);
            let conclusion = run.conclude(engine, &input).await;
            let (leftovers, _busy) = (run.into_leftovers(), Busy::new(&self.services));
            guard.call().note_tool_stopped();
            if !matches!(conclusion, Conclusion::Repeats(_)) {
                guard.note_started();
            }
            let result = match conclusion {
                Conclusion::Repeats(original) => return self.join_script(guard, *original, options).await,
                Conclusion::Stored(record) => {
                    guard.release();
                    return self.results.for_record(&record);
                }
                Conclusion::Returned(output) => self.end(guard, Outcome::Ok(output)).await,
                Conclusion::Failed(status, failure) => {
                    let result = build_result(&guard.result_context(), Outcome::Error(failure)).await;
                    let status = if result.status == Status::Error { status } else { result.status };
                    self.finish(guard, Arc::new(CallResult { status, ..result })).await
                }
                // No hook may make a final result of this one.
                Conclusion::Unknown(error, waiting_for) => {
                    let result = guard.result_context().with_text(Status::Unknown, &crate::mask::text(&error.message));
                    let result = CallResult { error: Some(error), waiting_for, ..result };
                    return self.finish(guard, Arc::new(result)).await;
                }
            };
            leftovers.into_iter().for_each(|leftovers| leftovers.remove());
            result
        })
    }

    async fn join_script(
        self: &Arc<Self>,
        guard: Box<CallGuard>,
        original: Record,
        options: &CallOptions,
    ) -> Arc<CallResult> {
        let call = guard.call().clone();
        guard.release();
        let (current, is_undelivered) = (self.results.for_record(&original), original.result_owed);
        let result = self.advance(original, options).await.unwrap_or(current);
        if is_undelivered {
            self.calls.records.mark_delivered([(result.id, result.status)]).await;
        }
        let answer = CallResult { call_id: call.call_id.clone(), ..CallResult::clone(&result) };
        self.answer_repeat(&answer, &call.identity).await
    }

    /// A script also joins a finished one whose result the model has yet to get, if a standing approval might let its
    /// calls run again with nobody asked.
    pub(super) async fn script_join_keys(&self, keys: JoinKeys, identity: &Identity) -> Result<JoinKeys> {
        let preapproved = JoinKeys { is_preapproved: true, ..keys.clone() };
        if keys.waiting.is_none() || !self.services.store.would_join(preapproved.clone()).await? {
            return Ok(keys);
        }
        let (tenant_id, user_id) =
            (Some(identity.tenant().to_owned()), identity.user_id.clone().or(Some(String::new())));
        let standing = self
            .approvals
            .standing
            .list(&Access::Matching(Identity { tenant_id, user_id, ..Identity::default() }))
            .await?;
        let applies = |owner: &Identity| owner.session_id.is_none() || owner.session_id == identity.session_id;
        Ok(if standing.iter().any(|it| applies(&it.identity)) { preapproved } else { keys })
    }
}
