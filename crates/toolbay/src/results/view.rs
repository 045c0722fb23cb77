//! Where the text that `read_result` pages through lies in a stored result.
//!
//! Finding that takes a pass over the result. It is remembered, so that each page after the first costs only its own size.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{off_thread, path};
use crate::{
    Access, Code, Error, Id, Identity, Result, Trust,
    artifacts::{self, Artifact},
    capped_map::CappedMap,
    json::{self, escaped},
};

const VIEWS_KEPT: usize = 128;
const LONGEST_CHARACTER: usize = 4;

pub enum View {
    /// JSON text, which is given as it is stored.
    Json(Range<usize>),
    /// A string, which is given decoded. Decoding can start at any of these stops, the last of which is its end.
    String(Vec<Stop>),
}

#[derive(Clone, Copy, Default)]
pub struct Stop {
    stored: usize,
    decoded: usize,
}

impl View {
    async fn find(artifact: &dyn Artifact, path: &str) -> Result<Self> {
        let (bytes, trust) = (artifact.metadata().bytes as usize, artifact.metadata().trust);
        if path.is_empty() && matches!(read(artifact, 0..bytes.min(1)).await?.first(), Some(b'[' | b'{')) {
            return Ok(Self::Json(0..bytes));
        }
        let (json, path) = (read(artifact, 0..bytes).await?, path.to_owned());
        off_thread(bytes, move || Self::within(intact(&json).ok_or_else(damaged)?, &path, trust))
            .await
            .ok_or_else(damaged)?
    }

    fn within(json: &str, path: &str, trust: Trust) -> Result<Self> {
        let span = path::locate(json, path, trust)?;
        let Some(string) = json.get(span.clone()).and_then(escaped::inside) else { return Ok(Self::Json(span)) };
        let mut stop = Stop { stored: span.start + 1, decoded: 0 };
        let mut stops = vec![stop];
        for piece in escaped::pieces(string) {
            stop = Stop { stored: stop.stored + piece.len(), decoded: stop.decoded + escaped::decode(piece).len() };
            stops.push(stop);
        }
        Ok(Self::String(stops))
    }

    /// The size of the text.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Json(span) => span.len(),
            Self::String(stops) => stops.last().map_or(0, |end| end.decoded),
        }
    }

    /// At most `room` bytes of whole characters, from the one that `offset` lies in, and where that one starts.
    pub async fn read(&self, artifact: &dyn Artifact, offset: usize, room: usize) -> Result<(usize, String)> {
        let end = offset.saturating_add(room).min(self.bytes());
        let (base, text) = match self {
            Self::Json(span) => {
                let from = offset.saturating_sub(LONGEST_CHARACTER);
                let bytes = read(artifact, span.start + from..span.start + end).await?;
                let partial = bytes.iter().take_while(|&&byte| byte & 0xC0 == 0x80).count();
                let text = match str::from_utf8(&bytes[partial..]) {
                    Ok(text) => text,
                    Err(cut) if cut.error_len().is_none() => utf8(&bytes[partial..partial + cut.valid_up_to()])?,
                    Err(_) => return Err(damaged()),
                };
                (from + partial, text.to_owned())
            }
            Self::String(stops) => {
                let from = stops.iter().rfind(|stop| stop.decoded <= offset).copied().unwrap_or_default();
                let to = stops.iter().find(|stop| stop.decoded >= end).copied().unwrap_or_default();
                let bytes = read(artifact, from.stored..to.stored).await?;
                (from.decoded, escaped::decode(utf8(&bytes)?).into_owned())
            }
        };
        let start = text.floor_char_boundary(offset.checked_sub(base).ok_or_else(damaged)?);
        let page = &text[start..text.floor_char_boundary(start.saturating_add(room))];
        if page.is_empty() && offset < end {
            return Err(damaged());
        }
        Ok((base + start, page.to_owned()))
    }
}

/// A part of a stored result. A failure is worded for the model, which has no use for paths and endpoints.
async fn read(artifact: &dyn Artifact, range: Range<usize>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let bytes = artifact.read(range.start as u64..range.end as u64).await.map_err(for_model)?;
    // No JSON text has a zero byte, and a block that a disk has lost is full of them.
    if memchr::memchr(0, &bytes).is_some() { Err(damaged()) } else { Ok(bytes) }
}

/// A failure of the storage in words for the model, with the cause in its details.
pub fn for_model(cause: Error) -> Error {
    let error = if artifacts::is_lost(&cause) {
        damaged()
    } else {
        Error::new(Code::StoreUnavailable, "Stored results can't be read at the moment. Try again later.")
            .with_retryable(true)
    };
    error.with_details(serde_json::json!({ "cause": cause.message }))
}

/// The whole of a stored result as text, if it is still JSON.
pub fn intact(json: &[u8]) -> Option<&str> {
    str::from_utf8(json).ok().filter(|text| json::is_valid(text))
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| damaged())
}

fn damaged() -> Error {
    artifacts::lost("it is damaged, and can never be read")
}

/// A result's id and revision, and a path in it.
type Key = (Id, u32, String);

/// The views that were used last, each with its result's owner.
pub struct Views(Mutex<CappedMap<Key, (Identity, Arc<View>)>>);

impl Views {
    pub fn new() -> Self {
        Self(Mutex::new(CappedMap::new(VIEWS_KEPT, 0)))
    }

    pub async fn get(&self, id: Id, artifact: &dyn Artifact, path: &str) -> Result<Arc<View>> {
        let metadata = artifact.metadata();
        let key = (id, metadata.revision, path.to_owned());
        let known = self.0.lock().get(&key).filter(|(owner, _)| *owner == metadata.owner).map(|(_, view)| view.clone());
        let view = match known {
            Some(view) => view,
            None => Arc::new(View::find(artifact, path).await?),
        };
        self.0.lock().insert(key, (metadata.owner.clone(), view.clone()), 0, drop);
        Ok(view)
    }

    /// Drops the views of the results whose owner the access reaches.
    pub fn forget(&self, access: &Access) {
        self.0.lock().retain(|(owner, _)| !access.reaches(owner));
    }
}
