//! Calls that the model wrote alike are still two if the app fixed other values for each, as for two accounts.
//!
//! The first has the keys that they share. Any other has keys of its own, by those fixed values that are the same when they
//! are computed again: a request id tells no calls apart. A document says that there are such calls, so that their repeats
//! find them after the first has ended, and no other call has its values computed twice.

use super::{CallGuard, CallOptions, Gated, Pipeline};
use crate::{
    Id, Opaque, Outcome,
    approval::Recorded,
    hooks::Proposal,
    json::{self, Node},
    limits::MAX_DEPTH,
    providers::call_ids::may_repeat,
    store::{Address, Revision},
    tools::fixed::FixedArguments,
};

const COLLECTION: &str = "toolbay.split-repeats";

impl Pipeline {
    pub(super) async fn record_with_fixed(
        &self,
        guard: &mut CallGuard,
        gated: Gated,
        fixed: &FixedArguments,
        call: &Proposal,
        options: &CallOptions,
    ) -> Result<Recorded<'_>, Outcome> {
        let (store, limits) = (&self.services.store, &self.services.limits);
        let split = gated.keys.waiting.as_ref().map(|key| Address::new(COLLECTION, call.identity.tenant(), key));
        let with_own_keys = |values: &str| Gated { keys: gated.keys.clone().with_fixed(values), ..gated.clone() };
        let stable_values = async || Ok::<_, Outcome>(fixed.stable_values(call, &options.locals).await);

        let mut stable = None;
        if let Some(split) = &split
            && store.load(split.clone()).await?.is_some()
        {
            let own = with_own_keys(stable.insert(guard.race(stable_values()).await?));
            if store.would_join(own.keys.clone()).await? {
                return self.approvals.record(guard, own, options).await;
            }
        }

        let recorded = self.approvals.record(guard, gated.clone(), options).await?;
        let (earlier, call_id) = (&recorded.record, &guard.call().call_id);
        let is_retry = earlier.call_id == *call_id && call_id.as_deref().is_some_and(|id| !may_repeat(id, &call.name));
        let differs = |values: &str| fixed.differ(values, &earlier.call.input);
        if !recorded.is_repeat || is_retry || !differs(&call.input) {
            return Ok(recorded);
        }
        let stable = match stable {
            Some(stable) => stable,
            None => guard.race(stable_values()).await?,
        };
        if !differs(&stable) {
            return Ok(recorded);
        }
        drop(recorded);
        if let Some(address) = split {
            let keep_ms = Some(limits.approval_ms.saturating_add(limits.keep_records_ms));
            store.save(vec![Revision::put(address, "{}", keep_ms)], Id::random()).await?;
        }
        self.approvals.record(guard, with_own_keys(&stable), options).await
    }
}

impl FixedArguments {
    /// A JSON object of the call's fixed values, less those that are now computed differently.
    async fn stable_values(&self, call: &Proposal, locals: &Opaque) -> String {
        let (own, mut stable) = (json::parse(&call.input, MAX_DEPTH).ok(), Vec::new());
        for (key, fixed) in &self.values {
            let Some(value) = own.as_ref().and_then(|own| own.get(key)) else { continue };
            let again = fixed.0.value(call, locals).await.ok().flatten();
            let again = again.as_deref().and_then(|again| json::parse(again, MAX_DEPTH).ok());
            if again.is_none_or(|again| again.is_same(value)) {
                stable.push((key.as_str().into(), value.clone()));
            }
        }
        Node::Object(stable).to_json()
    }

    /// Whether a JSON object has a fixed value that the `earlier` input lacks.
    fn differ(&self, values: &str, earlier: &str) -> bool {
        let (Ok(values), Ok(earlier)) = (json::parse(values, MAX_DEPTH), json::parse(earlier, MAX_DEPTH)) else {
            return false;
        };
        let differs = |key: &str, value| !earlier.get(key).is_some_and(|it| it.is_same(value));
        self.values.iter().any(|(key, _)| values.get(key).is_some_and(|value| differs(key, value)))
    }
}
