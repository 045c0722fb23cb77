//! The stage that decides how much of a value the model gets. The rules are in [`crate::results`].

use super::result::ResultContext;
use crate::{
    CallResult, Output, Status, Text,
    results::{self, Origin},
};

/// Inlines a small value, and stores a large one.
pub(super) async fn apply(context: &ResultContext<'_>, output: Output) -> CallResult {
    let ResultContext { results, id, identity: owner, trust, policy, .. } = *context;
    let policy = &if context.is_recorded { results.outlasting_record(*policy) } else { *policy };
    let link = if results::spills(&output, policy) { link(context).await } else { None };
    let shown = results.storage.present(&output, &Origin { id, owner, trust, policy, link: link.as_deref() }).await;
    results.warn_if_unstored(id, shown.storage_error);
    CallResult { artifact: shown.artifact, ..ok(context, output, shown.content) }
}

/// As [`apply`], without waiting. Gives the value back if it is too large to inline.
pub(super) fn inline(context: &ResultContext<'_>, output: Output) -> Result<CallResult, Output> {
    match results::present_inline(&output, context.trust, context.policy) {
        Some(content) => Ok(ok(context, output, content)),
        None => Err(output),
    }
}

fn ok(context: &ResultContext<'_>, output: Output, content: Text) -> CallResult {
    let mut result = context.result(Status::Ok, content);
    (result.value, result.shows_value) = (output.body.json().cloned(), output.content.is_none());
    (result.media, result.original) = (output.media, output.original);
    result
}

/// The app's own URL for a stored result.
async fn link(context: &ResultContext<'_>) -> Option<String> {
    let linker = context.results.linker.as_ref()?;
    let problem = match context.within_time_limit(linker.link(context.id, context.locals)).await {
        Ok(Ok(link)) => return Some(link),
        Ok(Err(failure)) => failure.thrown.message,
        Err(_) => "it didn't answer in time.".to_owned(),
    };
    let message = format!("results.url failed, so the result keeps its toolbay:// URL: {problem}");
    context.results.services.listeners.warn("TOOLBAY_HOOK", message);
    None
}
