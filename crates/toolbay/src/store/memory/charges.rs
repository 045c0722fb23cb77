//! Quotas' charges.

use std::{
    collections::{HashMap, VecDeque},
    convert::Infallible,
    sync::Arc,
};

use async_trait::async_trait;

use super::MemoryStore;
use crate::{
    Result,
    clock::now_ms,
    store::{AllowanceKey, Amount, Balance, Charge, ChargeOutcome, Charges},
};

#[derive(Default)]
pub struct Allowances {
    by_key: HashMap<AllowanceKey, Allowance>,
    /// The size at which those that count nothing any more are next dropped.
    prune_at: usize,
}

#[derive(Default)]
struct Allowance {
    total: Amount,
    /// The time of each charge, and the total before it. Those of one millisecond are one, and so are all that have
    /// no window.
    charges: VecDeque<(u64, Amount)>,
    /// The longest window that it has been charged under.
    keep_ms: u64,
}

impl Allowances {
    fn balance(&self, charge: &Charge, now: u64) -> Balance {
        self.by_key.get(&charge.key).map(|allowance| allowance.balance(charge, now)).unwrap_or_default()
    }

    pub fn prune(&mut self, cutoff: u64) {
        self.by_key.retain(|_, it| it.charges.back().is_some_and(|(at, _)| at.saturating_add(it.keep_ms) > cutoff));
        self.prune_at = (2 * self.by_key.len()).max(1024);
    }
}

impl Allowance {
    /// The place of the first charge that was made at `time` or later.
    fn first_since(&self, time: u64) -> usize {
        match self.charges.front() {
            Some((at, _)) if *at >= time => 0,
            _ => self.charges.partition_point(|(at, _)| *at < time),
        }
    }

    fn balance(&self, charge: &Charge, now: u64) -> Balance {
        let first = self.charges.get(self.first_since(charge.window_start(now)));
        let in_window = first.map_or(Amount::ZERO, |(_, before)| self.total.minus(*before));
        let used = if charge.window_ms.is_some() { in_window } else { self.total };
        let reached_at = |total| {
            let place = self.charges.partition_point(|(_, before)| *before < total).saturating_sub(1);
            Ok::<_, Infallible>(self.charges.get(place).filter(|_| total <= self.total).map(|(at, _)| *at))
        };
        let Ok(balance) = charge.balance((self.total, used), now, reached_at);
        balance
    }

    fn add(&mut self, charge: &Charge, now: u64) -> u64 {
        let at = self.charges.back().map_or(now, |(latest, _)| now.max(*latest));
        self.keep_ms = self.keep_ms.max(charge.window_ms.unwrap_or(u64::MAX));
        self.charges.drain(..self.first_since((now + 1).saturating_sub(self.keep_ms)));
        match self.charges.back_mut() {
            Some((latest, _)) if *latest == at || charge.window_ms.is_none() => *latest = at,
            Some(_) => self.charges.push_back((at, self.total)),
            None => self.charges = [(at, self.total)].into(),
        }
        self.total = self.total.plus(charge.amount);
        at
    }

    fn refund(&mut self, charge: &Charge, time: u64) {
        let place = self.first_since(time);
        if self.charges.get(place).is_some_and(|(at, _)| *at == time || charge.window_ms.is_none()) {
            self.charges.range_mut(place + 1..).for_each(|(_, before)| *before = before.minus(charge.amount));
            self.total = self.total.minus(charge.amount);
        }
    }
}

#[async_trait]
impl Charges for MemoryStore {
    async fn charge(&self, charges: Arc<[Charge]>) -> Result<ChargeOutcome> {
        let (allowances, now) = (&mut *self.allowances.lock(), now_ms());
        if !charges.iter().all(|charge| charge.fits(allowances.balance(charge, now).used)) {
            return Ok(ChargeOutcome::Refused(charges.iter().map(|charge| allowances.balance(charge, now)).collect()));
        }
        if allowances.by_key.len() > allowances.prune_at {
            allowances.prune(now);
        }
        let add = |charge: &Charge| allowances.by_key.entry(charge.key).or_default().add(charge, now);
        Ok(ChargeOutcome::Made(charges.iter().map(add).collect()))
    }

    async fn balances(&self, charges: Arc<[Charge]>) -> Result<Vec<Balance>> {
        let (allowances, now) = (self.allowances.lock(), now_ms());
        Ok(charges.iter().map(|charge| allowances.balance(charge, now)).collect())
    }

    async fn refund(&self, charges: Arc<[Charge]>, times: Vec<u64>) -> Result<()> {
        let allowances = &mut *self.allowances.lock();
        for (charge, time) in charges.iter().zip(times) {
            allowances.by_key.entry(charge.key).and_modify(|allowance| allowance.refund(charge, time));
        }
        Ok(())
    }
}
