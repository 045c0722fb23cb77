//! A tool's own request to the model.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Failure, Limits, Opaque, Result};

/// Answers the requests that tools make.
#[doc(hidden)]
#[async_trait]
pub trait Model: Send + Sync {
    /// The future is dropped if the tool's call ends first.
    async fn generate(&self, request: &Request, locals: &Opaque) -> Result<Answer, Failure>;
}

/// All that a tool may ask. It can't choose the model, its settings or any tools.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The conversation.
    pub messages: Vec<Message>,
    /// The system prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
}

/// A message, as the AI SDK writes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who says it.
    pub role: Role,
    /// What is said.
    pub content: Content,
}

/// Who says a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it all")]
#[non_exhaustive]
pub enum Role {
    System,
    User,
    Assistant,
}

/// What a message says.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "content must be a string, or a list of text, image and file parts")]
#[allow(missing_docs, reason = "the names say it all")]
#[non_exhaustive]
pub enum Content {
    Text(String),
    Parts(Vec<Part>),
}

/// A part of a message. Bytes are base64 or a `data:` URL.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the names say it all")]
#[non_exhaustive]
pub enum Part {
    Text {
        text: String,
    },
    Image {
        image: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        media_type: Option<String>,
    },
    File {
        data: String,
        media_type: String,
    },
}

/// What the model said.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// Its text.
    pub text: String,
    /// What that cost.
    #[serde(default)]
    pub usage: Usage,
}

/// Tokens, as the provider counted them. Its serialised form is part of the store format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs, reason = "the names say it all")]
#[non_exhaustive]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
}

impl Answer {
    /// What the model said, and what that cost.
    pub fn new(text: impl Into<String>, usage: Usage) -> Self {
        Self { text: text.into(), usage }
    }
}

impl Usage {
    /// So many tokens in and out, and their sum.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, total_tokens: input_tokens.saturating_add(output_tokens) }
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.total_tokens = self.total_tokens.saturating_add(more.total_tokens);
    }
}

impl Request {
    pub(crate) fn read(json: &str, limits: &Limits) -> Result<Self> {
        let refuse = |problem: &str| {
            let example = r#"{ messages: [{ role: "user", content: "…" }], system }"#;
            Error::new(Code::InvalidArgument, format!("A request to the model is {example}: {problem}."))
        };
        if json.len() > limits.argument_bytes {
            let what = "The request to the model is too large";
            return Err(Error::limit(what, "limits.argumentBytes", limits.argument_bytes));
        }
        let request: Self = serde_json::from_str(json).map_err(|error| {
            let problem = error.to_string();
            refuse(problem.rsplit_once(" at line ").map_or(&problem, |(problem, _)| problem))
        })?;
        if request.messages.is_empty() {
            return Err(refuse("it has no messages"));
        }
        // The host would fetch a URL with its own rights, which a sandboxed tool doesn't have.
        if request.messages.iter().any(Message::links_out) {
            return Err(refuse("an image or a file must be given as its bytes, not as a URL"));
        }
        Ok(request)
    }
}

impl Message {
    fn links_out(&self) -> bool {
        let Content::Parts(parts) = &self.content else { return false };
        parts.iter().any(|part| match part {
            Part::Text { .. } => false,
            Part::Image { image: data, .. } | Part::File { data, .. } => {
                data.contains(':') && !data.starts_with("data:")
            }
        })
    }
}
