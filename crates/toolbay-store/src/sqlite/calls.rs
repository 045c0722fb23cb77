//! Calls and trust in SQL. Each operation runs inside a transaction, and reads the clock only once it is there.

use rusqlite::{Connection, params};
use toolbay::{
    Emission, Id, Status,
    clock::now_ms,
    store::{Change, ClaimStatus, JoinKeys, Listed, Query, Record, Renewal, TrustKey, Updated},
};

use super::{
    column::{integer, text, unsigned},
    error::{DbResult, StoreError},
    row::Row,
    worker::repeat_briefly,
};
use crate::{columns::status_name, damage::RowError};

/// How many due calls are read at a time.
const DUE_AT_ONCE: usize = 32;

pub fn insert_or_join(db: &Connection, record: &Record, keys: &JoinKeys) -> DbResult<Record> {
    let now = now_ms();
    let find = |key: &Option<String>| {
        let Some(key) = key else { return Ok(None) };
        let sql = "SELECT number, record FROM join_keys JOIN calls ON number = call WHERE key = ?";
        Row::select(db, sql, [key])?.pop().map(|row| row.aged(db, now)).transpose()
    };
    let link = |key: &Option<String>, call: i64| {
        let Some(key) = key else { return Ok(0) };
        db.prepare_cached("INSERT OR REPLACE INTO join_keys (key, call) VALUES (?, ?)")?.execute(params![key, call])
    };

    if let Some(same) = find(&keys.exact)? {
        return same.filled(db);
    }
    if let Some(earlier) = find(&keys.waiting)?.filter(|earlier| keys.joins(&earlier.record)) {
        link(&keys.exact, earlier.number)?;
        return earlier.filled(db);
    }
    let mut record = record.clone();
    record.stamp(now);
    let number = Row::insert(db, &mut record)?;
    link(&keys.exact, number)?;
    link(&keys.waiting, number)?;
    Ok(record)
}

pub fn would_join(db: &Connection, keys: &JoinKeys) -> DbResult<bool> {
    let sql = "SELECT number, record FROM join_keys JOIN calls ON number = call WHERE key = ?";
    if db.prepare_cached(sql)?.exists([&keys.exact])? {
        return Ok(true);
    }
    let Some(mut earlier) = Row::select(db, sql, [&keys.waiting])?.pop() else { return Ok(false) };
    earlier.record.age(now_ms());
    Ok(keys.joins(&earlier.record))
}

pub fn update(db: &Connection, id: Id, change: &Change, emissions: &[Emission]) -> DbResult<Option<Updated>> {
    let Some((row, applied)) = apply(db, id, change.clone(), emissions)? else { return Ok(None) };
    Ok(Some(Updated { record: row.filled(db)?, applied }))
}

pub fn renew(db: &Connection, id: Id, renewal: Renewal, emissions: &[Emission]) -> DbResult<ClaimStatus> {
    let renewed = apply(db, id, Change::Renew { renewal, interim: None }, emissions)?;
    Ok(renewed.map_or(ClaimStatus::Ended, |(row, applied)| ClaimStatus::after(applied, &row.record.stage)))
}

fn apply(db: &Connection, id: Id, change: Change, emissions: &[Emission]) -> DbResult<Option<(Row, bool)>> {
    let now = now_ms();
    let Some(row) = find(db, id)? else { return Ok(None) };
    let mut row = row.aged(db, now)?;
    let applied = row.record.apply(change, now);
    if applied {
        row.save(db)?;
        for Emission { seq, kind, data } in emissions {
            let sql = "INSERT OR IGNORE INTO emissions (call, seq, kind, json) VALUES (?, ?, ?, ?)";
            db.prepare_cached(sql)?.execute(params![row.number, integer(*seq), kind, &**data])?;
        }
    }
    Ok(Some((row, applied)))
}

fn find(db: &Connection, id: Id) -> DbResult<Option<Row>> {
    Ok(id.with_str(|id| Row::select(db, "SELECT number, record FROM calls WHERE id = ?", [id]))?.pop())
}

/// A call as it was last written.
pub fn get(db: &Connection, id: Id) -> DbResult<Option<Record>> {
    find(db, id)?.map(|row| row.filled(db)).transpose()
}

pub fn get_aged(db: &Connection, id: Id) -> DbResult<Option<Record>> {
    find(db, id)?.map(|row| row.aged(db, now_ms())?.filled(db)).transpose()
}

pub fn list(db: &Connection, query: &Query) -> DbResult<Listed> {
    // The index is named so that no list can turn into a scan. Most calls end `ok`, so that status narrows little.
    let index = match (query.undecided, query.status, &query.tenant) {
        _ if query.approved => "INDEXED BY calls_approved",
        (true, ..) => "INDEXED BY calls_undecided",
        (_, None | Some(Status::Ok), Some(_)) => "INDEXED BY calls_by_tenant",
        (_, Some(_), _) => "INDEXED BY calls_by_status",
        (_, None, None) => "",
    };
    let undecided = if query.undecided { "undecided" } else { "true" };
    let approved = if query.approved { "status = 'pending' AND NOT undecided" } else { "true" };
    let tenant = if query.tenant.is_some() { "tenant = ?1" } else { "true" };
    let status = if query.status.is_some() { "status = ?2" } else { "true" };
    let sql = format!(
        "SELECT number, record, id FROM calls {index} WHERE {undecided} AND {approved} AND {tenant} AND {status}
         ORDER BY number DESC LIMIT ?3"
    );
    let limit = integer(query.limit.map_or(u64::MAX, |limit| limit as u64));
    let mut statement = db.prepare_cached(&sql)?;
    let mut rows = statement.query(params![query.tenant, query.status.map(status_name).transpose()?, limit])?;
    let mut listed = Listed::default();
    while let Some(columns) = rows.next()? {
        match Row::of(columns).and_then(|row| row.filled(db)) {
            Err(error) if error.is_damaged_row() => listed.damaged.push(columns.get(2).unwrap_or_default()),
            record => listed.records.push(query.cut(record?)),
        }
    }
    listed.records.reverse();
    Ok(listed)
}

pub fn emissions(db: &Connection, id: Id, from: u64) -> DbResult<Vec<Emission>> {
    let sql =
        "SELECT seq, kind, json FROM calls JOIN emissions ON call = number WHERE id = ? AND seq >= ? ORDER BY seq";
    let read = |row: &rusqlite::Row<'_>| {
        Ok(Emission { seq: unsigned(row, 0)?, kind: row.get(1)?, data: text(row, 2)?.into() })
    };
    db.prepare_cached(sql)?.query_and_then(params![id.to_string(), integer(from)], read)?.collect()
}

pub fn taint(db: &Connection, key: &TrustKey) -> DbResult<()> {
    let sql = "INSERT INTO untrusted (session, since) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET since = ?2 WHERE ?3";
    db.prepare_cached(sql)?.execute(params![key.as_str(), integer(now_ms()), key.lasts_ms().is_some()])?;
    Ok(())
}

pub fn is_tainted(db: &Connection, key: &TrustKey) -> DbResult<bool> {
    let sql = "SELECT 1 FROM untrusted WHERE session = ? AND since >= ?";
    Ok(db.prepare_cached(sql)?.exists(params![key.as_str(), integer(key.marked_since(now_ms()))])?)
}

/// Some calls whose approval or claim has expired by `now`. A damaged one stays due, and is skipped.
fn due(db: &Connection, now: u64, most: usize) -> DbResult<Vec<Row>> {
    let mut statement = db.prepare_cached("SELECT number, record FROM calls WHERE due_at <= ?")?;
    let rows = statement.query_and_then([integer(now)], Row::of)?;
    rows.filter(|row| !row.as_ref().is_err_and(StoreError::is_damaged_row)).take(most).collect()
}

pub fn any_due(db: &Connection, now: u64) -> DbResult<bool> {
    Ok(!due(db, now, 1)?.is_empty())
}

pub fn age_some(db: &Connection, now: u64) -> DbResult<()> {
    repeat_briefly(|| {
        let mut rows = due(db, now, DUE_AT_ONCE)?;
        for row in &mut rows {
            row.record.age(now);
            row.save(db)?;
        }
        Ok(!rows.is_empty())
    })
}

pub fn prune_one(db: &Connection, cutoff: u64) -> DbResult<bool> {
    let sql = "DELETE FROM calls WHERE number = (SELECT number FROM calls WHERE ended_at <= ? LIMIT 1)";
    Ok(db.prepare_cached(sql)?.execute([integer(cutoff)])? > 0)
}
