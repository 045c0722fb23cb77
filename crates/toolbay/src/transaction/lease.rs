//! This engine's lease on a stored transaction. Only its holder writes for the transaction, runs its undos and delivers its effects.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::{Owner, Transactions, background::Background, retries::Attempts};
use crate::{
    Code, Error, Id, Result, TransactionId,
    engine::Services,
    lease::Lease,
    store::{Entry, LeaseHolder, Sweep, TakenOver},
};

pub const TAKEN_OVER: &str = "its lease ran out and it was recovered (limits.leaseMs)";
const LONGEST_RENEWAL_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct TransactionLease {
    pub owner: Owner,
    pub holder: LeaseHolder,
    pub attempts: Attempts,
    /// Fires when the lease is given up, or lost.
    pub ended: CancellationToken,
    lease: Lease,
    /// The tenant's version when this engine stored the transaction. Empty if it has yet to, or took it over.
    begun: OnceCell<u64>,
    /// Whether an undo or an effect may be left for background recovery.
    may_leave_work: AtomicBool,
    services: Arc<Services>,
    background: Arc<Background>,
}

impl TransactionLease {
    /// The store knows nothing of it until [`TransactionLease::begin`].
    pub fn for_new_transaction(of: &Transactions, tenant: &str) -> Self {
        let owner = Owner { transaction: TransactionId::random(), tenant: tenant.to_owned() };
        Self::new(of, owner, Id::random(), Lease::new(of.services.limits.lease_ms), Attempts::Several)
    }

    /// Takes the next transaction of a sweep that nobody holds.
    pub async fn take_over(of: &Transactions, sweep: Sweep, attempts: Attempts) -> Result<Option<(Self, TakenOver)>> {
        let (claim, lease_ms) = (Id::random(), of.services.limits.lease_ms);
        let lease = Lease::new(lease_ms);
        let taken = of.services.store.take_over(sweep, claim, lease_ms).await?;
        of.services.warn_of_damaged_rows();
        let Some(taken) = taken else { return Ok(None) };
        let owner = Owner { transaction: taken.transaction, tenant: taken.tenant.clone() };
        let lease = Self::new(of, owner, claim, lease, attempts);
        // The caller may try only some of its undos and effects.
        lease.may_leave_work.store(true, Relaxed);
        lease.keep();
        Ok(Some((lease, taken)))
    }

    fn new(of: &Transactions, owner: Owner, claim: Id, lease: Lease, attempts: Attempts) -> Self {
        Self {
            holder: LeaseHolder { transaction: owner.transaction, claim, lease_ms: of.services.limits.lease_ms },
            owner,
            attempts,
            ended: lease.lost().child_token(),
            lease,
            begun: OnceCell::new(),
            may_leave_work: AtomicBool::new(false),
            services: of.services.clone(),
            background: of.background.clone(),
        }
    }

    /// Stores the transaction, once, and gives the tenant's version as it was then.
    pub async fn begin(&self) -> Result<u64> {
        let begin = || async {
            let version = self.services.store.begin(self.holder, &self.owner.tenant).await?;
            self.keep();
            self.services.prune_if_due();
            Ok(version)
        };
        self.begun.get_or_try_init(begin).await.copied()
    }

    pub fn has_begun(&self) -> bool {
        self.begun.initialized()
    }

    fn keep(&self) {
        let (store, holder) = (self.services.store.clone(), self.holder);
        let renewal = self.lease.keep(LONGEST_RENEWAL_PAUSE, move || {
            let store = store.clone();
            async move { store.write(holder, Entry::Renew).await }
        });
        let mut renewals = self.background.renewals.lock();
        if !self.background.stopped.is_cancelled() {
            renewals.insert(holder.claim, (holder.transaction, self.lease.clone(), renewal));
        }
    }

    /// Writes an entry, which renews the lease. It is a `conflict` if the lease is lost.
    pub async fn write(&self, entry: Entry) -> Result<()> {
        let lost =
            || Error::new(Code::Conflict, format!("The transaction has been rolled back, because {TAKEN_OVER}."));
        self.lease.write(self.services.store.write(self.holder, entry)).await?.then_some(()).ok_or_else(lost)
    }

    pub fn lose(&self) {
        self.lease.lose();
    }

    /// Whether another engine is known to have taken over. The store is asked only if the lease may have run out.
    pub async fn is_lost(&self) -> bool {
        if self.has_begun() && !self.ended.is_cancelled() {
            let _unknown_counts_as_held =
                self.lease.confirm(self.services.store.write(self.holder, Entry::Renew)).await;
        }
        self.lease.is_lost()
    }

    /// Warns of an undo or a delivery that has been given up for now.
    pub fn note_failure(&self, code: &'static str, warning: String) {
        self.may_leave_work.store(true, Relaxed);
        if self.attempts != (Attempts::One { warns: false }) {
            self.services.listeners.warn(code, warning);
        }
    }

    /// Stops renewing the lease, without telling the store.
    pub fn abandon(&self) {
        self.ended.cancel();
        self.background.renewals.lock().remove(&self.holder.claim);
    }

    /// Gives up the lease. If the store can't be told, it runs out instead.
    pub async fn release(&self) {
        self.abandon();
        let _or_it_runs_out = self.services.store.write(self.holder, Entry::Release).await;
        if self.may_leave_work.load(Relaxed) {
            self.background.wake();
        }
    }
}

impl Drop for TransactionLease {
    fn drop(&mut self) {
        self.abandon();
    }
}
