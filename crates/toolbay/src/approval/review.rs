//! What an approver may look at before deciding. Nothing here changes a call.

use serde::Serialize;

use super::Approvals;
use crate::{Access, CallOptions, Id, Result, Text, tools::Tools};

/// A stored call's arguments as JSON text, with every digit, and its tool.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    input_json: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    edited_input_json: Option<Text>,
    /// Absent if this engine lacks the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

/// What approving a call with an edit would record.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EditPreview {
    /// With its defaults. Approving with this text keeps a random one.
    input_json: Text,
    changed: bool,
    /// False if this engine lacks the tool, so that the one that runs the call completes and checks the edit.
    complete: bool,
}

impl Approvals {
    pub async fn review(&self, id: Id, access: &Access, tools: &Tools) -> Result<Review> {
        let record = self.calls.records.get(id, access).await?;
        Ok(Review {
            description: self.tool_of(&record, tools).map(|tool| tool.description.to_string()),
            edited_input_json: record.edit.is_some().then(|| record.input().clone()),
            input_json: record.call.input.clone(),
        })
    }

    pub async fn preview_edit(
        &self,
        id: Id,
        access: &Access,
        edit: Text,
        tools: &Tools,
        options: &CallOptions,
    ) -> Result<EditPreview> {
        let record = self.undecided(id, access).await?;
        Ok(match self.check_edit(&record, edit, tools, options).await? {
            Some(edit) => EditPreview { input_json: edit.input, changed: true, complete: edit.is_complete },
            None => EditPreview { input_json: record.call.input.clone(), changed: false, complete: true },
        })
    }
}
