//! Filling `call_index`, and looking calls up by it.

use std::collections::HashMap;

use toolbay::store::{CallFilter, Page, PageQuery, Position, Record};

use super::{
    column::{each, only, unsigned},
    connection::Connection,
    error::{DbResult, StoreError},
    parameter::Parameter,
    row::{Row, WHOLE},
};
use crate::{
    call_index::{Changing, Dialect, Fixed, Search, cut_to_page},
    columns::integer,
    damage::is_intact,
};

const POSTGRES: Dialect =
    Dialect { names_index: false, has_text: " AND (position($1 IN input) > 0 OR position($1 IN edit) > 0)" };
/// With no statistics, or with a plan that was made for another value, an index would be read whole and then sorted.
const WALK_IN_ORDER: &str =
    "SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off; SET LOCAL plan_cache_mode = force_custom_plan;
     SET LOCAL max_parallel_workers_per_gather = 0";
/// `octet_length` neither fetches nor decompresses a value.
const SIZE: &str = "octet_length(record)::bigint + octet_length(input) + octet_length(repairs)
                    + coalesce(octet_length(edit), 0) + coalesce(octet_length(interim), 0)";

/// The numbers of a row of `call_index` after `call`, and its two texts.
type IndexRow = (Vec<Option<i64>>, Vec<u8>, Option<Vec<u8>>);

pub fn index_row(record: &Record) -> DbResult<IndexRow> {
    let Fixed { created_at, tenant, user_id, session_id, run_id, parent_id, name, input } = Fixed::of(record);
    let Changing { status, approval, key_id, decided_by, edit } = Changing::of(record)?;
    let fixed = [Some(created_at), Some(tenant), user_id, session_id, run_id, parent_id, Some(name)];
    Ok(([&fixed[..], &[Some(status), approval, key_id, decided_by]].concat(), input, edit))
}

/// Indexes some of the calls that an earlier format wrote. Gives the last that it came to, and the ids of the damaged
/// ones, which are left for when they have been restored. `None` if there are no more.
pub async fn index_some(db: &mut Connection<'_>, after: i64) -> DbResult<Option<(i64, Vec<String>)>> {
    let sql = format!(
        "SELECT id, {WHOLE} FROM calls WHERE number = ANY (array(
           SELECT call FROM (
             SELECT call, sum(bytes) OVER (ORDER BY call) - bytes AS before FROM (
               SELECT call, (SELECT {SIZE} FROM calls WHERE number = call) AS bytes
               FROM unindexed_calls WHERE call > $1 ORDER BY call LIMIT 500
             ) AS sized
           ) AS summed WHERE before < 8388608
         )) ORDER BY number"
    );
    let (mut numbers, mut revisions, mut fixed, mut changing) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut last, mut damaged) = (None, Vec::new());
    for found in db.read(&sql, params![after]).await? {
        let (number, revision): (i64, i64) = (found.try_get("number")?, found.try_get("revision")?);
        last = Some(number);
        match load(found)? {
            Ok(record) => {
                numbers.push(number);
                revisions.push(revision);
                fixed.push(Fixed::of(&record));
                changing.push(Changing::of(&record)?);
            }
            Err(id) => damaged.push(id),
        }
    }
    let Some(last) = last else { return Ok(None) };
    // Raising the revision makes a change that is under way start over, and so see the new row.
    let sql = "WITH locked AS (SELECT number FROM calls WHERE number = ANY ($1) ORDER BY number FOR NO KEY UPDATE),
               unchanged AS (
                 UPDATE calls SET revision = revision + 1
                 WHERE number = ANY (array(SELECT number FROM locked)) AND revision = ($15::bigint[])[array_position($1, number)]
                 RETURNING number
               ), added AS (
                 INSERT INTO call_index SELECT * FROM unnest(
                   $1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[],
                   $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bytea[], $14::bytea[]
                 ) AS given (call) WHERE call IN (SELECT number FROM unchanged) ON CONFLICT DO NOTHING
               )
               DELETE FROM unindexed_calls WHERE call = ANY (array(SELECT number FROM unchanged)) RETURNING call";
    let (created_at, tenant, name) =
        (each(&fixed, |it| it.created_at), each(&fixed, |it| it.tenant), each(&fixed, |it| it.name));
    let (user_id, session_id) = (each(&fixed, |it| it.user_id), each(&fixed, |it| it.session_id));
    let (run_id, parent_id) = (each(&fixed, |it| it.run_id), each(&fixed, |it| it.parent_id));
    let (status, approval) = (each(&changing, |it| it.status), each(&changing, |it| it.approval));
    let (key_id, decided_by) = (each(&changing, |it| it.key_id), each(&changing, |it| it.decided_by));
    let (input, edit) = (each(&fixed, |it| &*it.input), each(&changing, |it| it.edit.as_deref()));
    let params = params![
        numbers, created_at, tenant, user_id, session_id, run_id, parent_id, name, status, approval, key_id,
        decided_by, input, edit, revisions
    ];
    let is_whole = numbers.is_empty() || db.write(sql, params).await?.len() == numbers.len();
    // Those that changed meanwhile are read again.
    Ok(Some(if is_whole { (last, damaged) } else { (after, Vec::new()) }))
}

pub async fn page(db: &mut Connection<'_>, query: &PageQuery) -> DbResult<Page> {
    let search = Search::of(&query.filter)?;
    let limit = integer(query.limit as u64).saturating_add(1);
    let mut params = parameters(&search);
    db.begin(WALK_IN_ORDER).await?;
    let mut reaches = Vec::new();
    if let Some(sql) = search.probe(&POSTGRES, query) {
        let row = only(db.read(&sql, &params).await?)?;
        reaches = (0..row.len()).map(|column| row.try_get(column)).collect::<Result<_, _>>()?;
    }
    params.push(&limit);
    let positions = search.page(&POSTGRES, query, &reaches);
    let sql = format!("SELECT *, (SELECT {SIZE} FROM calls WHERE number = call) AS bytes FROM ({positions}) AS found");
    let sized = |row: tokio_postgres::Row| {
        let position = Position { created_at: row.try_get("created_at")?, number: row.try_get("call")? };
        Ok((position, unsigned(&row, "bytes")?))
    };
    let mut found = db.read(&sql, &params).await?.into_iter().map(sized).collect::<DbResult<Vec<_>>>()?;
    db.roll_back().await?;

    let mut page = Page { more_after: cut_to_page(query, &mut found), ..Page::default() };
    let sql = format!("SELECT id, {WHOLE} FROM calls WHERE number = ANY ($1)");
    let rows = db.read(&sql, params![each(&found, |(position, _)| position.number)]).await?;
    let mut rows =
        rows.into_iter().map(|row| Ok((row.try_get("number")?, row))).collect::<DbResult<HashMap<i64, _>>>()?;
    for (position, _) in found {
        match rows.remove(&position.number).map(load).transpose()? {
            Some(Ok(record)) => page.push(position, record),
            Some(Err(id)) => page.damaged.push(id),
            None => {}
        }
    }
    Ok(page)
}

pub async fn count(db: &mut Connection<'_>, filter: &CallFilter) -> DbResult<u64> {
    if let Some(tenant) = filter.all_undecided_of() {
        let sql = "SELECT greatest(sum(count), 0)::bigint AS count FROM undecided_counts WHERE tenant = sha256($1)";
        return unsigned(&only(db.read(sql, params![tenant.as_bytes()]).await?)?, "count");
    }
    let search = Search::of(filter)?;
    unsigned(&only(db.read(&search.count(&POSTGRES), &parameters(&search)).await?)?, "count")
}

fn parameters(search: &Search) -> Vec<&dyn Parameter> {
    let numbers = search.numbers.iter().map(|number| number as &dyn Parameter);
    [&search.text as &dyn Parameter].into_iter().chain(numbers).collect()
}

/// A call's whole record, or its id if it is damaged.
fn load(found: tokio_postgres::Row) -> DbResult<Result<Record, String>> {
    let id = found.try_get("id")?;
    match Row::of(found).and_then(Row::filled) {
        Err(StoreError::Damaged(_)) => Ok(Err(id)),
        read => Ok(Some(read?).filter(is_intact).ok_or(id)),
    }
}
