//! A record as the SQL stores keep it: a slim part that each change rewrites, and payloads that may be large.

use std::{mem::take, sync::Arc};

use serde_json::{Result, Value};
use toolbay::{
    CallResult, Status,
    store::{CallState, Record, Stage},
};

/// serde_json reads nothing deeper than 128, so deeper details would make the whole record unreadable.
const DEEPEST_DETAILS: usize = 120;

/// SQL's integers are signed.
pub fn integer(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The SQL operator that selects this transaction's id, or else any, and its operand.
pub fn id_condition(id: Option<toolbay::TransactionId>) -> (&'static str, String) {
    id.map_or((">", String::new()), |id| ("=", id.into()))
}

/// What changes in a call's row.
pub struct Columns {
    /// The record without its arguments, repairs, edit and interim result.
    pub json: String,
    pub status: String,
    pub undecided: bool,
    pub due_at: Option<i64>,
    pub ended_at: Option<i64>,
}

impl Columns {
    pub fn of(record: &Record) -> Result<Self> {
        let mut slim = record.clone();
        drop((take(&mut slim.call.input), take(&mut slim.repairs), slim.edit.take()));
        match &mut slim.stage {
            Stage::Running { interim, .. } => *interim = None,
            Stage::Done { result } => keep_readable(result),
            _ => {}
        }
        Ok(Self {
            json: serde_json::to_string(&slim)?,
            status: status_name(record.stage.status())?,
            undecided: matches!(record.stage, Stage::Pending),
            due_at: record.due_at().map(integer),
            ended_at: record.is_stale(u64::MAX, 0).then(|| integer(record.updated_at)),
        })
    }
}

/// What the columns of a call's row say of it. Only a script waits with nothing due.
pub fn call_state(status: &str, undecided: bool, may_be_due: bool) -> CallState {
    match status {
        "pending" if undecided => CallState::Undecided,
        "pending" if may_be_due => CallState::Approved,
        "pending" => CallState::Suspended,
        "running" => CallState::Running,
        "unknown" => CallState::Unknown,
        _ => CallState::Ended,
    }
}

pub fn status_name(status: Status) -> Result<String> {
    serde_json::from_value(serde_json::to_value(status)?)
}

/// The JSON of a record's interim result.
pub fn interim_of(record: &Record) -> Result<Option<String>> {
    let Stage::Running { interim: Some(interim), .. } = &record.stage else { return Ok(None) };
    let mut interim = interim.clone();
    keep_readable(&mut interim);
    serde_json::to_string(&interim).map(Some)
}

/// Gives a slim record one of its payloads back, unless a change has given it a newer one.
pub fn fill(record: &mut Record, kind: &str, json: &str) -> Result<()> {
    match (kind, &mut record.stage) {
        ("input", _) => record.call.input = json.into(),
        ("repairs", _) => record.repairs = serde_json::from_str(json)?,
        ("edit", _) if record.edit.is_none() && record.edit_refusal.is_none() => record.edit = Some(json.into()),
        ("interim", Stage::Running { interim: interim @ None, .. }) => *interim = Some(serde_json::from_str(json)?),
        _ => {}
    }
    Ok(())
}

fn keep_readable(result: &mut Arc<CallResult>) {
    fn is_deeper(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth == 0 || items.iter().any(|item| is_deeper(item, depth - 1)),
            Value::Object(members) => depth == 0 || members.values().any(|value| is_deeper(value, depth - 1)),
            _ => false,
        }
    }

    let details = result.error.as_ref().and_then(|error| error.details.as_deref());
    if details.is_some_and(|details| is_deeper(details, DEEPEST_DETAILS))
        && let Some(error) = &mut Arc::make_mut(result).error
    {
        error.details = None;
    }
}
