//! What has changed. Each row has the id of the transaction that wrote it, and a cursor is a snapshot.
//!
//! Transactions commit in any order, so a counter or a time would skip the writes of a slow one. A snapshot lists those
//! that are still under way, and they are asked for again. That takes no lock, and nothing of the session.

use tokio_postgres::Row;
use toolbay::store::{Address, CallSummary, Changes, Cursor};

use super::{
    calls::age_due_calls,
    column::{parsed, shown, unsigned},
    connection::Connection,
    error::DbResult,
};
use crate::columns::call_state;

/// `octet_length` neither fetches nor decompresses the value.
const SUMMARY: &str = "id, tenant, status, undecided, due_at IS NOT NULL AS may_be_due, number,
                       octet_length(input)::bigint AS bytes";
/// Half of the time after its end for which a call's deletion counts in `early_deletions`.
const OLDEST_CURSOR_MS: i64 = 300_000;

/// What a cursor holds.
struct Snapshot {
    /// The count of early deletions, and when the server started: one that has taken over may lack the last commits.
    history: [i64; 2],
    taken_at: i64,
    /// It sees no transaction from this one on,
    first_unseen: i64,
    /// and none of these earlier ones.
    under_way: Vec<i64>,
}

impl Snapshot {
    fn of(Cursor(numbers): &Cursor) -> Option<Self> {
        let (&[deletions, started_at, taken_at, first_unseen], under_way) = numbers.split_first_chunk::<4>()?;
        Some(Self { history: [deletions, started_at], taken_at, first_unseen, under_way: under_way.to_vec() })
    }
}

pub async fn since(db: &mut Connection<'_>, since: Option<&Cursor>) -> DbResult<Changes> {
    let before = since.and_then(Snapshot::of);
    let mut rows = read_since(db, before.as_ref()).await?;
    if before.is_some() && rows.iter().any(|row| row.try_get("is_any_due").unwrap_or(false)) {
        age_due_calls(db).await?;
        rows = read_since(db, before.as_ref()).await?;
    }
    let mut changes = Changes::default();
    for row in &rows {
        if let Some(numbers) = row.try_get("cursor")? {
            changes.cursor = Cursor(numbers);
        } else if row.try_get::<_, Option<&[u8]>>("collection")?.is_some() {
            let (collection, tenant_id, id) = (shown(row, "collection"), shown(row, "tenant"), shown(row, "document"));
            changes.documents.push(Address { collection, tenant_id, id });
        } else {
            changes.calls.extend(summary(row)?);
        }
    }
    changes.calls.sort_by_key(|call| call.number);
    changes.is_complete = before.zip(Snapshot::of(&changes.cursor)).is_some_and(|(before, now)| {
        before.history == now.history && now.taken_at - before.taken_at < OLDEST_CURSOR_MS
    });
    Ok(changes)
}

/// A row for each call and document, and one with the cursor. It is one statement, so all are of that snapshot.
async fn read_since(db: &mut Connection<'_>, before: Option<&Snapshot>) -> DbResult<Vec<Row>> {
    // The upper bound leaves out what a dump of another server has brought. `OFFSET` keeps each range a look-up of its
    // own, where one condition for all of them may be planned as a scan of the whole index.
    let changed = |table| {
        format!("unseen, LATERAL (SELECT * FROM {table} WHERE changed >= first AND changed < next OFFSET 0) AS found")
    };
    let (calls, documents) = (changed("calls"), changed("documents"));
    let sql = format!(
        "WITH unseen (first, next) AS (
           SELECT $1, txid_snapshot_xmax(txid_current_snapshot()) UNION ALL SELECT one, one + 1 FROM unnest($2) AS one
         )
         SELECT {SUMMARY}, (added >= $1 OR added = ANY ($2)) IS true AS is_new,
           NULL::bytea AS collection, NULL::bytea AS document, NULL::bigint[] AS cursor, false AS is_any_due FROM {calls}
         UNION ALL SELECT NULL, tenant, NULL, NULL, NULL, NULL, NULL, NULL, collection, id, NULL, false FROM {documents}
         UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
           ARRAY[(SELECT coalesce(max(count), 0) FROM early_deletions),
                 (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint, now_ms(),
                 txid_snapshot_xmax(txid_current_snapshot())] || array(SELECT txid_snapshot_xip(txid_current_snapshot())),
           (SELECT min(due_at) FROM calls) <= now_ms() IS true"
    );
    let (first_unseen, under_way) = before.map_or((i64::MAX, Vec::new()), |it| (it.first_unseen, it.under_way.clone()));
    db.read(&sql, params![first_unseen, under_way]).await
}

pub async fn open_calls(db: &mut Connection<'_>) -> DbResult<Vec<CallSummary>> {
    // The subquery reads the clock once, not for each row.
    let sql = format!(
        "SELECT {SUMMARY}, false AS is_new FROM calls WHERE status IN ('pending', 'running', 'unknown')
           AND (status <> 'pending' OR coalesce(due_at > (SELECT now_ms()), true))"
    );
    db.read(&sql, &[]).await?.iter().map(summary).filter_map(Result::transpose).collect()
}

/// `None` if its id is damaged, as nothing can then ask for the call.
fn summary(row: &Row) -> DbResult<Option<CallSummary>> {
    let Ok(id) = parsed(row, "id") else { return Ok(None) };
    let state = call_state(row.try_get("status")?, row.try_get("undecided")?, row.try_get("may_be_due")?);
    let (number, input_bytes) = (unsigned(row, "number")?, unsigned(row, "bytes")?);
    Ok(Some(CallSummary {
        id,
        tenant: shown(row, "tenant"),
        state,
        number,
        input_bytes,
        is_new: row.try_get("is_new")?,
    }))
}
