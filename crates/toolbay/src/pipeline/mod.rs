//! The road that every call takes, whoever made it and wherever it runs:
//!
//! ```text
//! look up -> parse and repair -> validate -> onToolCall -> approval -> execute -> check output -> size policy
//!            \------- validate.rs -------/   gate.rs    approval.rs  execute.rs  \------- settle.rs ------/
//! ```

pub(crate) mod entry;
pub(crate) mod execute;
pub(crate) mod gate;
pub(crate) mod guard;
pub(crate) mod library_defaults;
pub(crate) mod partial_results;
pub(crate) mod queue;
pub(crate) mod result;
pub(crate) mod validate;

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;

use crate::{
    CallResult, Code, Error, EventType, Id, Identity, Opaque, Outcome, Text, Trust,
    approval::Then,
    arguments::{Decode, Parsed},
    calls::live::{Arrival, LiveCall},
    engine::{Engine, Journal, Place},
    hooks::{CallHook, Proposal},
    pipeline::{
        gate::Gate,
        guard::Trip,
        validate::{Reading, Validated},
    },
    providers::{Dialect, TurnCall},
    store::JoinKeys,
    tools::tool::Tool,
};

/// A call, as a model made it.
pub struct CallRequest {
    /// The id that it will have, unless it joins an earlier call.
    pub id: Id,
    name: String,
    pub(crate) arguments: Result<Text, Error>,
    call_id: Option<String>,
    turn: Option<String>,
    dialect: Option<Arc<Dialect>>,
    pub(crate) decoder: Option<Arc<dyn Decode>>,
}

impl CallRequest {
    /// A call to the tool `name`, with the model's raw argument text and the provider's id for the call.
    pub fn new(name: impl Into<String>, arguments: impl Into<Text>, call_id: Option<String>) -> Self {
        let arguments = Ok(arguments.into());
        Self { id: Id::random(), name: name.into(), arguments, call_id, turn: None, dialect: None, decoder: None }
    }

    /// A call whose arguments came as an object that the host couldn't write as JSON. It ends in `why`.
    pub fn unwritable(name: impl Into<String>, why: Error, call_id: Option<String>) -> Self {
        Self { arguments: Err(why), ..Self::new(name, "", call_id) }
    }

    /// A call that was read from a provider's turn.
    #[doc(hidden)]
    pub fn in_dialect(call: &TurnCall, dialect: Arc<Dialect>) -> Self {
        let request = Self::new(call.name.clone(), call.arguments.clone(), call.call_id.clone());
        let sends_objects = dialect.sends_objects();
        let request = Self { dialect: Some(dialect), decoder: call.decoder.clone(), ..request };
        if sends_objects { request.already_parsed() } else { request }
    }

    /// Tells the turn that made the call from the conversation's others, for a model that uses its ids again.
    #[doc(hidden)]
    #[must_use]
    pub fn in_turn(self, turn: Option<String>) -> Self {
        Self { turn, ..self }
    }

    /// The keys under which a gated call finds one that it repeats.
    fn join_keys(&self, call: &Proposal, call_id: Option<&str>) -> JoinKeys {
        match self.dialect {
            Some(_) => JoinKeys::of_model_call(call, call_id, self.turn.as_deref()),
            None => JoinKeys::of(call, call_id),
        }
    }

    /// Says that the text was written from parsed values, whose large integers have lost their last digits by now.
    #[must_use]
    pub fn already_parsed(mut self) -> Self {
        if self.arguments.as_ref().is_ok_and(|text| Parsed::may_matter(text)) {
            self.decoder = Some(Arc::new(Parsed(self.decoder.take())));
        }
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

/// What the caller adds to a call.
#[derive(Clone, Default)]
pub struct CallOptions {
    /// On whose behalf it is made. A resumed call keeps its own.
    pub identity: Identity,
    /// Cancels the call.
    pub signal: Option<CancellationToken>,
    /// The caller's own object, which hooks and the executor are handed.
    pub locals: Opaque,
    /// A hook for this call alone. It adds to the engine's, and the stricter answer wins.
    pub on_tool_call: Option<Arc<dyn CallHook>>,
    /// Is called if this caller wins the claim on an approved call, and so is the one to run it.
    #[doc(hidden)]
    pub on_claim: Option<fn(&Opaque)>,
    /// Its place among the calls of its turn, which it waits for and then releases.
    #[doc(hidden)]
    pub place: Option<Place>,
}

impl CallOptions {
    pub(crate) fn release_place(&self) {
        self.place.iter().for_each(Place::release);
    }
}

impl Engine {
    /// Takes a call to its result, or as far as it can go for now: `pending` or `running`.
    /// Nothing that a model or a tool does makes it fail. Dropping the future cancels the call.
    pub async fn call(&self, mut request: CallRequest, mut options: CallOptions) -> Arc<CallResult> {
        let trip = self.set_out(&mut request, &mut options);
        self.travel(trip, &request, &options, None).await
    }

    /// `trust` is given for the calls of a turn, which must not taint each other.
    pub(crate) async fn travel(
        &self,
        mut trip: Box<Trip>,
        request: &CallRequest,
        options: &CallOptions,
        trust: Option<Trust>,
    ) -> Arc<CallResult> {
        match self.reach_gate(&mut trip, request, options, trust).await {
            Ok((tool, input, Gate::Open)) => self.execute(trip, tool, input).await,
            Ok((_, _, Gate::Closed(gated))) => Box::pin(self.hold(trip, gated, options, Then::Run)).await,
            Err(refusal) => trip.end(refusal).await,
        }
    }

    pub(crate) fn set_out(&self, request: &mut CallRequest, options: &mut CallOptions) -> Box<Trip> {
        let tool = self.offered_tool(&request.name);
        let name = tool.as_ref().map_or_else(|| request.name.as_str().into(), |tool| tool.name.clone());
        let call = self.live_call(request.id, request.call_id.take(), name, std::mem::take(&mut options.identity));
        Trip::new(self, call, tool, options)
    }

    /// All that comes before approval. An `Err` is why the tool won't run.
    pub(crate) async fn reach_gate(
        &self,
        trip: &mut Trip,
        request: &CallRequest,
        options: &CallOptions,
        trust: Option<Trust>,
    ) -> Result<(Arc<Tool>, Text, Gate), Outcome> {
        let admitted = AssertUnwindSafe(self.admit_call(trip, request, options, trust)).catch_unwind().await;
        admitted.unwrap_or_else(|_| Err(Error::new(Code::Internal, "Toolbay failed to read the call.").into()))
    }

    async fn admit_call(
        &self,
        trip: &mut Trip,
        request: &CallRequest,
        options: &CallOptions,
        trust: Option<Trust>,
    ) -> Result<(Arc<Tool>, Text, Gate), Outcome> {
        self.check_caller(&trip.call.identity)?;
        if let Some(cancelled) = trip.stopped() {
            return Err(cancelled);
        }
        let unknown = || self.unknown_tool(&request.name, request.dialect.as_deref());
        let tool = trip.tool.clone().ok_or_else(unknown)?;
        if let Some(place) = &options.place {
            Box::pin(trip.step(async { Ok(place.wait(&tool).await?) })).await?;
            self.0.shutdown.check_open()?;
        }
        let judged = self.judges(&tool, options.on_tool_call.as_deref());
        let call = trip.call.clone();

        // Validators and hooks get a time limit of their own, so that they can't use up the tool's.
        trip.restart_clock();
        trip.trust = match trust {
            Some(trust) => trust,
            None if judged => Box::pin(trip.step(async { Ok(self.stored_trust(&call.identity).await?) })).await?,
            None => self.known_trust(&call.identity),
        };

        let is_heard = self.0.listeners.wants(EventType::ToolCall);
        let library_defaults = judged || is_heard || self.0.journal == Journal::All;
        let reading = Reading { repair: self.0.repair, decoder: request.decoder.as_deref(), library_defaults };
        let raw = request.arguments.as_ref().map_err(Error::clone)?;
        let Validated { arguments, as_written } =
            trip.step(self.validate(&tool, raw, reading, &options.locals)).await?;
        let input = trip.accept(arguments);
        let arrival = Arrival::new(input.clone(), tool.annotations, trip.trust);
        call.arrive(|| arrival.clone());
        if is_heard {
            // Once for a listener on this thread to hear of the call, and once for its `cancel` to arrive.
            yield_now().await;
            yield_now().await;
            trip.stopped().map_or(Ok(()), Err)?;
        }
        if !judged {
            return Ok((tool, input, Gate::Open));
        }
        let shown = call.proposal(arrival);
        let keys =
            || request.join_keys(&Proposal { input: as_written.clone(), ..shown.clone() }, call.call_id.as_deref());
        let gate = Box::pin(trip.step(self.gate(&shown, &tool, keys, options))).await?;
        Ok((tool, input, gate))
    }

    pub(crate) fn check_caller(&self, identity: &Identity) -> Result<(), Error> {
        self.0.shutdown.check_open()?;
        if self.0.require_tenant && identity.tenant_id.is_none() {
            return Err(Error::new(Code::TenantRequired, "This runtime requires a tenantId on every call."));
        }
        Ok(())
    }

    pub(crate) fn live_call(&self, id: Id, call_id: Option<String>, name: Text, identity: Identity) -> Arc<LiveCall> {
        LiveCall::new(id, call_id, name, identity, self.0.services.clone())
    }
}
