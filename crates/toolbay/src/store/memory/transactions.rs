//! Transactions, state and the outbox, under one lock.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    convert::Infallible,
    ops::Bound::{Excluded, Included, Unbounded},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;

use super::{MOST_REMEMBERED, MemoryStore, state::State};
use crate::{
    Id, Result, TransactionId,
    clock::now_ms,
    hooks::Proposal,
    store::{
        Commit, CommitOutcome, Effect, Entry, KeyUse, LeaseHolder, Sweep, TakenOver, TransactionStore, Undelivered,
        Undo, Unfinished, WaitingEffect,
    },
};

#[derive(Default)]
pub struct Tables {
    transactions: BTreeMap<TransactionId, Transaction>,
    state: State,
    /// The number and the digest of every effect that is undelivered, or whose delivery is remembered.
    effect_keys: HashMap<Arc<EffectId>, (u64, [u8; 32])>,
    /// With the time of delivery, oldest first.
    delivered: VecDeque<(u64, Arc<EffectId>)>,
    last_effect_number: u64,
}

/// A tenant, a channel and a key. Each is sent once.
type EffectId = (Arc<str>, String, String);

#[derive(Default)]
struct Transaction {
    tenant: Arc<str>,
    is_open: bool,
    /// The claim and when it runs out. `None` once it is released.
    lease: Option<(Id, u64)>,
    parking: Option<Id>,
    undos: BTreeMap<u64, Undo>,
    /// By number, which counts across transactions.
    effects: BTreeMap<u64, Undelivered>,
}

impl Transaction {
    fn renew(&mut self, claim: Id, lease_ms: u64) {
        self.lease = Some((claim, now_ms().saturating_add(lease_ms)));
    }

    fn is_held_by(&self, holder: LeaseHolder) -> bool {
        self.lease.is_some_and(|(claim, _)| claim == holder.claim)
    }

    fn may_be_taken(&self, now: u64) -> bool {
        self.lease.is_none_or(|(_, until)| until <= now)
    }
}

impl Tables {
    pub fn prune(&mut self, cutoff: u64) {
        self.state.prune(cutoff);
        self.forget_deliveries(Some(cutoff));
    }

    /// Adds a call's notice to the outbox.
    pub fn add_notice(&mut self, call: &Proposal, notice: Effect) {
        let (id, tenant) = (call.id.into(), Arc::<str>::from(call.identity.tenant()));
        self.last_effect_number += 1;
        let effect_id = (tenant.clone(), notice.channel.clone(), notice.key.clone());
        self.effect_keys.insert(Arc::new(effect_id), (self.last_effect_number, notice.digest()));
        let undelivered = Undelivered::new(notice, tenant.to_string(), id, now_ms());
        let owner = self.transactions.entry(id).or_insert_with(|| Transaction { tenant, ..Transaction::default() });
        owner.effects.insert(self.last_effect_number, undelivered);
    }

    /// Forgets those beyond the bound, and those from `cutoff` or earlier.
    fn forget_deliveries(&mut self, cutoff: Option<u64>) {
        while (self.delivered.len() > MOST_REMEMBERED || self.delivered.front().is_some_and(|it| Some(it.0) <= cutoff))
            && let Some((_, id)) = self.delivered.pop_front()
        {
            self.effect_keys.remove(&id);
        }
    }

    /// Marks a transaction as no longer open, and deletes it if it owes nothing.
    fn close(&mut self, id: TransactionId) {
        let Some(transaction) = self.transactions.get_mut(&id) else { return };
        transaction.is_open = false;
        if transaction.undos.is_empty() && transaction.effects.is_empty() {
            self.transactions.remove(&id);
        }
    }
}

#[async_trait]
impl TransactionStore for MemoryStore {
    async fn read(&self, tenant: &str, key: &str) -> Result<(Option<Bytes>, u64)> {
        let state = &self.transactions.lock().state;
        Ok((state.value(tenant, key), state.version(tenant)))
    }

    async fn begin(&self, holder: LeaseHolder, tenant: &str) -> Result<u64> {
        let mut transaction = Transaction { tenant: tenant.into(), is_open: true, ..Transaction::default() };
        transaction.renew(holder.claim, holder.lease_ms);
        let mut tables = self.transactions.lock();
        tables.transactions.insert(holder.transaction, transaction);
        Ok(tables.state.version(tenant))
    }

    async fn write(&self, holder: LeaseHolder, entry: Entry) -> Result<bool> {
        let tables = &mut *self.transactions.lock();
        let held = tables.transactions.get_mut(&holder.transaction).filter(|it| it.is_held_by(holder));
        let Some(transaction) = held else { return Ok(false) };
        transaction.renew(holder.claim, holder.lease_ms);
        let find_effect = |channel, key| {
            let (id, (number, _)) = tables.effect_keys.get_key_value(&(transaction.tenant.clone(), channel, key))?;
            transaction.effects.contains_key(number).then(|| (id.clone(), *number))
        };
        match entry {
            Entry::Renew => {}
            Entry::Undo(undo) => drop(transaction.undos.insert(undo.number, undo)),
            Entry::Undone(numbers) => numbers.iter().for_each(|number| drop(transaction.undos.remove(number))),
            Entry::Parking(call) => transaction.parking = Some(call),
            Entry::Delivered { channel, key, .. } => {
                let Some((id, number)) = find_effect(channel, key) else { return Ok(true) };
                transaction.effects.remove(&number);
                tables.delivered.push_back((now_ms(), id));
                tables.forget_deliveries(None);
            }
            Entry::Failed { channel, key, attempts, error } => {
                let Some((_, number)) = find_effect(channel, key) else { return Ok(true) };
                if let Some(effect) = transaction.effects.get_mut(&number) {
                    (effect.attempts, effect.error) = (effect.attempts.saturating_add(attempts), Some(error));
                }
            }
            Entry::Discarded { channel, key } => {
                let Some((id, number)) = find_effect(channel, key) else { return Ok(true) };
                transaction.effects.remove(&number);
                tables.effect_keys.remove(&id);
            }
            Entry::Release => {
                transaction.lease = None;
                tables.close(holder.transaction);
            }
        }
        Ok(true)
    }

    async fn commit(&self, holder: LeaseHolder, commit: Commit) -> Result<CommitOutcome> {
        let tables = &mut *self.transactions.lock();
        let open = tables.transactions.get_mut(&holder.transaction).filter(|it| it.is_open && it.is_held_by(holder));
        let Some(transaction) = open else { return Ok(CommitOutcome::Lost) };
        let tenant = transaction.tenant.clone();
        let id_of = |effect: &Effect| (tenant.clone(), effect.channel.clone(), effect.key.clone());
        let written_at = |key: &str| Ok::<_, Infallible>(tables.state.written_at(&tenant, key));
        let Ok(outcome) = commit.check(written_at, |effect| {
            let known = tables.effect_keys.get(&id_of(effect));
            Ok(known.map_or(KeyUse::Unused, |(_, digest)| KeyUse::Used(Some(digest.to_vec()))))
        });
        let CommitOutcome::Done(effects) = &outcome else { return Ok(outcome) };
        let now = now_ms();
        tables.state.write(&tenant, commit.writes, now);
        for effect in effects {
            tables.last_effect_number += 1;
            tables.effect_keys.insert(Arc::new(id_of(effect)), (tables.last_effect_number, effect.digest()));
            let undelivered = Undelivered::new(effect.clone(), tenant.to_string(), holder.transaction, now);
            transaction.effects.insert(tables.last_effect_number, undelivered);
        }
        let owed: HashSet<u64> = commit.owed.into_iter().collect();
        transaction.undos.retain(|number, _| owed.contains(number));
        transaction.renew(holder.claim, holder.lease_ms);
        tables.close(holder.transaction);
        Ok(outcome)
    }

    async fn take_over(&self, sweep: Sweep, claim: Id, lease_ms: u64) -> Result<Option<TakenOver>> {
        let (tables, now) = (&mut *self.transactions.lock(), now_ms());
        let ids = sweep.id.map_or((Unbounded, Unbounded), |id| (Included(id), Included(id)));
        let next = tables.transactions.range_mut(ids).find(|(_, it)| {
            let is_of_tenant = sweep.tenant.as_deref().is_none_or(|tenant| tenant == &*it.tenant);
            it.may_be_taken(now) && is_of_tenant && !(sweep.effects_only && it.effects.is_empty())
        });
        let Some((&transaction, taken)) = next else { return Ok(None) };
        taken.renew(claim, lease_ms);
        Ok(Some(TakenOver {
            transaction,
            tenant: taken.tenant.to_string(),
            was_open: taken.is_open,
            parking: taken.parking,
            undos: taken.undos.values().cloned().collect(),
            effects: taken.effects.values().map(|it| it.effect.clone()).collect(),
        }))
    }

    async fn unfinished(&self, after: Option<TransactionId>, limit: usize) -> Result<Vec<Unfinished>> {
        let (tables, now) = (self.transactions.lock(), now_ms());
        let summarise = |Undelivered { effect, committed_at, .. }: &Undelivered| WaitingEffect {
            channel: effect.channel.clone(),
            key: effect.key.clone(),
            age_ms: now.saturating_sub(*committed_at),
        };
        let later = tables.transactions.range((after.map_or(Unbounded, Excluded), Unbounded));
        let found = later.filter(|(_, it)| it.may_be_taken(now)).map(|(&transaction, left)| Unfinished {
            transaction,
            tenant: left.tenant.to_string(),
            undo_kinds: left.undos.values().map(|undo| undo.kind.clone()).collect(),
            effects: left.effects.values().map(summarise).collect(),
        });
        Ok(found.take(limit).collect())
    }

    async fn undelivered(&self, tenant: Option<&str>) -> Result<Vec<Undelivered>> {
        let tables = self.transactions.lock();
        let owners = tables.transactions.values().filter(|it| tenant.is_none_or(|tenant| tenant == &*it.tenant));
        let by_number: BTreeMap<_, _> = owners.flat_map(|it| &it.effects).collect();
        Ok(by_number.into_values().cloned().collect())
    }
}
