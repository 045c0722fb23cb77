//! Starting a tool, and seeing it to its end.

use std::sync::Arc;

use super::{
    Engine, Journal,
    catalog::{Tool, Work},
    lease::Lease,
    live::{Ending, LiveCall},
    notice,
    settle::Subject,
    trip::Trip,
};
use crate::{CallResult, Executor, Opaque, Outcome, Run, Status, Text, clock::now_ms, executor::Deadline};

/// What is needed to show a running call's partial result.
#[derive(Clone)]
pub(super) struct Job {
    tool: Arc<Tool>,
    locals: Opaque,
}

impl Engine {
    /// Runs an admitted call. If the tool goes to the background, so does the rest of the trip.
    pub(super) async fn execute(&self, mut trip: Trip, tool: Arc<Tool>, input: Text) -> Arc<CallResult> {
        if self.0.journal == Journal::All && trip.lease.is_none() {
            match Box::pin(Lease::for_journal(&trip)).await {
                Ok(lease) => trip.lease = Some(lease),
                Err(error) => return Box::pin(trip.end(error.into())).await,
            }
        }
        if let Some(cause) = trip.stopped() {
            return Box::pin(trip.end(cause)).await;
        }
        let deadline = trip.restart_clock(tool.timeout).zip(tool.timeout);
        let executor = match &tool.work {
            Work::Executor(executor) => executor,
            Work::ReadResult => return Box::pin(self.read_result(trip, input)).await,
        };

        let call = trip.call.clone();
        let deadline = deadline.map(|(at, limit)| Deadline { at, unix_ms: now_ms() + limit.as_millis() as u64 });
        trip.started = true;
        call.state().job = Some(Job { tool: tool.clone(), locals: trip.locals.clone() });
        executor.start(Run::new(call.clone(), input, trip.trust, deadline, trip.locals.clone()));

        trip.watch(call.until(|state| (state.ending.is_some() || state.in_background).then_some(()))).await;
        if call.is_over() {
            return see_out(trip, &**executor).await;
        }
        Box::pin(self.continue_in_background(trip, executor.clone())).await
    }

    async fn continue_in_background(&self, trip: Trip, executor: Arc<dyn Executor>) -> Arc<CallResult> {
        let (call, repairs, decision) = (trip.call.clone(), trip.repairs.clone(), trip.decision.clone());
        let lease = trip.lease.as_ref().map(Lease::writer);
        tokio::spawn(async move { see_out(trip, &*executor).await });

        let interim = Arc::new(CallResult { repairs, decision, ..CallResult::clone(&*self.interim(&call).await) });
        if let Some(lease) = lease {
            lease.publish(interim.clone()).await;
        }
        interim
    }

    /// How a call that isn't over stands: `running`, with its latest partial result.
    pub(super) async fn interim(&self, call: &LiveCall) -> Arc<CallResult> {
        let (job, latest) = {
            let state = call.state();
            if let Some(super::live::Fate::Done(result)) = &state.fate {
                return result.clone();
            }
            let latest_seq = state.latest.as_ref().map(|(seq, _)| *seq);
            if let Some((_, shown)) = state.interim.as_ref().filter(|(seq, _)| *seq == latest_seq) {
                return shown.clone();
            }
            (state.job.clone(), state.latest.clone())
        };
        let seq = latest.as_ref().map(|(seq, _)| *seq);
        let result = Arc::new(match (job, latest) {
            (Some(job), Some((_, Outcome::Ok(output)))) => {
                self.settle_partial(&Subject::of(self, call, Some(&job.tool), true, &job.locals), output).await
            }
            _ => Subject::of(self, call, None, false, &Opaque::default())
                .worded(Status::Running, &notice::running(call.id)),
        });
        let mut state = call.state();
        if state.fate.is_none() {
            state.interim = Some((seq, result.clone()));
        }
        result
    }

    async fn read_result(&self, mut trip: Trip, input: Text) -> Arc<CallResult> {
        let call = trip.call.clone();
        let read = async {
            let page = self.0.shelf.read_result(&input, &call.identity).await?;
            self.taint_if_untrusted(page.trust, &call.identity).await?;
            Ok(page)
        };
        match trip.step(read).await {
            Ok(page) => {
                let result = trip.subject().result(Status::Ok, page.content);
                trip.arrive_with(CallResult { value: Some(page.json), trust: page.trust, ..result }).await
            }
            Err(failure) => trip.end(failure).await,
        }
    }
}

/// Waits for the first terminal cause, tells the executor if that wasn't its own, and ends the trip.
async fn see_out(mut trip: Trip, executor: &dyn Executor) -> Arc<CallResult> {
    let call = trip.call.clone();
    if !call.is_over() {
        Box::pin(trip.watch(call.over())).await;
    }
    let ending = call.state().ending.take();
    let Ending { outcome, by_tool } = ending.unwrap_or(Ending { outcome: Outcome::Cancelled, by_tool: false });
    if !by_tool {
        let status = match outcome {
            Outcome::Timeout => Status::Timeout,
            Outcome::Cancelled => Status::Cancelled,
            _ => Status::Error,
        };
        executor.interrupted(&trip.locals, status);
    }
    trip.end(outcome).await
}
