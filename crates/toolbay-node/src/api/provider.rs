//! `runtime.provider()`: a dialect, and the turns that are answered in it.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use toolbay::{
    CallRequest, CallResult, Code,
    engine::Transaction,
    providers::{Dialect, Provider},
};

use super::{
    fast_path::{self, AnswerTurn, FastCall},
    turns,
};
use crate::{
    executor::{Flags, RuntimeRef},
    from_json, to_json,
    wire::{HeaderRef, SharedText, Throws, Utf8, identity, throws},
};

/// The dialect of the runtime's tools, as they are now.
#[napi(catch_unwind, namespace = "providers")]
pub fn dialect(runtime: RuntimeRef, provider: String, strict: bool) -> Throws<External<Arc<Dialect>>> {
    throws(|| Ok(External::new(runtime.engine.pipeline.tools.dialect(provider.parse()?, strict)?)))
}

/// The array for a request, as JSON.
#[napi(catch_unwind, namespace = "providers")]
pub fn tools_json(dialect: &External<Arc<Dialect>>) -> SharedText {
    SharedText(dialect.tools_json().clone())
}

/// What had to change for the provider, as JSON.
#[napi(catch_unwind, namespace = "providers")]
pub fn warnings_json(dialect: &External<Arc<Dialect>>) -> String {
    to_json(&dialect.warnings())
}

/// What a provider would refuse or lose, as JSON.
#[napi(catch_unwind, namespace = "providers")]
pub fn check(runtime: RuntimeRef, provider: String, strict: bool) -> Throws<String> {
    throws(|| Ok(to_json(&runtime.engine.pipeline.tools.check(provider.parse()?, strict))))
}

/// Begins the calls in an assistant's turn, as [`turns::begin`] does. The task `token` gets the messages to append.
/// For a lone call on the fast path, it gives its id, name, `callId` and arguments as lines, and that task is the call's.
#[napi(catch_unwind, namespace = "providers")]
#[allow(clippy::too_many_arguments, reason = "separate values cross faster than an object or its JSON")]
pub fn respond(
    runtime: RuntimeRef,
    header: HeaderRef<'_>,
    token: u32,
    dialect: &External<Arc<Dialect>>,
    turn: Utf8,
    flags: u32,
    tenant_id: Option<Utf8>,
    user_id: Option<Utf8>,
    session_id: Option<Utf8>,
    run_id: Option<Utf8>,
    transaction: Option<&External<Transaction>>,
) -> Throws<String> {
    throws(|| {
        let dialect: Arc<Dialect> = Arc::clone(dialect);
        let calls = dialect.read_turn(&turn.0)?;
        let (flags, mut identity) = (Flags(flags), identity([tenant_id, user_id, session_id, run_id]));
        let request_for = |call| CallRequest::in_dialect(call, dialect.clone());
        header.0.message = Default::default();
        if let [call] = &calls[..]
            && let call_id = call.call_id.as_deref().unwrap_or_default()
            && !call_id.contains('\n')
            && let request = request_for(call)
            && let Some(plain) = fast_path::start(&runtime, header.0, &request, &mut identity, flags)
        {
            let lines = request.id.with_str(|id| [id, &call.name, call_id, &call.arguments].join("\n"));
            let answer: AnswerTurn = Box::new(move |results| dialect.answer(&calls, results));
            runtime.fast_calls.borrow_mut().insert(token, FastCall { plain, request, answer: Some(answer) });
            return Ok(lines);
        }
        let requests = calls.iter().map(request_for).collect();
        let transaction = transaction.map(|transaction| -> &Transaction { transaction });
        let answer = move |results: &[Arc<CallResult>]| dialect.answer(&calls, results);
        Ok(turns::begin(&runtime, token, requests, flags, &identity, transaction, answer))
    })
}

/// The messages that deliver late results, as JSON.
#[napi(catch_unwind, namespace = "providers")]
pub fn follow_up(dialect: &External<Arc<Dialect>>, results: String) -> Throws<String> {
    Throws(from_json::<Vec<CallResult>>(&results, Code::InvalidArgument).map(|results| dialect.follow_up(&results)))
}

/// The names of all providers.
#[napi(catch_unwind, namespace = "providers")]
pub fn list() -> String {
    to_json(&Provider::ALL)
}
