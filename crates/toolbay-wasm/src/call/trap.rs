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
        stderr => Error::new(Code::Trap, format!("The tool crashed: {cause}. Its stderr: {stderr}"))
            .with_details(json!({ "stderr": stderr })),
    }
}
