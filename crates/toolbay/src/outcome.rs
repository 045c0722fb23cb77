//! What a tool reports: a value, a failure, or that its outcome is unknown.

use std::{any::Any, borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::IgnoredAny};
use serde_json::{Map, Value, value::RawValue};

use crate::{Code, Error, Result, Text};

/// An object of the host's own that is carried with a call. The core never reads or stores it.
#[derive(Clone, Default)]
pub struct Opaque {
    object: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) bytes: usize,
}

impl Opaque {
    /// Wraps an object.
    pub fn new<T: Any + Send + Sync>(object: Arc<T>) -> Self {
        Self { object: Some(object), bytes: 0 }
    }

    /// Says how much memory the object keeps in use, which counts against what is kept of finished calls.
    #[must_use]
    pub fn weighing(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// The object, if there is one of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.object.as_deref()?.downcast_ref()
    }

    /// An `Arc` of the object, if there is one of this type.
    pub fn shared<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.object.clone()?.downcast().ok()
    }
}

impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.object.is_some() { "Opaque(..)" } else { "Opaque(none)" })
    }
}

/// An image, a sound or a file that a tool gives beside its JSON.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Media {
    /// The media type, such as `image/png`.
    #[serde(rename = "type")]
    pub media_type: String,
    /// The content. Serialised as base64.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub bytes: Bytes,
}

fn to_base64<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    let text = Cow::<str>::deserialize(deserializer)?;
    BASE64_STANDARD.decode(&*text).map(Bytes::from).map_err(serde::de::Error::custom)
}

/// A tool's value, as JSON text.
#[derive(Debug, Clone, Default)]
pub enum Body {
    /// The tool gave no value.
    #[default]
    Absent,
    /// One well-formed JSON value.
    Json(Text),
    /// The host gave up writing it, since it is past `limits.resultBytes`.
    Oversized,
}

impl Body {
    /// The JSON text, where there is one.
    pub fn json(&self) -> Option<&Text> {
        match self {
            Self::Json(json) => Some(json),
            Self::Absent | Self::Oversized => None,
        }
    }
}

/// A successful result.
#[derive(Debug, Clone, Default)]
pub struct Output {
    /// The value.
    pub body: Body,
    /// What the model gets in place of the value.
    pub content: Option<String>,
    /// Images, sounds and files.
    pub media: Vec<Media>,
    /// The value as the host holds it, where JSON would lose something.
    pub original: Opaque,
}

impl Output {
    /// An output of one well-formed JSON value.
    pub fn json(json: impl Into<Text>) -> Self {
        Self { body: Body::Json(json.into()), ..Self::default() }
    }
}

/// What a tool threw, with all that a hint could be drawn from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thrown {
    /// The class of the error, such as `TypeError`.
    pub name: Option<String>,
    /// The original wording.
    pub message: String,
    /// The error's other fields, such as `code`, `status` or `detail`.
    pub properties: Map<String, Value>,
    /// The error that led to this one.
    pub cause: Option<Box<Thrown>>,
}

impl Thrown {
    /// A bare message.
    pub fn message(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    fn from_value(value: Value) -> Self {
        match value {
            Value::String(message) => Self::message(message),
            Value::Object(mut properties) if properties.get("message").is_some_and(Value::is_string) => {
                let message = properties.shift_remove("message");
                Self { properties, ..message.map(Self::from_value).unwrap_or_default() }
            }
            other => Self::message(other.to_string()),
        }
    }
}

/// Why a tool failed.
#[derive(Debug, Clone)]
pub struct Failure {
    /// The code that the result carries. With `internal`, the model learns only that the tool is unavailable.
    pub code: Code,
    /// The error itself. Its `retryable` and `details` properties reach the result.
    pub thrown: Box<Thrown>,
    /// What the model gets in place of a hint.
    pub content: Option<String>,
    /// The error as the host holds it.
    pub original: Opaque,
}

impl Failure {
    /// A failure under the given code.
    pub fn new(code: Code, thrown: Thrown) -> Self {
        Self { code, thrown: Box::new(thrown), content: None, original: Opaque::default() }
    }

    /// A failure that a tool reported on purpose, which keeps the `code` that the tool gave it.
    pub fn reported(thrown: Thrown) -> Self {
        let code = thrown.properties.get("code").and_then(Value::as_str).filter(|code| !code.is_empty());
        Self::new(code.map_or(Code::ToolError, Code::from), thrown)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut thrown = Thrown::message(error.message);
        thrown.properties.extend(error.retryable.map(|retryable| ("retryable".to_owned(), retryable.into())));
        thrown.properties.extend(error.details.map(|details| ("details".to_owned(), *details)));
        Self::new(error.code, thrown)
    }
}

/// How a tool's work ended, or its partial result.
#[derive(Debug, Clone)]
pub enum Outcome {
    /// It worked.
    Ok(Output),
    /// It failed.
    Error(Failure),
    /// It ran out of time.
    Timeout,
    /// It was cancelled.
    Cancelled,
    /// It started, and nobody knows how it ended.
    Unknown(String),
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self::Error(error.into())
    }
}

impl Outcome {
    /// Whether an object with this `status` and these other keys states an outcome. Any other object is data.
    pub fn is_envelope(status: &str, other_keys: &[&str]) -> bool {
        matches!(
            (status, other_keys),
            ("ok", ["value"]) | ("error", ["error"]) | ("timeout" | "cancelled", []) | ("unknown", ["message"])
        )
    }

    /// Reads JSON text from outside the process as a plain value. Text that isn't JSON is `invalid_output`.
    pub fn from_value_json(json: String) -> Result<Self> {
        serde_json::from_str::<IgnoredAny>(&json)
            .map_err(|error| Error::new(Code::InvalidOutput, format!("The tool's result is not JSON: {error}.")))?;
        let trimmed = json.trim_ascii();
        Ok(Self::Ok(if trimmed.len() == json.len() { Output::json(json) } else { Output::json(trimmed) }))
    }

    /// Reads JSON text from outside the process as an envelope, which may carry `content`, or else as a plain value.
    pub fn from_envelope_json(json: String) -> Result<Self> {
        Self::unwrap_envelope(&json).map_or_else(|| Self::from_value_json(json), Ok)
    }

    fn unwrap_envelope(json: &str) -> Option<Self> {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        let status: String = serde_json::from_str(fields.remove("status")?.get()).ok()?;
        let content = match fields.remove("content") {
            Some(content) => serde_json::from_str(content.get()).ok()?,
            None => None,
        };
        let keys: Vec<&str> = fields.keys().map(String::as_str).collect();
        let payload = fields.values().next().map_or("null", |payload| payload.get());
        let thrown = || serde_json::from_str(payload).map_or_else(|_| Thrown::message(payload), Thrown::from_value);
        Self::is_envelope(&status, &keys).then(|| match status.as_str() {
            "ok" => Self::Ok(Output { content, ..Output::json(payload) }),
            "error" => Self::Error(Failure { content, ..Failure::reported(thrown()) }),
            "timeout" => Self::Timeout,
            "cancelled" => Self::Cancelled,
            _ => Self::Unknown(thrown().message),
        })
    }
}
