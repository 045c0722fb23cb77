//! Text that goes to the model without anything being stored.

use super::{Policy, READ_RESULT, mark, notice};
use crate::{Body, Id, Output, Text, Trust, json::escaped};

/// However low the cap, this much of a text gets through.
pub(super) const LEAST_ROOM: usize = 64;

/// The model's text for a result that needs no storage, or `None` for one that does.
pub fn present_inline(output: &Output, trust: Trust, policy: &Policy) -> Option<Text> {
    match (&output.body, &output.content) {
        (Body::Json(json), _) if !policy.inlines(json.len(), trust) => None,
        (_, Some(content)) => fits(content, trust, policy).then(|| mark::apply(content, trust).into()),
        (Body::Json(json), None) => Some(match (escaped::inside(json), trust) {
            (None, Trust::Trusted) => json.clone(),
            (None, Trust::Untrusted) => mark::apply(json, trust).into(),
            (Some(string), _) => mark::apply(&escaped::decode(string), trust).into(),
        }),
        (Body::Absent, None) if output.media.is_empty() => Some(notice::NO_VALUE.into()),
        (Body::Absent, None) => Some(notice::ONLY_MEDIA.into()),
        (Body::Oversized, None) => None,
    }
}

/// Any other text for the model: within the cap, and marked if it is untrusted.
///
/// Text that is too long loses its middle: the end of a log or an error tends to matter as much as the start.
pub fn fit(text: &str, trust: Trust, policy: &Policy) -> Text {
    if fits(text, trust, policy) { mark::apply(text, trust).into() } else { cut(text, None, trust, policy) }
}

pub(super) fn fits(text: &str, trust: Trust, policy: &Policy) -> bool {
    text.len() <= room(trust, policy)
}

/// The ends of a text that doesn't fit, with the id of the whole if that is stored and there is room to say so.
pub(super) fn cut(text: &str, stored: Option<Id>, trust: Trust, policy: &Policy) -> Text {
    let room = room(trust, policy);
    let advice = stored.filter(|_| room >= 4 * LEAST_ROOM).map(|id| format!(". Call {READ_RESULT} with id \"{id}\""));
    let gap = format!("\n[… cut: {} bytes in all{} …]\n", text.len(), advice.unwrap_or_default());
    mark::apply(&ends(text, &gap, text, room), trust).into()
}

fn room(trust: Trust, policy: &Policy) -> usize {
    policy.inline_bytes.saturating_sub(mark::overhead(trust)).max(LEAST_ROOM)
}

/// The start of `head`, then `gap`, then the end of `tail`, in `room` bytes.
pub(super) fn ends(head: &str, gap: &str, tail: &str, room: usize) -> String {
    let room = room.saturating_sub(gap.len());
    let head = &head[..head.floor_char_boundary(room - room / 3)];
    let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(room / 3))..];
    [head, gap, tail].concat()
}
