//! What a call's tool does to it: emitting, finishing, beginning a transaction and asking the model.

use std::sync::{Arc, atomic::Ordering};

use tokio_util::sync::CancellationToken;

use super::{Activity, Ending, LiveCall, OwnTransaction, State};
use crate::{
    Error, Failure, Outcome, Output, Text,
    calls::event_log::{OverLimit, Unchecked, outcome_data},
    model::Usage,
    transaction::Participant,
};

impl LiveCall {
    pub async fn tool_has_stopped(&self) {
        self.until(|state| (state.activity == Activity::Stopped).then_some(())).await;
    }

    pub fn detach_tool(&self) {
        self.state.lock().activity = Activity::Detached;
    }

    /// The executor has dropped its `Run`.
    pub fn note_run_dropped(&self) {
        if self.state.lock().activity == Activity::Running {
            self.note_tool_stopped();
        }
    }

    pub fn note_tool_stopped(&self) {
        self.change(|state| state.activity = Activity::Stopped);
    }

    /// Gives the call a transaction of its own, unless it is over.
    pub fn begin_own_transaction(&self, participant: Arc<Participant>) -> bool {
        let mut state = self.state.lock();
        if !self.is_over() {
            state.transaction = OwnTransaction::Begun(participant);
        }
        !self.is_over()
    }

    pub fn take_own_transaction(&self) -> Option<Arc<Participant>> {
        match std::mem::take(&mut self.state.lock().transaction) {
            OwnTransaction::Begun(participant) => Some(participant),
            _ => None,
        }
    }

    pub fn note_undoing(&self, undone: CancellationToken) {
        self.state.lock().transaction = OwnTransaction::Undoing(undone);
    }

    /// For a call that failed in a transaction: fires once its undos have run.
    pub fn undone(&self) -> Option<CancellationToken> {
        if let OwnTransaction::Undoing(undone) = &self.state.lock().transaction { Some(undone.clone()) } else { None }
    }

    /// Counts a request to the model, and gives its number from 1.
    pub fn count_model_call(&self) -> usize {
        let (calls, _) = &mut self.state.lock().model_use;
        *calls = calls.saturating_add(1);
        *calls
    }

    pub fn add_usage(&self, usage: Usage) {
        self.state.lock().model_use.1.get_or_insert_default().add(usage);
    }

    pub fn take_usage(&self) -> Option<Box<Usage>> {
        self.state.lock().model_use.1.take()
    }

    pub fn emit(&self, kind: &str, data: Text) -> Option<u64> {
        self.change(|state| {
            let unchecked = state.execution().filter(|execution| execution.started.has_result_hooks).map(|_| {
                Unchecked { outcome: Outcome::Ok(Output::json(data.clone())), is_partial: false, is_for_hook: true }
            });
            self.push(state, kind, data, unchecked)
        })
    }

    pub fn emit_result(&self, outcome: Outcome) -> Option<u64> {
        self.change(|state| self.push_result(state, outcome))
    }

    pub fn go_to_background(&self, outcome: Option<Outcome>) -> Option<u64> {
        self.change(|state| {
            if let Some(outcome) = outcome {
                self.push_result(state, outcome)?;
            }
            (!self.is_over()).then(|| state.events.note_background())
        })
    }

    fn push(&self, state: &mut State, kind: &str, data: Text, unchecked: Option<Unchecked>) -> Option<u64> {
        if self.is_over() {
            return None;
        }
        let pushed = state.events.push(kind, data, unchecked, self.services.limits.event_bytes);
        pushed.map_err(|OverLimit| self.end_over_limit(state)).ok()
    }

    fn push_result(&self, state: &mut State, outcome: Outcome) -> Option<u64> {
        let started = &state.execution()?.started;
        let is_for_hook = started.has_result_hooks;
        let unchecked = match &outcome {
            _ if is_for_hook => Some(outcome.clone()),
            Outcome::Ok(Output { body, original, .. }) if started.tool.has_output_library() => {
                Some(Outcome::Ok(Output { body: body.clone(), original: original.clone(), ..Output::default() }))
            }
            _ => None,
        };
        let unchecked = unchecked.map(|outcome| Unchecked { outcome, is_partial: true, is_for_hook });
        let seq = self.push(state, "result", outcome_data(&outcome), unchecked)?;
        state.execution()?.latest = Some(Box::new((seq, outcome)));
        Some(seq)
    }

    /// Keeps a partial result as `onToolResult` left it, for a `running` result to show.
    pub fn note_reviewed(&self, seq: u64, outcome: Outcome) {
        if let Some(execution) = self.state.lock().execution() {
            execution.reviewed = Some(Box::new((seq, outcome)));
        }
    }

    /// The last partial result.
    pub fn latest(&self) -> Option<Outcome> {
        self.state.lock().execution()?.latest.as_ref().map(|latest| latest.1.clone())
    }

    /// Forgets the partial results of an attempt that failed. Gives the number of the next event.
    pub fn forget_latest(&self) -> u64 {
        let mut state = self.state.lock();
        if let Some(execution) = state.execution() {
            (execution.latest, execution.reviewed) = (None, None);
        }
        state.events.next_seq()
    }

    /// The tool has read a value that an untrusted session stored, so its result is untrusted.
    pub fn note_untrusted_read(&self) {
        self.read_untrusted.store(true, Ordering::Release);
    }

    pub fn has_read_untrusted(&self) -> bool {
        self.read_untrusted.load(Ordering::Acquire)
    }

    pub fn publish_checked(&self, parsed: Option<Text>) {
        self.change(|state| {
            if state.events.publish_checked(parsed, self.services.limits.event_bytes).is_err() {
                self.end_over_limit(state);
            }
        });
    }

    pub fn publish_unchecked(&self) {
        self.change(|state| state.events.publish_unchecked());
    }

    /// Gives listeners the events that were withheld, and each later one as it comes.
    pub fn release_events(&self) {
        self.change(|state| state.events.is_withheld = false);
    }

    /// A runner in another process has a timer of its own, which may fire first. Its tool may still be at work, so a
    /// timeout at the deadline counts as the engine's.
    pub fn finish(&self, outcome: Outcome) -> Option<u64> {
        self.change(|state| {
            let by_tool = !(matches!(outcome, Outcome::Timeout) && state.is_at_deadline());
            self.end(state, Ending { outcome, by_tool })
        })
    }

    /// Ends the call with its last partial result. `text` replaces what the model would get of it.
    pub fn finish_with_latest(&self, text: Option<String>) -> Option<u64> {
        self.change(|state| {
            let latest = state.execution().and_then(|execution| execution.latest.clone());
            let mut outcome = latest.map_or_else(|| Outcome::Ok(Output::default()), |latest| latest.1);
            if let Outcome::Ok(Output { content, .. }) | Outcome::Error(Failure { content, .. }) = &mut outcome {
                *content = text.or(content.take());
            }
            self.end(state, Ending { outcome, by_tool: true })
        })
    }

    fn end_over_limit(&self, state: &mut State) {
        let error = Error::limit("The tool emitted too much", "limits.eventBytes", self.services.limits.event_bytes);
        self.end(state, Ending { outcome: error.into(), by_tool: false });
    }
}
