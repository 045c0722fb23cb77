//! Which images, sounds and files each provider takes, and in what form.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Provider, clip};
use crate::{CallResult, Media};

const MIB: usize = 1024 * 1024;
const PDF: &str = "application/pdf";

/// A result as a provider can take it.
pub(super) struct Delivery {
    /// The result's content, with a note for each part that can't be sent.
    pub text: String,
    /// The other parts, in the provider's form.
    pub parts: Vec<Value>,
}

impl Delivery {
    pub fn new(provider: Provider, result: &CallResult) -> Self {
        Self::with_parts(result, |kind, media, name| {
            takes(provider, kind, media).then(|| part(provider, kind, media, name))
        })
    }

    /// Each part is `{ mediaType, data }`, in base64. With no provider, none is sent.
    pub fn as_files(provider: Option<Provider>, result: &CallResult) -> Self {
        Self::with_parts(result, |kind, media, _| {
            takes(provider?, kind, media)
                .then(|| json!({ "mediaType": kind, "data": BASE64_STANDARD.encode(&media.bytes) }))
        })
    }

    fn with_parts(result: &CallResult, part: impl Fn(&str, &Media, &str) -> Option<Value>) -> Self {
        let (mut text, mut parts) = (result.content.to_string(), Vec::new());
        let mut unsent = Vec::new();
        for (index, media) in result.media.iter().enumerate() {
            let media_type = media_type(media);
            match part(&media_type, media, &format!("{}-{}", result.id, index + 1)) {
                Some(part) => parts.push(part),
                None => unsent.push(format!("{}, {} bytes", clip(&media_type, 64), media.bytes.len())),
            }
        }
        if !unsent.is_empty() {
            const LISTED: usize = 3;
            let more = unsent.len().saturating_sub(LISTED);
            unsent.truncate(LISTED);
            unsent.extend((more > 0).then(|| format!("and {more} more")));
            let gap = if text.is_empty() { "" } else { "\n" };
            text.push_str(&format!("{gap}[Not shown, as this API can't take it: {}.]", unsent.join("; ")));
        }
        Self { text, parts }
    }
}

/// The type without parameters. An image's own signature wins over its label, as a mismatch gets the request refused.
fn media_type(media: &Media) -> String {
    let label = media.media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let label: String = label.chars().filter(|c| c.is_ascii_alphanumeric() || "/+-._".contains(*c)).collect();
    let known = match (&*label, &*media.bytes) {
        ("audio/x-wav" | "audio/wave", _) => "audio/wav",
        ("audio/mp3", _) => "audio/mpeg",
        (other, _) if !other.starts_with("image/") => other,
        (_, [0x89, b'P', b'N', b'G', ..]) => "image/png",
        (_, [b'G', b'I', b'F', b'8', ..]) => "image/gif",
        (_, [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..]) => "image/webp",
        (_, [0xff, 0xd8, 0xff, ..]) | ("image/jpg", _) => "image/jpeg",
        (other, _) => other,
    };
    known.to_owned()
}

fn takes(provider: Provider, media_type: &str, media: &Media) -> bool {
    let is_image = matches!(media_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp");
    let takes_type = match provider {
        Provider::OpenaiChat => is_image || matches!(media_type, PDF | "audio/wav" | "audio/mpeg"),
        Provider::OpenaiResponses | Provider::Anthropic => is_image || media_type == PDF,
        Provider::Gemini => GEMINI_RESPONSE.contains(&media_type) || GEMINI_PROMPT.contains(&media_type),
        Provider::Mcp => true,
    };
    let most_encoded = match provider {
        Provider::Anthropic if is_image => 5 * MIB,
        Provider::Mcp => usize::MAX,
        _ => 20 * MIB,
    };
    takes_type && !media.bytes.is_empty() && media.bytes.len().div_ceil(3) * 4 <= most_encoded
}

/// The provider's form of media that it [`takes`].
fn part(provider: Provider, media_type: &str, media: &Media, name: &str) -> Value {
    let data = BASE64_STANDARD.encode(&media.bytes);
    let url = || format!("data:{media_type};base64,{data}");
    let source = || json!({ "type": "base64", "media_type": media_type, "data": data });
    let audio = |format: &str| json!({ "type": "input_audio", "input_audio": { "data": data, "format": format } });
    let filename = format!("{name}.pdf");
    let family = media_type.split('/').next().unwrap_or_default();
    match (provider, media_type) {
        (Provider::OpenaiChat, "audio/wav") => audio("wav"),
        (Provider::OpenaiChat, "audio/mpeg") => audio("mp3"),
        (Provider::OpenaiChat, PDF) => json!({ "type": "file", "file": { "filename": filename, "file_data": url() } }),
        (Provider::OpenaiChat, _) => json!({ "type": "image_url", "image_url": { "url": url() } }),
        (Provider::OpenaiResponses, PDF) => json!({ "type": "input_file", "filename": filename, "file_data": url() }),
        (Provider::OpenaiResponses, _) => json!({ "type": "input_image", "image_url": url(), "detail": "auto" }),
        (Provider::Anthropic, PDF) => json!({ "type": "document", "source": source() }),
        (Provider::Anthropic, _) => json!({ "type": "image", "source": source() }),
        (Provider::Gemini, _) => json!({ "inlineData": { "mimeType": media_type, "data": data } }),
        (Provider::Mcp, _) if matches!(family, "image" | "audio") => {
            json!({ "type": family, "data": data, "mimeType": media_type })
        }
        (Provider::Mcp, _) => {
            let uri = format!("toolbay://media/{name}");
            json!({ "type": "resource", "resource": { "uri": uri, "mimeType": media_type, "blob": data } })
        }
    }
}

/// What Gemini takes inside a function response.
const GEMINI_RESPONSE: [&str; 4] = ["image/png", "image/jpeg", "image/webp", PDF];

/// What it takes only as a part of its own.
const GEMINI_PROMPT: [&str; 12] = [
    "image/heic",
    "image/heif",
    "audio/wav",
    "audio/mpeg",
    "audio/aac",
    "audio/aiff",
    "audio/flac",
    "audio/ogg",
    "video/mp4",
    "video/mpeg",
    "video/quicktime",
    "video/webm",
];

/// Whether a Gemini part may go inside a function response.
pub(super) fn fits_function_response(part: &Value) -> bool {
    part.pointer("/inlineData/mimeType").and_then(Value::as_str).is_some_and(|kind| GEMINI_RESPONSE.contains(&kind))
}
