//! The ready-made `onToolResult`: it masks what the one list knows as secret, and the patterns and keys that an app adds.

use std::{borrow::Cow, collections::HashSet, ops::Range};

use aho_corasick::{AhoCorasick, MatchKind};
use async_trait::async_trait;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{MASK, assignment::enclosed, changed, replace, rewrite_json, rewrite_value, secrets_in};
use crate::{
    Body, Code, Error, Failure, Opaque, Outcome, Output, Result, Thrown,
    engine::{Review, Shown},
    hints::pattern,
    json::is_valid,
};

/// How many times JSON may be wrapped in a string and still be read as JSON. An MCP server's text is once.
const MAX_WRAPPING: usize = 3;
/// A shorter value may well be in a text by chance.
const SHORTEST_REPEATED: usize = 4;
const SEPARATORS: [char; 3] = ['_', '-', ' '];
/// What else ends the media type of a text file, as in `image/svg+xml` and `application/x-yaml`.
const TEXT_FORMATS: [&str; 9] = ["xml", "yaml", "toml", "csv", "sql", "sh", "javascript", "urlencoded", "rfc822"];

/// A regular expression, as JavaScript writes it.
#[derive(Deserialize)]
pub struct Pattern {
    pub source: String,
    pub flags: String,
}

/// Masks secrets in a tool's outcomes.
pub struct Redactor {
    patterns: Vec<Regex>,
    /// Without letter case or separators.
    keys: HashSet<String>,
    /// Finds the value after `key:` or `key=` in a text.
    assignments: Option<Regex>,
}

impl Redactor {
    pub fn new(patterns: &[Pattern], keys: &[String]) -> Result<Self> {
        let refusal = |field: String| move |why| Error::new(Code::InvalidDefinition, format!("redact: {field}: {why}"));
        let compile = |(at, Pattern { source, flags }): (usize, &Pattern)| {
            pattern::compile(source, flags).map_err(refusal(format!("patterns[{at}]")))
        };
        let names: Vec<_> = keys.iter().map(|key| with_any_separators(key)).collect();
        let assignment = format!(
            r#"(?i)(?-u:\b)(?:{})\\*["']?\s*[:=]\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s,;&}}"']+))"#,
            names.join("|")
        );
        let assignments = (!keys.is_empty()).then(|| Regex::new(&assignment).map_err(|error| error.to_string()));
        Ok(Self {
            patterns: patterns.iter().enumerate().map(compile).collect::<Result<_>>()?,
            keys: keys.iter().map(|key| plain(key)).collect(),
            assignments: assignments.transpose().map_err(refusal("keys".to_owned()))?,
        })
    }

    /// `None` if nothing in it is secret. Otherwise the host's own copy of the value or error is dropped, as it still is.
    pub fn mask(&self, outcome: &Outcome) -> Option<Outcome> {
        let (mut outcome, mut pass) = (outcome.clone(), self.pass());
        match &mut outcome {
            Outcome::Ok(output) => pass.output(output),
            Outcome::Error(failure) => pass.failure(failure),
            _ => {}
        }
        pass.has_masked.then_some(outcome)
    }

    /// A text file, masked. `None` for any other, or if nothing in it is secret.
    pub fn mask_file(&self, media_type: &str, bytes: &[u8]) -> Option<String> {
        self.pass().file(media_type, bytes)
    }

    fn pass(&self) -> Pass<'_> {
        Pass { redactor: self, by_key: HashSet::new(), has_masked: false }
    }
}

#[async_trait]
impl Review for Redactor {
    async fn review(&self, shown: Shown<'_>, _locals: &Opaque) -> Result<Option<Outcome>, Failure> {
        Ok(self.mask(shown.outcome))
    }
}

fn plain(key: &str) -> String {
    key.to_lowercase().replace(SEPARATORS, "")
}

/// A pattern that matches the key wherever [`plain`] would make it the same, but for letter case.
fn with_any_separators(key: &str) -> String {
    let letters: Vec<_> = key.replace(SEPARATORS, "").chars().map(|c| regex::escape(&c.to_string())).collect();
    if letters.is_empty() { regex::escape(key) } else { format!("_*{}", letters.join("[-_ ]?")) }
}

/// The values that `assignments` finds. The search goes on from the end of each.
fn assigned_values(assignments: &Regex, text: &str) -> Vec<Range<usize>> {
    let (mut values, mut at) = (Vec::new(), 0);
    while let Some(found) = assignments.captures_at(text, at) {
        let Some(value) = found.iter().skip(1).flatten().next() else { break };
        // What begins as a bare word may be a list, an object or a string whose quotes are escaped.
        let inside = found.get(3).and_then(|_| enclosed(&text[value.start()..]));
        let inside = inside.map(|inside| value.start() + inside.start..value.start() + inside.end);
        let value = inside.filter(|inside| inside.end >= value.end()).unwrap_or(value.range());
        at = value.end;
        values.push(value);
    }
    values
}

fn is_text(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let format = essence.rsplit(['/', '+', '-']).next().unwrap_or_default();
    essence.starts_with("text/") || essence.contains("json") || TEXT_FORMATS.contains(&format)
}

/// The masking of one outcome.
struct Pass<'a> {
    redactor: &'a Redactor,
    /// The values that were masked for their keys, which a `content` may repeat with no key.
    by_key: HashSet<String>,
    has_masked: bool,
}

impl Pass<'_> {
    fn output(&mut self, Output { body, content, media, original }: &mut Output) {
        let masked = body.json().and_then(|json| changed(self.json(json, 0)));
        if let Some(masked) = masked {
            (*body, self.has_masked) = (Body::Json(masked.into()), true);
        }
        self.content(content);
        for part in media {
            if let Some(masked) = self.file(&part.media_type, &part.bytes) {
                (part.bytes, self.has_masked) = (masked.into(), true);
            }
        }
        *original = Opaque::default();
    }

    fn file(&mut self, media_type: &str, bytes: &[u8]) -> Option<String> {
        changed(self.text(&is_text(media_type).then(|| String::from_utf8_lossy(bytes))?, 0))
    }

    fn failure(&mut self, Failure { thrown, content, original, .. }: &mut Failure) {
        let mut next = Some(thrown);
        while let Some(thrown) = next {
            let Thrown { message, properties, cause, .. } = &mut **thrown;
            self.string(message);
            let mut fields = Value::Object(std::mem::take(properties));
            self.has_masked |= rewrite_value(&mut fields, |json| self.json(json, 0));
            if let Value::Object(fields) = fields {
                *properties = fields;
            }
            next = cause.as_mut();
        }
        self.content(content);
        *original = Opaque::default();
    }

    fn content(&mut self, content: &mut Option<String>) {
        let Some(content) = content else { return };
        self.string(content);
        if self.by_key.is_empty() {
            return;
        }
        let repeats = match AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.by_key) {
            Ok(values) => values.find_iter(content.as_str()).map(|found| found.range()).collect(),
            Err(_) => std::iter::once(0..content.len()).collect(),
        };
        *content = replace(content, repeats, MASK).into_owned();
    }

    fn string(&mut self, text: &mut String) {
        if let Some(masked) = changed(self.text(text, 0)) {
            (*text, self.has_masked) = (masked, true);
        }
    }

    fn json<'t>(&mut self, json: &'t str, wrapping: usize) -> Cow<'t, str> {
        let keys = &self.redactor.keys;
        let is_named = |key: &str| !keys.is_empty() && keys.contains(&plain(key));
        rewrite_json(json, is_named, |scalar, is_secret| {
            if !is_secret {
                return changed(self.text(scalar, wrapping + 1));
            }
            self.by_key.extend((scalar.len() >= SHORTEST_REPEATED).then(|| scalar.to_owned()));
            Some(MASK.to_owned())
        })
    }

    fn text<'t>(&mut self, text: &'t str, wrapping: usize) -> Cow<'t, str> {
        let Redactor { patterns, assignments, .. } = self.redactor;
        let matches = |text: &str| -> Vec<_> {
            patterns.iter().flat_map(|pattern| pattern.find_iter(text)).map(|found| found.range()).collect()
        };
        if wrapping <= MAX_WRAPPING && text.trim_start().starts_with(['{', '[']) && is_valid(text) {
            // A pattern may span a key and its value.
            let masked = self.json(text, wrapping);
            return changed(replace(&masked, matches(&masked), MASK)).map_or(masked, Cow::Owned);
        }
        let assigned = assignments.iter().flat_map(|assignments| assigned_values(assignments, text));
        replace(text, secrets_in(text).into_iter().chain(matches(text)).chain(assigned).collect(), MASK)
    }
}
