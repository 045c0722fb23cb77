//! Starting and closing the thread that does a store's I/O.

use parking_lot::Mutex;
use tokio::sync::watch;
use toolbay::{Code, Error, Result};

/// The thread holds this until it has closed its files and connections.
pub type AliveGuard = watch::Receiver<()>;

/// A thread that starts with its first job. On `close` or drop, it does what is in its queue, and ends.
pub struct Thread<Queue> {
    state: Mutex<State<Queue>>,
    alive: watch::Sender<()>,
}

enum State<Queue> {
    Unused,
    Open(Queue),
    Closed,
}

impl<Queue> Thread<Queue> {
    pub fn unused() -> Self {
        Self { state: Mutex::new(State::Unused), alive: watch::Sender::new(()) }
    }

    /// Hands a job over with `send`. If the thread has to be started and can't be, the next job tries again.
    pub fn submit(
        &self,
        start: impl FnOnce(AliveGuard) -> Result<Queue>,
        send: impl FnOnce(&Queue) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if matches!(*state, State::Unused) {
            *state = State::Open(start(self.alive.subscribe())?);
        }
        match &*state {
            State::Open(queue) => send(queue),
            _ => Err(Error::new(Code::Closed, "The runtime has been closed.")),
        }
    }

    /// Refuses more jobs, and waits for the thread to end.
    pub async fn close(&self) {
        *self.state.lock() = State::Closed;
        self.alive.closed().await;
    }
}
