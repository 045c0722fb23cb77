//! Says why a guest crashed.

use serde_json::json;
use toolbay::{Code, Error};
use wasmtime::{Trap, component::ResourceTableError};
use wasmtime_wasi::I32Exit;

use super::guest::MAX_HANDLES;

pub(super) fn explain(crash: wasmtime::Error, stderr: &str) -> Error {
    if let Some(limit) = crash.downcast_ref::<Error>() {
        return limit.clone();
    }
    if let Some(ResourceTableError::Full) = crash.downcast_ref() {
        return Error::limit("The tool has too many files, streams or requests open", "the most handles", MAX_HANDLES);
    }
    let cause = match (crash.downcast_ref::<Trap>(), crash.downcast_ref::<I32Exit>()) {
        (Some(Trap::StackOverflow), _) => "stack overflow, from recursion that went too deep".into(),
        (Some(Trap::UnreachableCodeReached), _) => "it panicked or aborted (wasm `unreachable`)".into(),
        (Some(trap), _) => trap.to_string(),
        (_, Some(I32Exit(status))) => format!("it exited with status {status} instead of returning"),
        _ => format!("{crash:#}"),
    };
    match stderr.trim() {
        "" => Error::new(Code::Trap, format!("The tool crashed: {cause}.")),
        stderr => Error::new(Code::Trap, format!("The tool crashed: {cause}. Its stderr: {}", gist(stderr)))
            .with_details(json!({ "stderr": stderr })),
    }
}

/// Leaves out what the guest's runtime adds, so that the cause is the last thing that is read.
fn gist(stderr: &str) -> &str {
    let before = |text, start| str::rsplit_once(text, start).map_or(text, |(before, _)| before.trim_end());
    let gist = before(stderr, "\nnote: run with `RUST_BACKTRACE");
    // componentize-py follows a traceback with a panic of its own.
    if gist.ends_with("Python function threw an unexpected exception") { before(gist, "\nthread '") } else { gist }
}
