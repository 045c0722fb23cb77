//! What the model is told when there is no value to show it.

use std::time::Duration;

use crate::{Code, Error, Id, Status};

pub const UNAVAILABLE: &str = "The tool is unavailable right now.";
pub const POLICY_FAILED: &str = "The call was not run, because the app's policy check failed.";
pub const STORE_FAILED: &str = "The call was not run, because it could not be recorded. Try again later.";
pub const WITHHELD: &str = "The tool ran, but its result is withheld because the app's store is unavailable.";
pub const UNDONE: &str = "The call's work could not be stored, so it has been undone. Try again later.";
pub const PARTIAL: &str = "The tool is still running. Its result so far:\n";
pub const LEASE_RAN_OUT: &str = "The process that was running it stopped answering.";

pub fn pending(id: Id) -> String {
    format!("Not run yet: this call is waiting for approval (id {id}). Don't repeat it; its result will follow.")
}

pub fn approved(id: Id) -> String {
    format!("Not run yet: this call has approval and is waiting to start (id {id}). Its result will follow.")
}

pub fn running(id: Id) -> String {
    format!("The tool is still running (id {id}). Its result will follow.")
}

pub fn repeat(status: Status) -> String {
    let answer = if status.is_final() { "This is the result of" } else { "This is the state of" };
    format!("[This call repeats an earlier one, so nothing more ran. {answer} that one call.]")
}

pub fn edited(changes: &str) -> String {
    format!("[A person changed the arguments when approving this call: {changes}.]")
}

pub fn edit_denied(reason: Option<&str>) -> Error {
    let reason = reason.map(|reason| format!(" {}", reason.trim())).unwrap_or_default();
    Error::new(Code::Denied, format!("The app's policy refuses the approver's edit, which did not run.{reason}"))
}

pub fn undeclared(paths: &[String]) -> Option<String> {
    const SHOWN: usize = 8;
    let more = if paths.len() > SHOWN { format!(" and {} more", paths.len() - SHOWN) } else { String::new() };
    let shown = paths[..paths.len().min(SHOWN)].join(", ");
    (!paths.is_empty()).then(|| format!("[Not declared by this tool, which may have ignored it: {shown}{more}.]"))
}

pub fn denied(reason: Option<&str>) -> Error {
    let message = match reason.map(str::trim).filter(|reason| !reason.is_empty()) {
        Some(reason) => format!("The call was denied and did not run. Reason: {reason}"),
        None => "The call was denied and did not run.".to_owned(),
    };
    Error::new(Code::Denied, message)
}

pub fn expired() -> Error {
    denied(Some("it expired before it was approved and started (limits.approvalMs)."))
}

pub fn timeout(limit: Option<Duration>, started: bool) -> Error {
    let after = limit.map(|limit| format!(" after {} ms", limit.as_millis())).unwrap_or_default();
    Error::new(Code::Timeout, format!("The call timed out{after}. {}", effect(started)))
}

pub fn cancelled(started: bool) -> Error {
    Error::new(Code::Cancelled, format!("The call was cancelled. {}", effect(started)))
}

pub fn unknown(why: &str) -> String {
    format!(
        "The call started, but its outcome is unknown: it may have taken effect, so check before repeating it. {why}"
    )
}

fn effect(started: bool) -> &'static str {
    if started { "Its effect may still happen, so check before repeating it." } else { "The tool did not run." }
}
