//! The fast path, for a host that runs a tool on its own thread.
//!
//! Most calls are plain: nothing gates them, their arguments are valid as written, and the tool soon gives a small
//! value. For those, validation and the size policy run synchronously, and nothing is set up for waiting. The fast path
//! decides nothing: it declines any other call, which then takes the whole pipeline.

use std::{sync::Arc, time::Instant};

use crate::{
    CallResult, EventType, Id, Identity, Opaque, Outcome, Output, Text, Trust,
    arguments::{self, Parsed, Rules, Step},
    calls::{Completion, LiveCall},
    hooks::Proposal,
    pipeline::{CallGuard, CallOptions, Pipeline, build_result_at_once, execute::run_tool},
    tools::Tool,
};

/// Longer arguments gain nothing from the fast path, and would be read twice if it declined them.
const MAX_ARGUMENT_BYTES: usize = 64 * 1024;

/// A call that the host may run, once the tool's schema library, if it has one, has accepted the arguments as written.
///
/// It isn't registered yet. Unless it finishes first, the host must have it [adopted](Pipeline::adopt) before it next
/// waits or asks the engine about any call.
pub struct PlainCall {
    call: Arc<LiveCall>,
    tool: Arc<Tool>,
    began: Instant,
}

impl PlainCall {
    /// The call's id.
    pub fn id(&self) -> Id {
        self.call.id
    }
}

impl Pipeline {
    /// Starts a call that has no hook of its own, if it is plain.
    pub fn start_plain(
        &self,
        name: &str,
        raw: Text,
        already_parsed: bool,
        call_id: Option<String>,
        identity: Identity,
    ) -> Option<PlainCall> {
        let tool = self.tools.offered(name)?;
        let rules = Rules { repair: self.repair, tool: name, limits: &self.services.limits, decoder: None };
        let is_plain = raw.len() <= MAX_ARGUMENT_BYTES
            && !(already_parsed && Parsed::may_matter(&raw))
            && self.allows_fast_path(&tool, &identity)
            && match arguments::prepare(&tool.input.schema, &raw, &rules) {
                Step::Accepted(arguments) => arguments.json.is(&raw) && arguments.undeclared.is_empty(),
                Step::Validate(candidate) => {
                    candidate.json().is(&raw)
                        && candidate.revivals().is_empty()
                        && candidate.preprocessed_keys().is_empty()
                }
                Step::Refused(_) => false,
            };
        is_plain.then(|| {
            let (id, name, annotations, trust) = (Id::random(), tool.name.clone(), tool.annotations, Trust::Trusted);
            let held_for = Vec::new();
            let shown = Proposal {
                id,
                name,
                input: raw,
                annotations,
                trust,
                identity,
                held_for,
                parent_id: None,
                is_script: false,
            };
            PlainCall { call: LiveCall::announced(shown, call_id, &self.services), tool, began: Instant::now() }
        })
    }

    /// Ends a plain call with its tool's value, and gives the result's `content`. `None` leaves the call as it was.
    pub fn finish_plain(&self, plain: &PlainCall, output: Output) -> Option<Text> {
        if self.services.listeners.wants(EventType::ToolResult) {
            return None;
        }
        let no_locals = Opaque::default();
        let context = self.results.call_context(&plain.call, Some(&plain.tool), true, &no_locals);
        let result = build_result_at_once(&context, Outcome::Ok(output)).ok()?;
        let content = result.content.clone();
        let bytes = plain.call.complete(Completion::Done(Arc::new(result)));
        self.calls.registry.retire(&plain.call, bytes);
        Some(content)
    }

    /// Moves a plain call whose tool is already at work into the pipeline. Its first poll hands the executor its `Run`.
    pub async fn adopt(self: &Arc<Self>, plain: PlainCall, options: CallOptions) -> Arc<CallResult> {
        let PlainCall { call, tool, began } = plain;
        let input = call.state().input.as_ref().map(|validated| validated.input.clone()).unwrap_or_default();
        run_tool(self, CallGuard::new(self, call, Some(tool.clone()), &options), tool, input, began).await
    }
}
