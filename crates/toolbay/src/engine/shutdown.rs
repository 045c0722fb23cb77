//! Closing an engine: refusing new work, waiting for what is open, and then cancelling it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Services;
use crate::{Code, Error, Result};

#[derive(Default)]
pub(crate) struct Shutdown {
    closed: AtomicBool,
    busy: AtomicUsize,
    became_idle: Notify,
    /// Fires when the grace period is over.
    pub halted: CancellationToken,
}

impl Shutdown {
    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(SeqCst) { Err(closed()) } else { Ok(()) }
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
    }

    /// Waits until no [`Busy`] is held. Call [`Shutdown::close`] first.
    pub async fn idle(&self) {
        loop {
            let became_idle = self.became_idle.notified();
            if self.busy.load(SeqCst) == 0 {
                return;
            }
            became_idle.await;
        }
    }
}

pub(crate) fn closed() -> Error {
    Error::new(Code::Closed, "The runtime has been closed.")
}

/// Makes `close` wait for as long as it is held.
pub(crate) struct Busy(Arc<Services>);

impl Busy {
    /// Take this first and check that the engine is open after, or `close` could slip in between.
    pub fn new(services: &Arc<Services>) -> Self {
        services.shutdown.busy.fetch_add(1, SeqCst);
        Self(services.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let shutdown = &self.0.shutdown;
        if shutdown.busy.fetch_sub(1, SeqCst) == 1 && shutdown.closed.load(SeqCst) {
            shutdown.became_idle.notify_waiters();
        }
    }
}
