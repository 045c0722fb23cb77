//! What a module says of a value or a failure. It is a report of `js/runtime/bridge/report.ts`, as one JSON text.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::value::RawValue;
use toolbay::{
    Body, Code, Error, Media, OutcomeKind, Output, Result, Run, Text, Thrown,
    schema::{Issue, describe_issues},
};

use super::ModuleCalls;
use crate::call::reporter::Report;

/// A media type goes into a provider's request and a `data:` URL.
const MAX_MEDIA_TYPE_BYTES: usize = 512;

#[derive(Deserialize)]
struct Written<'a> {
    #[serde(default)]
    notes: Notes,
    /// Holds the value, if there is one. An `Option` would take `null` for none.
    #[serde(borrow)]
    value: Vec<&'a RawValue>,
    /// In base64.
    #[serde(default, borrow)]
    media: Vec<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Notes {
    is: Kind,
    content: Option<String>,
    media_types: Vec<String>,
    thrown: Thrown,
    issues: Vec<Issue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    Nothing,
    /// The library refused the arguments.
    Issues,
    /// The library refused the value.
    OutputIssues,
    #[serde(untagged)]
    Outcome(OutcomeKind),
}

impl Default for Kind {
    fn default() -> Self {
        Self::Outcome(OutcomeKind::Value)
    }
}

impl ModuleCalls {
    /// The module is a stranger's, and can write whatever it likes here.
    pub(in crate::call) fn read(&self, json: &str, run: &Run) -> Result<Report> {
        let Written { notes, value, media } = serde_json::from_str(json).map_err(unreadable)?;
        let Notes { is, content, media_types, thrown, issues } = notes;
        Ok(Report::Outcome(match is {
            Kind::Nothing => return Ok(Report::Nothing { content }),
            Kind::Outcome(kind) => {
                let body = value.first().map_or(Body::Absent, |value| Body::Json(value.get().into()));
                let media = media_types.into_iter().zip(media).map(read_media).collect::<Result<_>>()?;
                kind.outcome(Output { body, media, content, ..Output::default() }, thrown)
            }
            Kind::Issues => {
                let input = self.input.as_ref().ok_or_else(|| unreadable("the tool has no schema library"))?;
                input.refusal(run.input(), issues).into()
            }
            Kind::OutputIssues => {
                let problem = "The tool ran, but its result doesn't fit its output schema";
                Error::new(Code::InvalidOutput, format!("{problem}:\n{}", describe_issues(&issues))).into()
            }
        }))
    }
}

/// What the library made of some arguments, or its issues with them.
pub(super) fn verdict(json: &str) -> Option<Result<Text, Vec<Issue>>> {
    let Written { notes, value, .. } = serde_json::from_str(json).ok()?;
    match notes.is {
        Kind::Outcome(OutcomeKind::Value) => Some(Ok(value.first()?.get().into())),
        Kind::Issues => Some(Err(notes.issues)),
        _ => None,
    }
}

fn read_media((media_type, base64): (String, &str)) -> Result<Media> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.+-/;= ".contains(&byte);
    if media_type.len() > MAX_MEDIA_TYPE_BYTES || !media_type.contains('/') || !media_type.bytes().all(is_plain) {
        return Err(unreadable("it has media with no valid media type"));
    }
    Ok(Media { media_type, bytes: BASE64_STANDARD.decode(base64).map_err(unreadable)?.into() })
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidOutput, format!("The tool's result can't be read: {why}."))
}
