//! Beginning a call, and what its JavaScript handler reports while it runs.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use toolbay::{
    CallRequest, CallResult, Code, Engine, Error, Outcome, Status,
    engine::{StepResult, Transaction},
    hooks,
};

use crate::{
    executor::{Answer, Flags, RuntimeRef, Task},
    from_json, to_json,
    wire::{MediaBytes, Message, Utf8, incoming},
};

/// Begins a call in the pipeline. With `transaction`, it is a step of that.
#[napi(catch_unwind, namespace = "calls")]
#[allow(clippy::too_many_arguments, reason = "separate values cross faster than an object or its JSON")]
pub fn begin(
    runtime: RuntimeRef,
    token: u32,
    name: Utf8,
    arguments: Utf8,
    call_id: Option<String>,
    flags: u32,
    identity: Utf8,
    transaction: Option<&External<Transaction>>,
) {
    let (Utf8(name), Utf8(arguments), Utf8(identity)) = (name, arguments, identity);
    // The fast path may have started it, before the tool's schema library refused it or answered with a promise.
    runtime.fast_calls.borrow_mut().remove(&token);
    let request = match Flags(flags) {
        flags if flags.has(Flags::UNWRITABLE) => {
            from_json(&arguments, Code::InvalidInput).map(|why| CallRequest::unwritable(name, why, call_id))
        }
        flags if flags.has(Flags::PARSED) => Ok(CallRequest::new(name, arguments, call_id).already_parsed()),
        _ => Ok(CallRequest::new(name, arguments, call_id)),
    };
    let (request, identity) = match (request, from_json(&identity, Code::InvalidArgument)) {
        (Ok(request), Ok(identity)) => (request, identity),
        (Err(error), _) | (_, Err(error)) => return runtime.inbox.post(Message::Failed(token, error)),
    };
    let task = Task::new(token, &runtime.inbox, Flags(flags));
    let options = task.options(identity);
    let engine = runtime.engine.clone();
    let transaction = transaction.map(|transaction| transaction.through(&engine));
    runtime.spawn(task.clone(), async move {
        let result = match transaction {
            Some(transaction) => announce_step(&task, Box::pin(transaction.call(request, options)).await),
            None => engine.call(request, options).await,
        };
        deliver(&engine, task, result).await;
    });
}

/// Sends JavaScript the fields that only a step has, and returns the step's call result.
pub fn announce_step(task: &Task, step: StepResult) -> Arc<CallResult> {
    task.inbox.post(Message::Step(task.token, to_json(&step)));
    step.result
}

/// Sends JavaScript a call's result. If the tool goes on in the background, this waits for it to end.
pub async fn deliver(engine: &Engine, task: Arc<Task>, result: Arc<CallResult>) {
    let (id, status) = (result.id, result.status);
    let more = status == Status::Running;
    task.inbox.post(Message::Result { task: task.clone(), result, more });
    if more {
        task.inbox.post(Message::Ended(task.token, Box::pin(engine.pipeline.calls.completion(id)).await));
    }
    // A JavaScript handler may never stop, so it is closing its scope that keeps Node alive for its undos.
    if status != Status::Ok && task.state().run.is_none() {
        Box::pin(engine.undone(id)).await;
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
#[napi(catch_unwind, namespace = "calls")]
pub fn report(
    runtime: RuntimeRef,
    token: u32,
    how: u32,
    json: Option<String>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) -> Option<f64> {
    let reported = |task: &Task| {
        let answer = incoming::read(&task.inbox, json, notes, media);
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
    runtime.with_task(token, reported)?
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
