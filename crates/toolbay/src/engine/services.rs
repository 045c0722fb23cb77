//! What every part of an engine uses.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::Shutdown;
use crate::{Limits, Observer, clock::now_ms, event::Listeners, store::Store};

const SHORTEST_PRUNE_INTERVAL_MS: u64 = 1000;
const LONGEST_PRUNE_INTERVAL_MS: u64 = 60 * 60 * 1000;

pub(crate) struct Services {
    pub limits: Limits,
    pub store: Arc<dyn Store>,
    pub listeners: Listeners,
    pub shutdown: Shutdown,
    pruned_at: AtomicU64,
}

impl Services {
    pub fn new(limits: Limits, store: Arc<dyn Store>, observer: Option<Arc<dyn Observer>>) -> Arc<Self> {
        let listeners = Listeners::new(observer);
        Arc::new(Self { limits, store, listeners, shutdown: Shutdown::default(), pruned_at: AtomicU64::new(0) })
    }

    /// Names the rows that the store has skipped, each once.
    pub fn warn_of_damaged_rows(&self) {
        for row in self.store.take_damaged() {
            let message = format!("The store's row for {row} is damaged, so it is passed over. Restore or delete it.");
            self.listeners.warn_once("TOOLBAY_STORE", message);
        }
    }

    pub fn prune_interval_ms(&self) -> u64 {
        self.limits.keep_records_ms.clamp(SHORTEST_PRUNE_INTERVAL_MS, LONGEST_PRUNE_INTERVAL_MS)
    }

    /// Deletes old records in the background, at most once an interval. Writes call it, so an idle engine has no timer.
    pub fn prune_if_due(&self) {
        let now = now_ms();
        let due = |last: u64| (now.abs_diff(last) >= self.prune_interval_ms()).then_some(now);
        if self.pruned_at.try_update(Relaxed, Relaxed, due).is_ok() {
            let (store, keep_ms) = (self.store.clone(), self.limits.keep_records_ms);
            // Whatever it misses, the next round gets.
            tokio::spawn(async move { store.prune(keep_ms).await });
        }
    }
}
