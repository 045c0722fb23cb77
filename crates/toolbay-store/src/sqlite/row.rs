//! A record as a row of `calls`, and its payloads.

use rusqlite::{Connection, Params, params};
use toolbay::store::Record;

use super::{
    column::text,
    error::DbResult,
    outbox::add_notice,
    pages::{add_to_index, update_index},
};
use crate::columns::{Columns, fill, interim_of};

/// A stored call. Its record has no arguments, repairs, edit or interim result until it is [filled](Row::filled).
pub struct Row {
    pub number: i64,
    pub record: Record,
}

impl Row {
    /// The rows of a query that selects `number` and `record`.
    pub fn select(db: &Connection, sql: &str, params: impl Params) -> DbResult<Vec<Self>> {
        db.prepare_cached(sql)?.query_and_then(params, Self::of)?.collect()
    }

    pub fn of(columns: &rusqlite::Row<'_>) -> DbResult<Self> {
        Ok(Self { number: columns.get(0)?, record: serde_json::from_str(text(columns, 1)?)? })
    }

    pub fn insert(db: &Connection, record: &mut Record) -> DbResult<i64> {
        let notice = record.take_own_notice()?;
        add_notice(db, record, notice)?;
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
        add_to_index(db, number, record)?;
        Ok(number)
    }

    /// Writes a row that has not been filled. Whatever edit or interim result its record has is therefore new.
    pub fn save(&mut self, db: &Connection) -> DbResult<()> {
        let number = self.number;
        let input = |record: &Record| Self { number, record: record.clone() }.filled(db).map(|whole| whole.call.input);
        let notice = self.record.take_notice(input)?;
        add_notice(db, &self.record, notice)?;
        let sql = "UPDATE calls SET record = ?, status = ?, undecided = ?, due_at = ?, ended_at = ? WHERE number = ?";
        let Columns { json, status, undecided, due_at, ended_at } = Columns::of(&self.record)?;
        db.prepare_cached(sql)?.execute(params![json, status, undecided, due_at, ended_at, self.number])?;
        update_index(db, self.number, &self.record)?;
        put_later_payloads(db, self.number, &self.record)
    }

    /// Applies [`Record::age`], and saves the row if that changed it.
    pub fn aged(mut self, db: &Connection, now: u64) -> DbResult<Self> {
        if self.record.age(now) {
            self.save(db)?;
        }
        Ok(self)
    }

    /// The whole record.
    pub fn filled(self, db: &Connection) -> DbResult<Record> {
        let Self { number, mut record } = self;
        let mut statement = db.prepare_cached("SELECT kind, json FROM payloads WHERE call = ?")?;
        let mut payloads = statement.query([number])?;
        while let Some(payload) = payloads.next()? {
            fill(&mut record, text(payload, 0)?, text(payload, 1)?)?;
        }
        Ok(record)
    }
}

fn put_later_payloads(db: &Connection, call: i64, record: &Record) -> DbResult<()> {
    if let Some(edit) = &record.edit {
        put_payload(db, call, "edit", edit)?;
    }
    if let Some(interim) = interim_of(record)? {
        put_payload(db, call, "interim", &interim)?;
    }
    Ok(())
}

fn put_payload(db: &Connection, call: i64, kind: &str, json: &str) -> DbResult<()> {
    let sql = "INSERT OR REPLACE INTO payloads (call, kind, json) VALUES (?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![call, kind, json])?;
    Ok(())
}
