//! What happens to a call, in order.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{CallResult, Id, Measurement, Text, hooks::Proposal, store::Record};

/// The four kinds of event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventType {
    /// The call came in, and its arguments have been validated.
    ToolCall,
    /// The call was parked.
    ToolAwaitingApproval,
    /// The tool emitted something.
    ToolEvent,
    /// The call is over.
    ToolResult,
}

/// One thing that a tool emitted. Its serialised form is part of the store format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Emission {
    /// Its place among the call's events.
    pub seq: u64,
    /// The tool's own label, or `result` for a partial result.
    pub kind: String,
    /// JSON text.
    pub data: Text,
}

impl Emission {
    /// What it costs against `limits.eventBytes`. The fixed part bounds a flood of empty events.
    pub fn weight(&self) -> usize {
        64 + self.kind.len() + self.data.len()
    }
}

/// An event of a call. The call itself is number 0, and its result comes last.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// The call came in. If its arguments were refused, `input` is `null`.
    Call(Proposal),
    /// The call was parked.
    AwaitingApproval(Proposal),
    /// The tool emitted something.
    Emitted {
        /// The call.
        id: Id,
        /// The tool.
        name: Text,
        /// The script that made the call.
        parent_id: Option<Id>,
        /// What it emitted.
        emission: Emission,
    },
    /// The call is over.
    Result {
        /// Its place among the call's events.
        seq: u64,
        /// The final result.
        result: Arc<CallResult>,
        /// The call that it answers.
        details: Box<CallDetails>,
    },
}

/// What a list shows of a call that is over, and its result doesn't.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CallDetails {
    /// The call as the model made it.
    pub call: Proposal,
    /// The approver's arguments.
    pub edit: Option<Text>,
    /// When it was made, in Unix milliseconds.
    pub created_at: u64,
    /// See [`Record::duration_ms`].
    pub duration_ms: Option<u64>,
}

impl CallDetails {
    pub(crate) fn of(record: &Record) -> Box<Self> {
        let (call, edit) = (record.call.clone(), record.edit.clone());
        Box::new(Self { call, edit, created_at: record.created_at, duration_ms: record.duration_ms() })
    }
}

impl Event {
    /// Its place among the call's events.
    pub fn seq(&self) -> u64 {
        match self {
            Self::Call(_) => 0,
            Self::AwaitingApproval(_) => 1,
            Self::Emitted { emission, .. } => emission.seq,
            Self::Result { seq, .. } => *seq,
        }
    }

    /// Its kind.
    pub fn event_type(&self) -> EventType {
        match self {
            Self::Call(_) => EventType::ToolCall,
            Self::AwaitingApproval(_) => EventType::ToolAwaitingApproval,
            Self::Emitted { .. } => EventType::ToolEvent,
            Self::Result { .. } => EventType::ToolResult,
        }
    }
}

/// Receives the events and warnings of one engine.
///
/// To keep a call's events in order it is called with that call locked: it must hand them on, not call the engine.
pub trait Observer: Send + Sync {
    /// Whether events of this type are worth building.
    fn wants(&self, event_type: EventType) -> bool;

    /// Takes an event.
    fn observe(&self, event: Event);

    /// Takes a warning for the app's developer.
    fn warn(&self, code: &'static str, message: String);

    /// Whether it keeps metrics.
    fn wants_measurements(&self) -> bool {
        false
    }

    /// Takes a data point.
    fn measure(&self, _measurement: Measurement) {}
}

/// Passes an engine's events and warnings to its observer, if it has one.
pub(crate) struct Listeners {
    observer: Option<Arc<dyn Observer>>,
    warned: Mutex<HashSet<String>>,
}

impl Listeners {
    pub fn new(observer: Option<Arc<dyn Observer>>) -> Self {
        Self { observer, warned: Mutex::default() }
    }

    pub fn wants(&self, event_type: EventType) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.wants(event_type))
    }

    pub fn emit(&self, event_type: EventType, event: impl FnOnce() -> Event) {
        if let Some(observer) = self.observer.as_ref().filter(|observer| observer.wants(event_type)) {
            observer.observe(event());
        }
    }

    pub fn want_measurements(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.wants_measurements())
    }

    pub fn measure(&self, measurement: impl FnOnce() -> Measurement) {
        if let Some(observer) = self.observer.as_ref().filter(|observer| observer.wants_measurements()) {
            observer.measure(measurement());
        }
    }

    pub fn warn(&self, code: &'static str, message: String) {
        if let Some(observer) = &self.observer {
            observer.warn(code, crate::mask::text(&message).into_owned());
        }
    }

    /// As [`Listeners::warn`], unless this message has been given before.
    pub fn warn_once(&self, code: &'static str, message: String) {
        if self.warned.lock().insert(message.clone()) {
            self.warn(code, message);
        }
    }
}
