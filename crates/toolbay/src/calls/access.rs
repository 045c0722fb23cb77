//! Whose records an app's request reaches.

use serde::Deserialize;

use crate::{Access, Code, Error, Identity, Result};

/// The access options of a method, as a host received them.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AccessRequest {
    /// As in [`Access::Matching`].
    #[serde(flatten)]
    pub owner: Identity,
    /// The app means to reach every tenant.
    pub all_tenants: bool,
}

impl AccessRequest {
    /// What it reaches. Under `requireTenant` it must name a tenant, or ask for all of them.
    pub(crate) fn resolve(self, require_tenant: bool) -> Result<Access> {
        let Self { owner, all_tenants } = self;
        match (&owner.tenant_id, all_tenants) {
            (Some(_), true) => Err(Error::new(Code::InvalidArgument, "Pass either tenantId or allTenants, not both.")),
            (None, false) if require_tenant => Err(Error::new(
                Code::TenantRequired,
                "This runtime requires a tenant. Pass { tenantId }, or { allTenants: true } to reach every tenant.",
            )),
            _ => Ok(match owner {
                Identity { tenant_id, user_id: None, session_id: None, run_id: None } => {
                    tenant_id.map_or(Access::Operator, Access::Tenant)
                }
                narrower => Access::Matching(narrower),
            }),
        }
    }
}
