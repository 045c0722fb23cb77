//! Transactions, indexed so that a sweep finds its next one without scanning those that it may not take.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
};

use crate::{
    Id, TransactionId,
    store::{Ids, LeaseHolder, Sweep, Undo},
};

#[derive(Default)]
pub struct Transaction {
    pub tenant: Arc<str>,
    pub is_open: bool,
    /// Absent once it is released.
    pub claim: Option<Id>,
    /// Absent once it is released, or a sweep has seen its lease run out.
    pub lease_until: Option<u64>,
    pub parking: Option<Id>,
    pub undos: BTreeMap<u64, Undo>,
    /// The outbox's numbers for its undelivered effects.
    pub effects: BTreeSet<u64>,
}

impl Transaction {
    pub fn renew(&mut self, lease_ms: u64, now: u64) {
        self.lease_until = Some(now.saturating_add(lease_ms));
    }

    /// Whether it is over and has left nothing to do.
    pub fn is_finished(&self) -> bool {
        !self.is_open && self.undos.is_empty() && self.effects.is_empty()
    }

    /// The sweeps that would take it.
    fn sweep_keys(&self) -> impl Iterator<Item = SweepKey> {
        let sweep_key =
            |effects_only| [None, Some(self.tenant.clone())].map(|tenant| SweepKey { tenant, effects_only });
        sweep_key(false).into_iter().chain(sweep_key(true).into_iter().filter(|_| !self.effects.is_empty()))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SweepKey {
    tenant: Option<Arc<str>>,
    effects_only: bool,
}

/// A transaction is changed by taking it out and putting it back, which keeps the indexes up to date.
#[derive(Default)]
pub struct Transactions {
    all: HashMap<TransactionId, Transaction>,
    leased: BTreeSet<(u64, TransactionId)>,
    /// Every id here is `Some`. `None` sorts before them, and is where a sweep starts.
    unleased: BTreeSet<(SweepKey, Option<TransactionId>)>,
}

impl Transactions {
    pub fn held(&self, holder: LeaseHolder) -> Option<&Transaction> {
        self.all.get(&holder.transaction).filter(|transaction| transaction.claim == Some(holder.claim))
    }

    pub fn take_held(&mut self, holder: LeaseHolder) -> Option<Transaction> {
        self.held(holder)?;
        self.take(holder.transaction)
    }

    fn expire_leases(&mut self, now: u64) {
        while let Some(&(_, id)) = self.leased.first().filter(|(until, _)| *until <= now)
            && let Some(expired) = self.take(id)
        {
            self.put(id, Transaction { lease_until: None, ..expired });
        }
    }

    /// Those that anyone may take, by id.
    pub fn unleased(
        &mut self,
        after: Option<TransactionId>,
        now: u64,
    ) -> impl Iterator<Item = (TransactionId, &Transaction)> {
        self.expire_leases(now);
        let sweep_key = SweepKey { tenant: None, effects_only: false };
        let ids = self.unleased.range((Excluded((sweep_key.clone(), after)), Unbounded));
        ids.take_while(move |(found, _)| *found == sweep_key).filter_map(|(_, id)| id.zip(self.all.get(id.as_ref()?)))
    }

    pub fn take_next(&mut self, sweep: &Sweep, now: u64) -> Option<(TransactionId, Transaction)> {
        self.expire_leases(now);
        let sweep_key = SweepKey { tenant: sweep.tenant.as_deref().map(Arc::from), effects_only: sweep.effects_only };
        let first_after = |id| self.unleased.range((Excluded((sweep_key.clone(), id)), Unbounded)).next();
        let next = match sweep.ids {
            Ids::All => first_after(None),
            Ids::After(id) => first_after(Some(id)),
            Ids::Only(id) => self.unleased.get(&(sweep_key.clone(), Some(id))),
        };
        let id = next.filter(|(found, _)| *found == sweep_key)?.1?;
        Some((id, self.take(id)?))
    }

    pub fn put(&mut self, id: TransactionId, transaction: Transaction) {
        match transaction.lease_until {
            Some(until) => self.leased.extend([(until, id)]),
            None => self.unleased.extend(transaction.sweep_keys().map(|sweep_key| (sweep_key, Some(id)))),
        }
        self.all.insert(id, transaction);
    }

    fn take(&mut self, id: TransactionId) -> Option<Transaction> {
        let transaction = self.all.remove(&id)?;
        if let Some(until) = transaction.lease_until {
            self.leased.remove(&(until, id));
        } else {
            for sweep_key in transaction.sweep_keys() {
                self.unleased.remove(&(sweep_key, Some(id)));
            }
        }
        Some(transaction)
    }
}
