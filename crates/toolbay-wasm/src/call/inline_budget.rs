//! Starts a short call on its caller's thread, since waking another takes several times as long as the call.
//!
//! A call that turns out longer moves to a thread of the pool when it first yields. That is within two ticks, or as
//! soon as it waits or wants much memory.

use std::{
    cell::Cell,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

/// How long a short call may take.
const SHORT: Duration = Duration::from_micros(250);
/// How many short calls in a row prove a tool.
const PROOF: u32 = 8;

thread_local! {
    /// What is left of the time for which this thread has been lent.
    static BUDGET: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Lets tools that have proved short run on this thread, for about this long in all. It replaces any earlier loan.
pub fn set_inline_budget(time: Duration) {
    BUDGET.set(time);
}

/// A tool's latest calls that were short, and had no other beside them. Calls that overlap do better on other cores.
#[derive(Default)]
pub(super) struct Streak {
    length: AtomicU32,
    open_calls: AtomicU32,
}

impl Streak {
    /// Notes that a call has begun, and says whether it may borrow this thread. [`Streak::count`] must follow.
    pub(super) fn begin(&self) -> bool {
        if self.open_calls.fetch_add(1, Relaxed) > 0 {
            self.length.store(0, Relaxed);
        }
        self.length.load(Relaxed) >= PROOF && !BUDGET.get().is_zero()
    }

    /// Makes the call, and counts it: for the tool, and against the loan of the thread that it starts on.
    pub(super) async fn count(&self, mut call: Pin<&mut impl Future<Output = ()>>) {
        let started = Instant::now();
        let is_done = try_once(call.as_mut()).await.is_ready();
        let took = started.elapsed();
        BUDGET.set(BUDGET.get().saturating_sub(took));
        let counts = is_done && took < SHORT && self.open_calls.load(Relaxed) == 1;
        self.length.store(if counts { self.length.load(Relaxed).saturating_add(1) } else { 0 }, Relaxed);
        if !is_done {
            pass_on_yield().await;
            call.await;
        }
        self.open_calls.fetch_sub(1, Relaxed);
    }
}

/// Polls some work once. If that doesn't end it, [`pass_on_yield`] must come before the next poll.
pub(super) async fn try_once<T>(mut work: impl Future<Output = T> + Unpin) -> Poll<T> {
    poll_fn(|context| Poll::Ready(Pin::new(&mut work).poll(context))).await
}

/// Work that is polled again at once takes its yield as granted, and goes on where it was: on a lent thread, perhaps.
pub(super) async fn pass_on_yield() {
    tokio::task::yield_now().await;
}

/// Polls a call once, and says whether that was the end of it. A panic ends it too, as it would end a task.
pub(super) fn ends_here(call: Pin<&mut impl Future<Output = ()>>) -> bool {
    catch_unwind(AssertUnwindSafe(|| call.poll(&mut Context::from_waker(Waker::noop())).is_ready())).unwrap_or(true)
}
