//! Charges for a call whose tool has yet to start. A call that never starts costs nothing, however it ends.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::{
    Result,
    engine::{Busy, Services},
    store::{Balance, Charge, ChargeOutcome},
};

/// Dropping it refunds the charges, unless it has been kept.
pub(crate) struct Reservation {
    services: Arc<Services>,
    charges: Arc<[Charge]>,
    /// The store's answer, while it is awaited. The charges may be made even if nobody waits any more.
    /// The lock only makes it `Sync`.
    answer: Mutex<Option<BoxFuture<'static, Result<ChargeOutcome>>>>,
    /// When they were made.
    times: Option<Vec<u64>>,
}

impl Reservation {
    /// Charges the store. If it has no room, this gives the balances.
    pub(super) async fn make(services: &Arc<Services>, charges: Arc<[Charge]>) -> Result<Result<Self, Vec<Balance>>> {
        let (store, asked) = (services.store.clone(), charges.clone());
        let mut reservation = Self { services: services.clone(), charges, answer: Mutex::default(), times: None };
        let outcome = reservation.answer.get_mut().insert(Box::pin(async move { store.charge(asked).await })).await;
        *reservation.answer.get_mut() = None;
        match outcome? {
            ChargeOutcome::Refused(balances) => return Ok(Err(balances)),
            ChargeOutcome::Made(times) => reservation.times = Some(times),
        }
        // A store in memory drops old charges by itself.
        if services.store.is_durable() {
            services.prune_if_due();
        }
        Ok(Ok(reservation))
    }

    /// The tool is starting, so the charges stand.
    pub fn keep(mut self) {
        self.times = None;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let made = self.times.take().map(|times| async { Ok(ChargeOutcome::Made(times)) }.boxed());
        let Some(answer) = made.or(self.answer.get_mut().take()) else { return };
        let (services, charges, busy) = (self.services.clone(), self.charges.clone(), Busy::new(&self.services));
        let mut refund = Box::pin(async move {
            // It is tried once, as a refund that was made twice would let a sum pass its `max`.
            if let Ok(ChargeOutcome::Made(times)) = answer.await
                && let Err(error) = services.store.refund(charges, times).await
            {
                let message = format!("A call that never started may stay charged to its quotas: {error}");
                services.listeners.warn("TOOLBAY_STORE", message);
            }
            drop(busy);
        });
        // The first poll hands the refund to the store, ahead of the caller's next call.
        if let Ok(runtime) = Handle::try_current()
            && refund.as_mut().now_or_never().is_none()
        {
            runtime.spawn(refund);
        }
    }
}
