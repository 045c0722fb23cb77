//! Beginning a call, and what its JavaScript handler reports while it runs.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use toolbay::{
    CallRequest, CallResult, Code, Engine, Envelope, Error, Outcome, Status,
    engine::{StepResult, Transaction},
    policy,
};

use crate::{
    executor::{
        runtime::RuntimeRef,
        task::{Answer, Flags, Task},
    },
    from_json, thrown, to_json,
    wire::{
        incoming::{self, MediaBytes},
        outgoing::Message,
        text::Utf8,
    },
};

/// Begins a call in the pipeline. With `transaction`, it is a step of that.
#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "separate values cross faster than an object or its JSON")]
pub fn begin_call(
    runtime: RuntimeRef,
    token: u32,
    name: Utf8,
    arguments: Utf8,
    call_id: Option<String>,
    flags: u32,
    identity: Utf8,
    transaction: Option<&External<Transaction>>,
) -> napi::Result<()> {
    let (Utf8(name), Utf8(arguments), Utf8(identity)) = (name, arguments, identity);
    // The fast path may have started it, before the tool's schema library refused it or answered with a promise.
    runtime.fast_calls.borrow_mut().remove(&token);
    let request = match Flags(flags) {
        flags if flags.unwritable() => {
            CallRequest::unwritable(name, from_json(&arguments, Code::InvalidInput).map_err(thrown)?, call_id)
        }
        flags if flags.parsed() => CallRequest::new(name, arguments, call_id).already_parsed(),
        _ => CallRequest::new(name, arguments, call_id),
    };
    let task = Task::new(token, &runtime.inbox, Flags(flags));
    let options = task.options(from_json(&identity, Code::InvalidArgument).map_err(thrown)?, Flags(flags));
    let engine = runtime.engine.clone();
    let transaction = transaction.map(|transaction| transaction.through(&engine));
    runtime.spawn(task.clone(), async move {
        let result = match transaction {
            Some(transaction) => announce_step(&task, Box::pin(transaction.call(request, options)).await),
            None => engine.call(request, options).await,
        };
        deliver(&engine, task, result).await;
    });
    Ok(())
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
        task.inbox.post(Message::Ended(task.token, Box::pin(engine.at_rest(id)).await));
    }
    // A JavaScript handler may never stop, so it is closing its scope that keeps Node alive for its undos.
    if status != Status::Ok && task.state().run.is_none() {
        Box::pin(engine.undone(id)).await;
    }
}

/// `ctx.emit`.
#[napi(catch_unwind)]
pub fn emit(runtime: RuntimeRef, token: u32, kind: String, json: String) -> Option<f64> {
    runtime.with_task(token, |task| task.state().run.as_ref()?.emit(&kind, json.into()))?.map(|seq| seq as f64)
}

/// `ctx.model`, for the handler of the task `call`. The task `token` gets the answer.
#[napi(catch_unwind)]
pub fn begin_model(runtime: RuntimeRef, token: u32, call: u32, request: String) {
    let run = runtime.run_of(call);
    runtime.operate(token, async move {
        let run = run.ok_or_else(|| Error::new(Code::Closed, "The call is over."))?;
        Ok(to_json(&run.model(&request).await?))
    });
}

const FINISH: u32 = 0;
const RETURNED: u32 = 1;

/// `ctx.finish`, the return of a `run` that hasn't finished, or `ctx.emitResult`.
#[napi(catch_unwind)]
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

/// Answers a question.
#[napi(catch_unwind)]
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
#[napi(catch_unwind)]
pub fn abort(runtime: RuntimeRef, token: u32) {
    runtime.with_task(token, |task| task.signal.as_ref().map(|signal| signal.cancel()));
}

/// The handler of a call that was interrupted has stopped.
#[napi(catch_unwind)]
pub fn tool_stopped(runtime: RuntimeRef, id: String) {
    id.parse().into_iter().for_each(|id| runtime.engine.tool_stopped(id));
}

/// Whether a call to this tool could be parked.
#[napi(catch_unwind)]
pub fn may_park(runtime: RuntimeRef, name: String) -> bool {
    runtime.engine.may_park(&name)
}

/// Given the JSON of two hooks' answers, whether the second takes precedence.
#[napi(catch_unwind)]
pub fn overrules(first: Option<String>, second: Option<String>) -> bool {
    hooks::overrules(first.as_deref(), second.as_deref())
}

/// Whether an object with this `status` and these other keys states an outcome.
#[napi(catch_unwind)]
pub fn is_envelope(status: String, other_keys: Vec<String>) -> bool {
    Envelope::recognise(&status, &other_keys.iter().map(String::as_str).collect::<Vec<_>>()).is_some()
}
