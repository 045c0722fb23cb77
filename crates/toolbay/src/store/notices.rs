//! The notices of a parked call, as the outbox keeps them.
//!
//! The record says whether it wants any, so every engine that changes it writes them, with or without a `notify`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Effect, Record, Stage};
use crate::{Status, Text};

/// The outbox's channel for notices.
pub const NOTICE_CHANNEL: &str = "toolbay.notify";

/// A larger value is left out of a notice.
const VALUE_BYTES: usize = 100 * 1024;

/// The last notice that a call has had. It moves down this list, and starts again after a refused edit.
/// Its serialised form is part of the store format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notified {
    /// None so far.
    Nothing,
    /// That it is parked.
    Awaiting,
    /// That its outcome was lost.
    Unknown,
    /// Its result.
    Result,
}

impl Record {
    /// The notice that the record has come to owe, if any. A store asks before each write of a record, and atomically
    /// with that write adds the notice to the outbox, under the call's [`TransactionId`](crate::TransactionId).
    ///
    /// `input` reads the model's arguments, which a store may keep apart.
    pub fn take_notice<E: From<serde_json::Error>>(
        &mut self,
        input: impl FnOnce(&Self) -> Result<Text, E>,
    ) -> Result<Option<Effect>, E> {
        let Some(last) = self.notified.filter(|_| self.parked) else { return Ok(None) };
        let (due, name) = match self.stage.status() {
            Status::Pending | Status::Running => (Notified::Awaiting, "awaiting"),
            Status::Unknown => (Notified::Unknown, "unknown"),
            _ => (Notified::Result, "result"),
        };
        if due <= last {
            return Ok(None);
        }
        let mut shown = Self { repairs: Vec::new(), edit: None, ..self.clone() };
        shown.call.input = if due == Notified::Awaiting { input(self)? } else { "null".into() };
        if let Stage::Done { result } = &mut shown.stage {
            let result = Arc::make_mut(result);
            result.media.clear();
            result.value.take_if(|value| value.len() > VALUE_BYTES);
            // It leaves the app, so it says of a failure only what the model is told.
            if let Some(error) = &mut result.error {
                (error.message, error.details) = (result.content.to_string(), None);
            }
        }
        let is_parked_again = due == Notified::Awaiting && self.edit_refusal.is_some();
        let again = if is_parked_again { format!("_{}", self.updated_at) } else { String::new() };
        let (key, payload) = (format!("{}_{name}{again}", self.id()), serde_json::to_string(&shown)?.into());
        self.notified = Some(due);
        Ok(Some(Effect { channel: NOTICE_CHANNEL.into(), key, payload }))
    }

    /// [`Record::take_notice`], for a record that has its arguments.
    pub fn take_own_notice(&mut self) -> serde_json::Result<Option<Effect>> {
        self.take_notice(|record| Ok(record.call.input.clone()))
    }
}
