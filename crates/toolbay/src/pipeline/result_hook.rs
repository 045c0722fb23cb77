//! The stage that shows `onToolResult` what a tool gave, before the store, the model or a listener has it.

use std::sync::Arc;

use async_trait::async_trait;

use super::result::{ResultContext, Results};
use crate::{
    Code, Error, Failure, Opaque, Outcome, Thrown,
    calls::LiveCall,
    hooks::Proposal,
    tools::{Tool, Work},
};

const WITHHELD: &str = "The tool ran, but its result is withheld, because onToolResult";

/// Sees what a tool gives, and may replace it.
#[derive(Clone)]
pub struct ResultHook(#[doc(hidden)] pub Arc<dyn Review>);

/// What a [`ResultHook`] is shown.
pub struct Shown<'a> {
    /// With the input that its tool ran on.
    pub call: &'a Proposal,
    /// `Ok` or `Error`.
    pub outcome: &'a Outcome,
    /// For a failure, the error that its result would have.
    pub error: Option<Error>,
    /// The kind of the event that carries it, which is `result` for a partial result. `None` for the final result.
    pub event: Option<&'a str>,
}

/// The work of a [`ResultHook`].
#[async_trait]
pub trait Review: Send + Sync {
    /// `None` keeps the outcome. A failure withholds it, and its message completes "because onToolResult".
    /// That message is stored and shown, so it must not quote what was thrown, which may quote the result.
    async fn review(&self, shown: Shown<'_>, locals: &Opaque) -> Result<Option<Outcome>, Failure>;
}

impl Results {
    /// `read_result` has none, as it gives what they have already passed.
    pub(crate) fn has_hooks_for(&self, tool: &Tool) -> bool {
        matches!(tool.work, Work::Executor(_) | Work::Script(_))
            && (self.on_tool_result.is_some() || !tool.result_hooks.is_empty())
    }
}

/// A running call as its hooks see it, with the input that its tool was started on.
pub(super) fn shown_call(call: &LiveCall) -> Option<Proposal> {
    Some(Proposal { input: call.started_tool()?.input.clone(), ..call.shown()? })
}

/// The outcome of a call, as the hooks leave it.
pub(super) async fn apply(context: &ResultContext<'_>, tool: Option<&Tool>, call: &Proposal, own: Outcome) -> Outcome {
    let is_unknown = matches!(own, Outcome::Unknown(_));
    let reviewed = match context.within_time_limit(review(context, tool, call, own, None)).await {
        Ok(reviewed) => reviewed,
        Err(_) => Err(Failure::new(Code::PolicyError, Thrown::message("didn't answer in time"))),
    };
    reviewed.unwrap_or_else(|Failure { thrown, original, .. }| {
        let message = format!("{WITHHELD} {}.", thrown.message);
        if is_unknown {
            return Outcome::Unknown(message);
        }
        Outcome::Error(Failure { original, ..Error::new(Code::PolicyError, message).with_retryable(false).into() })
    })
}

/// Asks the tool's hooks, and then the engine's.
pub(super) async fn review(
    context: &ResultContext<'_>,
    tool: Option<&Tool>,
    call: &Proposal,
    own: Outcome,
    event: Option<&str>,
) -> Result<Outcome, Failure> {
    let (mut outcome, is_unknown) = match own {
        Outcome::Ok(_) | Outcome::Error(_) => (own, false),
        Outcome::Unknown(message) => (Error::new(Code::Unknown, message).into(), true),
        Outcome::Timeout | Outcome::Cancelled => return Ok(own),
    };
    for hook in tool.iter().flat_map(|tool| &tool.result_hooks).chain(&context.results.on_tool_result) {
        let error = matches!(outcome, Outcome::Error(_)).then(|| context.failure(outcome.clone()).error).flatten();
        let shown = Shown { call, outcome: &outcome, error, event };
        if let Some(replacement) = hook.0.review(shown, context.locals).await? {
            outcome = replacement;
        }
    }
    // A hook may reword why an outcome is unknown, but only an operator can say what it was.
    Ok(match outcome {
        Outcome::Error(failure) if is_unknown => Outcome::Unknown(failure.thrown.message),
        _ if is_unknown => Outcome::Unknown("The tool's outcome was lost.".to_owned()),
        outcome => outcome,
    })
}
