//! The charges that quotas count.
//!
//! A store keeps an allowance's charges in order of time, each with the running total up to it. The sum in any window is
//! then the difference of two totals, so a charge costs the same however many there have been.

use std::sync::Arc;

use async_trait::async_trait;

use super::AllowanceKey;
use crate::{Result, quota::Amount};

/// An amount to add to one allowance.
#[derive(Debug, Clone, Copy)]
pub struct Charge {
    /// Whose allowance it is, and under which quota.
    pub key: AllowanceKey,
    /// What it adds.
    pub amount: Amount,
    /// How long a charge counts. `None` is for good.
    pub window_ms: Option<u64>,
    /// What the sum may reach. `None` if a person has let the call past.
    pub max: Option<Amount>,
}

impl Charge {
    /// Whether there is room for it. PostgreSQL's `charge` has a copy of this rule.
    pub fn fits(&self, used: Amount) -> bool {
        self.max.is_none_or(|max| used.plus(self.amount) <= max)
    }

    /// The earliest time of a charge that still counts.
    pub fn window_start(&self, now: u64) -> u64 {
        self.window_ms.map_or(0, |window_ms| (now + 1).saturating_sub(window_ms))
    }

    /// Its balance, given the allowance's running `total` and the part of that which is `used` now.
    /// `reached_at` gives the time of the first charge whose running total is at least so much.
    pub fn balance<E>(
        &self,
        (total, used): (Amount, Amount),
        now: u64,
        reached_at: impl FnOnce(Amount) -> Result<Option<u64>, E>,
    ) -> Result<Balance, E> {
        let wait_ms = match self.max.zip(self.window_ms) {
            Some((max, window_ms)) if !self.fits(used) => {
                let must_expire = reached_at(total.plus(self.amount).minus(max))?;
                must_expire.map(|at| at.saturating_add(window_ms).saturating_sub(now))
            }
            _ => None,
        };
        Ok(Balance { used, wait_ms })
    }
}

/// An allowance, as a charge finds it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Balance {
    /// The sum within the charge's window.
    pub used: Amount,
    /// How long until there is room for the charge. `None` if there is room now, or never will be.
    pub wait_ms: Option<u64>,
}

/// What became of a call's charges. Each list is in their order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChargeOutcome {
    /// All were made, at these times.
    Made(Vec<u64>),
    /// None was, as at least one doesn't fit.
    Refused(Vec<Balance>),
}

/// The part of a store that keeps charges. Its methods keep the promises of [`Store`](super::Store).
///
/// The charges of one request have distinct keys. An allowance's times never go back, even if the clock does.
#[async_trait]
pub trait Charges: Send + Sync {
    /// Makes all of the charges if each [fits](Charge::fits), and otherwise none.
    async fn charge(&self, charges: Arc<[Charge]>) -> Result<ChargeOutcome>;

    /// What the charges would find.
    async fn balances(&self, charges: Arc<[Charge]>) -> Result<Vec<Balance>>;

    /// Takes back charges that were made at these times. Its cost grows with the number that were made since.
    async fn refund(&self, charges: Arc<[Charge]>, times: Vec<u64>) -> Result<()>;
}
