//! What a caller hands to the pipeline.

use std::{future::pending, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::queue::Place;
use crate::{
    Error, Id, Identity, Opaque, Text,
    arguments::{Decode, Parsed},
    hooks::{CallHook, Proposal},
    providers::{Dialect, TurnCall},
    script::{Children, InnerCall},
    store::JoinKeys,
};

/// A call, as a model made it.
pub struct CallRequest {
    /// The id that it will have, unless it joins an earlier call.
    pub id: Id,
    name: String,
    pub(crate) arguments: Result<Text, Error>,
    pub(super) call_id: Option<String>,
    turn: Option<String>,
    pub(super) dialect: Option<Arc<Dialect>>,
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
    pub(super) fn join_keys(&self, call: &Proposal, call_id: Option<&str>) -> JoinKeys {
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

    /// Makes it a call to another tool, under the same ids.
    pub(super) fn redirect(&mut self, name: String, arguments: Text) {
        (self.name, self.arguments) = (name, Ok(arguments));
    }

    /// The name of the tool that it asks for.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text of its arguments, if they could be written.
    #[doc(hidden)]
    pub fn text(&self) -> Option<&Text> {
        self.arguments.as_ref().ok()
    }

    /// The provider's id for the call.
    pub fn call_id(&self) -> Option<&str> {
        self.call_id.as_deref()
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
    /// Whether that hook only watches the call itself, so that a script's calls neither pass it nor wait for it.
    #[doc(hidden)]
    pub is_hook_for_own_call: bool,
    /// Is called if this caller wins the claim on an approved call, and so is the one to run it.
    #[doc(hidden)]
    pub on_claim: Option<fn(&Opaque)>,
    /// Its place among the calls of its turn, which it waits for and then releases.
    #[doc(hidden)]
    pub place: Option<Place>,
    /// Gives each of a script's calls `locals` of its own.
    #[doc(hidden)]
    pub children: Option<&'static dyn Children>,
    /// Present if a script makes the call.
    #[doc(hidden)]
    pub inner: Option<Arc<InnerCall>>,
}

impl CallOptions {
    pub(crate) fn release_place(&self) {
        self.place.iter().for_each(Place::release);
    }

    /// The hook that the calls of a script must pass.
    pub(crate) fn hook_for_inner_calls(&self) -> Option<&Arc<dyn CallHook>> {
        self.on_tool_call.as_ref().filter(|_| !self.is_hook_for_own_call)
    }

    pub(crate) fn is_aborted(&self) -> bool {
        self.signal.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    /// See [`InnerCall::while_asking`]. It never resolves for any other call.
    pub(crate) async fn while_asking(&self) {
        match &self.inner {
            Some(inner) => inner.while_asking().await,
            None => pending().await,
        }
    }

    /// Resolves when the signal fires, and never if there is none.
    pub(crate) async fn aborted(&self) {
        match &self.signal {
            Some(signal) => signal.cancelled().await,
            None => pending().await,
        }
    }
}
