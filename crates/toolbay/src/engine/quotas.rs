//! The engine's methods for quotas. The work is in `quota/`.

use super::{Engine, Quota, QuotaUsage};
use crate::{Identity, Result};

impl Engine {
    /// How much has been used of the allowance that a call of this identity would be charged to.
    ///
    /// # Errors
    /// `not_found` if no quota has the name, and `invalid_argument` for one that counts each input apart.
    pub async fn quota_usage(&self, name: &str, identity: &Identity) -> Result<QuotaUsage> {
        self.pipeline.gates.quotas.usage(name, identity, self.pipeline.require_tenant).await
    }

    /// The quotas, in order.
    #[doc(hidden)]
    pub fn quotas(&self) -> Vec<Quota> {
        self.pipeline.gates.quotas.list()
    }

    /// Fails if a quota names a tool that hasn't been registered.
    #[doc(hidden)]
    pub fn check_quotas(&self) -> Result<()> {
        self.pipeline.gates.quotas.check_names(&self.pipeline.tools.all_offered())
    }
}
