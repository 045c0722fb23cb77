//! A result's images, sounds and files in each provider's form, without those that would get a request refused.

mod inspect;
mod limits;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

pub use self::limits::MediaBudget;
use self::{
    inspect::{File, PDF},
    limits::Refusal,
};
use super::{Provider, clip};
use crate::{CallResult, Media};

/// How many of the parts that a result loses are described.
const LISTED: usize = 3;

/// A result as a provider can take it.
pub(super) struct Delivery {
    /// The result's content, with a note for each part that can't be sent.
    pub text: String,
    /// The other parts, in the provider's form.
    pub parts: Vec<Value>,
}

impl Delivery {
    /// The results of one request share a `budget`.
    pub fn new(provider: Provider, result: &CallResult, budget: &mut MediaBudget) -> Self {
        Self::with_parts(result, Some(budget), |kind, media, name| part(provider, kind, media, name))
    }

    /// Each part is `{ mediaType, data }`, in base64. With no budget, none is sent.
    pub fn as_files(result: &CallResult, budget: Option<&mut MediaBudget>) -> Self {
        Self::with_parts(
            result,
            budget,
            |kind, media, _| json!({ "mediaType": kind, "data": BASE64_STANDARD.encode(&media.bytes) }),
        )
    }

    fn with_parts(
        result: &CallResult,
        mut budget: Option<&mut MediaBudget>,
        part: impl Fn(&str, &Media, &str) -> Value,
    ) -> Self {
        let (mut text, mut parts, mut unsent) = (result.content.to_string(), Vec::new(), Vec::new());
        for (index, media) in result.media.iter().enumerate() {
            let file = File::inspect(&media.media_type, &media.bytes);
            match budget.as_mut().map_or(Err(Refusal::Type), |budget| budget.admit(&file)) {
                Ok(()) => parts.push(part(&file.media_type, media, &format!("{}-{}", result.id, index + 1))),
                Err(refusal) => unsent.push(describe(&file, refusal)),
            }
        }
        if !unsent.is_empty() {
            let more = unsent.len().saturating_sub(LISTED);
            unsent.truncate(LISTED);
            unsent.extend((more > 0).then(|| format!("and {more} more")));
            text.extend([if text.is_empty() { "" } else { "\n" }, &not_shown(&unsent.join("; "))]);
        }
        Self { text, parts }
    }
}

/// For a caller that has a whole conversation, whose media is in base64.
impl MediaBudget {
    /// Counts a part that is sent in any case. One that is given by a link has no data.
    pub fn reserve(&mut self, media_type: &str, base64: &str) {
        self.add(&File::inspect(media_type, &BASE64_STANDARD.decode(base64).unwrap_or_default()));
    }

    /// The line that must take a part's place, if any. Offer the newest first: once the request is full, none is read.
    pub fn stand_in(&mut self, media_type: &str, base64: impl FnOnce() -> String) -> Option<String> {
        if self.is_full() {
            return Some(not_shown(&format!("{} ({})", clip(media_type, 64), Refusal::NoRoom)));
        }
        let file = File::inspect(media_type, &BASE64_STANDARD.decode(base64()).unwrap_or_default());
        self.admit(&file).err().map(|refusal| not_shown(&describe(&file, refusal)))
    }
}

fn describe(file: &File, refusal: Refusal) -> String {
    let reason = if refusal == Refusal::Type { String::new() } else { format!(" ({refusal})") };
    format!("{}, {} bytes{reason}", clip(&file.media_type, 64), file.bytes)
}

fn not_shown(parts: &str) -> String {
    format!("[Not shown, as this API can't take it: {parts}.]")
}

/// The provider's form of media that it takes.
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
