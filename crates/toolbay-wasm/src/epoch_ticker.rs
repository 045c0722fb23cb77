//! The thread that advances wasmtime's epoch, so that running guests yield and can be stopped.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(1);
/// The thread outlasts the last guest by this many ticks, so that a stream of short calls never has to wake it.
const LINGER_TICKS: u32 = 50;

pub(crate) struct EpochTicker {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    running: AtomicUsize,
    ran_lately: AtomicBool,
    parked: AtomicBool,
}

/// Keeps the epoch advancing while a guest is on a thread.
pub(crate) struct Ticking<'a>(&'a State);

impl EpochTicker {
    pub(crate) fn start(engine: Engine) -> io::Result<Self> {
        let state = Arc::new(State::default());
        let shared = Arc::clone(&state);
        let thread = thread::Builder::new().name("toolbay-ticker".into()).spawn(move || shared.tick(&engine))?;
        Ok(Self { state, thread: thread.thread().clone() })
    }

    pub(crate) fn keep_ticking(&self) -> Ticking<'_> {
        // Each side writes its own flag before it reads the other's, so one of them always sees the other.
        self.state.running.fetch_add(1, Ordering::SeqCst);
        self.state.ran_lately.store(true, Ordering::Relaxed);
        if self.state.parked.load(Ordering::SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.state)
    }
}

impl State {
    fn tick(&self, engine: &Engine) {
        loop {
            self.parked.store(true, Ordering::SeqCst);
            if self.running.load(Ordering::SeqCst) == 0 {
                thread::park();
            }
            self.parked.store(false, Ordering::SeqCst);

            let mut idle_ticks = 0;
            while idle_ticks < LINGER_TICKS {
                thread::sleep(TICK);
                engine.increment_epoch();
                let busy = self.ran_lately.swap(false, Ordering::Relaxed) || self.running.load(Ordering::SeqCst) > 0;
                idle_ticks = if busy { 0 } else { idle_ticks + 1 };
            }
        }
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}
