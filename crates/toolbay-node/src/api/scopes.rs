//! `ctx.store`, `ctx.registerUndo` and `ctx.stageEffect`. A scope is kept under its call's token, and may outlast it.

use std::{cell::RefCell, rc::Rc};

use napi_derive::napi;
use serde::{Deserialize, de::IgnoredAny};
use toolbay::{
    Code, Error, Result, Text,
    engine::{Scope, StoreFuture, UndoHandle},
};

use crate::{
    executor::runtime::{RuntimeRef, enter_tokio},
    from_json, thrown,
    wire::outgoing::Message,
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
}

fn over() -> Error {
    Error::new(Code::Closed, "The call is over.")
}

/// Opens the scope of a call whose handler has been started.
#[napi(catch_unwind)]
pub fn open_scope(runtime: RuntimeRef, call: u32) -> napi::Result<()> {
    let run = runtime.run_of(call).ok_or_else(over);
    let scope = enter_tokio().and(run).and_then(|run| run.scope()).map_err(thrown)?;
    runtime.scopes.borrow_mut().insert(call, Rc::new(OpenScope { scope, undos: RefCell::default() }));
    Ok(())
}

/// Begins a use of a scope. A refusal is thrown, and otherwise the task `token` gets the answer.
#[napi(catch_unwind)]
pub fn use_scope(runtime: RuntimeRef, token: u32, call: u32, what: String, json: Option<String>) -> napi::Result<()> {
    begin(&runtime, token, call, &what, json.unwrap_or_default().into()).map_err(thrown)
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
        Use::AwaitUndos => {
            let undone = open.scope.rolled_back();
            reply_when(Box::pin(async move {
                undone.await;
                Ok(())
            }));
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

/// Fails a call for a refused use whose promise the handler never awaited.
#[napi(catch_unwind)]
pub fn fail_scope(runtime: RuntimeRef, call: u32, error: String) -> napi::Result<()> {
    let error = from_json(&error, Code::Internal).map_err(thrown)?;
    runtime.scopes.borrow().get(&call).inspect(|open| open.scope.fail(error));
    Ok(())
}

/// The handler has stopped, and its call is over. The task `token` keeps Node alive for any undos that now run.
#[napi(catch_unwind)]
pub fn close_scope(runtime: RuntimeRef, token: u32, call: u32) {
    let stopped = runtime.scopes.borrow_mut().remove(&call).map(|open| open.scope.tool_stopped());
    runtime.operate(token, async move {
        if let Some(stopped) = stopped {
            stopped.await;
        }
        Ok("null".to_owned())
    });
}
