//! Calls on the fast path, which have no task here. See `toolbay::engine::PlainCall`.

use std::{
    slice,
    sync::Arc,
    time::{Duration, Instant},
};

use napi::Env;
use napi_derive::napi;
use toolbay::{Body, CallRequest, CallResult, Identity, Output, engine::PlainCall};

use super::calls::deliver;
use crate::{
    executor::{Flags, RuntimeRef, Task, Token},
    wire::{Header, KnownCall, Message, Short, Utf8},
};

/// Makes the JSON of the messages that answer a turn.
pub type AnswerTurn = Box<dyn FnOnce(&[Arc<CallResult>]) -> String>;

pub struct FastCall {
    pub plain: PlainCall,
    pub request: CallRequest,
    /// Present if it is the only call of a turn. Its task gets the turn's messages before the result.
    pub answer: Option<AnswerTurn>,
}

/// Starts a call on the fast path, if JavaScript offers that and the core allows it. The header then says so.
pub fn start(
    runtime: &RuntimeRef,
    header: &mut Header,
    request: &CallRequest,
    identity: &mut Identity,
    flags: Flags,
) -> Option<PlainCall> {
    let start = || runtime.engine.pipeline.start_plain(request, identity, flags.has(Flags::HOOK));
    let plain = flags.has(Flags::FAST).then(start).flatten();
    header.message = plain.as_ref().map(|plain| Short::plain(plain.annotations()).numbers()).unwrap_or_default();
    plain
}

/// Ends a call with a value that is exactly JSON, and posts its result. `None` leaves it open.
pub fn finish(_: &Env, runtime: RuntimeRef, token: Token, json: Option<Utf8>) -> napi::Result<Option<bool>> {
    let output = Output { body: json.map_or(Body::Absent, |json| Body::Json(json.0.into())), ..Output::default() };
    runtime.inbox.will_drain();
    let mut calls = runtime.fast_calls.borrow_mut();
    let result = calls
        .get_mut(&token)
        .and_then(|call| runtime.engine.pipeline.finish_plain(&mut call.plain, &call.request, output));
    Ok(result.map(|result| {
        if let Some(answer) = calls.remove(&token).and_then(|call| call.answer) {
            runtime.inbox.post(Message::Short(Short::messages(token, answer(slice::from_ref(&result)))));
        }
        runtime.inbox.post(Message::Short(Short::plain_result(token, &result)));
        true
    }))
}

/// Moves a call to the pipeline, and gives it a task. `ran_ms` is present if its handler has started, which can then
/// report as soon as this returns.
#[napi(catch_unwind, namespace = "calls")]
pub fn adopt(runtime: RuntimeRef, token: u32, flags: u32, ran_ms: Option<f64>) {
    let Some(FastCall { plain, request, answer }) = runtime.fast_calls.borrow_mut().remove(&token) else { return };
    let known = KnownCall::of(&request);
    let task = Task::for_call(token, &runtime.inbox, Flags(flags), Some(known));
    task.state().input = request.text().cloned();
    let now = Instant::now();
    let started = ran_ms.map(|ms| now.checked_sub(Duration::from_millis(ms as u64)).unwrap_or(now));
    let engine = runtime.engine.clone();
    let call = engine.pipeline.adopt(plain, request, task.options(Identity::default()), started);
    runtime.spawn(task.clone(), async move {
        let result = call.await;
        if let Some(answer) = answer {
            task.inbox.post(Message::Short(Short::messages(token, answer(slice::from_ref(&result)))));
        }
        deliver(&engine, task, result).await;
    });
    if started.is_some() {
        runtime.poll(token);
    }
}
