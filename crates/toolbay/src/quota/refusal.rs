//! A call that there is no room for: whether it may wait for a person, and what the model is told otherwise.

use serde_json::json;

use super::{Amount, CheckedQuota, Over};
use crate::{Code, Error, hooks::HeldFor, schema::wording::count, store::Balance};

/// One quota that a call would pass.
pub(super) struct Excess<'a> {
    pub quota: &'a CheckedQuota,
    pub amount: Amount,
    pub balance: Balance,
}

/// The quotas that a call would pass.
pub(crate) struct Exceeded<'a>(Vec<Excess<'a>>);

impl<'a> Exceeded<'a> {
    pub(super) fn new(quotas: Vec<Excess<'a>>) -> Option<Self> {
        (!quotas.is_empty()).then_some(Self(quotas))
    }

    /// What the call waits for, if all of them defer. Otherwise it is denied.
    pub fn held_for(&self) -> Result<Vec<HeldFor>, Error> {
        match longest_wait(self.0.iter().filter(|excess| excess.quota.settings.over == Over::Deny)) {
            Some(excess) => Err(excess.denial()),
            None => Ok(self.0.iter().map(|it| HeldFor::Quota { name: it.quota.settings.name.clone() }).collect()),
        }
    }

    /// The denial of a call that can't wait, as it has been approved already.
    pub fn denial(&self) -> Error {
        longest_wait(self.0.iter()).unwrap_or(&self.0[0]).denial()
    }
}

fn longest_wait<'a, 'q>(quotas: impl Iterator<Item = &'a Excess<'q>>) -> Option<&'a Excess<'q>> {
    quotas.min_by_key(|excess| excess.balance.wait_ms.map(std::cmp::Reverse))
}

impl Excess<'_> {
    fn denial(&self) -> Error {
        let (settings, Balance { used, wait_ms }) = (&self.quota.settings, self.balance);
        let (name, used, max, amount) = (&settings.name, used.to_f64(), self.quota.max.to_f64(), self.amount.to_f64());
        let scope = if settings.same_input { " by calls with these same arguments" } else { "" };
        let needs = if self.amount == Amount::ONE { String::new() } else { format!(", and this call needs {amount}") };
        let advice = match wait_ms {
            Some(ms) => format!("Try again in {}.", rounded_up(ms)),
            None => "Waiting won't help, so don't repeat this call.".to_owned(),
        };
        let message =
            format!("Not run: the call would exceed the quota {name:?}. Used{scope}: {used} of {max}{needs}. {advice}");
        let mut details = json!({ "quota": name, "used": used, "max": max, "amount": amount });
        if let Some(ms) = wait_ms {
            details["retryAfterMs"] = ms.into();
        }
        Error::new(Code::QuotaExceeded, message).with_retryable(wait_ms.is_some()).with_details(details)
    }
}

/// A time in the largest unit that it holds twice.
fn rounded_up(ms: u64) -> String {
    const UNITS: [(u64, &str); 3] = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute")];
    let (length, unit) = UNITS.into_iter().find(|(length, _)| ms >= 2 * length).unwrap_or((1000, "second"));
    count(ms.div_ceil(length), unit)
}
