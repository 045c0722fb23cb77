//! Driving tasks: taking their messages, answering their questions, and stopping them.

use napi::{Callback, Env, bindgen_prelude::Object};
use napi_derive::napi;

use super::{
    calls::{begin, report},
    fast_path::finish,
};
use crate::{
    executor::RuntimeRef,
    wire::{Encoded, HeaderRef, MediaBytes, Utf8, direct::direct, incoming},
};

/// Exports the functions that every call needs.
#[napi(module_exports)]
pub fn export_direct(mut exports: Object<'_>, env: Env) -> napi::Result<()> {
    let begin = direct!(begin(runtime, header, token, name, text, call_id, flags, tenant, user, session, run, step));
    let functions: [(&str, Callback); _] = [
        ("beginCall", begin),
        ("nextMessage", direct!(next_message(runtime, header))),
        ("report", direct!(report(runtime, token, how, json, notes, media))),
        ("finishPlain", direct!(finish(runtime, token, json))),
    ];
    for (name, callback) in functions {
        exports.set(name, env.create_function::<(), ()>(name, callback)?)?;
    }
    Ok(())
}

/// Passes on the header's answer, and polls woken tasks until one has a message for JavaScript. Node stays alive for as
/// long as any task does.
fn next_message(env: &Env, runtime: RuntimeRef, HeaderRef(header): HeaderRef<'_>) -> napi::Result<Option<Encoded>> {
    if let Some((token, number, json)) = header.take_answer() {
        runtime.with_task(token, |task| task.answer(number, incoming::read(&task.inbox, json, None, None)));
    }
    runtime.next_message(env, header)
}

/// Answers a question.
#[napi(catch_unwind, namespace = "tasks")]
pub fn answer(
    runtime: RuntimeRef,
    token: u32,
    number: u32,
    json: Option<Utf8>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) {
    runtime.inbox.will_drain();
    let answer = incoming::read(&runtime.inbox, json.map(|json| json.0), notes, media);
    runtime.with_task(token, |task| task.answer(number, answer));
}

/// The caller's signal has fired.
#[napi(catch_unwind, namespace = "tasks")]
pub fn abort(runtime: RuntimeRef, token: u32) {
    runtime.with_task(token, |task| task.signal.as_ref().map(|signal| signal.cancel()));
}

/// Ends a task that JavaScript no longer wants.
#[napi(catch_unwind, namespace = "tasks")]
pub fn abandon(runtime: RuntimeRef, token: u32) {
    runtime.inbox.will_drain();
    runtime.remove(token);
}
