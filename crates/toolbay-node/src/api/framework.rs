//! Calls that a framework has read from the model's turn, and may prepare before it runs them.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    CallRequest, Code, Error, Identity, Text, Trust,
    engine::{CallQueue, Place, Preparation},
    providers::{Dialect, call_ids},
    results::repeat_notice,
};

use super::{calls::deliver, turns};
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

/// The same tools with another provider's schemas.
#[napi(catch_unwind, namespace = "framework")]
pub fn with_schemas_for(
    dialect: &External<Arc<Dialect>>,
    provider: String,
    strict: bool,
) -> Throws<External<Arc<Dialect>>> {
    throws(|| Ok(External::new(dialect.with_schemas_for(provider.parse()?, strict))))
}

/// Whether the id of a call to `tool` is a counter or a constant.
#[napi(catch_unwind, namespace = "framework")]
pub fn id_may_repeat(call_id: String, tool: String) -> bool {
    call_ids::may_repeat(&call_id, &tool)
}

impl WrittenCall {
    fn into_request(self, dialect: &Arc<Dialect>) -> CallRequest {
        let call = dialect.call(self.name, self.call_id, self.text);
        let request = match self.unwritable {
            Some(why) => CallRequest::unwritable(call.name, why, call.call_id),
            None if self.parsed => CallRequest::in_dialect(&call, dialect.clone()).already_parsed(),
            None => CallRequest::in_dialect(&call, dialect.clone()),
        };
        request.in_turn(self.turn)
    }
}

/// Begins a turn of calls that are known already, as [`turns::begin`] does.
#[napi(catch_unwind, namespace = "framework")]
pub fn begin_turn(
    runtime: RuntimeRef,
    token: u32,
    dialect: &External<Arc<Dialect>>,
    calls: String,
    flags: u32,
    identity: String,
) -> Throws<String> {
    throws(|| {
        let identity: Identity = from_json(&identity, Code::InvalidArgument)?;
        let calls: Vec<WrittenCall> = from_json(&calls, Code::InvalidArgument)?;
        let requests = calls.into_iter().map(|call| call.into_request(dialect)).collect();
        Ok(turns::begin(&runtime, token, requests, Flags(flags), &identity, None, |_| "null".to_owned()))
    })
}

/// The exported name of the tool that a model meant by this one.
#[napi(catch_unwind, namespace = "framework")]
pub fn repaired_name(runtime: RuntimeRef, dialect: &External<Arc<Dialect>>, sent: String) -> Option<String> {
    runtime.engine.pipeline.repaired_name(&sent, dialect)
}

/// Whether the results of the tool that has this name are trusted, if there is one.
#[napi(catch_unwind, namespace = "framework")]
pub fn is_trusted(runtime: RuntimeRef, dialect: &External<Arc<Dialect>>, name: String) -> Option<bool> {
    runtime.engine.pipeline.result_trust(&name, dialect).map(|trust| trust == Trust::Trusted)
}

/// Begins to prepare a call. It answers with `{ prepared }`, or with a result that may have `repeatNotice`.
#[napi(catch_unwind, namespace = "framework")]
pub fn begin_prepare(
    runtime: RuntimeRef,
    token: u32,
    dialect: &External<Arc<Dialect>>,
    call: String,
    flags: u32,
    identity: String,
    place: Option<&External<Place>>,
) -> Throws<()> {
    throws(|| {
        let identity: Identity = from_json(&identity, Code::InvalidArgument)?;
        let request = from_json::<WrittenCall>(&call, Code::InvalidArgument)?.into_request(dialect);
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
