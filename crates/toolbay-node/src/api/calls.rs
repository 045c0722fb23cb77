//! Beginning a call, and all that its JavaScript side reports while it lasts.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use toolbay::{
    CallRequest, CallResult, Code, Engine, Envelope, Error, Outcome, Status,
    engine::{StepResult, Transaction},
    policy,
};

use crate::{
    executor::{
        runtime::HostRef,
        task::{Answer, Extras, Port},
    },
    from_json, thrown, to_json,
    wire::{
        incoming::{self, MediaBytes},
        outgoing::Message,
        text::Utf8,
    },
};

/// Begins a call on the road, perhaps as a step.
#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "separate values cross faster than an object or its JSON")]
pub fn begin_call(
    host: HostRef,
    token: u32,
    name: Utf8,
    arguments: Utf8,
    call_id: Option<String>,
    extras: u32,
    identity: Utf8,
    transaction: Option<&External<Transaction>>,
) -> napi::Result<()> {
    let (Utf8(name), Utf8(arguments), Utf8(identity)) = (name, arguments, identity);
    // The short cut may have admitted it, before the tool's schema library had its say.
    host.plain.borrow_mut().remove(&token);
    let request = match Extras(extras) {
        extras if extras.unwritable() => {
            CallRequest::unwritable(name, from_json(&arguments, Code::InvalidInput).map_err(thrown)?, call_id)
        }
        extras if extras.parsed() => CallRequest::new(name, arguments, call_id).already_parsed(),
        _ => CallRequest::new(name, arguments, call_id),
    };
    let port = Port::new(token, &host.channel, Extras(extras));
    let options = port.options(from_json(&identity, Code::InvalidArgument).map_err(thrown)?, Extras(extras));
    let engine = host.engine.clone();
    let transaction = transaction.map(|transaction| transaction.through(&engine));
    host.spawn(port.clone(), async move {
        let result = match transaction {
            Some(transaction) => announce_step(&port, Box::pin(transaction.call(request, options)).await),
            None => engine.call(request, options).await,
        };
        deliver(&engine, port, result).await;
    });
    Ok(())
}

/// Tells JavaScript what a step's result has besides, and gives that result.
pub fn announce_step(port: &Port, step: StepResult) -> Arc<CallResult> {
    port.channel.post(Message::Step(port.token, to_json(&step)));
    step.result
}

/// Gives JavaScript a call's result. If this caller's tool goes on in the background, the task lasts as long.
pub async fn deliver(engine: &Engine, port: Arc<Port>, result: Arc<CallResult>) {
    let (id, status) = (result.id, result.status);
    let more = status == Status::Running;
    port.channel.post(Message::Result { port: port.clone(), result, more });
    if more {
        port.channel.post(Message::Ended(port.token, Box::pin(engine.at_rest(id)).await));
    }
    // A JavaScript handler may never stop, so it is `close_scope` that keeps Node alive for its undos.
    if status != Status::Ok && port.state().run.is_none() {
        Box::pin(engine.undone(id)).await;
    }
}

/// `ctx.emit`.
#[napi(catch_unwind)]
pub fn emit(host: HostRef, token: u32, kind: String, json: String) -> Option<f64> {
    host.with_port(token, |port| port.state().run.as_ref()?.emit(&kind, json.into()))?.map(|seq| seq as f64)
}

/// `ctx.model`, for the handler of the task `call`. The task `token` gets the answer.
#[napi(catch_unwind)]
pub fn begin_model(host: HostRef, token: u32, call: u32, request: String) {
    let run = host.run_of(call);
    host.operate(token, async move {
        let run = run.ok_or_else(|| Error::new(Code::Closed, "The call is over."))?;
        Ok(to_json(&run.model(&request).await?))
    });
}

const FINISH: u32 = 0;
const RETURNED: u32 = 1;

/// `ctx.finish`, the return of a `run` that hasn't finished, or `ctx.emitResult`.
#[napi(catch_unwind)]
pub fn report(
    host: HostRef,
    token: u32,
    how: u32,
    json: Option<String>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) -> Option<f64> {
    let reported = |port: &Port| {
        let answer = incoming::read(&port.channel, json, notes, media);
        let state = &mut *port.state();
        let run = state.run.as_ref()?;
        let seq = match (how, answer) {
            (FINISH, Answer::Outcome(outcome)) => {
                if let Outcome::Ok(output) = &outcome {
                    state.final_value = output.body.json().cloned();
                }
                run.finish(Some(outcome))
            }
            (FINISH, Answer::Nothing { content }) => run.finish_with_latest(content),
            (RETURNED, Answer::Outcome(outcome)) => run.returned(Some(outcome)),
            (RETURNED, Answer::Nothing { .. }) => run.returned(None),
            (_, Answer::Outcome(outcome)) => run.emit_result(outcome),
            _ => None,
        };
        seq.map(|seq| seq as f64)
    };
    host.with_port(token, reported)?
}

/// Answers a question.
#[napi(catch_unwind)]
pub fn answer(
    host: HostRef,
    token: u32,
    number: u32,
    json: Option<String>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) {
    host.channel.attend();
    let answer = incoming::read(&host.channel, json, notes, media);
    host.with_port(token, |port| port.answer(number, answer));
}

/// The caller's signal has fired.
#[napi(catch_unwind)]
pub fn abort(host: HostRef, token: u32) {
    host.with_port(token, |port| port.signal.as_ref().map(|signal| signal.cancel()));
}

/// The handler of a call that was interrupted has stopped.
#[napi(catch_unwind)]
pub fn tool_stopped(host: HostRef, id: String) {
    id.parse().into_iter().for_each(|id| host.engine.tool_stopped(id));
}

/// Whether a call to this tool could be parked.
#[napi(catch_unwind)]
pub fn may_park(host: HostRef, name: String) -> bool {
    host.engine.may_park(&name)
}

/// Of the JSON of two hooks' answers, whether the second is the one to go by.
#[napi(catch_unwind)]
pub fn overrules(first: Option<String>, second: Option<String>) -> bool {
    hooks::overrules(first.as_deref(), second.as_deref())
}

/// Whether an object with this `status` and these other keys states an outcome.
#[napi(catch_unwind)]
pub fn is_envelope(status: String, other_keys: Vec<String>) -> bool {
    Envelope::recognise(&status, &other_keys.iter().map(String::as_str).collect::<Vec<_>>()).is_some()
}
