//! The one error type. It crosses every boundary as data: a code for programs, a message for people.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A result whose error is Toolbay's own.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to branch on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// No tool has that name.
    UnknownTool,
    /// The arguments don't fit the tool's input schema.
    InvalidInput,
    /// The tool's value doesn't fit its output schema.
    InvalidOutput,
    /// The tool failed, and the model may be told why.
    ToolError,
    /// Something failed that the model is not told about.
    Internal,
    /// A hook or an approval predicate threw, or gave an answer that means nothing.
    PolicyError,
    /// A stated limit was passed. The message names it.
    LimitExceeded,
    /// The call store or the artifact storage can't be used.
    StoreUnavailable,
    /// The record is not in a state that allows this.
    Conflict,
    /// A wasm guest trapped.
    Trap,
    /// The place where the tool runs can't run it.
    EnvironmentError,
    /// The model failed a tool's request.
    ModelError,
    /// A hook or an approver refused the call, or nobody decided in time.
    Denied,
    /// The call would have passed a quota.
    QuotaExceeded,
    /// The deadline passed.
    Timeout,
    /// The call was cancelled.
    Cancelled,
    /// The call started and its outcome was lost.
    Unknown,
    /// The runtime requires a tenant and the call named none.
    TenantRequired,
    /// No such id, or it belongs to another tenant.
    NotFound,
    /// The call has been approved or denied before.
    AlreadyDecided,
    /// A tool, an environment or a runtime option is badly defined.
    InvalidDefinition,
    /// The app passed a method something that it can't use.
    InvalidArgument,
    /// The runtime has been closed.
    Closed,
    /// The feature isn't available here.
    Unsupported,
    /// A code that a tool chose.
    #[serde(untagged)]
    Other(String),
}

impl From<&str> for Code {
    fn from(code: &str) -> Self {
        Self::deserialize(Value::from(code)).unwrap_or_else(|_| Self::Other(code.to_owned()))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(code) => f.write_str(code),
            known => known.serialize(f),
        }
    }
}

/// A failure, in its original wording.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure.
    pub code: Code,
    /// The cause and, where there is one, what to do next.
    pub message: String,
    /// Whether the same call may work later. Absent where that isn't known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retryable: Option<bool>,
    /// Structured facts, whose shape depends on the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
}

impl Error {
    /// An error with no details.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retryable: None, details: None }
    }

    /// For a failure that only a bug or a panic can cause.
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Code::Internal, cause.to_string())
    }

    /// A refusal that names the limit, as users spell it: `limits.depth`.
    pub fn limit(what: impl fmt::Display, name: &str, limit: impl fmt::Display) -> Self {
        Self::new(Code::LimitExceeded, format!("{what}: over {name} ({limit})."))
            .with_details(serde_json::json!({ "limit": name }))
    }

    /// Adds structured facts.
    #[must_use]
    pub fn with_details(mut self, details: Value) -> Self {
        self.details = Some(Box::new(details));
        self
    }

    /// Says whether the same call may work later.
    #[must_use]
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.retryable = Some(retryable);
        self
    }
}
