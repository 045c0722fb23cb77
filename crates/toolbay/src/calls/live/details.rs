//! What `tool_result` tells of a call in memory, besides its result.

use super::{LiveCall, State, ValidatedInput};
use crate::{Annotations, Text, Trust, clock::now_ms, event::CallDetails, store::Record};

/// A call's times and edit. Those of its record take their place, so that events and lists agree.
pub(super) struct History {
    created_at: u64,
    duration_ms: Option<u64>,
    edit: Option<Text>,
}

impl Default for History {
    fn default() -> Self {
        Self { created_at: now_ms(), duration_ms: None, edit: None }
    }
}

impl State {
    pub fn created_at(&self) -> u64 {
        self.history.created_at
    }

    pub fn note_times(&mut self, created_at: u64, duration_ms: Option<u64>) {
        (self.history.created_at, self.history.duration_ms) = (created_at, duration_ms);
    }

    pub fn note_record(&mut self, record: &Record) {
        let (created_at, duration_ms, edit) = (record.created_at, record.duration_ms(), record.edit.clone());
        self.history = History { created_at, duration_ms, edit };
    }

    pub(super) fn note_end(&mut self) {
        // Only its record knows how long a held call waited.
        if self.history.duration_ms.is_none() && self.input.as_ref().is_none_or(|input| input.held_for.is_empty()) {
            self.history.duration_ms = Some(now_ms().saturating_sub(self.history.created_at));
        }
    }
}

impl LiveCall {
    pub fn details(&self, state: &State) -> Box<CallDetails> {
        let unread = || ValidatedInput::new("null".into(), Annotations::default(), Trust::Trusted);
        let History { created_at, duration_ms, .. } = state.history;
        let (call, edit) = (self.proposal(state.input.clone().unwrap_or_else(unread)), state.history.edit.clone());
        Box::new(CallDetails { call, edit, created_at, duration_ms })
    }
}
