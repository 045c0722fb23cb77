//! Finishing what other engines left: those that died, and those that gave up on an undo or an effect.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    Delivery, Recovery,
    changes::Registered,
    ending::to_the_end,
    lease::{Attempts, Custody},
};
use crate::{
    Access, Code, Engine, Error, Id, Identity, Opaque, Result, TransactionId,
    engine::Busy,
    store::{Change, Effect, Entry, Sweep, TakenOver, Undelivered},
};

impl Engine {
    /// Rolls back the transactions whose lease has run out, runs the undos that are owed, and delivers committed
    /// effects. It leaves live transactions alone, so any number of engines may call it at any time.
    ///
    /// The engine does the same in the background. This does it now, and also sends effects that are older than
    /// `limits.keep_records_ms`.
    pub async fn recover(&self, access: &Access) -> Result<Recovery> {
        Ok(self.sweep(access, false).await?.0)
    }

    /// The committed effects that have not been delivered, oldest first.
    pub async fn outbox(&self, access: &Access) -> Result<Vec<Undelivered>> {
        let undelivered = self.0.store.undelivered(whole_tenant(access)?).await?;
        self.0.warn_of_damaged_rows();
        Ok(undelivered)
    }

    /// Tries again to deliver the effects in the outbox, but for those that an engine is delivering now.
    pub async fn retry_outbox(&self, access: &Access) -> Result<Delivery> {
        Ok(self.sweep(access, true).await?.1)
    }

    /// Takes an effect out of the outbox for good, without sending it. Its key may then be staged anew.
    ///
    /// # Errors
    /// `not_found` unless [`Engine::outbox`] lists it, and `conflict` while an engine is at work on its transaction.
    pub async fn discard_effect(
        &self,
        transaction: TransactionId,
        channel: &str,
        key: &str,
        access: &Access,
    ) -> Result<()> {
        let _busy = Busy::new(&self.0.services);
        self.0.shutdown.check_open()?;
        let is_it = |effect: &Effect| effect.channel == channel && effect.key == key;
        let absent = || Error::new(Code::NotFound, format!("{transaction} has no such effect in the outbox."));
        let tenant = whole_tenant(access)?.map(str::to_owned);
        let (sweep, claim) = (Sweep { tenant, effects_only: true, only: Some(transaction), after: None }, Id::random());
        // The hold keeps the effect from being sent meanwhile.
        let Some(left) = self.0.store.take_over(sweep, claim, self.0.limits.lease_ms).await? else {
            let is_listed =
                self.outbox(access).await?.iter().any(|it| it.transaction == transaction && is_it(&it.effect));
            let held = format!("A runtime is delivering the effects of {transaction}. Try again once it has finished.");
            return Err(if is_listed { Error::new(Code::Conflict, held).with_retryable(true) } else { absent() });
        };
        let custody = Custody::new(self, transaction, claim, &left.tenant, Attempts::Several);
        let discarded = match left.effects.into_iter().find(is_it) {
            Some(Effect { channel, key, .. }) => custody.write(self, Entry::Discarded { channel, key }).await,
            None => Err(absent()),
        };
        custody.release(self).await;
        discarded
    }

    async fn sweep(&self, access: &Access, effects_only: bool) -> Result<(Recovery, Delivery)> {
        let (engine, busy) = (self.clone(), Busy::new(&self.0.services));
        self.0.shutdown.check_open()?;
        let mut sweep = Sweep { tenant: whole_tenant(access)?.map(str::to_owned), effects_only, ..Sweep::default() };
        to_the_end(async move {
            let (engine, _busy) = (&engine, busy);
            engine.0.transactions.background.finish_attempts().await;
            engine.start_recovery();
            if sweep.tenant.is_none() && !effects_only {
                engine.0.transactions.background.was_swept.store(true, Relaxed);
            }
            let (mut recovery, mut total) = (Recovery::default(), Delivery::default());
            while !engine.0.shutdown.halted.is_cancelled() {
                let claim = Id::random();
                let taken = engine.0.store.take_over(sweep.clone(), claim, engine.0.limits.lease_ms).await?;
                engine.0.warn_of_damaged_rows();
                let Some(mut taken_over) = taken else { break };
                sweep.after = Some(taken_over.transaction);
                if effects_only {
                    taken_over.undos.clear();
                }
                let delivery = engine.work_off(taken_over, claim, Attempts::Several, &mut recovery).await;
                total.delivered += delivery.delivered;
                total.undelivered += delivery.undelivered;
            }
            Ok((Recovery { delivered: total.delivered, ..recovery }, total))
        })
        .await?
    }

    /// Does what a transaction that was taken over still owes, and gives up the hold.
    pub(super) async fn work_off(
        &self,
        left: TakenOver,
        claim: Id,
        attempts: Attempts,
        report: &mut Recovery,
    ) -> Delivery {
        let custody = Custody::new(self, left.transaction, claim, &left.tenant, attempts);
        custody.keep(self);
        let parked = left.parking.filter(|_| left.was_open);
        let is_cancelled = match parked {
            Some(call) => self.cancel_parked(call, left.transaction).await,
            None => true,
        };
        let undos: Vec<_> = left.undos.into_iter().map(|undo| Registered::new(undo, Opaque::default())).collect();
        report.undo_errors.extend(custody.settle_undos(self, &undos).await.into_iter().map(|(_, error)| error));
        report.rolled_back += usize::from(left.was_open);
        let delivery = custody.deliver(self, left.effects).await;
        if is_cancelled {
            custody.release(self).await;
        } else {
            // It stays open, so whoever takes it once the lease has run out tries again.
            custody.ended.cancel();
        }
        delivery
    }

    async fn cancel_parked(&self, call: Id, transaction: TransactionId) -> bool {
        match self.change(call, Change::Cancel).await {
            Err(error) if error.code != Code::NotFound => {
                let message = format!("Call {call}, a step of {transaction}, could not be cancelled: {error}");
                self.0.listeners.warn_once("TOOLBAY_STORE", message);
                false
            }
            _ => true,
        }
    }
}

/// Undos and effects are kept by tenant alone, so an access that is narrower would reach more than it says.
fn whole_tenant(access: &Access) -> Result<Option<&str>> {
    if let Access::Matching(Identity { user_id, session_id, run_id, .. }) = access
        && [user_id, session_id, run_id].iter().any(|id| id.is_some())
    {
        let message = "Undos and effects are kept by tenant, so they can't be narrowed by userId, sessionId or runId.";
        return Err(Error::new(Code::InvalidArgument, message));
    }
    Ok(access.tenant())
}
