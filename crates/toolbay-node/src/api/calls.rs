//! Beginning a call, and what its JavaScript handler reports while it runs.

use std::sync::Arc;

use napi::{Env, JsString, bindgen_prelude::ExternalRef};
use napi_derive::napi;
use toolbay::{
    CallRequest, CallResult, Code, Engine, Error, Id, Outcome, Status, Text,
    engine::{StepResult, Transaction},
    hooks,
};

use super::fast_path::{self, FastCall};
use crate::{
    executor::{Answer, Flags, RuntimeRef, Task},
    from_json, to_json,
    wire::{HeaderRef, KnownCall, MediaBytes, Message, Utf8, identity, incoming},
};

/// Begins a call, and returns its id. With `transaction`, it is a step of that.
#[allow(clippy::too_many_arguments, reason = "separate values cross faster than an object or its JSON")]
pub fn begin<'env>(
    env: &'env Env,
    runtime: RuntimeRef,
    HeaderRef(header): HeaderRef<'_>,
    token: u32,
    name: Utf8,
    arguments: Utf8,
    call_id: Option<Utf8>,
    flags: u32,
    tenant_id: Option<Utf8>,
    user_id: Option<Utf8>,
    session_id: Option<Utf8>,
    run_id: Option<Utf8>,
    transaction: Option<ExternalRef<Transaction>>,
) -> napi::Result<Option<JsString<'env>>> {
    let (Utf8(name), arguments, call_id) = (name, Text::from(arguments.0), call_id.map(|id| id.0));
    let request = match Flags(flags) {
        flags if flags.has(Flags::UNWRITABLE) => {
            let why = from_json(&arguments, Code::InvalidInput).unwrap_or_else(|unreadable| unreadable);
            CallRequest::unwritable(name, why, call_id)
        }
        flags if flags.has(Flags::PARSED) => CallRequest::new(name, arguments.clone(), call_id).already_parsed(),
        _ => CallRequest::new(name, arguments.clone(), call_id),
    };
    let id = request.id.with_str(|id| env.create_string_latin1(id.as_bytes()))?;
    let mut identity = identity([tenant_id, user_id, session_id, run_id]);
    if let Some(plain) = fast_path::start(&runtime, header, &request, &mut identity, Flags(flags)) {
        runtime.fast_calls.borrow_mut().insert(token, FastCall { plain, request, answer: None });
        return Ok(Some(id));
    }
    let known = transaction.is_none().then(|| KnownCall::of(&request));
    let task = Task::for_call(token, &runtime.inbox, Flags(flags), known);
    task.state().input = Some(arguments);
    let options = task.options(identity);
    let engine = runtime.engine.clone();
    if let Some(transaction) = transaction.map(|transaction| transaction.through(&engine)) {
        runtime.spawn(task.clone(), async move {
            let result = announce_step(&task, transaction.call(request, options).await);
            deliver(&engine, task, result).await;
        });
    } else {
        let call = engine.pipeline.call(request, options);
        runtime.spawn(task.clone(), async move { deliver(&engine, task, call.await).await });
    }
    Ok(Some(id))
}

/// Sends JavaScript the fields that only a step has, and returns the step's call result.
pub fn announce_step(task: &Task, step: StepResult) -> Arc<CallResult> {
    task.inbox.post(Message::Step(task.token, to_json(&step)));
    step.result
}

/// Sends JavaScript a call's result, and waits for what may go on after that.
pub async fn deliver(engine: &Engine, task: Arc<Task>, result: Arc<CallResult>) {
    post_result(&task, &result);
    if result.status != Status::Ok {
        Box::pin(await_rest(engine, &task, result.id, result.status)).await;
    }
}

pub fn post_result(task: &Arc<Task>, result: &Arc<CallResult>) {
    let more = result.status == Status::Running;
    task.inbox.post(Message::Result { task: task.clone(), result: result.clone(), more });
}

/// For a result that isn't `ok`: waits for a tool that goes on in the background, and for undos.
pub async fn await_rest(engine: &Engine, task: &Task, id: Id, status: Status) {
    if status == Status::Running {
        task.inbox.post(Message::Ended(task.token, engine.pipeline.calls.completion(id).await));
    }
    // A JavaScript handler may never stop, so it is closing its scope that keeps Node alive for its undos.
    if task.state().run.is_none() {
        engine.undone(id).await;
    }
}

/// `ctx.emit`.
#[napi(catch_unwind, namespace = "calls")]
pub fn emit(runtime: RuntimeRef, token: u32, kind: String, json: String) -> Option<f64> {
    runtime.with_task(token, |task| task.state().run.as_ref()?.emit(&kind, json.into()))?.map(|seq| seq as f64)
}

/// `ctx.model`, for the handler of the task `call`. The task `token` gets the answer.
#[napi(catch_unwind, namespace = "calls")]
pub fn model(runtime: RuntimeRef, token: u32, call: u32, request: String) {
    let run = runtime.run_of(call);
    runtime.operate(token, async move {
        let run = run.ok_or_else(|| Error::new(Code::Closed, "The call is over."))?;
        Ok(to_json(&run.model(&request).await?))
    });
}

const FINISH: u32 = 0;
const RETURNED: u32 = 1;

/// `ctx.finish`, the return of a `run` that hasn't finished, or `ctx.emitResult`.
pub fn report(
    _: &Env,
    runtime: RuntimeRef,
    token: u32,
    how: u32,
    json: Option<Utf8>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) -> napi::Result<Option<f64>> {
    let reported = |task: &Task| {
        let answer = incoming::read(&task.inbox, json.map(|json| json.0), notes, media);
        let state = &mut *task.state();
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
    Ok(runtime.with_task(token, reported).flatten())
}

/// The handler of a call that was interrupted has stopped.
#[napi(catch_unwind, namespace = "calls")]
pub fn tool_stopped(runtime: RuntimeRef, id: String) {
    id.parse().into_iter().for_each(|id| runtime.engine.pipeline.calls.tool_stopped(id));
}

/// Given the JSON of two hooks' answers, whether the second takes precedence.
#[napi(catch_unwind, namespace = "calls")]
pub fn overrules(first: Option<String>, second: Option<String>) -> bool {
    hooks::overrules(first.as_deref(), second.as_deref())
}

/// Whether an object with this `status` and these other keys states an outcome.
#[napi(catch_unwind, namespace = "calls")]
pub fn is_envelope(status: String, other_keys: Vec<String>) -> bool {
    Outcome::is_envelope(&status, &other_keys.iter().map(String::as_str).collect::<Vec<_>>())
}
