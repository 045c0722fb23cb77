//! Masks the credentials that Toolbay was itself given, in whatever a tool reports.

use std::{borrow::Cow, fmt::Write, ops::Range, sync::Arc};

use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{assignment::scheme_length, changed, list::LIST, replace, rewrite_value, scalars};
use crate::{
    Body, Code, Failure, Opaque, Outcome, Output, Text, Thrown,
    json::{self, write_string},
};

const MASK: &str = "[secret]";
const ENCODED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The end of a text at which a cap may have cut a credential in two.
#[derive(Clone, Copy)]
pub enum Cut {
    Neither,
    Start,
    End,
}

/// Known values, in each of the ways that they are commonly written. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Credentials(Arc<[String]>);

impl Credentials {
    /// A shorter value may well be in a result by chance, and masking it would garble that.
    pub const SHORTEST_IN_RESULTS: usize = 12;

    /// Leaves out values, and parts of them, of fewer than `shortest` bytes.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>, shortest: usize) -> Self {
        let parts = values.into_iter().flat_map(|value| parts(value, shortest));
        Self::of(parts.filter(|part| part.len() >= shortest.max(1)).flat_map(spellings).collect())
    }

    fn of(mut spellings: Vec<String>) -> Self {
        spellings.sort_unstable();
        spellings.dedup();
        Self(spellings.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn with(&self, other: &Self) -> Self {
        Self::of([&*self.0, &*other.0].concat())
    }

    fn spans_in(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let fitting = self.0.iter().filter(|value| value.len() <= bytes.len());
        fitting.flat_map(|value| memmem::find_iter(bytes, value).map(|at| at..at + value.len())).collect()
    }

    /// The text, with `[secret]` for each credential, and for the half of one at the end that was cut.
    pub fn mask_text<'a>(&self, text: &'a str, cut: Cut) -> Cow<'a, str> {
        let mut spans = self.spans_in(text.as_bytes());
        spans.extend(self.0.iter().filter_map(|value| {
            let mut halves = (1..value.len()).filter_map(|at| value.split_at_checked(at));
            match cut {
                Cut::Neither => None,
                Cut::Start => halves.find(|(_, tail)| text.starts_with(tail)).map(|(_, tail)| 0..tail.len()),
                Cut::End => {
                    halves.rfind(|(head, _)| text.ends_with(head)).map(|(head, _)| text.len() - head.len()..text.len())
                }
            }
        }));
        replace(text, spans, MASK)
    }

    /// Well-formed JSON, with its keys, strings and numbers masked however they are escaped.
    pub(crate) fn mask_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if !json.contains('\\') && self.spans_in(json.as_bytes()).is_empty() {
            return json.into();
        }
        // A credential that is a JSON document may stand in the text as a value.
        let documents = self.0.iter().filter(|value| value.starts_with(['{', '[']) && json::is_valid(value));
        let whole = documents.flat_map(|value| json.match_indices(value.as_str()));
        let replaced = replace(json, whole.map(|(at, value)| at..at + value.len()).collect(), "\"[secret]\"");
        let mask = |scalar: scalars::Scalar<'_>| changed(self.mask_text(scalar.text, Cut::Neither));
        match changed(replaced).filter(|replaced| json::is_valid(replaced)) {
            Some(replaced) => scalars::rewrite(&replaced, mask).into_owned().into(),
            None => scalars::rewrite(json, mask),
        }
    }

    pub(crate) fn mask_json_text(&self, json: Text) -> Text {
        changed(self.mask_json(&json)).map_or(json, Text::from)
    }

    /// Where anything is masked, the host's own copy of the value or error is dropped, since it still has it.
    pub(crate) fn mask_outcome(&self, outcome: &mut Outcome) {
        let (was_masked, original) = match outcome {
            Outcome::Ok(output) => (self.mask_output(output), &mut output.original),
            Outcome::Error(failure) => (self.mask_failure(failure), &mut failure.original),
            Outcome::Unknown(message) => {
                self.mask_string(message);
                return;
            }
            Outcome::Timeout | Outcome::Cancelled => return,
        };
        if was_masked {
            *original = Opaque::default();
        }
    }

    /// This and the functions below say whether they changed anything.
    pub(crate) fn mask_string(&self, text: &mut String) -> bool {
        changed(self.mask_text(text, Cut::Neither)).map(|masked| *text = masked).is_some()
    }

    fn mask_output(&self, Output { body, content, media, .. }: &mut Output) -> bool {
        let mut was_masked = content.as_mut().is_some_and(|content| self.mask_string(content));
        if let Some(masked) = body.json().and_then(|json| changed(self.mask_json(json))) {
            (*body, was_masked) = (Body::Json(masked.into()), true);
        }
        for part in media {
            let spans = self.spans_in(&part.bytes);
            if !spans.is_empty() {
                // A file keeps its length, which its format may record.
                let mut bytes = part.bytes.to_vec();
                spans.into_iter().for_each(|span| bytes[span].fill(b'*'));
                (part.bytes, was_masked) = (bytes.into(), true);
            }
        }
        was_masked
    }

    fn mask_failure(&self, Failure { code, thrown, content, .. }: &mut Failure) -> bool {
        let mut was_masked = content.as_mut().is_some_and(|content| self.mask_string(content));
        if let Code::Other(code) = code {
            was_masked |= self.mask_string(code);
        }
        let mut next = Some(thrown);
        while let Some(thrown) = next {
            let Thrown { name, message, properties, cause } = &mut **thrown;
            for text in name.iter_mut().chain([message]) {
                was_masked |= self.mask_string(text);
            }
            for value in properties.values_mut() {
                was_masked |= rewrite_value(value, |json| self.mask_json(json));
            }
            next = cause.as_mut();
        }
        was_masked
    }
}

/// What is secret in a value: all of it but a scheme such as `Bearer`; each line, since output comes line by line; and
/// in a JSON document, each field that is named as a secret.
fn parts(value: &str, shortest: usize) -> Vec<String> {
    let value = value.trim();
    let token = Some(value[scheme_length(value)..].trim_start()).filter(|token| token.len() >= shortest);
    let value = token.unwrap_or(value);
    let mut parts: Vec<String> = value.lines().map(str::trim).chain([value]).map(Into::into).collect();
    if value.starts_with('{')
        && json::is_valid(value)
        && let Ok(list) = &*LIST
    {
        let mut is_secret = false;
        scalars::rewrite(value, |scalar| {
            if scalar.is_key {
                is_secret = scalar.text == "key" || list.is_secret_name(scalar.text);
            } else if is_secret {
                parts.push(scalar.text.to_owned());
            }
            None
        });
    }
    parts
}

/// As it is, in a JSON string as the usual encoders write one, and in a URL.
fn spellings(value: String) -> [String; 5] {
    let mut quoted = String::new();
    write_string(&value, &mut quoted);
    let escaped = &quoted[1..quoted.len() - 1];
    let mut ascii = String::new();
    for unit in escaped.encode_utf16() {
        let _ = match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => ascii.write_char(byte.into()),
            None => write!(ascii, "\\u{unit:04x}"),
        };
    }
    let in_url = utf8_percent_encode(&value, ENCODED_IN_URLS).to_string();
    [escaped.to_owned(), ascii.replace('/', "\\/"), ascii, in_url, value]
}
