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

use super::live::LiveCall;
use crate::{Id, Limits, capped_map::CappedMap};

pub(crate) struct Registry {
    /// A call is pinned until it has finished.
    calls: Mutex<CappedMap<Id, Arc<LiveCall>>>,
    /// When the timer next fires, and the task that waits for that.
    timer: Mutex<Option<(Instant, AbortHandle)>>,
}

impl Registry {
    pub fn new(keep_calls: usize) -> Arc<Self> {
        Arc::new(Self { calls: Mutex::new(CappedMap::new(keep_calls, Limits::KEEP_BYTES)), timer: Mutex::default() })
    }

    pub fn insert(&self, call: Arc<LiveCall>) {
        self.calls.lock().pin(call.id, call);
    }

    pub fn get(&self, id: Id) -> Option<Arc<LiveCall>> {
        self.calls.lock().get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<LiveCall>> {
        self.calls.lock().values().cloned().collect()
    }

    /// Removes this very call. Its id may by now belong to its own resumption.
    pub fn remove(&self, call: &Arc<LiveCall>) {
        let mut calls = self.calls.lock();
        if calls.get(&call.id).is_some_and(|found| Arc::ptr_eq(found, call)) {
            calls.remove(&call.id);
        }
    }

    /// Keeps a finished call for as long as there is room, unless its resumption has taken its id.
    pub fn retire(&self, call: &Arc<LiveCall>, bytes: usize) {
        let mut calls = self.calls.lock();
        if calls.get(&call.id).is_none_or(|found| Arc::ptr_eq(found, call)) {
            calls.insert(call.id, call.clone(), bytes, drop);
        }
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
    if let Some(next) = registry.all().iter().filter_map(|call| call.check_deadline(now)).min() {
        registry.check_deadlines_by(next);
    }
}
