//! Takes what a running tool emits through the result stages, before it is published: a schema library parses each
//! partial result, since it may strip keys, and `onToolResult` sees every event.

use super::{output, result::ResultContext, result_hook};
use crate::{
    Outcome,
    calls::{LiveCall, State, Unchecked, failed_check, outcome_data},
};

/// Goes on until the call is over and no event is left, or `enough` holds.
pub(super) async fn check_events(context: &ResultContext<'_>, call: &LiveCall, enough: fn(&State) -> bool) {
    let next = |state: &mut State| {
        if enough(state) {
            return Some(None);
        }
        let event = state.events.take_unchecked();
        (event.is_some() || call.is_over()).then_some(event)
    };
    while let Some((seq, kind, event)) = call.until(next).await {
        tokio::select! {
            biased;
            () = call.until(|state| (!state.events.has_queued()).then_some(())) => {}
            () = check_and_publish(context, call, seq, &kind, event) => {}
        }
    }
}

/// A library or a hook that runs out of time isn't waited for again for each of the queued events.
async fn check_and_publish(context: &ResultContext<'_>, call: &LiveCall, seq: u64, kind: &str, event: Unchecked) {
    let Unchecked { mut outcome, is_partial: mut is_for_result, .. } = event;
    if let (Outcome::Ok(value), true) = (&outcome, is_for_result) {
        match output::check(context, value.clone()).await {
            parsed @ Outcome::Ok(_) => outcome = parsed,
            Outcome::Error(_) if context.tool.is_some_and(|tool| tool.has_output_library()) => {
                return call.publish_checked(Some(failed_check()));
            }
            Outcome::Error(_) => is_for_result = false,
            _ => return call.publish_unchecked(),
        }
    }
    let Some(shown) = context.hooked_call.and_then(result_hook::shown_call) else {
        return call.publish_checked(Some(outcome_data(&outcome)));
    };
    match context.within_time_limit(result_hook::review(context, context.tool, &shown, outcome, Some(kind))).await {
        Ok(Ok(reviewed)) => {
            let data = outcome_data(&reviewed);
            if is_for_result {
                call.note_reviewed(seq, reviewed);
            }
            call.publish_checked(Some(data));
        }
        Ok(Err(_)) => call.publish_checked(None),
        Err(_) => call.publish_unchecked(),
    }
}
