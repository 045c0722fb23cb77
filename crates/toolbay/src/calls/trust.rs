//! Which sessions have read untrusted content. A call with no session counts under its run, or else its user.

use std::sync::Arc;

use super::live::LiveCall;
use crate::{
    Identity, Result, Trust,
    store::{Store, TrustKey},
};

/// Reads and marks the trust of sessions.
#[derive(Clone)]
pub struct SessionTrust(pub(crate) Arc<dyn Store>);

impl SessionTrust {
    /// As far as this process knows. That is enough for a call whose trust nothing looks at.
    pub(crate) fn known(&self, identity: &Identity) -> Trust {
        if self.0.known_marks().is_empty() { Trust::Trusted } else { self.known_of(&TrustKey::of(identity)) }
    }

    fn known_of(&self, key: &TrustKey) -> Trust {
        if self.0.known_marks().contains(key) { Trust::Untrusted } else { Trust::Trusted }
    }

    /// A session's trust, whichever process marked it.
    pub async fn stored(&self, identity: &Identity) -> Result<Trust> {
        // A store in memory has no marks but the known ones.
        if self.0.is_durable() { self.stored_of(TrustKey::of(identity)).await } else { Ok(self.known(identity)) }
    }

    pub(crate) async fn stored_of(&self, key: TrustKey) -> Result<Trust> {
        let known = self.known_of(&key);
        if known == Trust::Untrusted || !self.0.is_tainted(key.clone()).await? {
            return Ok(known);
        }
        if key.lasts_ms().is_none() {
            self.0.known_marks().insert(&key);
        }
        Ok(Trust::Untrusted)
    }

    /// Must succeed before content of this trust is handed to the session.
    pub(crate) async fn mark_if_untrusted(&self, content: Trust, identity: &Identity) -> Result<()> {
        if content == Trust::Untrusted { self.mark(TrustKey::of(identity)).await } else { Ok(()) }
    }

    pub(crate) async fn mark(&self, key: TrustKey) -> Result<()> {
        if !self.0.known_marks().is_fresh(&key) {
            self.0.taint(key.clone()).await?;
            self.0.known_marks().insert(&key);
        }
        Ok(())
    }

    /// Withholds an untrusted tool's events from listeners, who may pass them on, until its session has been marked.
    pub(crate) fn mark_before_events(&self, call: &Arc<LiveCall>) {
        if self.0.known_marks().is_fresh(&TrustKey::of(&call.identity)) {
            return;
        }
        call.state().events.is_withheld = true;
        let (trust, call) = (self.clone(), call.clone());
        tokio::spawn(async move {
            let has_emitted = call
                .until(|state| if call.is_over() { Some(false) } else { state.events.from(0).first().map(|_| true) });
            // Otherwise they are released with the call's result, which marks the session too.
            if has_emitted.await && trust.mark_if_untrusted(Trust::Untrusted, &call.identity).await.is_ok() {
                call.release_events();
            }
        });
    }
}
