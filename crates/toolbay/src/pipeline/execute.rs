//! The stage that starts a tool's [`Executor`], and waits for its outcome.

use std::{sync::Arc, time::Instant};

use super::{
    Pipeline,
    events::check_events,
    guard::{CallGuard, Metadata},
};
use crate::{
    CallResult, Code, Error, Executor, Failure, Opaque, Outcome, Run, Status, Text, Trust,
    calls::{Claim, Ending, State},
    tools::{Tool, Work},
};

/// What is needed to check and show a running call's partial results.
pub(crate) struct StartedTool {
    pub tool: Arc<Tool>,
    pub input: Text,
    pub locals: Opaque,
    pub metadata: Metadata,
    pub has_result_hooks: bool,
}

/// Runs the tool, with a deadline counted from `from`, and ends the call. If the tool goes to the background, this gives
/// a `running` result and a task ends the call.
pub(super) async fn run_tool(
    pipeline: &Pipeline,
    mut guard: Box<CallGuard>,
    tool: Arc<Tool>,
    input: Text,
    from: Instant,
) -> Arc<CallResult> {
    let deadline = guard.start_time_limit(from);
    let executor = match &tool.work {
        Work::Executor(executor) => executor,
        Work::ReadResult => return Box::pin(read_result(pipeline, guard, input)).await,
        Work::FindTools => return Box::pin(find_tools(pipeline, guard, &tool, input)).await,
        // Earlier stages have taken these.
        Work::CallTool | Work::Script(_) => {
            return pipeline.end(guard, Error::new(Code::Internal, "The tool has nothing to run.").into()).await;
        }
    };

    let (call, locals) = (guard.call().clone(), guard.locals().clone());
    let scope = match guard.participant().map(|step| step.enter(&call, &input)) {
        Some(None) => return pipeline.end(guard, Outcome::Cancelled).await,
        scope => scope.flatten(),
    };
    guard.note_started();
    let (metadata, has_result_hooks) = (guard.metadata.clone(), pipeline.results.has_hooks_for(&tool));
    call.note_started(StartedTool { tool: tool.clone(), input: input.clone(), locals, metadata, has_result_hooks });
    if tool.result_trust == Trust::Untrusted {
        pipeline.calls.trust.mark_before_events(&call);
    }
    executor.start(Run::new(&guard, &tool, input, deadline, scope));

    wait_for(pipeline, &mut guard, State::is_in_background).await;
    if call.is_over() {
        return await_completion(pipeline, guard, &**executor).await;
    }
    Box::pin(continue_in_background(pipeline, guard, executor.clone())).await
}

async fn continue_in_background(
    pipeline: &Pipeline,
    mut guard: Box<CallGuard>,
    executor: Arc<dyn Executor>,
) -> Arc<CallResult> {
    guard.leave_queue();
    let (call, writer, owned) = (guard.call().clone(), guard.claim().map(Claim::writer), guard.pipeline().clone());
    tokio::spawn(async move { await_completion(&owned, guard, &*executor).await });

    let interim = pipeline.results.for_live_call(&call).await;
    if let Some(writer) = writer {
        writer.publish(interim.clone()).await;
    }
    interim
}

/// Waits for the call to end, tells the executor if it wasn't the tool that ended it, and builds the result.
async fn await_completion(pipeline: &Pipeline, mut guard: Box<CallGuard>, executor: &dyn Executor) -> Arc<CallResult> {
    wait_for(pipeline, &mut guard, |_| false).await;
    let Ending { outcome, by_tool } = guard.take_ending();
    if !by_tool {
        let status = match outcome {
            Outcome::Timeout => Status::Timeout,
            Outcome::Cancelled => Status::Cancelled,
            _ => Status::Error,
        };
        executor.interrupted(guard.locals(), status);
    }
    pipeline.end(guard, outcome).await
}

/// Waits until the call is over or `enough` holds, and meanwhile checks the events that need it.
async fn wait_for(pipeline: &Pipeline, guard: &mut CallGuard, enough: fn(&State) -> bool) {
    let has_checks = guard.tool().is_some_and(|tool| pipeline.results.has_hooks_for(tool) || tool.has_output_library());
    let started = has_checks.then(|| guard.call().started_tool()).flatten();
    let Some(started) = started else { return guard.until_over_or(enough).await };
    Box::pin(async {
        let call = guard.call().clone();
        let context = pipeline.results.call_context(&call, Some(&started.tool), true, &started.locals);
        tokio::join!(guard.until_over_or(enough), check_events(&context, &call, enough));
    })
    .await;
}

async fn find_tools(pipeline: &Pipeline, mut guard: Box<CallGuard>, tool: &Tool, input: Text) -> Arc<CallResult> {
    guard.keep_charges();
    let locals = guard.locals().clone();
    let found =
        guard.race(pipeline.tools.find_tools(&input, tool.timeout, &locals, &pipeline.services.listeners)).await;
    pipeline.end(guard, found.map_or_else(|failure| failure, Outcome::Ok)).await
}

/// `read_result` passes on a page of another tool's result, so it sets its own `content` and trust.
async fn read_result(pipeline: &Pipeline, mut guard: Box<CallGuard>, input: Text) -> Arc<CallResult> {
    guard.keep_charges();
    let call = guard.call().clone();
    let read = async {
        let page = pipeline.results.storage.read_result(&input, &call.identity).await.map_err(|error| {
            // Otherwise the model would be told that the call could not be recorded.
            let content = (error.code == Code::StoreUnavailable).then(|| error.message.clone());
            Outcome::Error(Failure { content, ..error.into() })
        })?;
        pipeline.calls.trust.mark_if_untrusted(page.trust, &call.identity).await?;
        Ok::<_, Outcome>(page)
    };
    match guard.race(read).await {
        Ok(page) => {
            let result = guard.result_context().result(Status::Ok, page.content);
            pipeline.finish(guard, Arc::new(CallResult { value: Some(page.json), trust: page.trust, ..result })).await
        }
        Err(failure) => pipeline.end(guard, failure).await,
    }
}
