//! The fast path, for a host that runs a tool on its own thread.
//!
//! Most calls are plain: their arguments are valid as written, no hook objects, and the tool soon gives a small value.
//! For those, nothing is set up for waiting, which halves their cost. The fast path decides nothing: at the first thing
//! that isn't plain, the pipeline adopts the call.

use std::{mem::take, sync::Arc, time::Instant};

use futures_util::future::BoxFuture;

use crate::{
    Annotations, CallResult, EventType, Identity, Opaque, Outcome, Output, Text, Trust,
    arguments::{self, Rules, Step},
    calls::{FinishedCall, LiveCall, Nesting},
    clock::now_ms,
    pipeline::{CallGuard, CallOptions, CallRequest, Pipeline, ResultContext, build_result_at_once, execute::run_tool},
    tools::Tool,
};

/// Longer arguments gain nothing from the fast path, and would be read twice if it declined them.
const MAX_ARGUMENT_BYTES: usize = 64 * 1024;

/// A call that the host may run, once the tool's schema library has accepted the arguments and each `onToolCall` has
/// allowed them. A hook must be shown what runs, so where there is one the library must also have left them unchanged.
///
/// It isn't registered yet. Unless it finishes first, the host must have it [adopted](Pipeline::adopt) before it next
/// waits or asks the engine about any call.
pub struct PlainCall {
    tool: Arc<Tool>,
    input: Text,
    identity: Identity,
    created_at: u64,
}

impl PlainCall {
    /// Those of its tool, which a hook is shown.
    pub fn annotations(&self) -> Annotations {
        self.tool.annotations
    }
}

impl Pipeline {
    /// Starts a call if it is plain, and then takes its `identity`. `has_hook` says that it brings an `onToolCall`.
    pub fn start_plain(&self, request: &CallRequest, identity: &mut Identity, has_hook: bool) -> Option<PlainCall> {
        let input = request.arguments.as_ref().ok().filter(|raw| raw.len() <= MAX_ARGUMENT_BYTES)?;
        let tool = self.tools.offered(request.name()).filter(|tool| self.allows_fast_path(tool, identity, has_hook))?;
        let (limits, decoder) = (&self.services.limits, request.decoder.as_deref());
        let rules = Rules { repair: self.repair, tool: &tool.name, limits, decoder };
        let is_plain = (request.dialect.is_none() || self.tools.is_exported(&tool))
            && match arguments::prepare(&tool.input.schema, input, &rules) {
                Step::Accepted(arguments) => {
                    arguments.json.is(input) && arguments.undeclared.is_empty() && tool.input.validator.is_none()
                }
                Step::Validate(candidate) => {
                    candidate.json().is(input)
                        && candidate.revivals().is_empty()
                        && candidate.preprocessed_keys().is_empty()
                }
                Step::Refused(_) => false,
            };
        is_plain.then(|| PlainCall { tool, input: input.clone(), identity: take(identity), created_at: now_ms() })
    }

    /// Ends a plain call with its tool's value. `None` leaves the call as it was.
    pub fn finish_plain(
        &self,
        plain: &mut PlainCall,
        request: &CallRequest,
        output: Output,
    ) -> Option<Arc<CallResult>> {
        let PlainCall { tool, input, identity, created_at } = plain;
        let context = ResultContext {
            results: &self.results,
            id: request.id,
            call_id: request.call_id(),
            parent_id: None,
            name: &tool.name,
            identity,
            tool: Some(tool),
            time_limit: tool.timeout,
            started: true,
            is_recorded: false,
            trust: Trust::Trusted,
            policy: &tool.policy,
            locals: &Opaque::default(),
            hooked_call: None,
        };
        let result = Arc::new(build_result_at_once(&context, Outcome::Ok(output)).ok()?);
        if result.content.len() > self.results.policy.turn_bytes || self.services.listeners.wants(EventType::ToolResult)
        {
            return None;
        }
        self.calls.registry.keep(FinishedCall {
            identity: take(identity),
            input: input.clone(),
            annotations: tool.annotations,
            created_at: *created_at,
            duration_ms: now_ms().saturating_sub(*created_at),
            result: result.clone(),
        });
        Some(result)
    }

    /// Moves a plain call into the pipeline. If its tool has been at work since `started`, the first poll hands the
    /// executor its `Run`. Otherwise every stage is taken, and the host must repeat the answers that it has had.
    pub fn adopt(
        self: &Arc<Self>,
        plain: PlainCall,
        request: CallRequest,
        options: CallOptions,
        started: Option<Instant>,
    ) -> BoxFuture<'static, Arc<CallResult>> {
        let pipeline = self.clone();
        Box::pin(async move {
            let PlainCall { tool, input, identity, created_at } = plain;
            let (call_id, name) = (request.call_id.clone(), tool.name.clone());
            let call = LiveCall::new(request.id, call_id, name, identity, Nesting::NONE, &pipeline.services);
            call.state().note_times(created_at, None);
            let guard = CallGuard::new(&pipeline, call.clone(), Some(tool.clone()), &options);
            // The pipeline would refuse an aborted call unread, though a hook may have been shown its arguments.
            if started.is_some() || options.is_aborted() {
                guard.fire_tool_call(input.clone());
            }
            let result = match started {
                Some(started) => run_tool(&pipeline, guard, tool, input, started).await,
                None => pipeline.run(guard, &request, &options, Some(Trust::Trusted)).await,
            };
            match request.dialect {
                Some(_) => pipeline.fit_turn(vec![result], &call.identity).await.swap_remove(0),
                None => result,
            }
        })
    }
}
