//! The texts of one error that rules are matched against. They are scrubbed first, so no rule can quote a secret.

use std::borrow::Cow;

use serde_json::Value;

use super::{LONGEST_HINT, http, one_line, scrub};
use crate::Thrown;

/// Of a huge message, only this much of each end is read.
const END_BYTES: usize = 16 * 1024;

pub struct Evidence {
    /// The message, then `detail`, `code`, the class's name and `HTTP 503`, as far as the error has them.
    pub texts: Vec<String>,
    /// The error's own wording, on one line.
    pub line: String,
    /// Whether the message was a Python traceback, of which only the exception is kept.
    pub is_traceback: bool,
}

impl Evidence {
    pub fn of(thrown: &Thrown) -> Self {
        let property = |name| thrown.properties.get(name).and_then(Value::as_str);
        let whole = ends(&thrown.message);
        let traceback = scrub::last_traceback(&whole);
        let message = scrub(traceback.unwrap_or(&whole));
        let name = thrown.name.as_deref().filter(|name| *name != "Error");
        let fields = [property("detail"), property("code"), name].into_iter().flatten().map(|text| scrub(&ends(text)));
        let status = http::status(thrown, &message).map(|status| format!("HTTP {status}"));
        let texts: Vec<String> = [message].into_iter().chain(fields).chain(status).collect();
        let line =
            texts.iter().map(|text| one_line(text, LONGEST_HINT)).find(|line| !line.is_empty()).unwrap_or_default();
        Self { texts, line, is_traceback: traceback.is_some() }
    }
}

/// The cuts fall between words and lines, since half a secret would not be recognised as one.
fn ends(text: &str) -> Cow<'_, str> {
    if text.len() <= 2 * END_BYTES {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(END_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len() - END_BYTES)..];
    let head = match head.rsplit_once('\n').or_else(|| head.rsplit_once(' ')) {
        Some((whole, cut)) if cut.len() < END_BYTES / 2 => whole,
        _ => head,
    };
    format!("{head}\n{}", tail.split_once('\n').map_or("", |(_, lines)| lines)).into()
}
