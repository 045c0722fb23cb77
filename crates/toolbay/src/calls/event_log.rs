//! What a running call's tool has emitted, in order.
//!
//! An event that a schema library or `onToolResult` has yet to see is queued, and later events queue behind it. The rest
//! are published: readers, listeners and the store may have them.

use std::collections::VecDeque;

use serde_json::json;

use crate::{Code, Emission, Outcome, Output, Text, mask, store::Record};

#[derive(Default)]
pub(crate) struct EventLog {
    published: Vec<Emission>,
    queued: VecDeque<Queued>,
    /// The number of the last event. The call itself is 0.
    last_seq: u64,
    /// What counts towards `limits.eventBytes`.
    bytes: usize,
    /// How many of the published events listeners have been given.
    announced: usize,
    /// While set, listeners are given none.
    pub is_withheld: bool,
    /// Present if the call is in the store.
    recorded: Option<Recorded>,
    /// The number of the last event before the tool went to the background.
    background_after: Option<u64>,
}

struct Recorded {
    was_parked: bool,
    /// How many of the published events the store has.
    saved: usize,
}

struct Queued {
    /// For an unchecked event, it has the data that is shown unless that passes.
    emission: Emission,
    unchecked: Option<Unchecked>,
    /// What it has taken of `limits.eventBytes`.
    bytes: usize,
}

/// What an event holds, until it may be published.
pub(crate) struct Unchecked {
    /// A partial result, or else the event's data as a value.
    pub outcome: Outcome,
    pub is_partial: bool,
    /// Whether `onToolResult` must see it, rather than only a schema library.
    pub is_for_hook: bool,
}

/// The events would pass `limits.eventBytes`.
pub struct OverLimit;

impl EventLog {
    pub fn next_seq(&self) -> u64 {
        self.last_seq + 1
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The published events from this number on.
    pub fn from(&self, seq: u64) -> &[Emission] {
        &self.published[self.published.partition_point(|emission| emission.seq < seq)..]
    }

    /// Adds an event, and gives its number. If it is `unchecked`, it isn't published yet.
    pub fn push(
        &mut self,
        kind: &str,
        data: Text,
        unchecked: Option<Unchecked>,
        limit: usize,
    ) -> Result<u64, OverLimit> {
        let emission = Emission { seq: self.next_seq(), kind: kind.to_owned(), data };
        let bytes = emission.weight();
        self.charge(bytes, limit)?;
        self.last_seq += 1;
        if unchecked.is_none() && self.queued.is_empty() {
            self.published.push(emission);
        } else {
            let emission = match &unchecked {
                Some(Unchecked { is_for_hook: true, .. }) => Emission { data: failed_hook(), ..emission },
                Some(_) => Emission { data: failed_check(), ..emission },
                None => emission,
            };
            self.queued.push_back(Queued { emission, unchecked, bytes });
        }
        Ok(self.last_seq)
    }

    fn charge(&mut self, bytes: usize, limit: usize) -> Result<(), OverLimit> {
        self.bytes = Some(self.bytes.saturating_add(bytes)).filter(|total| *total <= limit).ok_or(OverLimit)?;
        Ok(())
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// The event that is next to be checked, with its number and kind.
    pub fn take_unchecked(&mut self) -> Option<(u64, String, Unchecked)> {
        let Queued { emission, unchecked, .. } = self.queued.front_mut()?;
        unchecked.take().map(|unchecked| (emission.seq, emission.kind.clone(), unchecked))
    }

    /// Publishes the event that was being checked, with its data if it passed, and what waited only for that.
    pub fn publish_checked(&mut self, parsed: Option<Text>, limit: usize) -> Result<(), OverLimit> {
        let mut charged = Ok(());
        if let Some((first, data)) = self.queued.front().zip(parsed) {
            let emission = Emission { data, ..first.emission.clone() };
            charged = self.charge(emission.weight().saturating_sub(first.bytes), limit);
            if charged.is_ok() {
                self.queued[0].emission = emission;
            }
        }
        while let Some(queued) = self.queued.pop_front_if(|queued| queued.unchecked.is_none()) {
            self.published.push(queued.emission);
        }
        charged
    }

    /// Publishes all that is queued, without the data that is unchecked.
    pub fn publish_unchecked(&mut self) {
        self.published.extend(self.queued.drain(..).map(|queued| queued.emission));
    }

    /// The events that listeners are now due.
    pub fn take_unannounced(&mut self) -> &[Emission] {
        let until = if self.is_withheld { self.announced } else { self.published.len() };
        &self.published[std::mem::replace(&mut self.announced, until)..until]
    }

    pub fn note_background(&mut self) -> u64 {
        self.background_after.get_or_insert(self.last_seq);
        self.last_seq
    }

    /// Whether the tool has gone to the background, and all that it emitted before has been published.
    pub fn is_in_background(&self) -> bool {
        self.background_after.is_some_and(|seq| self.queued.front().is_none_or(|first| first.emission.seq > seq))
    }

    /// Continues the events of a call that the store has.
    pub fn note_recorded(&mut self, record: &Record) {
        self.recorded = Some(Recorded { was_parked: record.parked, saved: 0 });
        self.last_seq = record.next_seq.saturating_sub(1);
    }

    pub fn is_recorded(&self) -> bool {
        self.recorded.is_some()
    }

    pub fn was_parked(&self) -> bool {
        self.recorded.as_ref().is_some_and(|recorded| recorded.was_parked)
    }

    /// The published events that the store may not have yet.
    pub fn unsaved(&self) -> &[Emission] {
        self.recorded.as_ref().map_or(&[], |recorded| &self.published[recorded.saved..])
    }

    pub fn note_saved(&mut self, count: usize) {
        self.recorded.iter_mut().for_each(|recorded| recorded.saved += count);
    }
}

fn event_data(output: &Output) -> Text {
    output.body.json().cloned().unwrap_or_else(|| "null".into())
}

/// The data of a partial result's event.
pub fn outcome_data(outcome: &Outcome) -> Text {
    let envelope = match outcome {
        Outcome::Ok(output) => return event_data(output),
        Outcome::Error(failure) => return error_data(&failure.code, &mask::text(&failure.thrown.message)),
        Outcome::Timeout => json!({ "status": "timeout" }),
        Outcome::Cancelled => json!({ "status": "cancelled" }),
        Outcome::Unknown(message) => json!({ "status": "unknown", "message": mask::text(message) }),
    };
    envelope.to_string().into()
}

/// It names no issues, as they may quote the value.
pub(crate) fn failed_check() -> Text {
    error_data(&Code::InvalidOutput, "This partial result is withheld, as it has not passed the output schema.")
}

fn failed_hook() -> Text {
    error_data(&Code::PolicyError, "This event is withheld, as it has not passed onToolResult.")
}

fn error_data(code: &Code, message: &str) -> Text {
    json!({ "status": "error", "error": { "code": code, "message": message } }).to_string().into()
}
