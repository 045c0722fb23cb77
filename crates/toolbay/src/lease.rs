//! A lease: a right that a store grants for a limited time, and that its holder keeps by renewing it.
//!
//! This is the timing, which is the same for every lease. What is written to the store is up to the holder.

use std::{
    future::{Future, pending},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Code, Result, clock::now_ms};

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// With the pauses above, about ten minutes.
const MOST_RETRIES: u32 = 600;

/// What the holder knows of a lease. Clones share it.
#[derive(Clone)]
pub(crate) struct Lease {
    length: Duration,
    /// When the last successful write began, by both clocks: one stops while the machine sleeps, and the other can be set back.
    renewed_at: Arc<Mutex<(Instant, u64)>>,
    lost: CancellationToken,
}

impl Lease {
    /// Call this before the write that takes the lease, since its length is counted from now.
    pub fn new(length_ms: u64) -> Self {
        let renewed_at = Arc::new(Mutex::new((Instant::now(), now_ms())));
        Self { length: Duration::from_millis(length_ms), renewed_at, lost: CancellationToken::new() }
    }

    /// Renews the lease until it is lost or the guard is dropped: four times in its length, and at least every `longest_pause`.
    /// A tokio task does so, so a holder whose own thread is blocked keeps it.
    ///
    /// `renew` answers whether the lease is still held. If it fails, it is soon tried again.
    pub fn keep<R>(&self, longest_pause: Duration, renew: impl Fn() -> R + Send + 'static) -> DropGuard
    where
        R: Future<Output = Result<bool>> + Send,
    {
        let (guard, renewals) = self.renewals(longest_pause, renew, pending);
        tokio::spawn(renewals);
        guard
    }

    /// [`keep`](Self::keep) for a holder that has a task to await it in. It also renews whenever `wake` completes.
    pub fn renewals<F, R, G, W>(
        &self,
        longest_pause: Duration,
        renew: F,
        wake: G,
    ) -> (DropGuard, BoxFuture<'static, Option<()>>)
    where
        F: Fn() -> R + Send + 'static,
        R: Future<Output = Result<bool>> + Send,
        G: Fn() -> W + Send + 'static,
        W: Future<Output = ()> + Send,
    {
        let (lease, pause) = (self.clone(), (self.length / 4).min(longest_pause));
        let stopped = self.lost.child_token();
        let renewals = stopped.clone().run_until_cancelled_owned(async move {
            // Cancelling only takes effect when the task yields, which neither `wake` nor `renew` is sure to do.
            while !lease.is_lost() {
                let _woken_or_due = tokio::time::timeout(pause, wake()).await;
                while lease.write(renew()).await.is_err() {
                    sleep(FIRST_RETRY_PAUSE.max(pause / 4).min(pause)).await;
                }
            }
        });
        (stopped.drop_guard(), Box::pin(renewals))
    }

    /// Makes a write that renews the lease if it answers `true`, and shows it lost if it answers `false`.
    pub async fn write(&self, write: impl Future<Output = Result<bool>>) -> Result<bool> {
        let began = (Instant::now(), now_ms());
        let is_held = write.await?;
        if is_held {
            let mut renewed_at = self.renewed_at.lock();
            *renewed_at = began.max(*renewed_at);
        } else {
            self.lose();
        }
        Ok(is_held)
    }

    /// Whether the lease is still held. `renew` is awaited only if it may have run out, as when the process was frozen.
    ///
    /// The store's clock may be another machine's, so this goes by the time that has passed here.
    pub async fn confirm(&self, renew: impl Future<Output = Result<bool>>) -> Result<bool> {
        let (steady, wall) = *self.renewed_at.lock();
        let passed = steady.elapsed().max(Duration::from_millis(now_ms().saturating_sub(wall)));
        Ok(!self.is_lost() && (passed < self.length || self.write(renew).await?))
    }

    /// Records that someone else has the lease now, which stops its renewal.
    pub fn lose(&self) {
        self.lost.cancel();
    }

    pub fn is_lost(&self) -> bool {
        self.lost.is_cancelled()
    }

    /// Fires when the lease is found to be lost.
    pub fn lost(&self) -> &CancellationToken {
        &self.lost
    }
}

/// Repeats a write for as long as the store is unavailable, up to about ten minutes. Once `halted` fires, it is tried a last time.
///
/// A write that failed may have been applied, so it must be safe to repeat.
pub(crate) async fn retry_while_unavailable<T, W>(halted: &CancellationToken, write: impl Fn() -> W) -> Result<T>
where
    W: Future<Output = Result<T>>,
{
    let mut pause = FIRST_RETRY_PAUSE;
    for _ in 0..MOST_RETRIES {
        match write().await {
            Err(error) if error.code == Code::StoreUnavailable && !halted.is_cancelled() => {
                halted.run_until_cancelled(sleep(pause)).await;
                pause = (pause * 2).min(LONGEST_RETRY_PAUSE);
            }
            written => return written,
        }
    }
    write().await
}
