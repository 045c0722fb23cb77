//! What the model is told in place of a result.

use serde_json::json;

use super::{READ_RESULT, mark, summary::Summary};
use crate::{Error, Id, Trust};

pub const NO_VALUE: &str = "The tool succeeded and returned no value.";
pub const ONLY_MEDIA: &str = "The tool succeeded and returned only media.";

/// A summary is there to help the model choose what to read, so it stays well under the usual cap.
const LONGEST: usize = 4096;

/// The room that the shortest notice of a stored result needs.
pub const LEAST_NOTICE_BYTES: usize = 56;

/// What became of the whole result.
pub enum Disposition {
    Stored(Id),
    /// Stored and given URLs, of which the first that fits is shown.
    Spilled(Id, Vec<String>),
    /// Over `limits.resultBytes`, which is given.
    OverLimit(usize),
    StorageFailed(Error),
}

impl Disposition {
    pub fn storage_error(&self) -> Option<Error> {
        match self {
            Self::StorageFailed(error) => Some(error.clone()),
            _ => None,
        }
    }
}

/// The notice for a result. It passes `budget` only where even [`shortest`] does.
pub fn write(json: &str, disposition: &Disposition, trust: Trust, budget: usize) -> String {
    let summary = Summary::of(json);
    let lead = format!("The result is {}, {} bytes. {}", summary.shape, summary.bytes, advice(disposition, &summary));
    let label = if summary.has_parts() { "\nSample:\n" } else { "\nStart and end:\n" };

    // Escaping for the JSON form makes a sample grow by an amount that is only known afterwards.
    let mut room = budget.min(LONGEST).saturating_sub(lead.len() + label.len() + mark::overhead(trust));
    while let Some(sample) = summary.sample(room).filter(|sample| !sample.is_empty()) {
        if let Some(notice) = frame(&[&lead, label, &mark::apply(&sample, trust)].concat(), disposition, budget) {
            return notice;
        }
        room = sample.len() * 3 / 4;
    }
    frame(&lead, disposition, budget).unwrap_or_else(|| shortest(summary.bytes, disposition, budget))
}

fn advice(disposition: &Disposition, summary: &Summary) -> String {
    let path = if summary.has_parts() { ", and a path to pick one part" } else { "" };
    match disposition {
        Disposition::Stored(id) => format!("To read it, call {READ_RESULT} with id \"{id}\"{path}."),
        Disposition::Spilled(..) => format!("To read it, call {READ_RESULT} with this id{path}."),
        Disposition::OverLimit(limit) => over_limit(*limit),
        Disposition::StorageFailed(_) => {
            "The tool succeeded, but storage failed: the result could not be stored, so the rest can't be read.".into()
        }
    }
}

/// The notice for a result that was too large to serialise.
pub fn over_limit(limit: usize) -> String {
    format!("The tool succeeded, but its result was not stored: it is over limits.resultBytes ({limit}).")
}

/// The notice with no sample.
pub fn shortest(bytes: usize, disposition: &Disposition, budget: usize) -> String {
    match disposition {
        Disposition::Stored(id) => pointer(bytes, *id, budget),
        Disposition::Spilled(id, urls) => {
            let text = format!("{bytes} bytes: call {READ_RESULT}.");
            let mut references = urls.iter().map(|url| reference(url, &text, *id));
            references.find(|notice| notice.len() <= budget).unwrap_or_else(|| pointer(bytes, *id, budget))
        }
        Disposition::OverLimit(_) => format!("Succeeded. Result of {bytes} bytes not stored: over limits.resultBytes."),
        Disposition::StorageFailed(_) => format!("Succeeded. Result of {bytes} bytes could not be stored."),
    }
}

/// Only where to read the result.
fn pointer(bytes: usize, id: Id, budget: usize) -> String {
    let sized = format!("Result of {bytes} bytes: call {READ_RESULT} with id \"{id}\".");
    if sized.len() <= budget { sized } else { format!("Use {READ_RESULT} id \"{id}\"") }
}

/// The text, as a JSON reference if the result has a URL. `None` if it is over the budget.
fn frame(text: &str, disposition: &Disposition, budget: usize) -> Option<String> {
    let notice = match disposition {
        Disposition::Spilled(id, urls) => reference(urls.iter().find(|url| url.len() <= budget / 2)?, text, *id),
        _ => text.to_owned(),
    };
    (notice.len() <= budget).then_some(notice)
}

fn reference(url: &str, summary: &str, id: Id) -> String {
    json!({ "url": url, "summary": summary, "id": id }).to_string()
}
