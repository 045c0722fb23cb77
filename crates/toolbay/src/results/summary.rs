//! A short summary of a result: its kind, its size and a sample.

use super::{inline, outline::Outline};
use crate::{
    json::escaped::{self, LONGEST_ESCAPE},
    schema::wording::count,
};

pub struct Summary<'a> {
    /// As in `an array of 5000 items`. It holds none of the result's own text.
    pub shape: String,
    /// The size of the JSON text or, for a string, of the string.
    pub bytes: usize,
    outline: Outline<'a>,
}

impl<'a> Summary<'a> {
    pub fn of(json: &'a str) -> Self {
        let outline = Outline::of(json);
        let mut bytes = json.len();
        let shape = match &outline {
            Outline::Array(parts) => format!("an array of {}", count(parts.count, "item")),
            Outline::Object(parts) => format!("an object with {}", count(parts.count, "key")),
            Outline::Scalar(_) => "a single value".to_owned(),
            Outline::String(text) => {
                let (mut breaks, mut ends_in_break) = (0, false);
                bytes = 0;
                for piece in escaped::pieces(text).map(escaped::decode) {
                    bytes += piece.len();
                    breaks += memchr::memchr_iter(b'\n', piece.as_bytes()).count();
                    ends_in_break = piece.ends_with('\n');
                }
                format!("text of {}", count(breaks + usize::from(!ends_in_break), "line"))
            }
        };
        Self { shape, bytes, outline }
    }

    /// Whether a path can pick a part of it.
    pub fn has_parts(&self) -> bool {
        matches!(self.outline, Outline::Array(_) | Outline::Object(_))
    }

    /// Keys, counts and first rows, or the head and tail of a text, in at most `room` bytes.
    pub fn sample(&self, room: usize) -> Option<String> {
        const GAP: &str = "\n[…]\n";
        match self.outline {
            Outline::String(text) if self.bytes <= room => Some(escaped::decode(text).into_owned()),
            Outline::String(_) if room < 4 * GAP.len() => None,
            Outline::String(text) => {
                let head = escaped::decode(escaped::head(text, room * LONGEST_ESCAPE));
                let tail = escaped::decode(escaped::tail(text, room * LONGEST_ESCAPE));
                Some(inline::ends(&head, GAP, &tail, room))
            }
            _ => self.outline.sample(room),
        }
    }
}
