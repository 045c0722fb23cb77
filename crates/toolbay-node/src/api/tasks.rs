//! Driving tasks: taking their messages, answering their questions, and stopping them.

use napi::Env;
use napi_derive::napi;

use crate::{
    executor::RuntimeRef,
    wire::{Encoded, MediaBytes, incoming},
};

/// Polls woken tasks until one has a message for JavaScript. Node stays alive for as long as any task does.
#[napi(catch_unwind, namespace = "tasks")]
pub fn next_message(env: &Env, runtime: RuntimeRef) -> napi::Result<Option<Encoded>> {
    runtime.next_message(env)
}

/// Answers a question.
#[napi(catch_unwind, namespace = "tasks")]
pub fn answer(
    runtime: RuntimeRef,
    token: u32,
    number: u32,
    json: Option<String>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) {
    runtime.inbox.will_drain();
    let answer = incoming::read(&runtime.inbox, json, notes, media);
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
