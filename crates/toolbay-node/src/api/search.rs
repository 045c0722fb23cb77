//! Searching a runtime's tools.

use napi_derive::napi;
use toolbay::Opaque;

use crate::{
    executor::{Flags, RuntimeRef, Task},
    to_json,
    wire::Message,
};

/// Begins a search, which answers with the listings.
#[napi(catch_unwind, namespace = "search")]
pub fn begin_search(runtime: RuntimeRef, token: u32, query: String, limit: Option<u32>) {
    let (task, engine) = (Task::new(token, &runtime.inbox, Flags::default()), runtime.engine.clone());
    runtime.spawn(task.clone(), async move {
        let (limit, locals) = (limit.map(|limit| limit as usize), Opaque::new(task.clone()));
        let found = engine.search_tools_for(&query, limit, &locals).await;
        task.inbox.post(Message::Value(token, to_json(&found)));
    });
}

/// Warns of each name in `search.always` that no tool has.
#[napi(catch_unwind, namespace = "search")]
pub fn check_always(runtime: RuntimeRef) {
    runtime.engine.check_search();
}
