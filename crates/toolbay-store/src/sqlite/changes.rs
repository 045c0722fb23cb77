//! What has changed. Triggers keep the log, and a cursor is the number of its last row.

use rusqlite::{Connection, Row};
use toolbay::{
    clock::now_ms,
    store::{Address, CallSummary, Changes, Cursor},
};

use super::{
    column::{integer, parsed, shown, unsigned},
    error::DbResult,
};
use crate::columns::call_state;

/// What [`summary`] reads after a call's id, tenant and whether it is new. All are null for a call that is gone.
/// `octet_length` takes the size from the row's header, and leaves the text unread.
const SUMMARY: &str = "coalesce(status, ''), undecided IS true, due_at IS NOT NULL, coalesce(calls.number, 0),
                       coalesce((SELECT octet_length(json) FROM payloads WHERE call = calls.number AND kind = 'input'), 0)";

pub fn since(db: &Connection, cursor: Option<&Cursor>) -> DbResult<Changes> {
    let sql = "SELECT coalesce((SELECT min(number) FROM changes), 1), coalesce((SELECT max(number) FROM changes), 0)";
    let (first, last): (i64, i64) = db.prepare_cached(sql)?.query_row([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let seen = cursor.and_then(|cursor| cursor.0.first().copied());
    let is_complete = seen.is_some_and(|seen| (first - 1..=last).contains(&seen));
    let mut changes = Changes { cursor: Cursor(vec![last]), is_complete, ..Changes::default() };
    let Some(seen) = seen.filter(|seen| *seen < last) else { return Ok(changes) };

    let sql = format!(
        "SELECT log.id, log.tenant, is_new, {SUMMARY} FROM (
           SELECT id, tenant, max(is_new) AS is_new, min(number) AS place FROM changes
           WHERE number > ? AND collection IS NULL GROUP BY id
         ) AS log LEFT JOIN calls ON calls.id = log.id ORDER BY place"
    );
    changes.calls = summaries(db, &sql, seen)?;
    let sql = "SELECT DISTINCT collection, tenant, id FROM changes WHERE number > ? AND collection IS NOT NULL";
    let address =
        |row: &Row<'_>| Ok(Address { collection: shown(row, 0), tenant_id: shown(row, 1), id: shown(row, 2) });
    changes.documents = db.prepare_cached(sql)?.query_map([seen], address)?.collect::<Result<_, _>>()?;
    Ok(changes)
}

pub fn open_calls(db: &Connection) -> DbResult<Vec<CallSummary>> {
    let sql = format!(
        "SELECT id, tenant, false, {SUMMARY} FROM calls
         WHERE status IN ('pending', 'running', 'unknown') AND (status <> 'pending' OR coalesce(due_at > ?, true))"
    );
    summaries(db, &sql, integer(now_ms()))
}

fn summaries(db: &Connection, sql: &str, parameter: i64) -> DbResult<Vec<CallSummary>> {
    db.prepare_cached(sql)?.query_and_then([parameter], summary)?.filter_map(Result::transpose).collect()
}

/// `None` if its id is damaged, as nothing can then ask for the call.
fn summary(row: &Row<'_>) -> DbResult<Option<CallSummary>> {
    let Ok(id) = parsed(row, 0) else { return Ok(None) };
    let state = call_state(&shown(row, 3), row.get(4)?, row.get(5)?);
    let (number, input_bytes) = (unsigned(row, 6)?, unsigned(row, 7)?);
    Ok(Some(CallSummary { id, tenant: shown(row, 1), state, number, input_bytes, is_new: row.get(2)? }))
}
