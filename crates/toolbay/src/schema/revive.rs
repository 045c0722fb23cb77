//! Finds the strings that JavaScript must turn into a `Date` or a `BigInt` before a schema library validates them.

use serde::Serialize;

use super::{
    Segment,
    analysis::{Analysis, Guesses, Level, Note},
    issue::Place,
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
            Self::Date => Cursor(text).date_time().is_some(),
            Self::BigInt => {
                let digits = text.strip_prefix('-').unwrap_or(text);
                (1..=MAX_DIGITS).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
            }
        }
    }
}

/// The rest of a text that should be an ISO 8601 date, with or without a time.
struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn eat(&mut self, options: &[char]) -> bool {
        self.0.strip_prefix(options).map(|rest| self.0 = rest).is_some()
    }

    fn number(&mut self, width: usize, max: u32) -> Option<u32> {
        let (digits, rest) = self.0.split_at_checked(width)?;
        self.0 = rest;
        digits.chars().try_fold(0, |value, c| Some(value * 10 + c.to_digit(10)?)).filter(|value| *value <= max)
    }

    fn two_digits_after(&mut self, separator: char, max: u32) -> Option<u32> {
        if self.eat(&[separator]) { self.number(2, max) } else { None }
    }

    fn date_time(&mut self) -> Option<()> {
        let year = self.number(4, 9999)?;
        let days = match self.two_digits_after('-', 12)? {
            0 => return None,
            2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        self.two_digits_after('-', days).filter(|day| *day > 0)?;
        if !self.0.is_empty() {
            self.time()?;
        }
        self.0.is_empty().then_some(())
    }

    fn time(&mut self) -> Option<()> {
        self.two_digits_after('T', 23)?;
        self.two_digits_after(':', 59)?;
        if self.eat(&[':']) {
            self.number(2, 59)?;
            if self.eat(&['.']) {
                self.number(1, 9)?;
                self.0 = self.0.trim_start_matches(|c: char| c.is_ascii_digit());
            }
        }
        if !self.eat(&['Z']) {
            self.eat(&['+', '-']).then_some(())?;
            self.number(2, 23)?;
            self.two_digits_after(':', 59)?;
        }
        Some(())
    }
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
