//! Calls and trust.
//!
//! A change reads the row and the database's clock, is decided here, and is written only if the row is still the same.

use toolbay::{
    Emission, Id,
    store::{Change, ClaimStatus, JoinKeys, Listed, Query, Record, Renewal, Revision, TrustKey, Updated},
};

use super::{
    column::{limit, only, text, unsigned},
    connection::Connection,
    error::{DbResult, StoreError},
    pages::index_row,
    row::{NoticeColumns, Row, SLIM, WHOLE},
};
use crate::columns::{Columns, integer, interim_of, status_name};

/// After losing so many races for a row, a change locks it, so that a busy claimant can't starve a cancellation.
const MOST_RACES: usize = 4;

pub async fn insert_or_join(db: &mut Connection<'_>, record: &Record, keys: &JoinKeys) -> DbResult<Record> {
    // The exact key's call, else the waiting key's, else a row of nulls.
    let sql = format!(
        "SELECT now_ms() AS now, key, {WHOLE} FROM (SELECT) AS always
         LEFT JOIN (join_keys JOIN calls ON number = call) ON key IN ($1, $2) ORDER BY key = $1 DESC LIMIT 1"
    );
    loop {
        let found = only(db.read(&sql, params![keys.exact, keys.waiting]).await?)?;
        let (now, key): (u64, Option<String>) = (unsigned(&found, "now")?, found.try_get("key")?);
        let mut earlier = None;
        if key.is_some() {
            let mut row = Row::of(found)?;
            if row.record.age(now) && !row.save(db, &[], &[]).await? {
                continue;
            }
            if key == keys.exact {
                return row.filled();
            }
            if keys.joins(&row.record) {
                if link(db, keys.exact.as_deref(), row.number).await? {
                    return row.filled();
                }
                continue;
            }
            earlier = Some(row.number);
        }
        let mut record = record.clone();
        record.stamp(now);
        if insert(db, &mut record, keys, earlier).await? {
            return Ok(record);
        }
    }
}

pub async fn would_join(db: &mut Connection<'_>, keys: &JoinKeys) -> DbResult<bool> {
    let sql = format!(
        "SELECT now_ms() AS now, key, {SLIM} FROM join_keys JOIN calls ON number = call
         WHERE key IN ($1, $2) ORDER BY key = $1 DESC LIMIT 1"
    );
    let Some(found) = db.read(&sql, params![keys.exact, keys.waiting]).await?.pop() else { return Ok(false) };
    let (now, key): (u64, Option<String>) = (unsigned(&found, "now")?, found.try_get("key")?);
    let mut earlier = Row::of(found)?.record;
    earlier.age(now);
    Ok(key == keys.exact || keys.joins(&earlier))
}

/// `false` if the key has been taken meanwhile, or the call pruned.
async fn link(db: &mut Connection<'_>, key: Option<&str>, call: i64) -> DbResult<bool> {
    let Some(key) = key else { return Ok(true) };
    let sql = "INSERT INTO join_keys (key, call) SELECT $1, number FROM calls WHERE number = $2 FOR KEY SHARE
               ON CONFLICT DO NOTHING RETURNING call";
    Ok(!db.write(sql, params![key, call]).await?.is_empty())
}

async fn insert(db: &mut Connection<'_>, record: &mut Record, keys: &JoinKeys, earlier: Option<i64>) -> DbResult<bool> {
    let sql = "SELECT admitted, CASE WHEN admitted THEN add_notice($4, $5, $15, $16, $17) END
               FROM admit_call($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $18, $19, $20) AS admitted";
    let notice = record.take_own_notice()?;
    let NoticeColumns { channel, key, payload } = NoticeColumns::of(&notice);
    let Columns { json, status, undecided, due_at, ended_at } = Columns::of(record)?;
    let (id, tenant) = (record.id().to_string(), record.call.identity.tenant().as_bytes());
    let (json, input, repairs) = (json.as_bytes(), record.call.input.as_bytes(), serde_json::to_vec(&record.repairs)?);
    let (edit, interim) = (record.edit.as_deref().map(str::as_bytes), interim_of(record)?.map(String::into_bytes));
    let (index_keys, input_text, edit_text) = index_row(record)?;
    let JoinKeys { exact, waiting, .. } = keys;
    let params = params![
        exact, waiting, earlier, id, tenant, status, undecided, due_at, ended_at, json, input, repairs, edit, interim,
        channel, key, payload, index_keys, input_text, edit_text
    ];
    Ok(only(db.write(sql, params).await?)?.try_get(0)?)
}

pub async fn get(db: &mut Connection<'_>, id: Id) -> DbResult<Option<Record>> {
    apply(db, WHOLE, id, None, &[], &[]).await?.map(|(row, _)| row.filled()).transpose()
}

pub async fn update(
    db: &mut Connection<'_>,
    id: Id,
    change: &Change,
    emissions: &[Emission],
    documents: &[Revision],
) -> DbResult<Option<Updated>> {
    let Some((row, applied)) = apply(db, WHOLE, id, Some(change), emissions, documents).await? else { return Ok(None) };
    Ok(Some(Updated { record: row.filled()?, applied }))
}

pub async fn renew(db: &mut Connection<'_>, id: Id, renewal: Renewal, emissions: &[Emission]) -> DbResult<ClaimStatus> {
    let renewed = apply(db, SLIM, id, Some(&Change::Renew { renewal, interim: None }), emissions, &[]).await?;
    Ok(renewed.map_or(ClaimStatus::Ended, |(row, applied)| ClaimStatus::after(applied, &row.record.stage)))
}

/// Ages a call, and tries a change on it if there is one.
async fn apply(
    db: &mut Connection<'_>,
    columns: &str,
    id: Id,
    change: Option<&Change>,
    emissions: &[Emission],
    documents: &[Revision],
) -> DbResult<Option<(Row, bool)>> {
    let (sql, id) = (format!("SELECT now_ms() AS now, {columns} FROM calls WHERE id = $1"), id.to_string());
    // It gives `None` if it lost a race.
    let attempt = async |db: &mut Connection<'_>| {
        let Some(found) = db.read(&sql, params![id]).await?.pop() else { return Ok(Some(None)) };
        let (now, mut row) = (unsigned(&found, "now")?, Row::of(found)?);
        let aged = row.record.age(now);
        let applied = change.is_some_and(|change| row.record.apply(change.clone(), now));
        let (emissions, documents) = if applied { (emissions, documents) } else { Default::default() };
        let is_current = !(aged || applied) || row.save(db, emissions, documents).await?;
        Ok::<_, StoreError>(is_current.then_some(Some((row, applied))))
    };
    for _ in 0..MOST_RACES {
        if let Some(outcome) = attempt(db).await? {
            return Ok(outcome);
        }
    }
    db.begin(&format!("SELECT FROM calls WHERE id = '{id}' FOR NO KEY UPDATE")).await?;
    let outcome = attempt(db).await?.ok_or_else(|| StoreError::Damaged("it can't be changed".into()))?;
    db.commit().await?;
    Ok(outcome)
}

pub async fn list(db: &mut Connection<'_>, query: &Query) -> DbResult<Listed> {
    age_due_calls(db).await?;
    // Each kind of query has its own text, and so its own plan.
    let undecided = if query.undecided { "undecided" } else { "true" };
    let approved = if query.approved { "status = 'pending' AND NOT undecided" } else { "true" };
    let tenant = if query.tenant.is_some() { "sha256(tenant) = sha256($1)" } else { "$1::bytea IS NULL" };
    let status = if query.status.is_some() { "status = $2" } else { "$2::text IS NULL" };
    let sql = format!(
        "SELECT id, {WHOLE} FROM calls WHERE {undecided} AND {approved} AND {tenant} AND {status}
         ORDER BY number DESC LIMIT $3"
    );
    let (tenant, status) = (query.tenant.as_deref().map(str::as_bytes), query.status.map(status_name).transpose()?);
    let rows = db.read(&sql, params![tenant, status, limit(query.limit)]).await?;
    let mut listed = Listed::default();
    for found in rows.into_iter().rev() {
        let id = found.try_get("id")?;
        match Row::of(found).and_then(Row::filled) {
            Err(StoreError::Damaged(_)) => listed.damaged.push(id),
            record => listed.records.push(query.cut(record?)),
        }
    }
    Ok(listed)
}

/// Stores the expiry of every approval and claim that is due. A damaged call stays due, and is skipped.
pub async fn age_due_calls(db: &mut Connection<'_>) -> DbResult<()> {
    let sql = format!(
        "SELECT now, {SLIM} FROM (SELECT coalesce($1, now_ms()) AS now) AS clock,
         LATERAL (SELECT {SLIM} FROM calls WHERE due_at <= now AND number <> ALL ($2) ORDER BY due_at LIMIT 500) AS due"
    );
    let (mut began, mut damaged) = (None, Vec::<i64>::new());
    loop {
        let found = db.read(&sql, params![began.map(integer), damaged]).await?;
        let Some(first) = found.first() else { return Ok(()) };
        let now = *began.insert(unsigned(first, "now")?);
        let mut rows = Vec::new();
        for found in found {
            let number = found.try_get("number")?;
            match Row::of(found).map(|mut row| row.record.age(now).then_some(row)) {
                Ok(Some(row)) => rows.push(row),
                Ok(None) | Err(StoreError::Damaged(_)) => damaged.push(number),
                Err(error) => return Err(error),
            }
        }
        Row::save_aged(db, &mut rows).await?;
    }
}

pub async fn emissions(db: &mut Connection<'_>, id: Id, from: u64) -> DbResult<Vec<Emission>> {
    let sql = "SELECT seq, kind, json FROM emissions
               WHERE call = (SELECT number FROM calls WHERE id = $1) AND seq >= $2 ORDER BY seq";
    let emission = |row| {
        Ok(Emission { seq: unsigned(&row, "seq")?, kind: text(&row, "kind")?.into(), data: text(&row, "json")?.into() })
    };
    db.read(sql, params![id.to_string(), integer(from)]).await?.into_iter().map(emission).collect()
}

pub async fn taint(db: &mut Connection<'_>, key: &TrustKey) -> DbResult<()> {
    if key.lasts_ms().is_some() || !is_tainted(db, key).await? {
        let sql = "INSERT INTO untrusted (hash, session, since) VALUES (sha256($1), $1, now_ms())
                   ON CONFLICT (hash) DO UPDATE SET since = excluded.since";
        db.write(sql, params![key.as_str().as_bytes()]).await?;
    }
    Ok(())
}

pub async fn is_tainted(db: &mut Connection<'_>, key: &TrustKey) -> DbResult<bool> {
    let sql = "SELECT since FROM untrusted WHERE hash = sha256($1) AND coalesce(since >= now_ms() - $2, true)";
    Ok(!db.read(sql, params![key.as_str().as_bytes(), key.lasts_ms().map(integer)]).await?.is_empty())
}
