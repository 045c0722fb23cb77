//! The calls that an engine has in memory, and one timer for all their deadlines.
//!
//! Nearly every call ends long before its deadline, and a timer of its own would be a tenth of its cost. So a call only
//! notes its deadline, and one task sleeps until the earliest.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::live::{FinishedCall, LiveCall};
use crate::{Id, Limits, capped_map::CappedMap, engine::Services};

pub(crate) struct Registry {
    /// A call is pinned until it has finished.
    calls: Mutex<CappedMap<Id, Entry>>,
    /// When the timer next fires, and the task that waits for that.
    timer: Mutex<Option<(Instant, AbortHandle)>>,
    services: Arc<Services>,
}

enum Entry {
    Live(Arc<LiveCall>),
    Finished(FinishedCall),
}

impl Entry {
    fn is(&self, call: &Arc<LiveCall>) -> bool {
        matches!(self, Self::Live(own) if Arc::ptr_eq(own, call))
    }
}

impl Registry {
    pub fn new(services: &Arc<Services>) -> Arc<Self> {
        let calls = Mutex::new(CappedMap::new(services.limits.keep_calls, Limits::KEEP_BYTES));
        Arc::new(Self { calls, timer: Mutex::default(), services: services.clone() })
    }

    pub fn insert(&self, call: Arc<LiveCall>) {
        self.calls.lock().pin(call.id, Entry::Live(call));
    }

    pub fn get(&self, id: Id) -> Option<Arc<LiveCall>> {
        Some(match self.calls.lock().get(&id)? {
            Entry::Live(call) => call.clone(),
            Entry::Finished(call) => call.to_live(&self.services),
        })
    }

    /// The calls that aren't over.
    pub fn open(&self) -> Vec<Arc<LiveCall>> {
        let open = |entry: &Entry| match entry {
            Entry::Live(call) if !call.is_over() => Some(call.clone()),
            _ => None,
        };
        self.calls.lock().values().filter_map(open).collect()
    }

    /// Removes this very call. Its id may by now belong to its own resumption.
    pub fn remove(&self, call: &Arc<LiveCall>) {
        let mut calls = self.calls.lock();
        if calls.get(&call.id).is_some_and(|found| found.is(call)) {
            calls.remove(&call.id);
        }
    }

    /// Keeps a finished call for as long as there is room, unless its resumption has taken its id.
    pub fn retire(&self, call: &Arc<LiveCall>, bytes: usize) {
        let mut calls = self.calls.lock();
        if calls.get(&call.id).is_none_or(|found| found.is(call)) {
            calls.insert(call.id, Entry::Live(call.clone()), bytes, drop);
        }
    }

    /// Keeps a call that was never registered, in the same way.
    pub fn keep(&self, call: FinishedCall) {
        let (id, bytes) = (call.result.id, call.input.len() + call.result.weight());
        self.calls.lock().insert(id, Entry::Finished(call), bytes, drop);
    }

    /// Makes the timer fire no later than `at`. Call it after setting the call's deadline.
    pub fn check_deadlines_by(self: &Arc<Self>, at: Instant) {
        let mut timer = self.timer.lock();
        if timer.as_ref().is_none_or(|(set, _)| at < *set) {
            let task = tokio::spawn(check_deadlines(Arc::downgrade(self), at)).abort_handle();
            if let Some((_, later)) = timer.replace((at, task)) {
                later.abort();
            }
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        if let Some((_, task)) = self.timer.get_mut() {
            task.abort();
        }
    }
}

async fn check_deadlines(registry: Weak<Registry>, at: Instant) {
    tokio::time::sleep_until(at.into()).await;
    let Some(registry) = registry.upgrade() else { return };
    // Cleared first, so that a deadline set meanwhile is either seen below or sets the timer anew.
    registry.timer.lock().take_if(|(set, _)| *set == at);
    let now = Instant::now();
    if let Some(next) = registry.open().iter().filter_map(|call| call.check_deadline(now)).min() {
        registry.check_deadlines_by(next);
    }
}
