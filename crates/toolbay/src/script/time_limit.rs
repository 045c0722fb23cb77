//! A script's time limit, which is shared by all of its runs and stands still while it only waits for `onApproval`.

use std::{
    future::pending,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// How often a limit that is nearly up is looked at while it stands still.
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);

pub(super) struct TimeLimit {
    pub limit: Option<Duration>,
    state: Mutex<State>,
}

struct State {
    /// What had been used at `since`.
    spent: Duration,
    since: Instant,
    /// The calls and guests at work, less the calls that wait for `onApproval`.
    working: isize,
    asking: isize,
}

/// Counts for as long as it is held.
pub(super) struct Counted<'a>(&'a TimeLimit, isize, isize);

impl State {
    fn spent(&self) -> Duration {
        let stands_still = self.asking > 0 && self.working <= 0;
        if stands_still { self.spent } else { self.spent + self.since.elapsed() }
    }
}

impl TimeLimit {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, state: Mutex::new(State { spent: Duration::ZERO, since: Instant::now(), working: 0, asking: 0 }) }
    }

    pub fn restart_from(&self, spent: Duration) {
        let state = &mut *self.state.lock();
        (state.spent, state.since) = (spent, Instant::now());
    }

    pub fn spent(&self) -> Duration {
        self.state.lock().spent()
    }

    pub fn left(&self) -> Option<Duration> {
        Some(self.limit?.saturating_sub(self.spent()))
    }

    pub fn is_up(&self) -> bool {
        self.left().is_some_and(|left| left.is_zero())
    }

    pub async fn until_up(&self) {
        while !self.is_up() {
            let Some(left) = self.left() else { return pending().await };
            tokio::time::sleep(left.max(SHORTEST_SLEEP)).await;
        }
    }

    pub async fn until_over_by(&self, grace: Duration) {
        self.until_up().await;
        tokio::time::sleep(grace).await;
    }

    pub fn working(&self) -> Counted<'_> {
        self.add(1, 0);
        Counted(self, 1, 0)
    }

    /// For a call that is counted as working.
    pub fn asking(&self) -> Counted<'_> {
        self.add(-1, 1);
        Counted(self, -1, 1)
    }

    fn add(&self, working: isize, asking: isize) {
        let state = &mut *self.state.lock();
        (state.spent, state.since) = (state.spent(), Instant::now());
        (state.working, state.asking) = (state.working + working, state.asking + asking);
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.add(-self.1, -self.2);
    }
}
