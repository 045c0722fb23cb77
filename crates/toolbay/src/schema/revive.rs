//! Finds the strings that JavaScript must turn into a `Date` or a `BigInt` before a schema library validates them.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

use super::{
    Segment,
    analysis::{Analysis, Guesses, Level, Note},
    issue::Place,
    validator::TextRule,
};
use crate::{Error, Limits, Result, json::Node};

/// Turning digits into a BigInt takes more than linear time.
const MAX_DIGITS: usize = 10_000;
/// Each path repeats the keys above it. Together they may be this many times `limits.argumentBytes`.
const MAX_PATH_FACTOR: usize = 8;

/// What a string stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Date,
    BigInt,
}

/// A string in the arguments that is to become a `Date` or a `BigInt`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Revival {
    pub path: Vec<Segment>,
    pub kind: Kind,
}

impl Kind {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "date" => Some(Self::Date),
            "bigint" => Some(Self::BigInt),
            _ => None,
        }
    }

    /// Whether the text has one meaning. JavaScript would also take `""` for `0n`, February 30 for March 2,
    /// and a time with no offset for the machine's own.
    pub(super) fn accepts(self, text: &str) -> bool {
        match self {
            Self::Date => is_date(text),
            Self::BigInt => {
                let digits = text.strip_prefix('-').unwrap_or(text);
                (1..=MAX_DIGITS).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
            }
        }
    }
}

/// Whether it is an ISO 8601 date, with or without a time. Unlike in RFC 3339, the seconds are optional.
fn is_date(text: &str) -> bool {
    const CLOCK: &str = "(?:[01][0-9]|2[0-3]):[0-5][0-9]";
    static DAY: LazyLock<TextRule> = LazyLock::new(|| TextRule::new("format", "date"));
    static TIME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r"^T{CLOCK}(?::[0-5][0-9](?:\.[0-9]+)?)?(?:Z|[+-]{CLOCK})$")).ok());
    let is_time = |time: &str| time.is_empty() || TIME.as_ref().is_some_and(|pattern| pattern.is_match(time));
    text.split_at_checked("2030-01-31".len()).is_some_and(|(day, time)| DAY.allows(day) && is_time(time))
}

/// The revivals that an analysis found.
pub(crate) fn revivals(node: &Node<'_>, analysis: &Analysis<'_>, limits: &Limits) -> Result<Vec<Revival>> {
    let bytes_left = limits.argument_bytes.saturating_mul(MAX_PATH_FACTOR);
    let mut search = Search { path: Vec::new(), found: Vec::new(), bytes_left };
    search.visit(node, &Level::new([analysis], Guesses::Follow)).map(|()| search.found).ok_or_else(|| {
        let what = "The paths to the arguments' dates and big integers are too long";
        Error::limit(what, "limits.argumentBytes", limits.argument_bytes)
    })
}

struct Search<'n> {
    path: Vec<Place<'n>>,
    found: Vec<Revival>,
    bytes_left: usize,
}

impl<'n> Search<'n> {
    /// `None` once the paths are too long in all.
    fn visit(&mut self, node: &'n Node<'n>, level: &Level<'_, '_>) -> Option<()> {
        if let Some(Note::Revive(kind)) = level.notes.iter().find(|note| matches!(note, Note::Revive(_))) {
            let mut path = Vec::with_capacity(self.path.len());
            for place in &self.path {
                let (segment, bytes) = match *place {
                    Place::Key(key) => (Segment::Key(key.to_owned()), key.len() + 3),
                    Place::Index(index) => (Segment::Index(index), 3),
                };
                self.bytes_left = self.bytes_left.checked_sub(bytes)?;
                path.push(segment);
            }
            self.found.push(Revival { path, kind: *kind });
        }
        for (position, inner) in level.children(Guesses::Follow) {
            let Some((place, child)) = Place::inside(node, position) else { continue };
            self.path.push(place);
            self.visit(child, &inner)?;
            self.path.pop();
        }
        Some(())
    }
}
