//! Waiting for the store from synchronous code, on any thread. It works because stores do their I/O on threads of their own.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
};

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task,
};

/// The runtime and the task that a tool was started on.
pub(super) struct ToolRuntime {
    runtime: Handle,
    task: Option<task::Id>,
}

impl ToolRuntime {
    pub fn current() -> Self {
        Self { runtime: Handle::current(), task: task::try_id() }
    }

    /// Makes a future and blocks until it ends, both within the tool's runtime.
    ///
    /// The `block_on` of tokio panics in a task, and that of `futures` within another of its own.
    pub fn wait<T, E, F: Future<Output = Result<T, E>>>(&self, begin: impl FnOnce() -> Result<F, E>) -> Result<T, E> {
        let _entered = self.runtime.enter();
        // A task that has used up its budget would otherwise yield to a scheduler that this call blocks.
        let mut future = pin!(task::coop::unconstrained(begin()?));
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        if let Poll::Ready(done) = poll() {
            return done;
        }
        let mut block = || loop {
            match poll() {
                Poll::Ready(done) => return done,
                Poll::Pending => thread::park(),
            }
        };
        if self.can_block_in_place() { task::block_in_place(block) } else { block() }
    }

    /// Whether this thread's other tasks can go on elsewhere meanwhile. Asking for that where they can't is a panic,
    /// and only the tool's own task is known not to be in a `LocalSet`.
    fn can_block_in_place(&self) -> bool {
        self.runtime.runtime_flavor() == RuntimeFlavor::MultiThread && task::try_id() == self.task
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
