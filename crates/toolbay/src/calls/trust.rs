//! Which sessions have read untrusted content.

use std::sync::Arc;

use super::live::LiveCall;
use crate::{
    Identity, Result, Trust,
    engine::Engine,
    store::{Record, TrustKey},
};

impl Engine {
    /// A session's trust, as far as this process knows. Enough for a call that nothing judges.
    pub(crate) fn known_trust(&self, identity: &Identity) -> Trust {
        let marks = self.0.store.known_marks();
        if !marks.is_empty() && marks.contains(&TrustKey::of(identity)) { Trust::Untrusted } else { Trust::Trusted }
    }

    /// A session's trust, whichever process marked it.
    #[doc(hidden)]
    pub async fn stored_trust(&self, identity: &Identity) -> Result<Trust> {
        let (known, key) = (self.known_trust(identity), TrustKey::of(identity));
        // A store in memory has no marks but the known ones.
        if known == Trust::Untrusted || !self.0.store.is_durable() || !self.0.store.is_tainted(key.clone()).await? {
            return Ok(known);
        }
        if key.lasts_ms().is_none() {
            self.0.store.known_marks().insert(&key);
        }
        Ok(Trust::Untrusted)
    }

    /// The trust of what a tool gives, as far as this engine knows the tool.
    pub(crate) fn tool_trust(&self, name: &str) -> Trust {
        self.known_tool(name).map_or(Trust::Trusted, |tool| tool.result_trust)
    }

    /// The trust of what a stored call gives. The tool may be absent here, or have changed since.
    pub(crate) fn recorded_trust(&self, record: &Record) -> Trust {
        record.result_trust.max(self.tool_trust(&record.call.name))
    }

    /// Marks a session (else a run, else a user) as having read untrusted content that came by another way than a tool.
    pub async fn distrust(&self, identity: &Identity) -> Result<()> {
        self.taint_if_untrusted(Trust::Untrusted, identity).await
    }

    /// Must succeed before content of this trust is handed to the session.
    pub(crate) async fn taint_if_untrusted(&self, content: Trust, identity: &Identity) -> Result<()> {
        let marks = self.0.store.known_marks();
        if let Some(key) =
            (content == Trust::Untrusted).then(|| TrustKey::of(identity)).filter(|key| !marks.is_fresh(key))
        {
            self.0.store.taint(key.clone()).await?;
            marks.insert(&key);
        }
        Ok(())
    }

    /// Keeps what an untrusted tool emits from listeners, who may pass it on, until its session has been marked.
    pub(crate) fn mark_before_events(&self, call: &Arc<LiveCall>) {
        if self.0.store.known_marks().is_fresh(&TrustKey::of(&call.identity)) {
            return;
        }
        call.state().withholds_events = true;
        let (engine, call) = (self.clone(), call.clone());
        tokio::spawn(async move {
            let has_emitted =
                call.until(|state| if call.is_over() { Some(false) } else { state.emissions.first().map(|_| true) });
            // Otherwise they follow the mark that the call's result brings.
            if has_emitted.await && engine.distrust(&call.identity).await.is_ok() {
                call.release_events();
            }
        });
    }
}
