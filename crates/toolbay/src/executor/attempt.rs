//! Running a tool again under its `retry`. Each attempt has a [`Run`] of its own, and one that has been replaced can do
//! nothing more to the call.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{Executor, Run, Started};
use crate::{
    Outcome,
    engine::Scope,
    pipeline::{Retry, is_retryable},
    tools::{Tool, Work},
};

#[derive(Clone)]
pub(super) struct Attempt {
    /// From 1.
    number: u32,
    retry: Retry,
    executor: Arc<dyn Executor>,
    /// A tool may report from a thread that has no runtime.
    runtime: Handle,
    pub replaced: CancellationToken,
}

impl Attempt {
    pub fn first(tool: &Tool) -> Option<Box<Self>> {
        let (retry, Work::Executor(executor)) = (tool.retry?, &tool.work) else { return None };
        let (executor, runtime, replaced) = (executor.clone(), Handle::current(), CancellationToken::new());
        Some(Box::new(Self { number: 1, retry, executor, runtime, replaced }))
    }
}

impl Started {
    pub(super) fn is_replaced(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.replaced.is_cancelled())
    }
}

impl Run {
    /// Whether an earlier attempt at this call has failed.
    pub fn is_retry(&self) -> bool {
        self.0.attempt.as_ref().is_some_and(|attempt| attempt.number > 1)
    }

    /// Schedules another attempt if this outcome calls for one, and then gives the number of the next event.
    pub(super) fn retry_after(&self, outcome: &Outcome) -> Option<u64> {
        let own = &*self.0;
        let (attempt, Outcome::Error(failure)) = (own.attempt.as_deref()?, outcome) else { return None };
        let wait = attempt.retry.backoff(attempt.number, own.deadline)?;
        let scope = &mut *own.scope.lock();
        if self.is_over() || !is_retryable(failure, &own.pipeline.results.hints) {
            return None;
        }
        attempt.replaced.cancel();
        let next = Attempt { number: attempt.number + 1, replaced: CancellationToken::new(), ..attempt.clone() };
        let next = Self(Arc::new(Started {
            pipeline: own.pipeline.clone(),
            call: own.call.clone(),
            input: own.input.clone(),
            locals: own.locals.clone(),
            scope: Mutex::default(),
            credentials: Mutex::new(self.credentials()),
            attempt: Some(Box::new(next)),
            ..*own
        }));
        let seq = own.call.forget_latest();
        attempt.runtime.spawn(next.start_after(wait, scope.take().map(Scope::undo_attempt), attempt.executor.clone()));
        Some(seq)
    }

    async fn start_after(
        self,
        wait: Duration,
        undoing: Option<impl Future<Output = Scope>>,
        executor: Arc<dyn Executor>,
    ) {
        let backoff = tokio::time::sleep(wait);
        if let Some(undoing) = undoing {
            let scope = undoing.await;
            *self.0.scope.lock() = Some(scope);
        }
        tokio::select! {
            biased;
            () = self.0.call.over() => return,
            () = backoff => {}
        }
        executor.start(self);
    }
}
