//! Stands in on the host for a schema library that is in the guest. The host checks by the schema that it exported.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio::task::JoinSet;
use toolbay::{
    Code, Error, Failure, InputValidator, Limits, Opaque, Output, OutputValidator, Result, Text,
    arguments::{self, Candidate, Revival, Rules, Step},
    schema::{Issue, Schema, Validator},
};

use super::{Bound, report};
use crate::call::{abi::Invocation, ungranted};

/// A library has its own idea of each format, and checks them itself.
const CORE: Validator = Validator::Core { formats: false };

fn compile(side: &str, schema: &Value, validator: Validator) -> Result<Schema> {
    Schema::new(schema.clone(), validator).map_err(|error| Error::new(error.code, format!("{side}: {}", error.message)))
}

/// The exported schema of a tool's arguments.
pub(super) struct ExportedInput {
    checked: Schema,
    /// As the pipeline reads a library's schema, which is how dates are found and the library's issues worded.
    of_library: Schema,
    has_revivals: bool,
    limits: Limits,
}

impl ExportedInput {
    pub(super) fn new(schema: &Value, limits: &Limits) -> Result<Self> {
        let of_library = compile("input", schema, Validator::Library)?;
        // Revivals are marked by one of the keywords that compiling strips.
        let has_revivals = **of_library.document() != *schema;
        Ok(Self { checked: compile("input", schema, CORE)?, of_library, has_revivals, limits: *limits })
    }

    fn rules(&self) -> Rules<'_> {
        Rules { repair: false, tool: "", limits: &self.limits, decoder: None }
    }

    fn candidate(&self, input: &Text) -> Option<Candidate> {
        match arguments::prepare(&self.of_library, input, &self.rules()) {
            Step::Validate(candidate) => Some(candidate),
            Step::Accepted(_) | Step::Refused(_) => None,
        }
    }

    pub(super) fn revivals(&self, input: &Text) -> Vec<Revival> {
        let candidate = self.has_revivals.then(|| self.candidate(input)).flatten();
        candidate.map(|candidate| candidate.revivals().to_vec()).unwrap_or_default()
    }

    /// The error for arguments that the library refused, in the words that it would have on the host.
    pub(super) fn refusal(&self, input: &Text, issues: Vec<Issue>) -> Error {
        match self.candidate(input).map(|candidate| candidate.rejected(&self.of_library, issues, &self.rules())) {
            Some(Step::Refused(error)) => error,
            _ => Error::new(Code::InvalidInput, "Invalid arguments: the tool's schema refused them."),
        }
    }
}

/// Checks arguments before a call starts. The library itself has the last word once it has.
pub(super) struct InputLibrary(pub(super) Arc<Bound>);

#[async_trait]
impl InputValidator for InputLibrary {
    async fn validate(
        &self,
        candidate: &Candidate,
        with_output: bool,
        locals: &Opaque,
    ) -> Result<Result<Option<Text>, Vec<Issue>>, Failure> {
        let calls = &self.0.calls;
        let issues = calls.input.as_ref().map(|input| input.checked.check(candidate.json())).unwrap_or_default();
        if !issues.is_empty() {
            return Ok(Err(issues));
        }
        if !(with_output && calls.export.has_defaults) {
            return Ok(Ok(None));
        }

        // Someone is to be shown the call with its defaults, which only the library knows.
        let tool = Arc::clone(&self.0.loaded(locals).await?.0);
        let invocation = Invocation {
            input_json: candidate.json().to_string(),
            configuration_json: calls.configuration(candidate.revivals(), None),
            deadline_at_ms: 0,
        };
        // It has a task of its own, off the JavaScript thread, which is stopped if the call is.
        let mut task = JoinSet::new();
        task.spawn(async move { ungranted::run(tool.linked().await?, &invocation, tool.memory).await });
        let report = task.join_next().await.and_then(|joined| joined.ok()?.ok()?.ok());
        // Nothing is granted before a call starts, so a refusal may only be for want of a file or the network.
        let could_pass_later = self.0.sandbox.mounts.is_some() || self.0.sandbox.reach.has_network;
        Ok(match report.as_deref().and_then(report::verdict) {
            Some(Ok(parsed)) => Ok(Some(parsed)),
            Some(Err(issues)) if !could_pass_later => Err(issues),
            _ => Ok(None),
        })
    }
}

/// Checks a value that the library has parsed.
pub(super) struct ExportedOutput(Schema);

impl ExportedOutput {
    pub(super) fn new(schema: &Value) -> Result<Self> {
        compile("output", schema, CORE).map(Self)
    }
}

#[async_trait]
impl OutputValidator for ExportedOutput {
    /// JSON Schema can't say whether there must be a value, so that is left to the library.
    async fn validate(&self, output: Output, _: &Opaque) -> Result<Result<Output, Vec<Issue>>, Failure> {
        let issues = output.body.json().map(|json| self.0.check(json)).unwrap_or_default();
        Ok(if issues.is_empty() { Ok(output) } else { Err(issues) })
    }
}
