//! Finishing what other engines left: those that died, and those that gave up on an undo or an effect.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use futures_util::{StreamExt, future::join_all, stream};

use super::{
    Delivery, Recovery, Transactions,
    changes::RegisteredUndo,
    groups::{AT_ONCE, by_handlers},
    lease::TransactionLease,
    retries::Attempts,
};
use crate::{
    Access, Code, Error, Id, Identity, Opaque, Result, TransactionId,
    engine::Busy,
    store::{Change, Effect, Entry, Sweep, TakenOver, Undelivered},
};

impl Transactions {
    pub async fn outbox(&self, access: &Access) -> Result<Vec<Undelivered>> {
        let undelivered = self.services.store.undelivered(whole_tenant(access)?).await?;
        self.services.warn_of_damaged_rows();
        Ok(undelivered)
    }

    pub async fn discard_effect(&self, id: TransactionId, channel: &str, key: &str, access: &Access) -> Result<()> {
        let _busy = Busy::new(&self.services);
        self.services.shutdown.check_open()?;
        let is_it = |effect: &Effect| effect.channel == channel && effect.key == key;
        let absent = || Error::new(Code::NotFound, format!("{id} has no such effect in the outbox."));
        let tenant = whole_tenant(access)?.map(str::to_owned);
        let sweep = Sweep { tenant, effects_only: true, id: Some(id) };
        // The lease keeps the effect from being sent meanwhile.
        let Some((lease, taken)) = TransactionLease::take_over(self, sweep, Attempts::Several).await? else {
            let is_listed = self.outbox(access).await?.iter().any(|it| it.transaction == id && is_it(&it.effect));
            let held = format!("A runtime is delivering the effects of {id}. Try again once it has finished.");
            return Err(if is_listed { Error::new(Code::Conflict, held).with_retryable(true) } else { absent() });
        };
        let discarded = match taken.effects.into_iter().find(is_it) {
            Some(Effect { channel, key, .. }) => lease.write(Entry::Discarded { channel, key }).await,
            None => Err(absent()),
        };
        lease.release().await;
        discarded
    }

    /// Takes over each transaction that nobody holds, once, and does what it owes.
    pub async fn sweep(self: &Arc<Self>, access: &Access, effects_only: bool) -> Result<(Recovery, Delivery)> {
        let (this, _busy) = (self.clone(), Busy::new(&self.services));
        self.services.shutdown.check_open()?;
        let sweep = Sweep { tenant: whole_tenant(access)?.map(str::to_owned), effects_only, ..Sweep::default() };
        self.run_detached(async move {
            this.start_recovery();
            if sweep.tenant.is_none() && !effects_only {
                this.background.was_swept.store(true, Relaxed);
            }
            this.write_due_notices().await?;
            let groups = this.groups_of(&sweep).await?;
            let (mut recovery, mut total) = (Recovery::default(), Delivery::default());
            for outcome in
                join_all(groups.into_iter().map(|ids| this.sweep_group(&sweep, ids))).await.into_iter().flatten()
            {
                let (one, delivery) = outcome?;
                recovery.rolled_back += one.rolled_back;
                recovery.undo_errors.extend(one.undo_errors);
                total.delivered += delivery.delivered;
                total.undelivered += delivery.undelivered;
            }
            recovery.undo_errors.sort_by_key(|error| error.transaction_id);
            Ok((Recovery { delivered: total.delivered, ..recovery }, total))
        })
        .await?
    }

    /// The transactions that a sweep is to try. Each that is being attempted in the background is a group by itself.
    async fn groups_of(&self, sweep: &Sweep) -> Result<Vec<Vec<TransactionId>>> {
        let tenant = sweep.tenant.as_deref();
        let mut attempted: HashSet<_> = self.background.attempted(tenant).into_iter().collect();
        let mut found = self.unfinished().await?;
        attempted.extend(self.background.attempted(tenant));
        found.retain(|left| {
            tenant.is_none_or(|tenant| tenant == left.tenant)
                && !(sweep.effects_only && left.effects.is_empty())
                && !attempted.contains(&left.transaction)
        });
        let groups = by_handlers(found).into_values().map(|group| group.iter().map(|left| left.transaction).collect());
        Ok(groups.chain(attempted.into_iter().map(|id| vec![id])).collect())
    }

    /// While the group's handlers keep failing, each transaction gets one attempt and no pause.
    async fn sweep_group(&self, sweep: &Sweep, ids: Vec<TransactionId>) -> Vec<Result<(Recovery, Delivery)>> {
        let (is_failing, is_store_away) = (&AtomicBool::new(false), &AtomicBool::new(false));
        let recover = |id| async move {
            self.background.finish_attempt(id).await;
            let (mut recovery, sweep) = (Recovery::default(), Sweep { id: Some(id), ..sweep.clone() });
            if self.services.shutdown.halted.is_cancelled() || is_store_away.load(Relaxed) {
                return Ok(Default::default());
            }
            let effects_only = sweep.effects_only;
            let attempts = if is_failing.load(Relaxed) { Attempts::One { warns: true } } else { Attempts::Several };
            let found = TransactionLease::take_over(self, sweep, attempts).await;
            let Some((lease, mut taken)) = found.inspect_err(|_| is_store_away.store(true, Relaxed))? else {
                // The background may have taken it just now.
                self.background.finish_attempt(id).await;
                return Ok(Default::default());
            };
            if effects_only {
                taken.undos.clear();
            }
            let delivery = self.recover_one(lease, taken, &mut recovery).await;
            is_failing.store(delivery.undelivered > 0 || !recovery.undo_errors.is_empty(), Relaxed);
            Ok::<_, Error>((recovery, delivery))
        };
        stream::iter(ids).map(recover).buffer_unordered(AT_ONCE).collect().await
    }

    /// Does what a transaction that was taken over still owes, and gives up its lease.
    pub(super) async fn recover_one(
        &self,
        lease: TransactionLease,
        taken: TakenOver,
        report: &mut Recovery,
    ) -> Delivery {
        let is_cancelled = match taken.parking.filter(|_| taken.was_open) {
            Some(call) => self.cancel_parked(call, taken.transaction).await,
            None => true,
        };
        let undos: Vec<_> = taken.undos.into_iter().map(|undo| RegisteredUndo::new(undo, Opaque::default())).collect();
        report.undo_errors.extend(self.complete_undos(&lease, &undos).await.into_iter().map(|(_, error)| error));
        report.rolled_back += usize::from(taken.was_open);
        let delivery = self.deliver(&lease, taken.effects).await;
        // Otherwise it stays open, so that whoever takes it once the lease has run out tries to cancel again.
        if is_cancelled {
            lease.release().await;
        }
        delivery
    }

    async fn cancel_parked(&self, call: Id, transaction: TransactionId) -> bool {
        match self.records.change(call, Change::Cancel).await {
            Err(error) if error.code != Code::NotFound => {
                let message = format!("Call {call}, a step of {transaction}, could not be cancelled: {error}");
                self.services.listeners.warn_once("TOOLBAY_STORE", message);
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
