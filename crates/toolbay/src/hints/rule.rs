//! One rule: a pattern, and templates that its groups fill in.

use regex::{Captures, Regex};
use serde::Deserialize;

use super::{Hint, LONGEST_HINT, evidence::Evidence, one_line, pattern};

/// One long group must not crowd out the rest of the hint.
const LONGEST_GROUP: usize = 120;

/// A rule as an app writes it.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HintRule {
    /// The source of a JavaScript regular expression.
    #[serde(rename = "match")]
    pub pattern: String,
    /// Its flags, such as `i`.
    pub flags: Option<String>,
    /// What the model is told. `$1` and `$name` stand for groups, and `$message` for the error's own wording.
    pub hint: String,
    /// The kind of failure, for the error's `details`.
    pub category: Option<String>,
    /// The field at fault, for the error's `details`. A template, like `hint`.
    pub key: Option<String>,
    /// Whether the same call may work later.
    pub retryable: Option<bool>,
}

impl HintRule {
    /// A rule that gives `hint` for an error that matches `pattern`.
    pub fn new(pattern: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), flags: None, hint: hint.into(), category: None, key: None, retryable: None }
    }
}

pub(super) struct Rule {
    regex: Regex,
    written: HintRule,
    /// The group that may be a database's list of columns.
    columns: Option<usize>,
}

impl Rule {
    pub fn new(written: HintRule) -> Result<Self, String> {
        if written.hint.trim().is_empty() {
            return Err("hint is empty. Write what the model should be told.".to_owned());
        }
        let regex = pattern::compile(&written.pattern, written.flags.as_deref().unwrap_or_default())?;
        Ok(Self { regex, written, columns: None })
    }

    /// For a built-in rule about a constraint, whose key may be several columns, each in the database's own quotes.
    pub fn with_column_lists(self) -> Self {
        let is_constraint =
            matches!(self.written.category.as_deref(), Some("unique_violation" | "foreign_key_violation"));
        let columns = self.regex.capture_names().position(|name| name == Some("key")).filter(|_| is_constraint);
        Self { columns, ..self }
    }

    pub fn apply(&self, error: &Evidence) -> Option<Hint> {
        let groups = self.regex.captures(error.texts.iter().find(|text| self.regex.is_match(text))?)?;
        // The error's own message is cut first, so that the advice after it fits.
        let room = LONGEST_HINT.saturating_sub(self.fill(&self.written.hint, &groups, "").encode_utf16().count());
        let text = self.fill(&self.written.hint, &groups, &one_line(error.line.trim_end_matches('.'), room));
        let key = self.written.key.as_ref().map(|key| self.fill(key, &groups, &error.line));
        Some(Hint {
            text: if text.trim().is_empty() { error.line.clone() } else { text },
            category: self.written.category.clone(),
            key: key.filter(|key| !key.is_empty()),
            retryable: self.written.retryable,
        })
    }

    /// A `$` that names nothing stays as it is, as in "over $500".
    fn fill(&self, template: &str, groups: &Captures, message: &str) -> String {
        let group = |index| {
            let text = one_line(groups.get(index).map_or("", |group| group.as_str()), LONGEST_GROUP);
            if self.columns == Some(index) { text.replace(['"', '`'], "") } else { text }
        };
        let mut filled = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, following) = placeholder(after);
            let index = name.parse().ok().or_else(|| self.regex.capture_names().position(|known| known == Some(name)));
            let (value, following) = match (name, index) {
                (_, Some(index)) if index < groups.len() => (group(index), following),
                ("&", _) => (group(0), following),
                ("message", _) => (message.to_owned(), following),
                ("$", _) => ("$".to_owned(), following),
                _ => ("$".to_owned(), after),
            };
            filled.extend([before, &value]);
            rest = following;
        }
        filled + rest
    }
}

/// Splits what follows a `$` into a name and the rest.
fn placeholder(text: &str) -> (&str, &str) {
    let until = |ends: fn(char) -> bool| text.split_at(text.find(ends).unwrap_or(text.len()));
    match text.as_bytes().first() {
        Some(b'<') => text[1..].split_once('>').unwrap_or(("", text)),
        Some(b'{') => text[1..].split_once('}').unwrap_or(("", text)),
        Some(b'$' | b'&') => text.split_at(1),
        Some(b'0'..=b'9') => until(|c| !c.is_ascii_digit()),
        _ => until(|c| !c.is_ascii_alphanumeric() && c != '_'),
    }
}
