//! Starting a tool, and seeing it to its end.

use std::{sync::Arc, time::Instant};

use super::{guard::Trip, result::Subject};
use crate::{
    CallResult, Decision, Executor, Id, Opaque, Outcome, Repair, Run, Status, Text, Trust,
    calls::{
        claim::Lease,
        live::{Activity, Ending, Fate, LiveCall, State},
    },
    engine::{Engine, Journal},
    results::no_value as notice,
    tools::tool::{Tool, Work},
};

/// What is needed to show a running call's partial result.
pub(crate) struct Job {
    pub tool: Arc<Tool>,
    pub locals: Opaque,
    repairs: Vec<Repair>,
    decision: Option<Box<Decision>>,
}

impl Job {
    pub fn has_output_library(&self) -> bool {
        self.tool.output.as_ref().is_some_and(|output| output.validator.is_some())
    }
}

impl Engine {
    /// Runs an admitted call. If the tool goes to the background, so does the rest of the trip.
    pub(crate) async fn execute(&self, mut trip: Box<Trip>, tool: Arc<Tool>, input: Text) -> Arc<CallResult> {
        if (self.0.journal == Journal::All || trip.participant.is_some()) && trip.lease.is_none() {
            match Box::pin(Lease::for_journal(&trip)).await {
                Ok(lease) => trip.lease = Some(lease),
                Err(error) => return trip.end(error.into()).await,
            }
        }
        if let Some(cause) = trip.stopped() {
            return trip.end(cause).await;
        }
        let step = trip.participant.clone();
        let result = self.run(trip, tool, input, Instant::now()).await;
        if let Some(step) = step.filter(|_| result.status.is_failure()) {
            Box::pin(step.await_rewind()).await;
        }
        result
    }

    pub(crate) async fn run(
        &self,
        mut trip: Box<Trip>,
        tool: Arc<Tool>,
        input: Text,
        from: Instant,
    ) -> Arc<CallResult> {
        let deadline = trip.set_clock(from);
        let executor = match &tool.work {
            Work::Executor(executor) => executor,
            Work::ReadResult => return Box::pin(self.read_result(trip, input)).await,
        };

        let call = trip.call.clone();
        let scope = match trip.participant.as_ref().map(|participant| participant.enter(&call, &input)) {
            Some(None) => return trip.end(Outcome::Cancelled).await,
            scope => scope.flatten(),
        };
        trip.started = true;
        let (repairs, decision) = (trip.repairs.clone(), trip.decision.clone());
        {
            let mut state = call.state();
            state.job = Some(Arc::new(Job { tool: tool.clone(), locals: trip.locals.clone(), repairs, decision }));
            state.activity = Activity::Running;
        }
        if tool.result_trust == Trust::Untrusted {
            self.mark_before_events(&call);
        }
        executor.start(Run::new(self.clone(), call.clone(), input, trip.trust, deadline, trip.locals.clone(), scope));

        attend(&mut trip, |state| state.in_background).await;
        if call.is_over() {
            return see_out(trip, &**executor).await;
        }
        Box::pin(self.continue_in_background(trip, executor.clone())).await
    }

    /// The tool of a [detached](Run::detach) run has stopped.
    #[doc(hidden)]
    pub fn tool_stopped(&self, id: Id) {
        self.0.registry.get(id).inspect(|call| call.note_tool_stopped());
    }

    async fn continue_in_background(&self, mut trip: Box<Trip>, executor: Arc<dyn Executor>) -> Arc<CallResult> {
        trip.place = None;
        let call = trip.call.clone();
        let lease = trip.lease.as_ref().map(Lease::writer);
        tokio::spawn(async move { see_out(trip, &*executor).await });

        let interim = self.interim(&call).await;
        if let Some(lease) = lease {
            lease.publish(interim.clone()).await;
        }
        interim
    }

    /// How a call that isn't over stands: `running`, with its latest partial result.
    pub(crate) async fn interim(&self, call: &LiveCall) -> Arc<CallResult> {
        let (job, latest) = {
            let state = call.state();
            if let Some(Fate::Done(result)) = &state.fate {
                return result.clone();
            }
            let latest_seq = state.latest.as_ref().map(|latest| latest.0);
            if let Some((_, shown)) = state.interim.as_ref().filter(|(seq, _)| *seq == latest_seq) {
                return shown.clone();
            }
            (state.job.clone(), state.latest.as_deref().cloned())
        };
        let seq = latest.as_ref().map(|(seq, _)| *seq);
        let mut result = match (&job, latest) {
            (Some(job), Some((_, Outcome::Ok(output)))) => {
                self.settle_partial(&Subject::of(self, call, Some(&job.tool), true, &job.locals), output).await
            }
            _ => Subject::of(self, call, None, false, &Opaque::default())
                .worded(Status::Running, &notice::running(call.id)),
        };
        if let Some(job) = &job {
            (result.repairs, result.decision) = (job.repairs.clone(), job.decision.clone());
        }
        let result = Arc::new(result);
        let mut state = call.state();
        if job.is_some() && state.fate.is_none() {
            state.interim = Some((seq, result.clone()));
        }
        result
    }

    async fn read_result(&self, mut trip: Box<Trip>, input: Text) -> Arc<CallResult> {
        let call = trip.call.clone();
        let read = async {
            let page = self.0.results.read_result(&input, &call.identity).await.map_err(|error| {
                // Otherwise the model would be told that the call could not be recorded.
                let content = (error.code == crate::Code::StoreUnavailable).then(|| error.message.clone());
                Outcome::Error(crate::Failure { content, ..error.into() })
            })?;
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

/// Waits until the call is over or `enough` holds, and meanwhile has a schema library parse its partial results.
async fn attend(trip: &mut Trip, enough: fn(&State) -> bool) {
    let job = trip.call.state().job.clone().filter(|job| job.has_output_library());
    let Some(job) = job else { return trip.until_over_or(enough).await };
    let (engine, call) = (trip.engine().clone(), trip.call.clone());
    tokio::join!(trip.until_over_or(enough), Box::pin(engine.check_partial_results(&call, &job, enough)));
}

/// Waits for the first terminal cause, tells the executor if that wasn't its own, and ends the trip.
async fn see_out(mut trip: Box<Trip>, executor: &dyn Executor) -> Arc<CallResult> {
    attend(&mut trip, |_| false).await;
    let ending = trip.call.state().ending.take();
    let Ending { outcome, by_tool } = ending.unwrap_or(Ending { outcome: Outcome::Cancelled, by_tool: false });
    trip.ended_by_tool = by_tool;
    if !by_tool {
        let status = match outcome {
            Outcome::Timeout => Status::Timeout,
            Outcome::Cancelled => Status::Cancelled,
            _ => Status::Error,
        };
        executor.interrupted(&trip.locals, status);
        if let Some(place) = trip.place.as_ref().filter(|_| trip.tool.as_ref().is_some_and(|tool| tool.may_write())) {
            place.note_interrupted(trip.call.clone());
        }
    }
    trip.end(outcome).await
}
