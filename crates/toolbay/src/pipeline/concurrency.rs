//! The stage that makes a call wait while its tool has as many calls at work as its `concurrency` allows.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{CallGuard, queue::TIME_TO_STOP};
use crate::{Outcome, calls::LiveCall, tools::Tool};

/// An engine's queues. They go by a tool's name and limit, as each view compiles its own copy of a tool.
#[derive(Default)]
pub(crate) struct Concurrency(Mutex<HashMap<(String, u32), Weak<Semaphore>>>);

/// The right to be one of a tool's running calls. Dropping it lets the next one start.
pub(super) struct Slot {
    _permit: OwnedSemaphorePermit,
}

impl Concurrency {
    /// Waits for a slot, first come first served. `None` for a tool that has no limit.
    pub(super) async fn slot(&self, tool: &Tool) -> Option<Slot> {
        let queue = self.queue(&tool.name, tool.concurrency?);
        queue.acquire_owned().await.ok().map(|_permit| Slot { _permit })
    }

    /// Gives the call a slot, unless it has one. The wait uses none of its time.
    pub(super) async fn admit(&self, guard: &mut CallGuard, tool: &Tool) -> Result<(), Outcome> {
        if guard.slot.is_none() {
            guard.call().clear_deadline();
            guard.slot = guard.race(async { Ok::<_, Outcome>(self.slot(tool).await) }).await?;
            guard.start_time_limit(Instant::now());
        }
        Ok(())
    }

    fn queue(&self, name: &str, limit: u32) -> Arc<Semaphore> {
        let (queues, key) = (&mut *self.0.lock(), (name.to_owned(), limit));
        queues.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::new(Semaphore::new((limit as usize).min(Semaphore::MAX_PERMITS)));
            queues.insert(key, Arc::downgrade(&queue));
            queue
        })
    }
}

impl Slot {
    /// For a call that timed out or was cancelled. A tool that never stops must not block the queue for good.
    pub fn release_once_stopped(self, call: Arc<LiveCall>) {
        tokio::spawn(async move {
            let _slot = self;
            let _may_never_stop = timeout(TIME_TO_STOP, call.tool_has_stopped()).await;
        });
    }
}
