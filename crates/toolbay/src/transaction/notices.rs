//! Sends a call's notices as soon as they are in the outbox. What fails here, or a crash leaves, is background recovery's.

use std::sync::Arc;

use super::{Transactions, lease::TransactionLease, retries::Attempts};
use crate::{Id, Result, engine::Busy, store::Sweep};

/// How many calls' notices are sent at once.
pub(super) const AT_ONCE: usize = 32;

impl Transactions {
    /// Starts to send a call's notices. Only `close` waits for that.
    pub(super) fn send_notices(self: Arc<Self>, call: Id) {
        let Some(notices) = &self.notices else { return };
        let held = (Busy::new(&self.services), notices.notifier.keep_alive());
        self.start_recovery();
        tokio::spawn(self.stopped().clone().run_until_cancelled_owned(async move {
            let _held = held;
            let permit = tokio::select! {
                permit = self.notice_permits.acquire() => permit.ok(),
                () = self.step_timeout() => None,
            };
            if permit.is_none() || self.send_until_failure(call).await.is_err() {
                self.background.wake();
            }
        }));
    }

    /// It looks again after each round, as whoever added a notice meanwhile has found the lease taken.
    async fn send_until_failure(&self, call: Id) -> Result<()> {
        let sweep = Sweep { effects_only: true, id: Some(call.into()), ..Sweep::default() };
        while !self.services.shutdown.halted.is_cancelled()
            && let Some((lease, taken)) = TransactionLease::take_over(self, sweep.clone(), Attempts::Several).await?
        {
            let delivery = self.deliver(&lease, taken.effects).await;
            lease.release().await;
            if delivery.undelivered > 0 || delivery.delivered == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Nobody decides that a call expires or is lost, so an engine that notifies has the store look for such calls.
    pub(super) async fn write_due_notices(&self) -> Result<()> {
        if self.notices.is_some() && self.services.store.is_durable() {
            self.services.store.age_due_calls().await?;
        }
        Ok(())
    }
}
