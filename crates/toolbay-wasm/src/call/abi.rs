//! The host's side of `brain:tool`.

use serde::de::IgnoredAny;
use serde_json::json;
use toolbay::{Code, Failure, Outcome, Output, Thrown, model::Answer};

use super::{Guest, reporter::Report};
pub(crate) use bindings::ToolPre;
use bindings::brain::tool::{host, types};
pub(super) use bindings::{Invocation, Tool};
pub(super) use types::ToolError;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "tool",
        imports: { "brain:tool/host.finish": async, "brain:tool/host.model": async },
        exports: { default: async },
    });
}

const KIND_BYTES: usize = 128;

impl Guest {
    /// Reads an `outcome-json`.
    fn report(&self, json: Option<String>) -> toolbay::Result<Report> {
        match (json, &self.module) {
            (None, _) => Ok(Report::Nothing { content: None }),
            (Some(json), None) => Outcome::from_envelope_json(json).map(Report::Outcome),
            (Some(json), Some(module)) => module.read(&json, self.reporter.run()?),
        }
    }
}

impl types::Host for Guest {}

impl host::Host for Guest {
    fn emit(&mut self, kind: String, payload_json: String) -> Result<u64, ToolError> {
        if !(1..=KIND_BYTES).contains(&kind.len()) {
            return Err(refusal(Code::InvalidArgument, format!("An event's kind must be 1 to {KIND_BYTES} bytes.")));
        }
        serde_json::from_str::<IgnoredAny>(&payload_json)
            .map_err(|error| refusal(Code::InvalidArgument, format!("The event's payload is not JSON: {error}.")))?;
        recorded(self.reporter.report(|run| run.emit(&kind, payload_json.into())))
    }

    fn emit_result(&mut self, outcome_json: String) -> Result<u64, ToolError> {
        let outcome = self.report(Some(outcome_json))?.outcome().unwrap_or(Outcome::Ok(Output::default()));
        recorded(self.reporter.report(|run| run.emit_result(outcome)))
    }

    fn returned(&mut self, outcome_json: Option<String>) -> Result<u64, ToolError> {
        let outcome = self.report(outcome_json)?.outcome();
        recorded(self.reporter.report(|run| run.returned(outcome)))
    }

    async fn finish(&mut self, outcome_json: Option<String>) -> Result<u64, ToolError> {
        // The caller may look, or exit, as soon as it has the result.
        self.folders.remove().await;
        match self.report(outcome_json) {
            Ok(report) => recorded(self.reporter.finish(report)),
            // Were the call to go on, the placeholder that `run` returns after `finish` would pass for its result.
            Err(error) => {
                self.reporter.finish(Report::Outcome(error.clone().into()));
                Err(error.into())
            }
        }
    }

    async fn model(&mut self, request_json: String) -> Result<String, ToolError> {
        // The same code as where there is no model, which a guest may already do without.
        if !self.may_ask_model {
            let message =
                "This tool has not been granted the model. The app can grant it with wasmEnv({ model: true }).";
            return Err(refusal(Code::Unsupported, message));
        }
        Ok(answer_json(&self.reporter.run()?.model(&request_json).await?))
    }

    fn environments(&mut self, _request_json: String) -> Result<String, ToolError> {
        Err(refusal(Code::Unsupported, "Toolbay doesn't let a tool manage environments."))
    }

    /// The guest can't be told of a mistake here, so a record that is not JSON is kept as a string.
    fn telemetry(&mut self, record_json: String) {
        let is_json = serde_json::from_str::<IgnoredAny>(&record_json).is_ok();
        let record = if is_json { record_json } else { serde_json::Value::String(record_json).to_string() };
        self.reporter.report(|run| run.emit("telemetry", record.into()));
    }
}

/// `text` and `usage` as `ctx.model` gives them, and beside them the fields that a tool built for Brain reads.
fn answer_json(Answer { text, usage, .. }: &Answer) -> String {
    let answer = json!({
        "text": text,
        "usage": {
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "totalTokens": usage.total_tokens,
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
        },
        "message": { "role": "assistant", "content": [{ "type": "text", "text": text }] },
        "stop_reason": "unknown",
    });
    answer.to_string()
}

fn recorded(sequence: Option<u64>) -> Result<u64, ToolError> {
    sequence.ok_or_else(|| refusal(Code::Closed, "The call is over."))
}

fn refusal(code: Code, message: impl Into<String>) -> ToolError {
    ToolError { code: code.to_string(), message: message.into() }
}

impl From<toolbay::Error> for ToolError {
    fn from(error: toolbay::Error) -> Self {
        refusal(error.code, error.message)
    }
}

impl From<ToolError> for toolbay::Error {
    fn from(error: ToolError) -> Self {
        Self::new(error.code.as_str().into(), error.message)
    }
}

impl From<ToolError> for Outcome {
    fn from(error: ToolError) -> Self {
        let mut thrown = Thrown::message(error.message);
        thrown.properties.insert("code".into(), error.code.into());
        Self::Error(Failure::reported(thrown))
    }
}
