//! What the model is told when there is no value to show it, and how those notices are recognised later.
//!
//! Apps store histories with these notices in them, so [`recognize`] must go on reading any wording that was released.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::mark;
use crate::{CallResult, Code, Error, Id, Status};

pub const UNAVAILABLE: &str = "The tool is unavailable right now.";
pub const POLICY_FAILED: &str = "The call was not run, because the app's policy check failed.";
pub const STORE_FAILED: &str = "The call was not run, because it could not be recorded. Try again later.";
pub const WITHHELD: &str = "The tool ran, but its result is withheld because the app's store is unavailable.";
pub const UNDONE: &str = "The call's work could not be stored, so it has been undone. Try again later.";
pub const PARTIAL: &str = "The tool is still running. Its result so far:\n";
pub const LEASE_RAN_OUT: &str = "The process that was running it stopped answering.";

const BEFORE_ID: &str = "(id ";
const PENDING_END: &str = "). Don't repeat it; its result will follow.";
const WILL_FOLLOW: &str = "). Its result will follow.";
const REPEAT: &str = "[This call repeats an earlier one";
const EDITED: &str = "[A person changed the arguments when approving this call: ";
const UNDECLARED: &str = "[Not declared by this tool, which may have ignored it: ";
const EARLIER_ID: &str = "\n[The earlier call has the id ";
const UPDATE: &str = "[Update on your earlier ";
const UPDATE_STATUS: &str = ": its status is ";

pub fn pending(id: Id) -> String {
    format!("Not run yet: this call is waiting for approval {BEFORE_ID}{id}{PENDING_END}")
}

pub fn suspended(id: Id) -> String {
    format!(
        "Not finished yet: one of its calls is waiting for approval, and so is this script {BEFORE_ID}{id}{PENDING_END}"
    )
}

pub fn approved(id: Id) -> String {
    format!("Not run yet: this call has approval and is waiting to start {BEFORE_ID}{id}{WILL_FOLLOW}")
}

pub fn running(id: Id) -> String {
    format!("The tool is still running {BEFORE_ID}{id}{WILL_FOLLOW}")
}

pub fn repeat(status: Status) -> String {
    let answer = if status.is_final() { "This is the result of" } else { "This is the state of" };
    format!("{REPEAT}, so nothing more ran. {answer} that one call.]")
}

pub fn edited(changes: &str) -> String {
    format!("{EDITED}{changes}.]")
}

/// The first line of a late result. `call` names the call, and `origin` says whose words follow.
pub fn update(call: &str, id: Id, status: Status, origin: &str) -> String {
    format!("{UPDATE}{call}, id {id}{UPDATE_STATUS}{}. {origin}]", json!(status))
}

/// Ends the answer to an unfinished call, or to a repeat, with the call's id, for a history that keeps only text.
pub fn with_id(text: String, result: &CallResult, is_repeat: bool) -> String {
    match result.status.is_final() {
        true if !result.waiting_for.is_empty() => {
            format!("{text}\nThe script is waiting {BEFORE_ID}{}{WILL_FOLLOW}", result.id)
        }
        true if is_repeat => format!("{text}{EARLIER_ID}{}.]", result.id),
        false if open_call(&text) != Some(result.id) => format!("{text}\n{}", running(result.id)),
        _ => text,
    }
}

/// The line that says that a result answers a repeat, if it does. A tool's own text can't pass for it.
pub fn repeat_notice(result: &CallResult) -> Option<&str> {
    result.content.get(..result.note_bytes)?.lines().find(|line| line.starts_with(REPEAT))
}

/// The engine's notices in a text from a history. Anyone may have written that, so an id is only a key to look up.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notices {
    /// Whether it has the mark of outside data.
    pub is_marked: bool,
    /// Whether it answers a call that repeated an earlier one.
    pub is_repeat: bool,
    /// The unfinished call that it answers.
    pub open_call: Option<Id>,
    /// The earlier call whose final result it repeats.
    pub repeated_call: Option<Id>,
    /// The calls whose final results it delivers late.
    pub late_results: Vec<Id>,
}

/// Finds the engine's notices in a text that a framework or an app has stored.
pub fn recognize(text: &str) -> Notices {
    Notices {
        is_marked: mark::is_marked(text),
        is_repeat: text.starts_with(REPEAT),
        open_call: open_call(text),
        repeated_call: text.strip_suffix(".]").and_then(|start| id_after(start, EARLIER_ID)),
        late_results: text.lines().filter_map(late_result).collect(),
    }
}

/// How many bytes at the start of a stored text are the engine's notes. Past `most`, a line counts as the tool's.
pub fn note_bytes(text: &str, most: usize) -> usize {
    let is_note = |line: &&str| [REPEAT, EDITED, UNDECLARED].iter().any(|start| line.starts_with(start));
    let start = &text[..text.floor_char_boundary(most)];
    start.split_inclusive('\n').take_while(|line| is_note(line) && line.ends_with("]\n")).map(str::len).sum()
}

fn open_call(text: &str) -> Option<Id> {
    id_after(text.strip_suffix(PENDING_END).or(text.strip_suffix(WILL_FOLLOW))?, BEFORE_ID)
}

/// Reads the line from its end, as the model chose the name and the call id at its start.
fn late_result(line: &str) -> Option<Id> {
    let (start, end) = line.strip_prefix(UPDATE)?.rsplit_once(UPDATE_STATUS)?;
    let status: Status = serde_json::from_str(end.split_once('.')?.0).ok()?;
    id_after(start, ", id ").filter(|_| status.is_final())
}

fn id_after(text: &str, label: &str) -> Option<Id> {
    text.rsplit_once(label)?.1.parse().ok()
}

pub fn edit_denied(reason: Option<&str>) -> Error {
    let reason = reason.map(|reason| format!(" {}", reason.trim())).unwrap_or_default();
    Error::new(Code::Denied, format!("The app's policy refuses the approver's edit, which did not run.{reason}"))
}

pub fn undeclared(paths: &[String]) -> Option<String> {
    const SHOWN: usize = 8;
    let more = if paths.len() > SHOWN { format!(" and {} more", paths.len() - SHOWN) } else { String::new() };
    let shown = paths[..paths.len().min(SHOWN)].join(", ");
    (!paths.is_empty()).then(|| format!("{UNDECLARED}{shown}{more}.]"))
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
