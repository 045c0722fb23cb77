//! Calls that a framework has read from the model's turn, and that it may want run in two halves.

use std::{cell::Cell, sync::Arc};

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    CallRequest, Code, Error, Identity, Text,
    engine::{CallQueue, Place, Preparation},
    providers::Dialect,
};

use super::{calls::deliver, provider::Turn};
use crate::{
    executor::{Flags, RuntimeRef, Task},
    from_json,
    wire::{Message, Object, Throws, throws},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    name: String,
    call_id: Option<String>,
    turn: Option<String>,
    text: Text,
    parsed: bool,
    unwritable: Option<Error>,
}

/// Makes a turn of calls that are known already.
#[napi(catch_unwind, namespace = "framework")]
pub fn make_turn(dialect: &External<Arc<Dialect>>, written: String) -> Throws<External<Turn>> {
    throws(|| {
        let read = |Written { name, call_id, turn, text, parsed, unwritable }| {
            let call = dialect.call(name, call_id, text);
            let request = match unwritable {
                Some(why) => CallRequest::unwritable(call.name.clone(), why, call.call_id.clone()),
                None if parsed => CallRequest::in_dialect(&call, Arc::clone(dialect)).already_parsed(),
                None => CallRequest::in_dialect(&call, Arc::clone(dialect)),
            };
            (call, request.in_turn(turn))
        };
        let written: Vec<Written> = from_json(&written, Code::InvalidArgument)?;
        let (calls, requests) = written.into_iter().map(read).unzip();
        Ok(External::new(Turn { dialect: Arc::clone(dialect), calls, requests: Cell::new(requests) }))
    })
}

/// Begins the first half of a turn's one call. It answers with a result, or with the value `{ pass }`.
#[napi(catch_unwind, namespace = "framework")]
pub fn begin_screen(
    runtime: RuntimeRef,
    turn: &External<Turn>,
    token: u32,
    flags: u32,
    identity: String,
    place: Option<&External<Place>>,
) -> Throws<()> {
    throws(|| {
        let identity: Identity = from_json(&identity, Code::InvalidArgument)?;
        let request = turn.requests.take().pop().ok_or_else(|| Error::new(Code::Internal, "The turn is empty."))?;
        let task = Task::new(token, &runtime.inbox, Flags(flags));
        let (engine, mut options) = (runtime.engine.clone(), task.options(identity));
        options.place = place.map(|place| Place::clone(place));
        runtime.spawn(task.clone(), async move {
            task.inbox.post(match engine.pipeline.prepare(request, options).await {
                Preparation::Ready(pass) => Message::Value(token, Object::new().field("pass", &pass).end()),
                Preparation::Answered(result) => Message::Result { task: task.clone(), result, more: false },
            });
        });
        Ok(())
    })
}

/// Begins the second half of a call.
#[napi(catch_unwind, namespace = "framework")]
pub fn begin_proceed(
    runtime: RuntimeRef,
    token: u32,
    flags: u32,
    pass: String,
    place: Option<&External<Place>>,
) -> Throws<()> {
    throws(|| {
        let pass = from_json(&pass, Code::InvalidArgument)?;
        let task = Task::new(token, &runtime.inbox, Flags(flags));
        let (engine, mut options) = (runtime.engine.clone(), task.options(Identity::default()));
        options.place = place.map(|place| Place::clone(place));
        runtime.spawn(task.clone(), async move {
            deliver(&engine, task, engine.pipeline.run_prepared(pass, options).await).await
        });
        Ok(())
    })
}

/// Makes a queue, for the calls of a turn that are run one by one.
#[napi(catch_unwind, namespace = "framework")]
pub fn create_queue() -> External<CallQueue> {
    External::new(CallQueue::default())
}

/// Takes the next place in a queue.
#[napi(catch_unwind, namespace = "framework")]
pub fn take_place(queue: &External<CallQueue>) -> External<Place> {
    External::new(queue.take())
}

/// Lets the calls behind a place go on.
#[napi(catch_unwind, namespace = "framework")]
pub fn release_place(place: &External<Place>) {
    place.release();
}
