//! Which calls read their session's trust from the store, where another process may have marked it.

use super::{CallOptions, Pipeline};
use crate::{EventType, Identity, Trust, engine::Journal, tools::Tool};

impl Pipeline {
    /// Whether a gate or a fixed argument goes by the call's trust. It then fails if the store can't be read.
    pub(super) fn decides_by_trust(&self, tool: &Tool, options: &CallOptions) -> bool {
        tool.fixed.is_some() || self.gates.apply_to(tool, options)
    }

    /// Whether anything else could see the call's trust, and only the store can tell it.
    pub(super) fn shows_stored_trust(&self, tool: &Tool) -> bool {
        self.services.store.is_durable()
            && (tool.reads_trust
                || self.journal == Journal::All
                || self.results.has_hooks_for(tool)
                || self.services.listeners.wants(EventType::ToolCall))
    }

    /// For such a call, which runs whether or not the store can be read.
    pub(super) async fn stored_or_untrusted(&self, identity: &Identity) -> Trust {
        self.calls.trust.stored(identity).await.unwrap_or(Trust::Untrusted)
    }
}
