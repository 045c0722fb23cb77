//! `runtime.provider()`: a dialect, and the turns that are answered in it.

use std::{cell::Cell, sync::Arc};

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde_json::json;
use tokio::sync::oneshot;
use toolbay::{
    CallRequest, CallResult, Code, Identity,
    engine::Transaction,
    providers::{Dialect, Provider, TurnCall},
};

use super::calls::{announce_step, deliver};
use crate::{
    executor::{Flags, RuntimeRef, Task},
    from_json, to_json,
    wire::{Message, Throws, throws},
};

/// The calls of one assistant's turn.
pub struct Turn {
    pub dialect: Arc<Dialect>,
    pub calls: Vec<TurnCall>,
    /// One for each call, until the turn begins.
    pub requests: Cell<Vec<CallRequest>>,
}

/// Exports the runtime's tools, as they are now. Gives the dialect, and `{ tools, warnings }` as JSON.
#[napi(catch_unwind, namespace = "providers")]
pub fn export(runtime: RuntimeRef, provider: String, strict: bool) -> Throws<(External<Arc<Dialect>>, String)> {
    throws(|| {
        let dialect = provider.parse().and_then(|provider| runtime.engine.pipeline.tools.dialect(provider, strict))?;
        let exported = json!({ "tools": dialect.tools(), "warnings": dialect.warnings() }).to_string();
        Ok((External::new(Arc::new(dialect)), exported))
    })
}

/// What a provider would refuse or lose, as JSON.
#[napi(catch_unwind, namespace = "providers")]
pub fn check(runtime: RuntimeRef, provider: String, strict: bool) -> Throws<String> {
    throws(|| Ok(to_json(&runtime.engine.pipeline.tools.check(provider.parse()?, strict))))
}

/// Finds the calls in an assistant's turn, and says how many they are.
#[napi(catch_unwind, namespace = "providers")]
pub fn read_turn(dialect: &External<Arc<Dialect>>, turn: String) -> Throws<(External<Turn>, u32)> {
    throws(|| {
        let calls = dialect.read_turn(&turn)?;
        let requests = calls.iter().map(|call| CallRequest::in_dialect(call, Arc::clone(dialect))).collect();
        let length = calls.len() as u32;
        Ok((External::new(Turn { dialect: Arc::clone(dialect), calls, requests: Cell::new(requests) }), length))
    })
}

/// Begins a turn. Each of `call_tokens` gets its call's result, and `token` the messages to append.
/// Gives the calls' ids.
#[napi(catch_unwind, namespace = "providers")]
pub fn begin_turn(
    runtime: RuntimeRef,
    turn: &External<Turn>,
    token: u32,
    call_tokens: Vec<u32>,
    flags: u32,
    identity: String,
    transaction: Option<&External<Transaction>>,
) -> Throws<Vec<String>> {
    throws(|| {
        let identity: Identity = from_json(&identity, Code::InvalidArgument)?;
        let (mut requests, mut replies) = (Vec::new(), Vec::new());
        for (request, token) in turn.requests.take().into_iter().zip(call_tokens) {
            let task = Task::new(token, &runtime.inbox, Flags(flags));
            requests.push((request, task.options(identity.clone())));
            let (reply, result) = oneshot::channel();
            replies.push((reply, task.clone()));
            let engine = runtime.engine.clone();
            runtime.spawn(task.clone(), async move {
                match result.await {
                    Ok(result) => deliver(&engine, task, result).await,
                    Err(_) => task.inbox.post(Message::Ended(token, None)),
                }
            });
        }

        let ids = requests.iter().map(|(request, _)| request.id.to_string()).collect();
        let (engine, dialect, calls) = (runtime.engine.clone(), turn.dialect.clone(), turn.calls.clone());
        let transaction = transaction.map(|transaction| transaction.through(&engine));
        let task = Task::new(token, &runtime.inbox, Flags::default());
        runtime.spawn(task.clone(), async move {
            let results = match transaction {
                Some(transaction) => {
                    let steps = transaction.call_turn(requests).await.into_iter().zip(&replies);
                    steps.map(|(step, (_, task))| announce_step(task, step)).collect()
                }
                None => engine.call_turn(requests).await,
            };
            let answers: Vec<CallResult> = results.iter().map(|result| CallResult::clone(result)).collect();
            task.inbox.post(Message::Value(token, dialect.answer(&calls, &answers)));
            for ((reply, _), result) in replies.into_iter().zip(results) {
                let _abandoned = reply.send(result);
            }
        });
        Ok(ids)
    })
}

/// The messages that deliver late results, as JSON.
#[napi(catch_unwind, namespace = "providers")]
pub fn follow_up(dialect: &External<Arc<Dialect>>, results: String) -> Throws<String> {
    Throws(from_json::<Vec<CallResult>>(&results, Code::InvalidArgument).map(|results| dialect.follow_up(&results)))
}

/// The names of all providers.
#[napi(catch_unwind, namespace = "providers")]
pub fn list() -> String {
    to_json(&Provider::ALL)
}
