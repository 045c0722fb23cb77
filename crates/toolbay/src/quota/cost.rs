//! What one call costs under each quota that counts it, and asking the store whether there is room for that.

use std::sync::Arc;

use super::{Amount, CheckedQuota, Exceeded, Quotas, Reservation, refusal::Excess};
use crate::{
    Code, Error, Failure, Opaque, Result,
    hooks::{HeldFor, Proposal},
    json::{self, Node},
    limits::MAX_DEPTH,
    store::{Balance, Charge, input_hash},
};

/// A call's charges. It has at least one.
pub(crate) struct Cost<'a> {
    owner: &'a Quotas,
    /// The quota of each charge.
    quotas: Vec<&'a CheckedQuota>,
    charges: Arc<[Charge]>,
}

impl Quotas {
    /// `None` if the call costs nothing. `written_hash` stands for its input under `sameInput`, if it is given.
    ///
    /// A call that has a `held_for` has been approved, so the quotas in that don't bound it.
    pub async fn cost(
        &self,
        call: &Proposal,
        written_hash: Option<&str>,
        locals: &Opaque,
    ) -> Result<Option<Cost<'_>>, Failure> {
        let (mut quotas, mut charges) = (Vec::new(), Vec::new());
        for quota in &self.quotas {
            let settings = &quota.settings;
            if !quota.covers(&call.name) || settings.same_input && settings.per.owner(&call.identity).is_none() {
                continue;
            }
            let amount = quota.amount_of(call, locals).await?;
            if amount == Amount::ZERO {
                continue;
            }
            let hash = settings.same_input.then(|| written_hash.map_or_else(|| input_hash(&call.input), str::to_owned));
            let charge = quota.charge(amount, &call.identity, hash.as_deref().map(|hash| (&*call.name, hash)));
            let is_this = |gate: &HeldFor| matches!(gate, HeldFor::Quota { name } if *name == settings.name);
            charges.push(Charge { max: charge.max.filter(|_| !call.held_for.iter().any(is_this)), ..charge });
            quotas.push(quota);
        }
        Ok((!charges.is_empty()).then(|| Cost { owner: self, quotas, charges: charges.into() }))
    }
}

impl CheckedQuota {
    async fn amount_of(&self, call: &Proposal, locals: &Opaque) -> Result<Amount, Failure> {
        let number = match (&self.path, &self.settings.amount_function) {
            (Some(path), _) => number_at(&call.input, path),
            (_, Some(function)) => {
                let answer = function.amount(call, locals).await;
                Some(answer.map_err(|failure| Failure { code: Code::PolicyError, ..failure })?)
            }
            (None, None) => return Ok(Amount::ONE),
        };
        number.and_then(Amount::new).ok_or_else(|| {
            let source = self.settings.amount_path.as_deref().unwrap_or("what its function gave");
            let found = number.filter(|number| !number.is_nan());
            let found =
                found.map_or_else(|| "given twice, missing or not a number".to_owned(), |number| number.to_string());
            let name = &self.settings.name;
            let message = format!("Quota {name:?}: amount: {source} is {found}. It must be finite, and 0 or more.");
            Error::new(Code::PolicyError, message).into()
        })
    }
}

fn number_at(input: &str, path: &[String]) -> Option<f64> {
    let input = json::parse(input, MAX_DEPTH).ok()?;
    let found = path.iter().try_fold(&input, |node, step| match node {
        Node::Array(items) => items.get(step.parse::<usize>().ok()?),
        // Of `cents` and `Cents`, there is no telling which the tool would read.
        _ if node.as_object()?.iter().any(|(key, _)| key != step && json::may_read_as(key, step)) => None,
        _ => node.get(step),
    });
    found?.as_f64()
}

impl<'a> Cost<'a> {
    /// The quotas that the call would pass if it started now. Nothing is charged.
    pub async fn check(&self) -> Result<Option<Exceeded<'a>>> {
        Ok(self.exceeded(self.owner.services.store.balances(self.charges.clone()).await?))
    }

    /// Makes all of the charges, or none.
    pub async fn charge(&self) -> Result<Result<Reservation, Exceeded<'a>>> {
        match Reservation::make(&self.owner.services, self.charges.clone()).await? {
            Ok(reservation) => Ok(Ok(reservation)),
            Err(balances) => {
                let unexplained = || Error::new(Code::Internal, "The store refused a charge that has room.");
                self.exceeded(balances).map(Err).ok_or_else(unexplained)
            }
        }
    }

    fn exceeded(&self, balances: Vec<Balance>) -> Option<Exceeded<'a>> {
        let all = self.quotas.iter().zip(&*self.charges).zip(balances);
        let over = all.filter(|((_, charge), balance)| !charge.fits(balance.used));
        Exceeded::new(over.map(|((quota, charge), balance)| Excess { quota, amount: charge.amount, balance }).collect())
    }
}
