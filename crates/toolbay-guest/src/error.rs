//! How a tool fails.

use std::fmt;

use crate::bindings::ToolError;

/// What a tool's function returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the tool. `?` makes one from any standard error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    code: String,
    message: String,
}

impl Error {
    /// A failure under a code of your own, which the app reads as `result.error.code`.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    /// A failure that the model is told about.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new("tool_error", message)
    }

    /// A failure of which the model learns only that the tool is unavailable.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new("internal", message)
    }

    /// The kind of failure, such as `closed` or `unsupported` from the host.
    pub fn code(&self) -> &str {
        &self.code
    }

    pub(crate) fn from_host(error: ToolError) -> Self {
        Self::new(error.code, error.message)
    }

    pub(crate) fn for_host(self) -> ToolError {
        ToolError { code: self.code, message: self.message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// This conversion is why `Error` can't implement `std::error::Error` itself.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(error.to_string())
    }
}
