//! A record as a row of `calls`, and its payloads.

use std::{mem::take, sync::Arc};

use rusqlite::{Connection, Params, params};
use serde_json::Value;
use toolbay::{
    CallResult, Status,
    store::{Record, Stage},
};

use super::{
    column::{integer, text},
    fault::Fault,
};

/// serde_json reads nothing deeper than 128, so deeper details would make the whole record unreadable.
const DEEPEST_DETAILS: usize = 120;

/// A stored call. Its record has no arguments, repairs, edit or interim result until it is [filled](Row::filled).
pub struct Row {
    pub number: i64,
    pub record: Record,
}

impl Row {
    /// The rows of a query that selects `number` and `record`.
    pub fn select(db: &Connection, sql: &str, params: impl Params) -> Result<Vec<Self>, Fault> {
        let read =
            |row: &rusqlite::Row<'_>| Ok(Self { number: row.get(0)?, record: serde_json::from_str(text(row, 1)?)? });
        db.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    pub fn insert(db: &Connection, record: &Record) -> Result<i64, Fault> {
        let sql = "INSERT INTO calls (id, tenant, record, status, undecided, due_at, ended_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let Columns { json, status, undecided, due_at, ended_at } = Columns::of(record)?;
        let (id, tenant) = (record.id().to_string(), record.call.identity.tenant());
        let number = db.prepare_cached(sql)?.insert(params![id, tenant, json, status, undecided, due_at, ended_at])?;
        put_payload(db, number, "input", &record.call.input)?;
        if !record.repairs.is_empty() {
            put_payload(db, number, "repairs", &serde_json::to_string(&record.repairs)?)?;
        }
        put_later_payloads(db, number, record)?;
        Ok(number)
    }

    /// Writes a row that has not been filled. Whatever edit or interim result its record has is therefore new.
    pub fn save(&self, db: &Connection) -> Result<(), Fault> {
        let sql = "UPDATE calls SET record = ?, status = ?, undecided = ?, due_at = ?, ended_at = ? WHERE number = ?";
        let Columns { json, status, undecided, due_at, ended_at } = Columns::of(&self.record)?;
        db.prepare_cached(sql)?.execute(params![json, status, undecided, due_at, ended_at, self.number])?;
        put_later_payloads(db, self.number, &self.record)
    }

    /// Lets time pass, and writes down what that did.
    pub fn aged(mut self, db: &Connection, now: u64) -> Result<Self, Fault> {
        if self.record.age(now) {
            self.save(db)?;
        }
        Ok(self)
    }

    /// The whole record.
    pub fn filled(self, db: &Connection) -> Result<Record, Fault> {
        let Self { number, mut record } = self;
        let mut statement = db.prepare_cached("SELECT kind, json FROM payloads WHERE call = ?")?;
        let mut payloads = statement.query([number])?;
        while let Some(payload) = payloads.next()? {
            let json = text(payload, 1)?;
            match (text(payload, 0)?, &mut record.stage) {
                ("input", _) => record.call.input = json.into(),
                ("repairs", _) => record.repairs = serde_json::from_str(json)?,
                ("edit", _) => record.edit = Some(json.into()),
                ("interim", Stage::Running { interim, .. }) => *interim = Some(serde_json::from_str(json)?),
                _ => {}
            }
        }
        Ok(record)
    }
}

/// What changes in a row.
struct Columns {
    json: String,
    status: String,
    undecided: bool,
    due_at: Option<i64>,
    ended_at: Option<i64>,
}

impl Columns {
    fn of(record: &Record) -> Result<Self, Fault> {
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

pub fn status_name(status: Status) -> Result<String, Fault> {
    Ok(serde_json::from_value(serde_json::to_value(status)?)?)
}

fn put_later_payloads(db: &Connection, call: i64, record: &Record) -> Result<(), Fault> {
    if let Some(edit) = &record.edit {
        put_payload(db, call, "edit", edit)?;
    }
    if let Stage::Running { interim: Some(interim), .. } = &record.stage {
        let mut interim = interim.clone();
        keep_readable(&mut interim);
        put_payload(db, call, "interim", &serde_json::to_string(&interim)?)?;
    }
    Ok(())
}

fn put_payload(db: &Connection, call: i64, kind: &str, json: &str) -> Result<(), Fault> {
    let sql = "INSERT OR REPLACE INTO payloads (call, kind, json) VALUES (?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![call, kind, json])?;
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
