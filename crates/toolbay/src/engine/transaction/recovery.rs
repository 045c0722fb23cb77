//! Finishing what other engines left: those that died, and those that gave up on an undo or an effect.

use super::{Delivery, Recovery, custody::Custody, ending::to_the_end, work::Registered};
use crate::{
    Access, Code, Engine, Error, Id, Opaque, Result, TransactionId,
    engine::registry::Busy,
    store::{Change, Effect, Entry, Leftover, Sweep, Undelivered},
};

impl Engine {
    /// Rolls back the transactions whose lease has run out, runs the undos that are owed, and delivers committed
    /// effects. It leaves live transactions alone, so any number of engines may call it at any time.
    pub async fn recover(&self, access: &Access) -> Result<Recovery> {
        Ok(self.sweep(access, false).await?.0)
    }

    /// The committed effects that have not been delivered, oldest first.
    pub async fn outbox(&self, access: &Access) -> Result<Vec<Undelivered>> {
        self.0.store.undelivered(access.tenant()).await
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
        let _busy = Busy::new(self);
        self.0.registry.check_open()?;
        let is_it = |effect: &Effect| effect.channel == channel && effect.key == key;
        let absent = || Error::new(Code::NotFound, format!("{transaction} has no such effect in the outbox."));
        let tenant = access.tenant().map(str::to_owned);
        let (sweep, claim) = (Sweep { tenant, effects_only: true, only: Some(transaction), after: None }, Id::random());
        // The hold keeps the effect from being sent meanwhile.
        let Some(left) = self.0.store.take_over(sweep, claim, self.0.limits.lease_ms).await? else {
            let is_listed =
                self.outbox(access).await?.iter().any(|it| it.transaction == transaction && is_it(&it.effect));
            let held = format!("A runtime is delivering the effects of {transaction}. Try again once it has finished.");
            return Err(if is_listed { Error::new(Code::Conflict, held).with_retryable(true) } else { absent() });
        };
        let custody = Custody::new(self, transaction, claim, &left.tenant);
        let discarded = match left.effects.into_iter().find(is_it) {
            Some(Effect { channel, key, .. }) => custody.write(self, Entry::Discarded { channel, key }).await,
            None => Err(absent()),
        };
        custody.release(self).await;
        discarded
    }

    async fn sweep(&self, access: &Access, effects_only: bool) -> Result<(Recovery, Delivery)> {
        let busy = Busy::new(self);
        self.0.registry.check_open()?;
        let mut sweep = Sweep { tenant: access.tenant().map(str::to_owned), effects_only, ..Sweep::default() };
        to_the_end(async move {
            let engine = &busy.0;
            let (mut recovery, mut total) = (Recovery::default(), Delivery::default());
            while !engine.0.halted.is_cancelled() {
                let claim = Id::random();
                let taken = engine.0.store.take_over(sweep.clone(), claim, engine.0.limits.lease_ms).await?;
                let Some(leftover) = taken else { break };
                sweep.after = Some(leftover.transaction);
                let delivery = engine.work_off(leftover, claim, effects_only, &mut recovery).await?;
                total.delivered += delivery.delivered;
                total.undelivered += delivery.undelivered;
            }
            Ok((Recovery { delivered: total.delivered, ..recovery }, total))
        })
        .await?
    }

    async fn work_off(&self, left: Leftover, claim: Id, effects_only: bool, report: &mut Recovery) -> Result<Delivery> {
        if let Some(call) = left.parking.filter(|_| left.was_open) {
            match self.change(call, Change::Cancel).await {
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => {}
            }
        }
        let custody = Custody::new(self, left.transaction, claim, &left.tenant);
        custody.keep(self);
        if !effects_only {
            let undos: Vec<_> = left.undos.into_iter().map(|undo| Registered::new(undo, Opaque::default())).collect();
            report.undo_errors.extend(custody.settle_undos(self, &undos).await.into_iter().map(|(_, error)| error));
            report.rolled_back += usize::from(left.was_open);
        }
        let delivery = custody.deliver(self, left.effects).await;
        custody.release(self).await;
        Ok(delivery)
    }
}
