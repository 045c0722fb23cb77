//! A tool that is written in Rust.

use std::{fmt::Display, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;

use super::{ToolContext, settings::settings};
use crate::{Code, Error, Failure};

/// A tool that runs in this process, with its rights. Only `name` and `execute` are required.
///
/// The other methods are asked once, when the tool is registered.
///
/// ```
/// use serde_json::{Value, json};
/// use toolbay::engine::{Tool, ToolContext, ToolError, async_trait};
///
/// struct Remember;
///
/// #[async_trait]
/// impl Tool for Remember {
///     fn name(&self) -> &str {
///         "remember"
///     }
///
///     async fn execute(&self, ctx: &ToolContext, args: Value) -> Result<Value, ToolError> {
///         let note = args["note"].as_str().ok_or_else(|| ToolError::failed("missing field `note`"))?;
///         ctx.store().put("note", note.as_bytes())?;
///         Ok(json!({ "bytes": note.len() }))
///     }
/// }
/// ```
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// Letters, digits and `_ . : -`, 128 at most.
    fn name(&self) -> &str;

    /// Does the work, on arguments that have been validated and approved. A panic fails the call like an error.
    ///
    /// When the call times out or is cancelled, its caller is answered at once, but this future is not dropped: its
    /// undos wait for it. Use [`ToolContext::cancelled`] to stop early.
    async fn execute(&self, ctx: &ToolContext, args: Value) -> Result<Value, ToolError>;

    /// The JSON Schema of its arguments. With none, it accepts any object.
    fn input_schema(&self) -> Option<Value> {
        None
    }

    /// The JSON Schema of its value, which is checked before anyone sees it.
    fn output_schema(&self) -> Option<Value> {
        None
    }

    settings!();
}

#[async_trait]
impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn name(&self) -> &str {
        T::name(self)
    }

    async fn execute(&self, ctx: &ToolContext, args: Value) -> Result<Value, ToolError> {
        T::execute(self, ctx, args).await
    }

    fn input_schema(&self) -> Option<Value> {
        T::input_schema(self)
    }

    fn output_schema(&self) -> Option<Value> {
        T::output_schema(self)
    }

    settings!(of Tool for T);
}

/// Why a tool failed, and how much of that the model may see. The app always gets the message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ToolError {
    /// The model gets a cleaned hint. Keep a backend's own wording, which the hint rules know.
    #[error("{0}")]
    Failed(String),
    /// The model learns only that the tool is unavailable.
    #[error("{0}")]
    Internal(String),
}

impl ToolError {
    /// A [`ToolError::Failed`], from a message or an error.
    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// A [`ToolError::Internal`], from a message or an error.
    pub fn internal(message: impl Display) -> Self {
        Self::Internal(message.to_string())
    }
}

impl From<serde_json::Error> for ToolError {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}

impl From<std::io::Error> for ToolError {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<String> for ToolError {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

impl From<&str> for ToolError {
    fn from(message: &str) -> Self {
        Self::failed(message)
    }
}

impl From<Error> for ToolError {
    fn from(error: Error) -> Self {
        match error.code {
            Code::Internal | Code::StoreUnavailable | Code::Closed => Self::Internal(error.message),
            _ => Self::Failed(error.message),
        }
    }
}

impl From<ToolError> for Failure {
    fn from(error: ToolError) -> Self {
        match error {
            ToolError::Failed(message) => Error::new(Code::ToolError, message).into(),
            ToolError::Internal(message) => Error::new(Code::Internal, message).into(),
        }
    }
}
