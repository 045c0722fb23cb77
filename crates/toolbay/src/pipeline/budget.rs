//! Shrinking results that have been built, so that they fit their turn's budget or leave room for a note.

use std::sync::Arc;

use futures_util::future::join_all;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Pipeline;
use crate::{
    CallResult, Id, Identity, Output, Status, Text, Trust,
    results::{self, LEAST_NOTICE_BYTES, Origin, Policy, no_value},
};

/// What a result shrinks to when its turn has no room for it, unless the turn has too many calls for even that.
pub const NOTICE_BYTES: usize = 400;

impl Pipeline {
    pub(crate) async fn fit_turn(&self, results: Vec<Arc<CallResult>>, owner: &Identity) -> Vec<Arc<CallResult>> {
        if results.iter().map(|result| result.content.len()).sum::<usize>() <= self.results.policy.turn_bytes {
            return results;
        }
        let budgets = self.allocate(&results.iter().map(|result| result.content.len()).collect::<Vec<_>>(), 0);
        let fitted = results.into_iter().zip(budgets).map(|(result, budget)| async move {
            if result.content.len() <= budget { result } else { Box::pin(self.shrink(&result, owner, budget)).await }
        });
        join_all(fitted).await
    }

    /// How many bytes each of a turn's results may take, of what is left after `spent`. Earlier results keep their
    /// place, as long as that leaves room for a notice of each later one.
    pub fn allocate(&self, sizes: &[usize], spent: usize) -> Vec<usize> {
        let room = self.results.policy.turn_bytes.saturating_sub(spent);
        let notice_bytes = (room / sizes.len().max(1)).clamp(LEAST_NOTICE_BYTES, NOTICE_BYTES);
        let mut spare = room.saturating_sub(sizes.iter().map(|size| notice_bytes.min(*size)).sum());
        let allocate = |&size: &usize| match spare.checked_sub(size.saturating_sub(notice_bytes)) {
            Some(left) => {
                spare = left;
                size
            }
            None => notice_bytes,
        };
        sizes.iter().map(allocate).collect()
    }

    /// [`Self::shrink`] for a result of which only the text is left. Without `trust`, its mark says whether it has any.
    pub async fn shrink_text(&self, text: Text, trust: Option<Trust>, owner: &Identity, budget: Option<usize>) -> Text {
        let trust = trust.unwrap_or(if results::is_marked(&text) { Trust::Untrusted } else { Trust::Trusted });
        let note_bytes = no_value::note_bytes(&text, NOTICE_BYTES);
        let result = CallResult { trust, note_bytes, ..CallResult::new(Id::random(), "".into(), Status::Ok, text) };
        self.shrink(&result, owner, budget.unwrap_or(NOTICE_BYTES)).await.content.clone()
    }

    /// Puts a line of the engine's own before a result's text, within the size policy.
    pub(crate) async fn with_note(&self, result: &CallResult, owner: &Identity, note: &str) -> Arc<CallResult> {
        let room = self.policy_of(result).inline_bytes.saturating_sub(note.len() + 1);
        let fitted = if result.content.len() > room { &*self.shrink(result, owner, room).await } else { result };
        let (content, note_bytes) = (format!("{note}\n{}", fitted.content).into(), fitted.note_bytes + note.len() + 1);
        Arc::new(CallResult { content, note_bytes, shows_value: false, ..fitted.clone() })
    }

    /// Stores a result, and puts a notice with an id for `read_result` in its place. Its notes and its trust stay.
    async fn shrink(&self, result: &CallResult, owner: &Identity, budget: usize) -> Arc<CallResult> {
        let (notes, words) = result.content.split_at_checked(result.note_bytes).unwrap_or(("", &result.content));
        // Where the model was given words in place of the value, it is those words that are stored.
        let (id, output) = match result.value.clone().filter(|_| result.shows_value) {
            Some(value) => (result.id, Output::json(value)),
            None => (Id::random(), Output::json(as_json(results::unmarked(words, result.trust)))),
        };
        let policy = self.policy_of(result);
        let link = result.artifact.as_ref().filter(|_| id == result.id).map(|artifact| &*artifact.url);
        let origin = Origin { id, owner, trust: result.trust, policy: &policy, link };
        let shrunk = self.results.storage.shrink(&output, &origin, budget.saturating_sub(notes.len())).await;
        self.results.warn_if_unstored(result.id, shrunk.storage_error);
        let content = if notes.is_empty() { shrunk.content } else { format!("{notes}{}", shrunk.content).into() };
        Arc::new(CallResult { content, shows_value: false, ..result.clone() })
    }

    fn policy_of(&self, result: &CallResult) -> Policy {
        let policy = self.tools.policy(&result.name);
        let is_recorded =
            result.decision.is_some() || self.calls.registry.get(result.id).is_some_and(|call| call.is_recorded());
        if is_recorded { self.results.outlasting_record(policy) } else { policy }
    }
}

/// Text that is JSON stays so, which lets `read_result` pick a part of it. Any other becomes a string.
fn as_json(text: &str) -> String {
    if serde_json::from_str::<IgnoredAny>(text).is_ok() { text.trim().to_owned() } else { json!(text).to_string() }
}
