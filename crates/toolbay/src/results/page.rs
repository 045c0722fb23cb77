//! The built-in `read_result` tool: its definition, its arguments and its pages.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{inline::LEAST_ROOM, mark, view::View};
use crate::{Code, Error, Result, Text, Trust, artifacts::Artifact};

pub const READ_RESULT: &str = "read_result";

pub const READ_RESULT_DESCRIPTION: &str = "Read a tool result that was too large to show, one page at a time. \
    Use path to pick just the part that you need.";

const LONGEST_PATH: usize = 4096;

pub fn read_result_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "id": { "type": "string", "description": "The id given with the result's summary." },
            "path": { "type": "string", "description": "A part of a JSON result, such as rows[3].name." },
            "offset": { "type": "integer", "description": "The byte to start at: 0, or the last page's nextOffset." },
        },
        "required": ["id"],
        "additionalProperties": false,
    })
}

/// One answer of `read_result`.
#[derive(Debug, Clone)]
pub struct Page {
    /// The call's value: `{ text, offset, nextOffset, totalBytes }`.
    pub json: Text,
    /// The model's text, already within the cap and marked.
    pub content: Text,
    /// The stored result's label.
    pub trust: Trust,
}

#[derive(Deserialize)]
pub(super) struct Request {
    pub id: String,
    pub path: Option<String>,
    /// JSON Schema counts `1.0` and `1e3` as integers.
    offset: Option<f64>,
}

impl Request {
    pub fn parse(arguments_json: &str) -> Result<Self> {
        let request: Self = serde_json::from_str(arguments_json).map_err(|error| invalid(format!("{error}.")))?;
        if request.path.as_ref().is_some_and(|path| path.len() > LONGEST_PATH) {
            return Err(invalid(format!("path: expected at most {LONGEST_PATH} bytes.")));
        }
        Ok(request)
    }

    pub async fn answer(&self, view: &View, artifact: &dyn Artifact, cap: usize) -> Result<Page> {
        let (total, trust) = (view.bytes(), artifact.metadata().trust);
        let offset = self.offset.unwrap_or_default();
        if !(0.0..=total as f64).contains(&offset) {
            return Err(invalid(format!("offset: expected 0 to {total}, the size of the text.")));
        }
        let longest_heading = self.heading(total, Some(total), total).len();
        let room = cap.saturating_sub(longest_heading + mark::overhead(trust)).max(LEAST_ROOM);
        let (offset, text) = view.read(artifact, offset as usize, room).await?;
        let next = Some(offset + text.len()).filter(|&end| end < total);
        Ok(Page {
            content: (self.heading(offset, next, total) + &mark::apply(&text, trust)).into(),
            json: json!({ "text": text, "offset": offset, "nextOffset": next, "totalBytes": total }).to_string().into(),
            trust,
        })
    }

    fn heading(&self, offset: usize, next: Option<usize>, total: usize) -> String {
        let same = if self.path.as_deref().is_none_or(str::is_empty) { "" } else { "this path and " };
        match next {
            Some(next) => format!("[From byte {offset} of {total}. Go on with {same}offset = nextOffset: {next}]\n"),
            None => format!("[From byte {offset} of {total}, to the end]\n"),
        }
    }
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidInput, message)
}
