//! Deletes expired results in the background. Use of the storage drives it, so an idle runtime has no timer.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{runtime::Handle, task::JoinHandle};

use crate::{artifacts::Artifacts, clock::now_ms};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

pub struct Sweeper(Mutex<State>);

struct State {
    shortest_keep_ms: u64,
    last: Option<(Instant, JoinHandle<()>)>,
}

impl Sweeper {
    pub fn new(keep_ms: u64) -> Self {
        Self(Mutex::new(State { shortest_keep_ms: keep_ms, last: None }))
    }

    /// Starts a sweep if one is due, given that some results are kept for only `keep_ms`.
    pub fn start_if_due(&self, artifacts: &Arc<dyn Artifacts>, keep_ms: u64) {
        let mut state = self.0.lock();
        let keep_ms = keep_ms.min(state.shortest_keep_ms);
        state.shortest_keep_ms = keep_ms;
        let pause = Duration::from_millis(keep_ms).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let due = state.last.as_ref().is_none_or(|(started, sweep)| started.elapsed() >= pause && sweep.is_finished());
        if due && let Ok(runtime) = Handle::try_current() {
            let (artifacts, now) = (Arc::clone(artifacts), now_ms());
            // What a failed sweep leaves behind can't be read, and the next one tries again.
            let sweep = runtime.spawn(async move { drop(artifacts.prune(now, now.saturating_sub(keep_ms)).await) });
            state.last = Some((Instant::now(), sweep));
        }
    }
}
