//! Quotas: what a call costs, whose allowance that comes out of, and what happens to a call that there is no room for.
//!
//! The store keeps the sums, and makes a call's charges atomically. `pipeline/quota.rs` says when it is asked.

mod amount;
mod cost;
mod definition;
mod refusal;
mod reservation;

use std::sync::Arc;

use serde::Serialize;

use self::definition::{CheckedQuota, invalid};
pub use self::{
    amount::Amount,
    definition::{AmountFunction, Over, Per, Quota},
};
pub(crate) use self::{refusal::Exceeded, reservation::Reservation};
use crate::{
    Code, Error, Identity, Result,
    engine::Services,
    nearest::nearest,
    store::{AllowanceKey, Charge, JoinKeys},
    tools::Tool,
};

/// How much of an allowance has been used.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct QuotaUsage {
    /// The sum of the charges that count now. Only approved calls, or a lowered `max`, take it past `max`.
    pub used: f64,
    /// The quota's bound.
    pub max: f64,
}

/// An engine's quotas.
pub(crate) struct Quotas {
    quotas: Vec<CheckedQuota>,
    services: Arc<Services>,
}

impl Quotas {
    /// `search_tools` are the built-in tools that search adds.
    pub fn new(
        services: &Arc<Services>,
        given: Vec<Quota>,
        search_tools: &'static [&'static str],
    ) -> Result<Arc<Self>> {
        let mut quotas: Vec<CheckedQuota> = Vec::new();
        for quota in given {
            if quotas.iter().any(|other| other.settings.name == quota.name) {
                return Err(invalid(&quota.name, "name", "duplicate name: another quota already has it."));
            }
            quotas.push(CheckedQuota::new(quota, search_tools)?);
        }
        Ok(Arc::new(Self { quotas, services: services.clone() }))
    }

    /// Checks a tool that is being registered.
    pub fn check_tool(&self, tool: &Tool) -> Result<()> {
        self.quotas.iter().try_for_each(|quota| quota.check_tool(tool))
    }

    /// Checks the names of tools, once an engine has those that it starts with. A glob may be meant for later ones.
    pub fn check_names(&self, tools: &[Arc<Tool>]) -> Result<()> {
        for quota in &self.quotas {
            for glob in quota.check_names(tools)? {
                let message = format!("Quota {:?}: tools: no tool matches {glob:?} yet.", quota.settings.name);
                self.services.listeners.warn("TOOLBAY_QUOTA", message);
            }
        }
        Ok(())
    }

    fn covering(&self, tool: &str) -> impl Iterator<Item = &CheckedQuota> {
        self.quotas.iter().filter(move |quota| quota.covers(tool))
    }

    /// Whether any quota counts this tool's calls.
    pub fn cover(&self, tool: &str) -> bool {
        self.covering(tool).next().is_some()
    }

    /// Whether any compares the inputs of this tool's calls.
    pub fn compare_inputs(&self, tool: &str) -> bool {
        self.quotas.iter().any(|quota| quota.settings.same_input && quota.covers(tool))
    }

    /// The names of those that may park a call to this tool.
    pub fn deferring(&self, tool: &str) -> impl Iterator<Item = &str> {
        let defers = move |quota: &&CheckedQuota| quota.settings.over == Over::Defer && quota.covers(tool);
        self.quotas.iter().filter(defers).map(|quota| &*quota.settings.name)
    }

    /// Whether a gated call with these keys would join an earlier one, and so cost nothing.
    pub async fn would_join(&self, keys: &JoinKeys) -> Result<bool> {
        Ok((keys.exact.is_some() || keys.waiting.is_some()) && self.services.store.would_join(keys.clone()).await?)
    }

    pub fn list(&self) -> Vec<Quota> {
        self.quotas.iter().map(|quota| quota.settings.clone()).collect()
    }

    /// The use of the allowance that a call of this identity would be charged to.
    pub async fn usage(&self, name: &str, identity: &Identity, require_tenant: bool) -> Result<QuotaUsage> {
        let Some(quota) = self.quotas.iter().find(|quota| quota.settings.name == name) else {
            let names = self.quotas.iter().map(|quota| &*quota.settings.name);
            return Err(Error::new(Code::NotFound, nearest("quota", name, names, 3).0));
        };
        if quota.settings.same_input {
            let message = format!("Quota {name:?} has sameInput, so it counts each input apart and has no one sum.");
            return Err(Error::new(Code::InvalidArgument, message));
        }
        if require_tenant && identity.tenant_id.is_none() && quota.settings.per != Per::All {
            return Err(Error::new(Code::TenantRequired, "This runtime requires a tenant. Pass { tenantId }."));
        }
        self.services.shutdown.check_open()?;
        let balances = self.services.store.balances([quota.charge(Amount::ZERO, identity, None)].into()).await?;
        let used = balances.first().map_or(Amount::ZERO, |balance| balance.used);
        Ok(QuotaUsage { used: used.to_f64(), max: quota.max.to_f64() })
    }
}

impl CheckedQuota {
    /// A charge to this caller's allowance. Under `sameInput`, `call` is the tool's name and the hash of its input.
    fn charge(&self, amount: Amount, identity: &Identity, call: Option<(&str, &str)>) -> Charge {
        let Quota { name, per, window_ms, .. } = &self.settings;
        let tenant = (*per != Per::All).then(|| identity.tenant());
        let ((kind, id), (tool, input)) = (per.owner(identity).unzip(), call.unzip());
        let key = AllowanceKey::of([Some(name.as_str()), tenant, kind, id, tool, input]);
        Charge { key, amount, window_ms: *window_ms, max: Some(self.max) }
    }
}
