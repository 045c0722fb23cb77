//! Hands a call to the task that ran the one before it.
//!
//! Waking a thread takes longer than a short call does. So while calls follow each other closely, a task that has
//! finished one stays awake for a moment. It yields as it waits, and holds up nothing else.

use std::{
    mem,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use toolbay::Run;

/// How soon after one call the next must come.
const WINDOW: Duration = Duration::from_micros(150);

#[derive(Default)]
pub(super) struct Relay(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// A call ended at this moment, and its task didn't wait.
    Ended(Instant),
    /// Calls are following each other closely, so the next task to finish will wait.
    Streaming,
    /// A task has been waiting since this moment.
    Waiting(Instant),
    Handed(Run),
}

impl Relay {
    /// Gives the call back if no task is waiting for it.
    pub(super) fn hand_over(&self, run: Run) -> Option<Run> {
        let mut state = self.0.lock();
        match *state {
            State::Waiting(since) if since.elapsed() < WINDOW => {
                *state = State::Handed(run);
                return None;
            }
            State::Ended(at) if at.elapsed() < WINDOW => *state = State::Streaming,
            _ => {}
        }
        Some(run)
    }

    /// The next call, if one comes at once. `was_handed` says whether the task's last call came this way.
    pub(super) async fn next(&self, was_handed: bool) -> Option<Run> {
        let since = Instant::now();
        {
            let mut state = self.0.lock();
            match *state {
                State::Waiting(_) | State::Handed(_) => return None,
                State::Idle | State::Ended(_) if !was_handed => {
                    *state = State::Ended(since);
                    return None;
                }
                _ => *state = State::Waiting(since),
            }
        }
        loop {
            // Yielding first also keeps an endless stream from holding the thread.
            tokio::task::yield_now().await;
            let mut state = self.0.lock();
            if matches!(*state, State::Handed(_)) || since.elapsed() >= WINDOW {
                return if let State::Handed(run) = mem::take(&mut *state) { Some(run) } else { None };
            }
        }
    }
}
