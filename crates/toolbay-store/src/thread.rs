//! Starting and closing the thread that does a store's I/O.

use parking_lot::Mutex;
use tokio::sync::watch;
use toolbay::{Code, Error, Result};

/// The thread holds this until it has closed its files and connections.
pub type AliveGuard = watch::Sender<()>;

/// A thread that starts with its first job. On `close` or drop, it does what is in its queue, and ends.
pub struct Thread<Queue>(Mutex<State<Queue>>);

enum State<Queue> {
    Unused,
    Open { queue: Queue, alive: watch::Receiver<()> },
    Closed { alive: Option<watch::Receiver<()>> },
}

impl<Queue> Thread<Queue> {
    pub fn unused() -> Self {
        Self(Mutex::new(State::Unused))
    }

    /// Hands a job over with `send`. If the thread has to be started and can't be, the next job tries again.
    pub fn submit(
        &self,
        start: impl FnOnce(AliveGuard) -> Result<Queue>,
        send: impl FnOnce(&Queue) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.0.lock();
        if matches!(*state, State::Unused) {
            let (guard, alive) = watch::channel(());
            *state = State::Open { queue: start(guard)?, alive };
        }
        match &*state {
            State::Open { queue, .. } => send(queue),
            _ => Err(Error::new(Code::Closed, "The runtime has been closed.")),
        }
    }

    /// Refuses more jobs, and waits for the thread to end.
    pub async fn close(&self) {
        let alive = {
            let mut state = self.0.lock();
            let alive = match &*state {
                State::Unused => None,
                State::Open { alive, .. } => Some(alive.clone()),
                State::Closed { alive } => alive.clone(),
            };
            *state = State::Closed { alive: alive.clone() };
            alive
        };
        if let Some(mut alive) = alive {
            let _ended = alive.changed().await;
        }
    }
}
