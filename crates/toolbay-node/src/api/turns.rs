//! Beginning the calls of one turn of a model.

use std::sync::Arc;

use futures_util::future::join_all;
use toolbay::{CallRequest, CallResult, Engine, Identity, Status, engine::Transaction};

use super::calls::{announce_step, await_rest, post_result};
use crate::{
    executor::{Flags, RuntimeRef, Task, Token, TurnTask},
    to_json,
    wire::{KnownCall, Message},
};

/// Begins a turn, and gives JSON with the `[token, id, name, callId]` of each call. Each of those tasks gets its call's
/// result, and then the task `token` gets the JSON that `answer` makes of them all.
pub fn begin(
    runtime: &RuntimeRef,
    token: Token,
    requests: Vec<CallRequest>,
    flags: Flags,
    identity: &Identity,
    transaction: Option<&Transaction>,
    answer: impl FnOnce(&[Arc<CallResult>]) -> String + 'static,
) -> String {
    let task_for =
        |request| TurnTask::new(&runtime.inbox, flags, transaction.is_none().then(|| KnownCall::of(request)));
    let tasks: Vec<_> = requests.iter().map(task_for).collect();
    let listed = requests.iter().zip(&tasks).map(|(call, task)| (task.0.token, call.id, call.name(), call.call_id()));
    let listed = to_json(&listed.collect::<Vec<_>>());

    let calls: Vec<_> = requests.into_iter().zip(tasks.iter().map(|task| task.0.options(identity.clone()))).collect();
    let engine = runtime.engine.clone();
    let transaction = transaction.map(|transaction| transaction.through(&engine));
    let whole = Task::new(token, &runtime.inbox, Flags::default());
    runtime.spawn(whole.clone(), async move {
        let results: Vec<_> = match transaction {
            Some(transaction) => {
                let steps = Box::pin(transaction.call_turn(calls)).await.into_iter().zip(&tasks);
                steps.map(|(step, task)| announce_step(&task.0, step)).collect()
            }
            None => engine.call_turn(calls).await,
        };
        tasks.iter().zip(&results).for_each(|(task, result)| post_result(&task.0, result));
        whole.inbox.post(Message::Value(token, answer(&results)));
        if results.iter().any(|result| result.status != Status::Ok) {
            Box::pin(await_unfinished(&engine, tasks, results)).await;
        }
    });
    listed
}

/// Keeps each task open for as long as its call needs it.
async fn await_unfinished(engine: &Engine, tasks: Vec<TurnTask>, results: Vec<Arc<CallResult>>) {
    let unfinished = tasks.into_iter().zip(results).filter(|(_, result)| result.status != Status::Ok);
    join_all(unfinished.map(|(task, result)| {
        let (id, status) = (result.id, result.status);
        async move {
            await_rest(engine, &task.0, id, status).await;
            drop(task);
        }
    }))
    .await;
}
