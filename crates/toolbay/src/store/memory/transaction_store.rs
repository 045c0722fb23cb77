//! Transactions, state and the outbox, under one lock.

use std::{collections::HashSet, convert::Infallible};

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    MemoryStore,
    outbox::{EffectId, Outbox},
    state::State,
    transaction_index::{Transaction, Transactions},
};
use crate::{
    Id, Result, TransactionId,
    clock::now_ms,
    store::{
        Commit, CommitOutcome, Entry, LeaseHolder, Sweep, TakenOver, TransactionStore, Undelivered, Unfinished,
        WaitingEffect,
    },
};

#[derive(Default)]
pub struct Tables {
    transactions: Transactions,
    state: State,
    outbox: Outbox,
}

impl Tables {
    pub fn prune(&mut self, cutoff: u64) {
        self.state.prune(cutoff);
        self.outbox.prune(cutoff);
    }
}

#[async_trait]
impl TransactionStore for MemoryStore {
    async fn read(&self, tenant: &str, key: &str) -> Result<(Option<Bytes>, u64)> {
        let state = &self.transactions.lock().state;
        Ok((state.value(tenant, key), state.version(tenant)))
    }

    async fn begin(&self, holder: LeaseHolder, tenant: &str) -> Result<u64> {
        let mut transactions = self.transactions.lock();
        let mut transaction =
            Transaction { tenant: tenant.into(), is_open: true, claim: Some(holder.claim), ..Transaction::default() };
        transaction.renew(holder.lease_ms, now_ms());
        transactions.transactions.put(holder.transaction, transaction);
        Ok(transactions.state.version(tenant))
    }

    async fn write(&self, holder: LeaseHolder, entry: Entry) -> Result<bool> {
        let Tables { transactions, outbox, .. } = &mut *self.transactions.lock();
        let Some(mut transaction) = transactions.take_held(holder) else { return Ok(false) };
        let now = now_ms();
        transaction.renew(holder.lease_ms, now);
        let name = |channel, key| EffectId { tenant: transaction.tenant.clone(), channel, key };
        match entry {
            Entry::Renew => {}
            Entry::Undo(undo) => drop(transaction.undos.insert(undo.number, undo)),
            Entry::Undone(numbers) => numbers.iter().for_each(|number| drop(transaction.undos.remove(number))),
            Entry::Parking(call) => transaction.parking = Some(call),
            Entry::Delivered { channel, key, .. } => {
                if let Some(number) = outbox.deliver(holder.transaction, &name(channel, key), now) {
                    transaction.effects.remove(&number);
                }
            }
            Entry::Failed { channel, key, attempts, error } => {
                if let Some(effect) = outbox.owed_by(holder.transaction, &name(channel, key)) {
                    effect.attempts = effect.attempts.saturating_add(attempts);
                    effect.error = Some(error);
                }
            }
            Entry::Discarded { channel, key } => {
                if let Some(number) = outbox.discard(holder.transaction, &name(channel, key)) {
                    transaction.effects.remove(&number);
                }
            }
            Entry::Release => {
                transaction = Transaction { is_open: false, claim: None, lease_until: None, ..transaction };
                if transaction.is_finished() {
                    return Ok(true);
                }
            }
        }
        transactions.put(holder.transaction, transaction);
        Ok(true)
    }

    async fn commit(&self, holder: LeaseHolder, commit: Commit) -> Result<CommitOutcome> {
        let Tables { transactions, state, outbox } = &mut *self.transactions.lock();
        let Some(open) = transactions.held(holder).filter(|held| held.is_open) else { return Ok(CommitOutcome::Lost) };
        let written_at = |key: &str| Ok::<_, Infallible>(state.written_at(&open.tenant, key));
        let Ok(outcome) = commit.check(written_at, |effect| Ok(outbox.key_use(&open.tenant, effect)));
        let CommitOutcome::Done(effects) = &outcome else { return Ok(outcome) };
        let Some(mut transaction) = transactions.take_held(holder) else { return Ok(CommitOutcome::Lost) };
        let now = now_ms();
        state.write(&transaction.tenant, commit.writes, now);
        let numbers = effects.iter().map(|effect| outbox.add(&transaction.tenant, holder.transaction, effect, now));
        transaction.effects.extend(numbers);
        let owed: HashSet<u64> = commit.owed.into_iter().collect();
        transaction.undos.retain(|number, _| owed.contains(number));
        transaction.is_open = false;
        if !transaction.is_finished() {
            transaction.renew(holder.lease_ms, now);
            transactions.put(holder.transaction, transaction);
        }
        Ok(outcome)
    }

    async fn take_over(&self, sweep: Sweep, claim: Id, lease_ms: u64) -> Result<Option<TakenOver>> {
        let Tables { transactions, outbox, .. } = &mut *self.transactions.lock();
        let now = now_ms();
        let Some((id, mut taken)) = transactions.take_next(&sweep, now) else { return Ok(None) };
        let taken_over = TakenOver {
            transaction: id,
            tenant: taken.tenant.to_string(),
            was_open: taken.is_open,
            parking: taken.parking,
            undos: taken.undos.values().cloned().collect(),
            effects: outbox.effects_of(&taken).map(|it| it.effect.clone()).collect(),
        };
        taken.claim = Some(claim);
        taken.renew(lease_ms, now);
        transactions.put(id, taken);
        Ok(Some(taken_over))
    }

    async fn unfinished(&self, after: Option<TransactionId>, limit: usize) -> Result<Vec<Unfinished>> {
        let Tables { transactions, outbox, .. } = &mut *self.transactions.lock();
        let now = now_ms();
        let summarise = |Undelivered { effect, committed_at, .. }: &Undelivered| WaitingEffect {
            channel: effect.channel.clone(),
            key: effect.key.clone(),
            age_ms: now.saturating_sub(*committed_at),
        };
        let found = transactions.unleased(after, now).take(limit).map(|(transaction, left)| Unfinished {
            transaction,
            undo_kinds: left.undos.values().map(|undo| undo.kind.clone()).collect(),
            effects: outbox.effects_of(left).map(summarise).collect(),
        });
        Ok(found.collect())
    }

    async fn undelivered(&self, tenant: Option<&str>) -> Result<Vec<Undelivered>> {
        Ok(self.transactions.lock().outbox.undelivered(tenant))
    }
}
