//! What is wrong at one place in a value, and how several such issues are listed for a model.

use std::{
    borrow::Cow,
    fmt::{self, Write as _},
};

use serde::{Deserialize, Serialize};

use super::wording::{clip, quote};
use crate::json::Node;

/// How many issues are kept for the app.
pub(crate) const MAX_ISSUES: usize = 50;
/// How many issues the model reads.
pub(crate) const MAX_LINES: usize = 8;
/// How many characters of a key are shown in a path.
const SHOWN_KEY: usize = 40;
/// How many characters of a key are kept in an issue.
const KEPT_KEY: usize = 256;
/// How many characters of a message are shown.
pub(crate) const SHOWN_MESSAGE: usize = 300;
/// How many segments are shown from each end of a long path.
const PATH_END: usize = 8;

/// One step into a value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Segment {
    Key(String),
    Index(usize),
}

/// One thing that is wrong with a value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issue {
    /// Where. Empty for the value as a whole.
    #[serde(default)]
    pub path: Vec<Segment>,
    /// What was expected there, and what was found.
    pub message: String,
}

/// A [`Segment`] that borrows its key, for walks that pass many places and name few.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Place<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Place<'a> {
    /// The item or member at a position in a container.
    pub(crate) fn inside(node: &'a Node<'a>, position: usize) -> Option<(Self, &'a Node<'a>)> {
        match node {
            Node::Array(items) => items.get(position).map(|item| (Self::Index(position), item)),
            Node::Object(members) => members.get(position).map(|(key, value)| (Self::Key(key), value)),
            _ => None,
        }
    }

    /// As [`Place::inside`], to change it.
    pub(crate) fn inside_mut<'t>(node: &'a mut Node<'t>, position: usize) -> Option<(Self, &'a mut Node<'t>)> {
        match node {
            Node::Array(items) => items.get_mut(position).map(|item| (Self::Index(position), item)),
            Node::Object(members) => members.get_mut(position).map(|(key, value)| (Self::Key(key), value)),
            _ => None,
        }
    }

    /// The segment for a message, in which a key of any length takes little room.
    pub(crate) fn to_short_segment(self) -> Segment {
        match self {
            Self::Key(key) => Segment::Key(clip(key, KEPT_KEY).into_owned()),
            Self::Index(index) => Segment::Index(index),
        }
    }
}

impl Segment {
    pub(crate) fn as_place(&self) -> Place<'_> {
        match self {
            Self::Key(key) => Place::Key(key),
            Self::Index(index) => Place::Index(*index),
        }
    }

    /// The segment as JavaScript sees it: `0` and `"0"` name the same place.
    pub(crate) fn as_key(&self) -> Cow<'_, str> {
        match self {
            Self::Key(key) => key.into(),
            Self::Index(index) => index.to_string().into(),
        }
    }
}

impl Issue {
    pub(crate) fn new<'a>(path: impl IntoIterator<Item = Place<'a>>, message: String) -> Self {
        Self { path: path.into_iter().map(Place::to_short_segment).collect(), message }
    }

    pub(crate) fn at_root(message: impl fmt::Display) -> Self {
        Self { path: Vec::new(), message: message.to_string() }
    }
}

/// One line: `rows[0].qty: expected an integer, got "many"`.
impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", write_path(self.path.iter().map(Segment::as_place)))?;
        }
        let flatten = |c: char| if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') { ' ' } else { c };
        clip(&self.message, SHOWN_MESSAGE).chars().try_for_each(|c| f.write_char(flatten(c)))
    }
}

/// A path as JavaScript would write it, of bounded length: `rows[0]["unit price"]`.
pub(crate) fn write_path<'a>(path: impl ExactSizeIterator<Item = Place<'a>>) -> String {
    let hidden = PATH_END..path.len().saturating_sub(PATH_END);
    let is_plain = |key: &str| {
        (1..=SHOWN_KEY).contains(&key.len()) && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$' | '-'))
    };
    let mut out = String::new();
    for (depth, place) in path.enumerate() {
        match place {
            _ if hidden.contains(&depth) => out.push_str(if depth == PATH_END { "…" } else { "" }),
            Place::Key(key) if is_plain(key) => out.extend([if depth == 0 { "" } else { "." }, key]),
            Place::Key(key) => out.extend(["[", &quote(key, SHOWN_KEY), "]"]),
            Place::Index(index) => out.extend(["[", &index.to_string(), "]"]),
        }
    }
    out
}

/// One issue as a line, or several as a short list that counts what it leaves out.
pub fn describe_issues(issues: &[Issue]) -> String {
    // A list of just this length was most likely cut there.
    describe(issues, issues.len(), if issues.len() == MAX_ISSUES { "at least " } else { "" })
}

/// Describes the first `issues` of `total`.
pub(crate) fn describe(issues: &[Issue], total: usize, qualifier: &str) -> String {
    if let ([only], 1) = (issues, total) {
        return only.to_string();
    }
    let mut lines: Vec<String> = issues.iter().take(MAX_LINES).map(|issue| format!("- {issue}")).collect();
    if total > lines.len() {
        lines.push(format!("- and {qualifier}{} more", total - lines.len()));
    }
    lines.join("\n")
}
