//! Which sessions have read untrusted content.

use super::Engine;
use crate::{
    Identity, Result, Trust,
    store::{Record, TrustKey},
};

impl Engine {
    /// A session's trust, as far as this process knows. Enough for a call that nothing judges.
    pub(super) fn known_trust(&self, identity: &Identity) -> Trust {
        let marks = self.0.store.known_marks();
        let known = !marks.is_empty() && TrustKey::of(identity).is_some_and(|key| marks.contains(&key));
        if known { Trust::Untrusted } else { Trust::Trusted }
    }

    /// A session's trust, whichever process marked it.
    pub(super) async fn stored_trust(&self, identity: &Identity) -> Result<Trust> {
        let known = self.known_trust(identity);
        match TrustKey::of(identity) {
            Some(key) if known == Trust::Trusted && self.0.store.is_tainted(key.clone()).await? => {
                self.0.store.known_marks().insert(&key);
                Ok(Trust::Untrusted)
            }
            _ => Ok(known),
        }
    }

    /// The trust of what a tool gives, as far as this engine knows the tool.
    pub(super) fn tool_trust(&self, name: &str) -> Trust {
        self.known_tool(name).map_or(Trust::Trusted, |tool| tool.result_trust)
    }

    /// The trust of what a stored call gives. The tool may be absent here, or have changed since.
    pub(super) fn recorded_trust(&self, record: &Record) -> Trust {
        record.result_trust.max(self.tool_trust(&record.call.name))
    }

    /// Marks a session (else a run) as having read untrusted content that came by another way than a tool.
    pub async fn distrust(&self, identity: &Identity) -> Result<()> {
        self.taint_if_untrusted(Trust::Untrusted, identity).await
    }

    /// Must succeed before content of this trust is handed to the session.
    pub(super) async fn taint_if_untrusted(&self, content: Trust, identity: &Identity) -> Result<()> {
        if content > self.known_trust(identity)
            && let Some(key) = TrustKey::of(identity)
        {
            self.0.store.taint(key.clone()).await?;
            self.0.store.known_marks().insert(&key);
        }
        Ok(())
    }
}
