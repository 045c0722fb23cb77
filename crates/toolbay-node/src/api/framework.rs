//! Calls that a framework has read from the model's turn, and may prepare before it runs them.

use std::{cell::Cell, sync::Arc};

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    CallRequest, Code, Error, Identity, Text,
    engine::{CallQueue, Place, Preparation},
    providers::Dialect,
    results::repeat_notice,
};

use super::{calls::deliver, provider::Turn};
use crate::{
    executor::{Flags, RuntimeRef, Task},
    from_json,
    wire::{Message, Object, Throws, throws},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenCall {
    name: String,
    call_id: Option<String>,
    turn: Option<String>,
    text: Text,
    parsed: bool,
    unwritable: Option<Error>,
}

/// The same tools with another provider's schemas. Gives the dialect, and its tools as JSON.
#[napi(catch_unwind, namespace = "framework")]
pub fn with_schemas_for(
    dialect: &External<Arc<Dialect>>,
    provider: String,
    strict: bool,
) -> Throws<(External<Arc<Dialect>>, String)> {
    throws(|| {
        let dialect = dialect.with_schemas_for(provider.parse()?, strict);
        let tools = dialect.tools().to_string();
        Ok((External::new(Arc::new(dialect)), tools))
    })
}

/// Makes a turn of calls that are known already.
#[napi(catch_unwind, namespace = "framework")]
pub fn make_turn(dialect: &External<Arc<Dialect>>, written: String) -> Throws<External<Turn>> {
    throws(|| {
        let read = |WrittenCall { name, call_id, turn, text, parsed, unwritable }| {
            let call = dialect.call(name, call_id, text);
            let request = match unwritable {
                Some(why) => CallRequest::unwritable(call.name.clone(), why, call.call_id.clone()),
                None if parsed => CallRequest::in_dialect(&call, Arc::clone(dialect)).already_parsed(),
                None => CallRequest::in_dialect(&call, Arc::clone(dialect)),
            };
            (call, request.in_turn(turn))
        };
        let written: Vec<WrittenCall> = from_json(&written, Code::InvalidArgument)?;
        let (calls, requests) = written.into_iter().map(read).unzip();
        Ok(External::new(Turn { dialect: Arc::clone(dialect), calls, requests: Cell::new(requests) }))
    })
}

/// The exported name of the tool that a model meant by this one.
#[napi(catch_unwind, namespace = "framework")]
pub fn repaired_name(runtime: RuntimeRef, dialect: &External<Arc<Dialect>>, sent: String) -> Option<String> {
    runtime.engine.pipeline.repaired_name(&sent, dialect)
}

/// Begins to prepare a turn's one call. It answers with `{ prepared }`, or with a result that may have `repeatNotice`.
#[napi(catch_unwind, namespace = "framework")]
pub fn begin_prepare(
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
                Preparation::Ready(prepared) => Message::Value(token, Object::new().field("prepared", &prepared).end()),
                Preparation::Answered(result) => {
                    if let Some(notice) = repeat_notice(&result) {
                        task.inbox.post(Message::Step(token, Object::new().field("repeatNotice", &notice).end()));
                    }
                    Message::Result { task: task.clone(), result, more: false }
                }
            });
        });
        Ok(())
    })
}

/// Begins to run a prepared call.
#[napi(catch_unwind, namespace = "framework")]
pub fn begin_run(
    runtime: RuntimeRef,
    token: u32,
    flags: u32,
    prepared: String,
    place: Option<&External<Place>>,
) -> Throws<()> {
    throws(|| {
        let prepared = from_json(&prepared, Code::InvalidArgument)?;
        let task = Task::new(token, &runtime.inbox, Flags(flags));
        let (engine, mut options) = (runtime.engine.clone(), task.options(Identity::default()));
        options.place = place.map(|place| Place::clone(place));
        runtime.spawn(task.clone(), async move {
            deliver(&engine, task, engine.pipeline.run_prepared(prepared, options).await).await
        });
        Ok(())
    })
}

/// Makes a queue, for the calls of a turn that are run one by one.
#[napi(catch_unwind, namespace = "framework")]
pub fn create_queue() -> External<CallQueue> {
    External::new(CallQueue::default())
}

#[napi(catch_unwind, namespace = "framework")]
pub fn take_place(queue: &External<CallQueue>) -> External<Place> {
    External::new(queue.take())
}

/// Makes the result of resuming a call in this place say that it answers a repeat.
#[napi(catch_unwind, namespace = "framework")]
pub fn mark_repeat(place: &External<Place>, id: String) {
    // Text that is no id names no call, which resuming it then reports.
    id.parse().into_iter().for_each(|id| place.mark_repeat(id));
}

/// Lets the calls behind a place go on.
#[napi(catch_unwind, namespace = "framework")]
pub fn release_place(place: &External<Place>) {
    place.release();
}
