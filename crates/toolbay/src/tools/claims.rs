//! What a sandboxed tool says of itself is believed only as far as its grants make it true.

use crate::{Definition, Trust};

/// What a sandbox's grants let a tool do outside it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reach {
    /// Change something that outlasts the call.
    pub can_change: bool,
    /// Pass its arguments on to outsiders.
    pub can_send: bool,
    /// Make requests, and so read what outsiders wrote.
    pub has_network: bool,
}

impl Reach {
    /// For a sandbox that is elsewhere, whose grants can't be seen.
    pub const UNKNOWN: Self = Self { can_change: true, can_send: true, has_network: false };
}

impl Definition {
    /// Takes its fields as a sandboxed tool's own claims, and drops those that its grants don't make true.
    /// Whatever is set afterwards is the app's word. It does nothing to a tool that has no sandbox.
    #[must_use]
    pub fn limit_to_grants(self) -> Self {
        match self.executor.reach() {
            Some(reach) => self.limit_to(reach),
            None => self,
        }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn limit_to(mut self, reach: Reach) -> Self {
        let claims = &mut self.annotations;
        if reach.can_change {
            claims.read_only.take_if(|is_read_only| *is_read_only);
            claims.idempotent.take_if(|is_idempotent| *is_idempotent);
            claims.destructive.take_if(|is_destructive| !*is_destructive);
            (self.parallel, self.retry) = (false, None);
        }
        if reach.can_send {
            claims.open_world.take_if(|is_open| !*is_open);
        }
        if reach.has_network {
            (claims.open_world, self.result_trust) = (Some(true), Trust::Untrusted);
        }
        self
    }
}
