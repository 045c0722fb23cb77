//! Writing `call_index`, and looking calls up by it.

use rusqlite::{CachedStatement, Connection, params};
use toolbay::store::{CallFilter, Page, PageQuery, Position, Record};

use super::{
    column::{integer, shown, unsigned},
    error::DbResult,
    row::Row,
    worker::repeat_briefly,
};
use crate::{
    call_index::{Changing, Dialect, Fixed, Search, cut_to_page},
    damage::{RowError, is_intact},
};

const SQLITE: Dialect = Dialect { names_index: true, has_text: " AND (instr(input, $1) OR instr(edit, $1))" };

pub fn add_to_index(db: &Connection, call: i64, record: &Record) -> DbResult<()> {
    let Fixed { created_at, tenant, user_id, session_id, run_id, parent_id, name, input } = Fixed::of(record);
    let Changing { status, approval, key_id, decided_by, edit } = Changing::of(record)?;
    let sql = "INSERT OR REPLACE INTO call_index VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![
        call, created_at, tenant, user_id, session_id, run_id, parent_id, name, status, approval, key_id, decided_by,
        input, edit
    ])?;
    Ok(())
}

pub fn update_index(db: &Connection, call: i64, record: &Record) -> DbResult<()> {
    let Changing { status, approval, key_id, decided_by, edit } = Changing::of(record)?;
    // An index is rewritten if its column is set, though to the same value, so each change sets only its own.
    let sql = "UPDATE call_index SET status = ?2 WHERE call = ?1 AND status <> ?2";
    db.prepare_cached(sql)?.execute([call, status])?;
    let sql = "UPDATE call_index SET approval = ?2, key_id = ?3, decided_by = ?4, edit = coalesce(?5, edit)
               WHERE call = ?1 AND (approval, key_id) IS NOT (?2, ?3)";
    db.prepare_cached(sql)?.execute(params![call, approval, key_id, decided_by, edit])?;
    Ok(())
}

const NEXT_UNINDEXED: &str = "SELECT call FROM unindexed_calls WHERE call > ? ORDER BY call LIMIT 1";

pub fn any_unindexed(db: &Connection, after: i64) -> DbResult<bool> {
    Ok(db.prepare_cached(NEXT_UNINDEXED)?.exists([after])?)
}

/// Indexes some of the calls that an earlier format wrote. Gives the last that it came to, and the ids of the damaged
/// ones, which are left for when they have been restored.
pub fn index_some(db: &Connection, mut after: i64) -> DbResult<(i64, Vec<String>)> {
    let mut damaged = Vec::new();
    repeat_briefly(|| {
        let next = db.prepare_cached(NEXT_UNINDEXED)?.query_map([after], |row| row.get(0))?.next().transpose()?;
        let Some(call) = next else { return Ok(false) };
        after = call;
        match load(db, call)? {
            Some(Ok(record)) => add_to_index(db, call, &record)?,
            Some(Err(id)) => {
                damaged.push(id);
                return Ok(true);
            }
            None => {}
        }
        db.prepare_cached("DELETE FROM unindexed_calls WHERE call = ?")?.execute([call])?;
        Ok(true)
    })?;
    Ok((after, damaged))
}

pub fn page(db: &Connection, query: &PageQuery) -> DbResult<Page> {
    let search = Search::of(&query.filter)?;
    let mut reaches = Vec::new();
    if let Some(sql) = search.probe(&SQLITE, query) {
        let mut probe = prepare(db, &sql, &search, 0)?;
        let width = probe.column_count();
        if let Some(row) = probe.raw_query().next()? {
            reaches = (0..width).map(|column| row.get(column)).collect::<Result<_, _>>()?;
        }
    }
    let mut positions = prepare(db, &search.page(&SQLITE, query, &reaches), &search, query.limit)?;
    // `octet_length` takes the size from the row's header, and leaves the text unread.
    let mut size = db.prepare_cached(
        "SELECT coalesce((SELECT octet_length(record) FROM calls WHERE number = ?1), 0)
              + coalesce((SELECT sum(octet_length(json)) FROM payloads WHERE call = ?1), 0)",
    )?;
    let sized = |row: &rusqlite::Row<'_>| {
        let position = Position { created_at: row.get(0)?, number: row.get(1)? };
        Ok((position, size.query_row([position.number], |row| unsigned(row, 0))? as usize))
    };
    let mut found = positions.raw_query().mapped(sized).collect::<Result<Vec<_>, _>>()?;
    let mut page = Page { more_after: cut_to_page(query, &mut found), ..Page::default() };
    for (position, _) in found {
        match load(db, position.number)? {
            Some(Ok(record)) => page.push(position, record),
            Some(Err(id)) => page.damaged.push(id),
            None => {}
        }
    }
    Ok(page)
}

pub fn count(db: &Connection, filter: &CallFilter) -> DbResult<u64> {
    if let Some(tenant) = filter.all_undecided_of() {
        let sql = "SELECT coalesce(sum(count), 0) FROM undecided_counts WHERE tenant = ?";
        return Ok(db.prepare_cached(sql)?.query_row([tenant], |row| unsigned(row, 0))?);
    }
    let search = Search::of(filter)?;
    let mut statement = prepare(db, &search.count(&SQLITE), &search, 0)?;
    Ok(statement.raw_query().next()?.map(|row| unsigned(row, 0)).transpose()?.unwrap_or_default())
}

/// Binds as many of the search's parameters, and then the limit, as the statement has.
fn prepare<'db>(db: &'db Connection, sql: &str, search: &Search, limit: usize) -> DbResult<CachedStatement<'db>> {
    let mut statement = db.prepare_cached(&sql.replace('$', "?"))?;
    statement.raw_bind_parameter(1_usize, &search.text)?;
    let numbers = search.numbers.iter().copied().chain([integer(limit as u64).saturating_add(1)]);
    for (place, number) in (2..=statement.parameter_count()).zip(numbers) {
        statement.raw_bind_parameter(place, number)?;
    }
    Ok(statement)
}

/// A call's whole record, or its id if it is damaged.
fn load(db: &Connection, call: i64) -> DbResult<Option<Result<Record, String>>> {
    let mut statement = db.prepare_cached("SELECT number, record, id FROM calls WHERE number = ?")?;
    let mut rows = statement.query([call])?;
    let Some(columns) = rows.next()? else { return Ok(None) };
    match Row::of(columns).and_then(|row| row.filled(db)) {
        Err(error) if !error.is_damaged_row() => Err(error),
        read => Ok(Some(read.ok().filter(is_intact).ok_or_else(|| shown(columns, 2)))),
    }
}
