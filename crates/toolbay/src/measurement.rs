//! What an engine measures, for a host that keeps metrics. Every label comes from a bounded set.

use std::time::Duration;

use serde::Serialize;

use crate::{CallResult, Code, Status, Text, store::Record};

/// One data point.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "of", rename_all = "camelCase")]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Measurement {
    /// A call has ended. It has no `tool` if the model made the name up, and no `seconds` if it ended while it waited.
    Call { tool: Option<Text>, status: Status, code: Option<Code>, seconds: Option<f64> },
    /// A call has been decided, this long after it was recorded.
    Decision { tool: Text, approved: bool, seconds: f64 },
}

impl Measurement {
    pub(crate) fn of_call(result: &CallResult, is_known_tool: bool, took: Option<Duration>) -> Self {
        // A tool may choose any code.
        let bounded = |code: &Code| if matches!(code, Code::Other(_)) { Code::ToolError } else { code.clone() };
        Self::Call {
            tool: is_known_tool.then(|| result.name.clone()),
            status: result.status,
            code: result.error.as_ref().map(|error| bounded(&error.code)),
            seconds: took.as_ref().map(Duration::as_secs_f64),
        }
    }

    /// `record` is as its decision left it.
    pub(crate) fn of_decision(record: &Record) -> Self {
        let waited = Duration::from_millis(record.updated_at.saturating_sub(record.created_at));
        let approved = record.decision.as_ref().is_some_and(|decision| decision.approved);
        Self::Decision { tool: record.call.name.clone(), approved, seconds: waited.as_secs_f64() }
    }
}
