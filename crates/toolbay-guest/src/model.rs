//! A tool's own requests to the runtime's model.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Context, Error, Result, bindings::brain::tool::host};

/// What the model said.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// Its text.
    pub text: String,
    /// What that cost.
    pub usage: Usage,
}

/// Tokens, as the provider counted them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// In the request.
    pub input_tokens: u64,
    /// In the answer.
    pub output_tokens: u64,
    /// In all.
    pub total_tokens: u64,
}

impl<Options> Context<Options> {
    /// Puts `{ "messages": [{ "role", "content" }], "system" }` to the runtime's model.
    /// The error's code is `unsupported` where it has none.
    pub fn model(&self, request: &impl Serialize) -> Result<Answer> {
        let answer = host::model(&serde_json::to_string(request)?).map_err(Error::from_host)?;
        Ok(serde_json::from_str(&answer)?)
    }

    /// As [`Context::model`], with one message from the user.
    pub fn ask(&self, prompt: &str) -> Result<Answer> {
        self.model(&json!({ "messages": [{ "role": "user", "content": prompt }] }))
    }
}
