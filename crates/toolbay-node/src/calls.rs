//! Beginning a call, and all that its JavaScript side reports while it lasts.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use toolbay::{CallRequest, CallResult, Code, Engine, Envelope, Identity, Outcome, Run, Status, Text};

use crate::{
    from_json,
    host::Host,
    incoming::{self, MediaBytes},
    message::Message,
    port::{Extras, Port},
};

/// Begins a call, and returns its id.
#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "separate strings cross faster than an object or its JSON")]
pub fn begin_call<'env>(
    env: &'env napi::Env,
    host: &External<Host>,
    token: u32,
    name: String,
    arguments: String,
    call_id: Option<String>,
    extras: u32,
    tenant_id: Option<String>,
    user_id: Option<String>,
    session_id: Option<String>,
    run_id: Option<String>,
) -> napi::Result<napi::JsString<'env>> {
    let arguments = Text::from(arguments);
    let request = if Extras(extras).unwritable() {
        CallRequest::unwritable(name, from_json(&arguments, Code::InvalidInput).unwrap_or_else(|error| error), call_id)
    } else {
        CallRequest::new(name, arguments.clone(), call_id)
    };
    let id = request.id;
    let port = Port::new(token, &host.channel, Some((id, arguments)), Extras(extras));
    let options = port.options(Identity { tenant_id, user_id, session_id, run_id }, Extras(extras));
    let engine = host.engine.clone();
    host.spawn(port.clone(), async move {
        let result = engine.call(request, options).await;
        deliver(&engine, port, result).await;
    });
    id.with_str(|id| env.create_string_latin1(id.as_bytes()))
}

/// Gives JavaScript a call's result. If this caller's tool goes on in the background, the task lasts as long.
pub async fn deliver(engine: &Engine, port: Arc<Port>, result: Arc<CallResult>) {
    let (id, more) = (result.id, result.status == Status::Running);
    port.channel.post(Message::Result { port: port.clone(), result, more });
    if more {
        Box::pin(engine.at_rest(id)).await;
        port.channel.post(Message::Ended(port.token));
    }
}

fn with_run<T>(host: &Host, token: u32, work: impl FnOnce(&Run) -> Option<T>) -> Option<T> {
    host.with_port(token, |port| port.state().run.as_ref().and_then(work))?
}

/// When the call that has just started times out, in Unix milliseconds.
#[napi(catch_unwind)]
pub fn deadline(host: &External<Host>, token: u32) -> Option<f64> {
    with_run(host, token, Run::deadline_ms).map(|deadline| deadline as f64)
}

/// `ctx.emit`.
#[napi(catch_unwind)]
pub fn emit(host: &External<Host>, token: u32, kind: String, json: String) -> Option<f64> {
    with_run(host, token, |run| run.emit(&kind, json.into())).map(|seq| seq as f64)
}

const FINISH: u32 = 0;
const RETURNED: u32 = 1;

/// `ctx.finish`, the return of a `run` that hasn't finished, or `ctx.emitResult`.
#[napi(catch_unwind)]
pub fn report(
    host: &External<Host>,
    token: u32,
    how: u32,
    json: Option<String>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) -> Option<f64> {
    let reported = |port: &Port| {
        let outcome = incoming::outcome(&port.channel, json, notes, media);
        let value = outcome.as_ref().map(|outcome| match outcome {
            Outcome::Ok(output) => output.body.json().cloned(),
            _ => None,
        });
        let mut state = port.state();
        let run = state.run.as_ref()?;
        let seq = match how {
            FINISH => run.finish(outcome),
            RETURNED => run.returned(outcome),
            _ => run.emit_result(outcome?),
        }?;
        if let Some(value) = value {
            state.last_value = value;
        }
        Some(seq as f64)
    };
    host.with_port(token, reported)?
}

/// Answers a question.
#[napi(catch_unwind)]
pub fn answer(
    host: &External<Host>,
    token: u32,
    number: u32,
    json: Option<String>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) {
    host.channel.attend();
    if let Some(answer) = incoming::read(&host.channel, json, notes, media) {
        host.with_port(token, |port| port.answer(number, answer));
    }
}

/// The caller's signal has fired.
#[napi(catch_unwind)]
pub fn abort(host: &External<Host>, token: u32) {
    host.with_port(token, |port| port.signal.as_ref().map(|signal| signal.cancel()));
}

/// Whether an object with this `status` and these other keys states an outcome.
#[napi(catch_unwind)]
pub fn is_envelope(status: String, other_keys: Vec<String>) -> bool {
    Envelope::recognise(&status, &other_keys.iter().map(String::as_str).collect::<Vec<_>>()).is_some()
}
