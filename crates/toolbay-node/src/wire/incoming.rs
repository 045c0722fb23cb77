//! What JavaScript reports of a value or a failure. `js/runtime/bridge/report.ts` writes it.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use napi::bindgen_prelude::Uint8ArraySlice;
use serde::Deserialize;
use toolbay::{Body, Code, Error, Failure, Media, Opaque, Outcome, OutcomeKind, Output, Thrown, schema::Issue};

use super::outgoing::Message;
use crate::{
    executor::{Answer, Inbox},
    from_json,
};

/// A value that JSON can't carry, which JavaScript keeps under this number until nothing here refers to it.
pub struct Kept {
    pub number: u32,
    inbox: Weak<Inbox>,
}

impl Kept {
    pub fn new(number: u32, inbox: &Arc<Inbox>) -> Self {
        Self { number, inbox: Arc::downgrade(inbox) }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Some(inbox) = self.inbox.upgrade() {
            inbox.post(Message::Release(self.number));
        }
    }
}

/// A report's fields other than the value's JSON and media. They are left out for a value that is exactly JSON.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Notes {
    is: Kind,
    content: Option<String>,
    kept: Option<u32>,
    kept_bytes: usize,
    media_types: Vec<String>,
    thrown: Thrown,
    issues: Vec<Issue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    Nothing,
    Issues,
    Withheld,
    #[serde(untagged)]
    Outcome(OutcomeKind),
}

impl Default for Kind {
    fn default() -> Self {
        Self::Outcome(OutcomeKind::Value)
    }
}

pub type MediaBytes<'a> = Option<Vec<Uint8ArraySlice<'a>>>;

pub fn read(inbox: &Arc<Inbox>, json: Option<String>, notes: Option<String>, media: MediaBytes<'_>) -> Answer {
    if json.as_ref().is_some_and(String::is_empty) {
        return Answer::Unchanged;
    }
    let body = json.map_or(Body::Absent, |json| Body::Json(json.into()));
    match notes {
        None => Answer::Outcome(Outcome::Ok(Output { body, ..Output::default() })),
        Some(notes) => read_notes(inbox, body, &notes, media),
    }
}

#[inline(never)]
fn read_notes(inbox: &Arc<Inbox>, body: Body, notes: &str, media: MediaBytes<'_>) -> Answer {
    let Notes { is, content, kept, kept_bytes, media_types, thrown, issues } = match from_json(notes, Code::Internal) {
        Ok(notes) => notes,
        Err(error) => return Answer::Outcome(Error::into(error)),
    };
    let kept = kept.map(|number| Arc::new(Kept::new(number, inbox)));
    let original = kept.map(|kept| Opaque::new(kept).weighing(kept_bytes)).unwrap_or_default();
    match is {
        Kind::Nothing => Answer::Nothing { content },
        Kind::Issues => Answer::Issues(issues),
        Kind::Withheld => Answer::Withheld(Failure { original, ..Failure::new(Code::PolicyError, thrown) }),
        Kind::Outcome(kind) => {
            let part = |(media_type, bytes): (_, &Uint8ArraySlice<'_>)| Media {
                media_type,
                bytes: Bytes::copy_from_slice(bytes),
            };
            let media = media_types.into_iter().zip(media.iter().flatten()).map(part).collect();
            Answer::Outcome(kind.outcome(Output { body, content, media, original }, thrown))
        }
    }
}
