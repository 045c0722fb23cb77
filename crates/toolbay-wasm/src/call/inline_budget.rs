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

use tokio::task::{JoinError, JoinSet};

/// How long a short call may take.
const SHORT: Duration = Duration::from_micros(250);
/// How many short calls in a row a tool must make before it may run inline.
const MIN_STREAK: u32 = 8;

thread_local! {
    /// How much longer calls may run inline on this thread.
    static BUDGET: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// Whether this thread is ever given a budget.
    static IS_RENEWED: Cell<bool> = const { Cell::new(false) };
    /// The work that waits for the next.
    static WAITING: Cell<Option<Waker>> = const { Cell::new(None) };
}

/// Lets tools whose calls have been short run on this thread, for about this long in all. It replaces what was left.
///
/// A thread that has been given a budget must be given another soon after it has used any, since scripts wait for that.
pub fn set_inline_budget(time: Duration) {
    BUDGET.set(time);
    IS_RENEWED.set(true);
    WAITING.take().into_iter().for_each(Waker::wake);
}

/// Counts a tool's latest calls that were short and ran alone. Calls that overlap are faster on other cores.
#[derive(Default)]
pub(super) struct ShortCallStreak {
    length: AtomicU32,
    open_calls: AtomicU32,
}

impl ShortCallStreak {
    /// Notes that a call has begun, and says whether it may run inline. [`ShortCallStreak::count`] must follow.
    pub(super) fn begin(&self) -> bool {
        if self.open_calls.fetch_add(1, Relaxed) > 0 {
            self.length.store(0, Relaxed);
        }
        self.length.load(Relaxed) >= MIN_STREAK && !BUDGET.get().is_zero()
    }

    /// Makes the call, and counts it: for the tool, and against the budget of the thread that it starts on.
    pub(super) async fn count(&self, mut call: Pin<&mut impl Future<Output = ()>>) {
        let started = Instant::now();
        let is_done = poll_once(call.as_mut()).await.is_ready();
        let took = started.elapsed();
        BUDGET.set(BUDGET.get().saturating_sub(took));
        let counts = is_done && took < SHORT && self.open_calls.load(Relaxed) == 1;
        self.length.store(if counts { self.length.load(Relaxed).saturating_add(1) } else { 0 }, Relaxed);
        if !is_done {
            tokio::task::yield_now().await;
            call.await;
        }
        self.open_calls.fetch_sub(1, Relaxed);
    }
}

/// Does work on this thread, if it has a budget and the work doesn't yield, and otherwise on the pool.
/// Dropping the future stops it.
pub(super) async fn inline_or_spawned<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, JoinError> {
    let mut work = Box::pin(work);
    poll_fn(poll_renewed).await;
    if !BUDGET.get().is_zero() {
        let started = Instant::now();
        let polled = work.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        BUDGET.set(BUDGET.get().saturating_sub(started.elapsed()));
        if let Poll::Ready(done) = polled {
            return Ok(done);
        }
    }
    let mut task = JoinSet::new();
    task.spawn(work);
    task.join_next().await.expect("the set has a task")
}

/// Waiting for the next budget takes less time than waking another thread. Work that overlaps is faster on other cores.
fn poll_renewed(context: &mut Context<'_>) -> Poll<()> {
    if !IS_RENEWED.get() || !BUDGET.get().is_zero() {
        return Poll::Ready(());
    }
    let earlier = WAITING.take().filter(|waker| !waker.will_wake(context.waker()));
    let is_first = earlier.is_none();
    WAITING.set(earlier.or_else(|| Some(context.waker().clone())));
    if is_first { Poll::Pending } else { Poll::Ready(()) }
}

/// Polls some work once. If that doesn't end it, yield before the next poll: work that had yielded and was polled again
/// at once would carry on, perhaps on its caller's thread.
pub(super) async fn poll_once<T>(mut work: impl Future<Output = T> + Unpin) -> Poll<T> {
    poll_fn(|context| Poll::Ready(Pin::new(&mut work).poll(context))).await
}

/// Polls a call once, and says whether that was the end of it. A panic ends it too, as it would end a task.
pub(super) fn finishes_inline(call: Pin<&mut impl Future<Output = ()>>) -> bool {
    catch_unwind(AssertUnwindSafe(|| call.poll(&mut Context::from_waker(Waker::noop())).is_ready())).unwrap_or(true)
}
