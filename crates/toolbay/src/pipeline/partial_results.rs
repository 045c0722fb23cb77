//! The events of partial results, for a tool whose output schema is a library's. A library may strip keys, so such an
//! event waits until it has parsed the value, and later events wait behind it.

use serde_json::json;

use super::{execute::Job, result::Subject};
use crate::{
    Code, Emission, Outcome, Output, Text,
    calls::live::{LiveCall, State},
    engine::Engine,
};

/// An event that has its number, and that nobody can see yet.
pub(crate) struct Queued {
    /// For a partial result, it has the data that is shown unless the value passes.
    pub emission: Emission,
    pub unchecked: Option<Output>,
    /// What it has taken of `limits.eventBytes`.
    pub weight: usize,
    /// Whether the tool then went to the background.
    pub precedes_background: bool,
}

/// It gives no issues, as they may quote the value.
pub(crate) fn withheld() -> Text {
    let message = "This partial result is withheld, as it has not passed the output schema.";
    json!({ "status": "error", "error": { "code": Code::InvalidOutput, "message": message } }).to_string().into()
}

impl Engine {
    /// Checks partial results as they come, until the call is over and none is left, or `enough` holds.
    pub(crate) async fn check_partial_results(&self, call: &LiveCall, job: &Job, enough: fn(&State) -> bool) {
        let subject = Subject::of(self, call, Some(&job.tool), true, &job.locals);
        let next = |state: &mut State| {
            if enough(state) {
                return Some(None);
            }
            let output = state.queued.front_mut().and_then(|first| first.unchecked.take());
            (output.is_some() || call.is_over()).then_some(output)
        };
        while let Some(output) = call.until(next).await {
            tokio::select! {
                biased;
                () = call.until(|state| state.queued.is_empty().then_some(())) => {}
                outcome = self.check_output(&subject, output) => match outcome {
                    Outcome::Ok(parsed) => call.publish_checked(Some(event_data(&parsed))),
                    Outcome::Error(_) => call.publish_checked(None),
                    // The library is out of time, and isn't waited for again for each of the rest.
                    _ => call.publish_unchecked(),
                },
            }
        }
    }
}

pub(crate) fn event_data(output: &Output) -> Text {
    output.body.json().cloned().unwrap_or_else(|| "null".into())
}
