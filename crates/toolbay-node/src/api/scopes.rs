//! `ctx.store`, `ctx.registerUndo` and `ctx.stageEffect`. A scope is kept under its call's token, and may outlast it.

use std::{cell::RefCell, rc::Rc};

use napi_derive::napi;
use serde::{Deserialize, de::IgnoredAny};
use toolbay::{
    Code, Error, Result, Text,
    engine::{Scope, StoreFuture, UndoHandle},
};

use crate::{
    executor::{RuntimeRef, enter_tokio},
    from_json,
    wire::{Message, Throws, throws},
};

/// A handler's scope, and the undos that it may amend.
pub struct OpenScope {
    scope: Scope,
    undos: RefCell<Vec<UndoHandle>>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "camelCase")]
enum Use {
    Get { key: String },
    Put { key: String },
    Delete { key: String },
    Stage { channel: String, key: Option<String> },
    Register { kind: String },
    Amend { undo: usize },
    AwaitUndos,
    // The handler has stopped, and its call is over. The task keeps Node alive for any undos that now run.
    Close,
}

fn over() -> Error {
    Error::new(Code::Closed, "The call is over.")
}

/// Opens the scope of a call whose handler has been started.
#[napi(catch_unwind, namespace = "scopes")]
pub fn open(runtime: RuntimeRef, call: u32) -> Throws<()> {
    throws(|| {
        let run = runtime.run_of(call).ok_or_else(over);
        let scope = enter_tokio().and(run).and_then(|run| run.scope())?;
        runtime.scopes.borrow_mut().insert(call, Rc::new(OpenScope { scope, undos: RefCell::default() }));
        Ok(())
    })
}

/// Begins a use of a scope. A refusal is thrown, and otherwise the task `token` gets the answer.
#[napi(catch_unwind, namespace = "scopes")]
pub fn request(runtime: RuntimeRef, token: u32, call: u32, what: String, json: Option<String>) -> Throws<()> {
    Throws(begin(&runtime, token, call, &what, json.unwrap_or_default().into()))
}

fn begin(runtime: &RuntimeRef, token: u32, call: u32, what: &str, json: Text) -> Result<()> {
    let open = runtime.scopes.borrow().get(&call).cloned().ok_or_else(over)?;
    let reply_when =
        |written: StoreFuture| runtime.operate(token, async move { written.await.map(|()| "null".to_owned()) });
    match from_json(what, Code::InvalidArgument)? {
        Use::Put { key } => reply_when(open.scope.set(&key, Some(json.to_bytes()))?),
        Use::Delete { key } => reply_when(open.scope.set(&key, None)?),
        Use::Stage { channel, key } => reply_when(open.scope.stage_effect(&channel, json, key)?),
        Use::Amend { undo } => reply_when(open.undos.borrow().get(undo).ok_or_else(over)?.amend(&json)?),
        Use::AwaitUndos => reply_after(runtime, token, open.scope.rolled_back()),
        Use::Close => {
            runtime.scopes.borrow_mut().remove(&call);
            reply_after(runtime, token, open.scope.tool_stopped());
        }
        Use::Register { kind } => {
            let written = open.scope.register_undo(&kind, json)?;
            runtime.operate(token, async move {
                let handle = written.await?;
                let undos = &mut *open.undos.borrow_mut();
                undos.push(handle);
                Ok((undos.len() - 1).to_string())
            });
        }
        Use::Get { key } => {
            let reading = open.scope.get(&key)?;
            runtime.answer_with(token, async move {
                let Some(bytes) = reading.await? else { return Ok(Message::Value(token, "[]".to_owned())) };
                // Rust and wasm tools may store any bytes.
                Ok(match str::from_utf8(&bytes).ok().filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok()) {
                    Some(json) => Message::Value(token, format!("[{json}]")),
                    None => Message::Bytes(token, bytes),
                })
            });
        }
    }
    Ok(())
}

fn reply_after(runtime: &RuntimeRef, token: u32, work: impl Future<Output = ()> + 'static) {
    runtime.operate(token, async move {
        work.await;
        Ok("null".to_owned())
    });
}

/// Fails a call for a refused use whose promise the handler never awaited.
#[napi(catch_unwind, namespace = "scopes")]
pub fn fail(runtime: RuntimeRef, call: u32, error: String) -> Throws<()> {
    let open = runtime.scopes.borrow().get(&call).cloned();
    Throws(from_json(&error, Code::Internal).map(|error| open.map_or((), |open| open.scope.fail(error))))
}
