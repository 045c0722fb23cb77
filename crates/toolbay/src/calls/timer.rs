//! One timer for all of an engine's calls.
//!
//! Nearly every call ends long before its deadline, and a timer of its own would be a tenth of its cost. So a call
//! only notes its deadline, and one task sleeps until the earliest.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::engine::{Engine, Shared};

/// When the alarm next rings, and the task that waits for that.
#[derive(Default)]
pub(crate) struct Alarm(Mutex<Option<(Instant, AbortHandle)>>);

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some((_, task)) = self.0.get_mut() {
            task.abort();
        }
    }
}

impl Engine {
    /// Sees to it that the calls are looked at by `at`. Call it after noting the deadline in the call.
    pub(crate) fn set_alarm(&self, at: Instant) {
        let mut alarm = self.0.alarm.0.lock();
        if alarm.as_ref().is_none_or(|(set, _)| at < *set) {
            let task = tokio::spawn(ring(Arc::downgrade(&self.0), at)).abort_handle();
            if let Some((_, later)) = alarm.replace((at, task)) {
                later.abort();
            }
        }
    }
}

async fn ring(engine: Weak<Shared>, at: Instant) {
    tokio::time::sleep_until(at.into()).await;
    let Some(engine) = engine.upgrade().map(|shared| Engine(shared, None)) else { return };
    // Cleared first, so that a deadline noted during the round is either seen by it or sets the alarm anew.
    engine.0.alarm.0.lock().take_if(|(set, _)| *set == at);
    let now = Instant::now();
    if let Some(next) = engine.0.registry.all().iter().filter_map(|call| call.check_deadline(now)).min() {
        engine.set_alarm(next);
    }
}
