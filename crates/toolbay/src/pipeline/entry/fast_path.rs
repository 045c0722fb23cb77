//! The short cut, for a host that runs a tool on its own thread.
//!
//! Most calls are plain: nothing gates them, their arguments are valid as written, and the tool soon gives a small
//! value. For those, the road's two decisions are made synchronously, by the road's own functions, and the machinery
//! for waiting is never built. The short cut decides nothing by itself: whatever is out of the ordinary, it declines,
//! and the call takes the road, from its start or with [`Engine::adopt`].

use std::{sync::Arc, time::Instant};

use crate::{
    CallResult, EventType, Id, Identity, Opaque, Outcome, Output, Text, Trust,
    arguments::{self, Parsed, Rules, Step},
    calls::live::{Arrival, Fate, LiveCall},
    engine::{CallOptions, Engine, Journal},
    pipeline::{
        guard::Trip,
        result::{Subject, settle_at_once},
    },
    tools::tool::{Tool, Work},
};

/// Longer arguments gain nothing from the short cut, and would be read twice if it declined them.
const MAX_ARGUMENT_BYTES: usize = 64 * 1024;

/// A call that the host may run, once the tool's schema library, if it has one, has accepted the arguments as written.
///
/// The engine doesn't know of it yet. Unless it finishes first, the host must have it adopted before it next waits
/// or asks the engine about any call.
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

impl Engine {
    /// Admits a call that is plain, and that has no hook of its own.
    pub fn admit_plain(
        &self,
        name: &str,
        raw: Text,
        already_parsed: bool,
        call_id: Option<String>,
        identity: Identity,
    ) -> Option<PlainCall> {
        let tool = self.offered_tool(name)?;
        let plain = matches!(tool.work, Work::Executor(_))
            && tool.result_trust == Trust::Trusted
            && raw.len() <= MAX_ARGUMENT_BYTES
            && !(already_parsed && Parsed::may_matter(&raw))
            && self.0.journal == Journal::Gated
            && !self.0.listeners.wants(EventType::ToolCall)
            && !self.judges(&tool, None)
            && self.check_caller(&identity).is_ok()
            && self.known_trust(&identity) == Trust::Trusted;
        let rules = Rules { repair: self.0.repair, limits: &self.0.limits, decoder: None };
        let as_written = plain
            && match arguments::prepare(&tool.input.schema, &raw, &rules) {
                Step::Accepted(arguments) => arguments.json.is(&raw) && arguments.undeclared.is_empty(),
                Step::Validate(candidate) => candidate.json().is(&raw) && candidate.revivals().is_empty(),
                Step::Refused(_) => false,
            };
        as_written.then(|| {
            let call = self.live_call(Id::random(), call_id, tool.name.clone(), identity);
            call.state().arrival = Some(Arrival::new(raw, tool.annotations, Trust::Trusted));
            PlainCall { call, tool, began: Instant::now() }
        })
    }

    /// Ends a plain call with its tool's value, and gives the result's `content`. `None` leaves the call as it was.
    pub fn finish_plain(&self, plain: &PlainCall, output: Output) -> Option<Text> {
        if self.0.listeners.wants(EventType::ToolResult) {
            return None;
        }
        let no_locals = Opaque::default();
        let subject = Subject::of(self, &plain.call, Some(&plain.tool), true, &no_locals);
        let result = settle_at_once(&subject, Outcome::Ok(output)).ok()?;
        let content = result.content.clone();
        let weight = plain.call.conclude(Fate::Done(Arc::new(result)));
        self.0.registry.insert(plain.call.clone());
        self.0.registry.retire(plain.id(), weight);
        Some(content)
    }

    /// Puts a plain call whose tool is already at work on the road. Its first poll hands the executor its `Run`.
    pub async fn adopt(&self, plain: PlainCall, options: CallOptions) -> Arc<CallResult> {
        let PlainCall { call, tool, began } = plain;
        let input = call.state().arrival.as_ref().map(|arrival| arrival.input.clone()).unwrap_or_default();
        let trip = Trip::new(self, call, Some(tool.clone()), &options);
        self.run(trip, tool, input, began).await
    }
}
