//! Committed effects until they are delivered, and their keys for a while after.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use super::{MOST_REMEMBERED, transaction_index::Transaction};
use crate::{
    TransactionId,
    store::{Effect, KeyUse, Undelivered},
};

#[derive(Default)]
pub struct Outbox {
    /// By tenant, and then by number, which is oldest first.
    waiting: BTreeMap<(Arc<str>, u64), Undelivered>,
    /// The number and the digest of every effect that is waiting, or whose delivery is remembered.
    numbers: HashMap<Arc<EffectId>, (u64, [u8; 32])>,
    /// With the time of delivery, oldest first.
    delivered: VecDeque<(u64, Arc<EffectId>)>,
    added: u64,
}

/// Identifies an effect. Each is sent once.
#[derive(PartialEq, Eq, Hash)]
pub struct EffectId {
    pub tenant: Arc<str>,
    pub channel: String,
    pub key: String,
}

impl EffectId {
    fn of(tenant: &Arc<str>, effect: &Effect) -> Self {
        Self { tenant: tenant.clone(), channel: effect.channel.clone(), key: effect.key.clone() }
    }
}

impl Outbox {
    pub fn key_use(&self, tenant: &Arc<str>, effect: &Effect) -> KeyUse {
        let known = self.numbers.get(&EffectId::of(tenant, effect));
        known.map_or(KeyUse::Unused, |(_, digest)| KeyUse::Used(Some(digest.to_vec())))
    }

    /// Adds an effect whose key is unused, and gives its number.
    pub fn add(&mut self, tenant: &Arc<str>, transaction: TransactionId, effect: &Effect, now: u64) -> u64 {
        self.added += 1;
        self.numbers.insert(Arc::new(EffectId::of(tenant, effect)), (self.added, effect.digest()));
        let undelivered = Undelivered::new(effect.clone(), tenant.to_string(), transaction, now);
        self.waiting.insert((tenant.clone(), self.added), undelivered);
        self.added
    }

    pub fn effects_of(&self, transaction: &Transaction) -> impl Iterator<Item = &Undelivered> {
        transaction.effects.iter().filter_map(|number| self.waiting.get(&(transaction.tenant.clone(), *number)))
    }

    /// An effect that this transaction has yet to deliver.
    pub fn owed_by(&mut self, transaction: TransactionId, name: &EffectId) -> Option<&mut Undelivered> {
        let place = (name.tenant.clone(), self.numbers.get(name)?.0);
        self.waiting.get_mut(&place).filter(|waiting| waiting.transaction == transaction)
    }

    /// Gives the effect's number, if this transaction owed it.
    pub fn deliver(&mut self, transaction: TransactionId, name: &EffectId, now: u64) -> Option<u64> {
        self.owed_by(transaction, name)?;
        let (name, &(number, _)) = self.numbers.get_key_value(name)?;
        self.waiting.remove(&(name.tenant.clone(), number));
        self.delivered.push_back((now, name.clone()));
        if self.delivered.len() > MOST_REMEMBERED {
            self.forget_oldest_delivery();
        }
        Some(number)
    }

    /// As [`Outbox::deliver`], but the name is forgotten too.
    pub fn discard(&mut self, transaction: TransactionId, name: &EffectId) -> Option<u64> {
        self.owed_by(transaction, name)?;
        let (number, _) = self.numbers.remove(name)?;
        self.waiting.remove(&(name.tenant.clone(), number));
        Some(number)
    }

    pub fn undelivered(&self, tenant: Option<&str>) -> Vec<Undelivered> {
        let mut found: Vec<_> = match tenant.map(Arc::<str>::from) {
            Some(tenant) => self.waiting.range((tenant.clone(), 0)..=(tenant, u64::MAX)).collect(),
            None => self.waiting.iter().collect(),
        };
        found.sort_unstable_by_key(|((_, number), _)| *number);
        found.into_iter().map(|(_, waiting)| waiting.clone()).collect()
    }

    pub fn prune(&mut self, cutoff: u64) {
        while self.delivered.front().is_some_and(|(delivered_at, _)| *delivered_at <= cutoff) {
            self.forget_oldest_delivery();
        }
    }

    fn forget_oldest_delivery(&mut self) {
        if let Some((_, name)) = self.delivered.pop_front() {
            self.numbers.remove(&name);
        }
    }
}
