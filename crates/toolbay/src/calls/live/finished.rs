//! A call that began and ended on the fast path. Few are ever looked up, so only those become a [`LiveCall`].

use std::sync::{Arc, atomic::Ordering};

use super::{Completion, LiveCall, Nesting, Phase, ValidatedInput};
use crate::{Annotations, CallResult, Identity, Text, Trust, engine::Services};

pub(crate) struct FinishedCall {
    pub identity: Identity,
    pub input: Text,
    pub annotations: Annotations,
    pub created_at: u64,
    pub duration_ms: u64,
    pub result: Arc<CallResult>,
}

impl FinishedCall {
    pub fn to_live(&self, services: &Arc<Services>) -> Arc<LiveCall> {
        let CallResult { id, call_id, name, .. } = &*self.result;
        let call = LiveCall::new(*id, call_id.clone(), name.clone(), self.identity.clone(), Nesting::NONE, services);
        call.over.store(true, Ordering::Release);
        let mut state = call.state();
        state.input = Some(ValidatedInput::new(self.input.clone(), self.annotations, Trust::Trusted));
        state.note_times(self.created_at, Some(self.duration_ms));
        state.phase = Phase::Complete(Completion::Done(self.result.clone()));
        drop(state);
        call
    }
}
