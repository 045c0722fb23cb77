//! Driving tasks: taking their messages, answering their questions, and stopping them.

use napi::Env;
use napi_derive::napi;

use crate::{
    executor::RuntimeRef,
    wire::{Encoded, MediaBytes, Utf8, incoming},
};

/// A `Uint32Array`. napi takes any `&mut` that it can see for a class.
type Header<'a> = &'a mut [u32];

/// Polls woken tasks until one has a message for JavaScript. Node stays alive for as long as any task does.
/// `header` is left with a short message's numbers, or else with zeros.
#[napi(catch_unwind, namespace = "tasks")]
pub fn next_message(env: &Env, runtime: RuntimeRef, header: Header<'_>) -> napi::Result<Option<Encoded>> {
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
