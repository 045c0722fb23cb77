//! Calls on the fast path, which need no task. See `toolbay::engine::PlainCall`.

use napi::{Env, JsString, bindgen_prelude::Either};
use napi_derive::napi;
use toolbay::{Body, Identity, Output, Text};

use super::calls::deliver;
use crate::{
    executor::{Flags, RuntimeRef, Task},
    wire::{Utf8, identity},
};

/// Starts a call and returns its id, if the call may take the fast path.
#[napi(catch_unwind, namespace = "fastPath")]
#[allow(clippy::too_many_arguments, reason = "separate strings cross faster than an object or its JSON")]
pub fn start<'env>(
    env: &'env Env,
    runtime: RuntimeRef,
    token: u32,
    name: Utf8,
    arguments: Utf8,
    parsed: bool,
    call_id: Option<Utf8>,
    tenant_id: Option<Utf8>,
    user_id: Option<Utf8>,
    session_id: Option<Utf8>,
    run_id: Option<Utf8>,
) -> napi::Result<Option<JsString<'env>>> {
    let (call_id, identity) = (call_id.map(|id| id.0), identity([tenant_id, user_id, session_id, run_id]));
    let Some(call) = runtime.engine.pipeline.start_plain(&name.0, arguments.0.into(), parsed, call_id, identity) else {
        return Ok(None);
    };
    let id = call.id();
    runtime.fast_calls.borrow_mut().insert(token, call);
    id.with_str(|id| env.create_string_latin1(id.as_bytes())).map(Some)
}

/// Ends a call and returns its `content`, or `true` where that is the JSON itself. `false` leaves it open.
#[napi(catch_unwind, namespace = "fastPath")]
pub fn finish(runtime: RuntimeRef, token: u32, json: Option<Utf8>) -> Either<bool, String> {
    let json = json.map(|json| Text::from(json.0));
    let output = Output { body: json.clone().map_or(Body::Absent, Body::Json), ..Output::default() };
    let mut calls = runtime.fast_calls.borrow_mut();
    let Some(content) = calls.get(&token).and_then(|call| runtime.engine.pipeline.finish_plain(call, output)) else {
        return Either::A(false);
    };
    calls.remove(&token);
    if json.is_some_and(|json| json.is(&content)) { Either::A(true) } else { Either::B(content.to_string()) }
}

/// Moves a call to the pipeline, and gives it a task. Its handler can report as soon as this returns.
#[napi(catch_unwind, namespace = "fastPath")]
pub fn adopt(runtime: RuntimeRef, token: u32, flags: u32) {
    let Some(call) = runtime.fast_calls.borrow_mut().remove(&token) else { return };
    let task = Task::new(token, &runtime.inbox, Flags(flags));
    let options = task.options(Identity::default());
    let engine = runtime.engine.clone();
    runtime.spawn(task.clone(), async move {
        let result = engine.pipeline.adopt(call, options).await;
        deliver(&engine, task, result).await;
    });
    runtime.poll(token);
}
