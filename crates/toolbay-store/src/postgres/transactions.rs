//! State, transactions and the outbox. Each write is one statement, which starts by locking the transaction's row.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio_postgres::Row;
use toolbay::{
    Id, TransactionId,
    store::{
        Commit, CommitOutcome, Effect, Entry, LeaseHolder, Sweep, TakenOver, Undelivered, Undo, Unfinished,
        WaitingEffect,
    },
};

use super::{
    column::{each, only, optional_text, parsed, shown, span, text, unsigned},
    connection::Connection,
    error::{DbResult, StoreError},
};
use crate::{
    columns::{id_condition, integer},
    damage::{effect_name, json, transaction_name, undo_name},
};

/// What [`waiting`] reads. A row whose hash no longer fits could never be marked as delivered.
const EFFECT: &str = "channel, key, payload, tenant, owner, committed_at, attempts, error,
                      hash = hash_of(tenant, channel, key) AS is_in_place";

pub async fn read(db: &mut Connection<'_>, tenant: &str, key: &str) -> DbResult<(Option<Bytes>, u64)> {
    let sql = "SELECT (SELECT value FROM state WHERE hash = hash_of($1, $2)) AS value,
                      coalesce((SELECT version FROM tenants WHERE hash = sha256($1)), 0) AS version";
    let row = only(db.read(sql, params![tenant.as_bytes(), key.as_bytes()]).await?)?;
    Ok((row.try_get::<_, Option<Vec<u8>>>("value")?.map(Bytes::from), unsigned(&row, "version")?))
}

/// A caller that got no answer may ask again, so a repeat only renews the lease.
pub async fn begin(db: &mut Connection<'_>, holder: LeaseHolder, tenant: &str) -> DbResult<u64> {
    let sql = "WITH begun AS (
                 INSERT INTO transactions (id, claim, lease_until, tenant, is_open)
                 VALUES ($1, $2, now_ms() + $3, $4, true)
                 ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until WHERE transactions.claim = $2
               )
               SELECT coalesce((SELECT version FROM tenants WHERE hash = sha256($4)), 0) AS version";
    let (id, claim, lease_ms) = parts(holder);
    unsigned(&only(db.write(sql, params![id, claim, lease_ms, tenant.as_bytes()]).await?)?, "version")
}

pub async fn write(db: &mut Connection<'_>, holder: LeaseHolder, entry: &Entry) -> DbResult<bool> {
    const RENEW: &str = "UPDATE transactions SET lease_until = now_ms() + $3 WHERE id = $1 AND claim = $2 RETURNING id";
    const OWED: &str = "held WHERE hash = hash_of(held.tenant, $4, $5) AND owner = held.id";
    let if_held = |change: &str| format!("WITH held AS ({RENEW}, tenant), changed AS ({change}) SELECT id FROM held");
    let (id, claim, lease_ms) = parts(holder);
    let held = match entry {
        Entry::Renew => db.write(RENEW, params![id, claim, lease_ms]).await?,
        Entry::Undo(Undo { number, step, kind, payload }) => {
            let sql = if_held(
                "INSERT INTO undos (owner, number, step, kind, payload) SELECT id, $4, $5, $6, $7 FROM held
                 ON CONFLICT (owner, number) DO UPDATE SET step = $5, kind = $6, payload = $7",
            );
            let (number, step) = (integer(*number), i64::from(*step));
            db.write(&sql, params![id, claim, lease_ms, number, step, kind.as_bytes(), payload.as_bytes()]).await?
        }
        Entry::Undone(numbers) => {
            let sql = if_held("DELETE FROM undos USING held WHERE owner = held.id AND number = ANY ($4)");
            db.write(&sql, params![id, claim, lease_ms, each(numbers, |number| integer(*number))]).await?
        }
        Entry::Parking(call) => {
            let sql = "UPDATE transactions SET lease_until = now_ms() + $3, parking = $4
                       WHERE id = $1 AND claim = $2 RETURNING id";
            db.write(sql, params![id, claim, lease_ms, call.to_string()]).await?
        }
        Entry::Delivered { channel, key, digest } => {
            let change = "delivered_at = now_ms(), owner = NULL, error = NULL, payload = NULL, digest = $6";
            let sql = if_held(&format!("UPDATE effects SET {change} FROM {OWED}"));
            db.write(&sql, params![id, claim, lease_ms, channel.as_bytes(), key.as_bytes(), digest.as_slice()]).await?
        }
        Entry::Failed { channel, key, attempts, error } => {
            let most = u32::MAX;
            let sql =
                if_held(&format!("UPDATE effects SET attempts = least(attempts + $6, {most}), error = $7 FROM {OWED}"));
            let (channel, key, attempts) = (channel.as_bytes(), key.as_bytes(), i64::from(*attempts));
            db.write(&sql, params![id, claim, lease_ms, channel, key, attempts, error.as_bytes()]).await?
        }
        Entry::Discarded { channel, key } => {
            let sql = if_held(&format!("DELETE FROM effects USING {OWED}"));
            db.write(&sql, params![id, claim, lease_ms, channel.as_bytes(), key.as_bytes()]).await?
        }
        Entry::Release => db.write("SELECT WHERE release_transaction($1, $2)", params![id, claim]).await?,
    };
    Ok(!held.is_empty())
}

pub async fn commit(db: &mut Connection<'_>, holder: LeaseHolder, commit: &Commit) -> DbResult<CommitOutcome> {
    let sql = "SELECT conflicting, reused, entered
               FROM commit_transaction($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
    let Commit { writes, effects, owed, .. } = commit;
    let (id, claim, lease_ms) = parts(holder);
    let (keys, values) = (each(writes, |(key, _)| key.as_bytes()), each(writes, |(_, value)| value.as_deref()));
    let (checked, versions): (Vec<_>, Vec<_>) =
        commit.expected_versions().map(|(key, at)| (key.as_bytes(), integer(at))).unzip();
    let digests = each(effects, |effect| effect.digest().to_vec());
    let channels = each(effects, |effect| effect.channel.as_bytes());
    let effect_keys = each(effects, |effect| effect.key.as_bytes());
    let payloads = each(effects, |effect| effect.payload.as_bytes());
    let owed = each(owed, |number| integer(*number));
    let params =
        params![id, claim, lease_ms, checked, versions, keys, values, channels, effect_keys, payloads, digests, owed];
    let row = only(db.write(sql, params).await?)?;
    if let Some(key) = optional_text(&row, "conflicting")? {
        return Ok(CommitOutcome::Conflict(key.into()));
    }
    let reused: Option<i64> = row.try_get("reused")?;
    if let Some((_, effect)) = (1..).zip(effects).find(|(place, _)| reused == Some(*place)) {
        return Ok(CommitOutcome::KeyReused(effect.clone()));
    }
    let Some(entered) = row.try_get::<_, Option<Vec<i64>>>("entered")? else { return Ok(CommitOutcome::Lost) };
    let has_entered = |(place, effect): (i64, &Effect)| entered.binary_search(&place).is_ok().then(|| effect.clone());
    Ok(CommitOutcome::Done((1..).zip(effects).filter_map(has_entered).collect()))
}

pub async fn take_over(
    db: &mut Connection<'_>,
    sweep: &Sweep,
    claim: Id,
    lease_ms: u64,
) -> DbResult<Option<TakenOver>> {
    let (relation, mut bound) = id_condition(sweep.id);
    // A row that is locked is being renewed, or taken by someone else.
    let sql = format!(
        "UPDATE transactions SET claim = $1, lease_until = now_ms() + $2 WHERE id = (
                 SELECT id FROM transactions
                 WHERE id {relation} $3 AND lease_until <= (SELECT now_ms()) AND coalesce(tenant = $4, true)
                   AND (NOT $5 OR EXISTS (SELECT FROM effects WHERE owner = transactions.id))
                 ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
               ) RETURNING id, tenant, is_open, parking"
    );
    let (claim, tenant) = (claim.to_string(), sweep.tenant.as_deref().map(str::as_bytes));
    let left = loop {
        let params = params![claim, span(lease_ms), bound, tenant, sweep.effects_only];
        let Some(row) = db.write(&sql, params).await?.pop() else { return Ok(None) };
        bound = row.try_get("id")?;
        if let Some(left) = db.damage.skip_if_damaged(read_transaction(&row), || transaction_name(&bound))? {
            break left;
        }
        db.write("UPDATE transactions SET lease_until = 0 WHERE id = $1 AND claim = $2", params![bound, claim]).await?;
        if sweep.id.is_some() {
            return Ok(None);
        }
    };

    // Read after the take-over, these have all that the last holder wrote.
    let (owner, sql) =
        (params![bound], format!("SELECT {EFFECT} FROM effects WHERE owner = $1 ORDER BY arrival, place"));
    let (undos, effects) = tokio::try_join!(
        db.query("SELECT owner, number, step, kind, payload FROM undos WHERE owner = $1 ORDER BY number", owner),
        db.query(&sql, owner),
    )?;
    let undos = intact(db, &undos, undo, name_undo)?;
    let effects = intact(db, &effects, |row| Ok(waiting(row)?.effect), name_effect)?;
    Ok(Some(TakenOver { undos, effects, ..left }))
}

pub async fn unfinished(
    db: &mut Connection<'_>,
    after: Option<TransactionId>,
    limit: usize,
) -> DbResult<Vec<Unfinished>> {
    let sql = "SELECT id, tenant, is_open, parking FROM transactions WHERE id > $1 AND lease_until <= (SELECT now_ms())
               ORDER BY id LIMIT $2";
    let (mut after, mut found) = (after.map(String::from).unwrap_or_default(), Vec::new());
    while found.len() < limit {
        let wanted = limit - found.len();
        let rows = db.read(sql, params![after, integer(wanted as u64)]).await?;
        let name = |row: &Row| transaction_name(row.try_get("id").unwrap_or_default());
        found.extend(intact(db, &rows, read_transaction, name)?);
        let Some(last) = rows.last().filter(|_| rows.len() == wanted) else { break };
        after = last.try_get("id")?;
    }
    if found.is_empty() {
        return Ok(Vec::new());
    }

    let ids = each(&found, |left| left.transaction.to_string());
    let owners = params![ids];
    let effects = "SELECT owner, channel, key, greatest(now_ms() - committed_at, 0) AS age_ms FROM effects
                   WHERE owner = ANY ($1) ORDER BY arrival, place";
    let (undos, effects) = tokio::try_join!(
        db.query("SELECT owner, number, kind FROM undos WHERE owner = ANY ($1) ORDER BY number", owners),
        db.query(effects, owners),
    )?;
    let blank = |TakenOver { transaction, tenant, .. }| {
        (transaction, Unfinished { transaction, tenant, undo_kinds: Vec::new(), effects: Vec::new() })
    };
    let mut found: BTreeMap<_, _> = found.into_iter().map(blank).collect();
    let kind = |row: &Row| Ok((parsed(row, "owner")?, text(row, "kind")?.to_owned()));
    for (owner, kind) in intact(db, &undos, kind, name_undo)? {
        found.entry(owner).and_modify(|left| left.undo_kinds.push(kind));
    }
    let summarise = |row: &Row| {
        let (channel, key) = (text(row, "channel")?.into(), text(row, "key")?.into());
        Ok((parsed(row, "owner")?, WaitingEffect { channel, key, age_ms: unsigned(row, "age_ms")? }))
    };
    for (owner, effect) in intact(db, &effects, summarise, name_effect)? {
        found.entry(owner).and_modify(|left| left.effects.push(effect));
    }
    Ok(found.into_values().collect())
}

pub async fn undelivered(db: &mut Connection<'_>, tenant: Option<&str>) -> DbResult<Vec<Undelivered>> {
    let sql = format!(
        "SELECT {EFFECT} FROM effects WHERE owner IS NOT NULL AND coalesce(tenant = $1, true) ORDER BY arrival, place"
    );
    let rows = db.read(&sql, params![tenant.map(str::as_bytes)]).await?;
    intact(db, &rows, waiting, name_effect)
}

fn parts(holder: LeaseHolder) -> (String, String, i64) {
    (holder.transaction.to_string(), holder.claim.to_string(), span(holder.lease_ms))
}

/// Reads the rows that aren't damaged.
fn intact<T>(
    db: &Connection<'_>,
    rows: &[Row],
    read: impl Fn(&Row) -> DbResult<T>,
    name: fn(&Row) -> String,
) -> DbResult<Vec<T>> {
    rows.iter().filter_map(|row| db.damage.skip_if_damaged(read(row), || name(row)).transpose()).collect()
}

/// A transaction's row, with no undos or effects yet.
fn read_transaction(row: &Row) -> DbResult<TakenOver> {
    Ok(TakenOver {
        transaction: parsed(row, "id")?,
        tenant: text(row, "tenant")?.into(),
        was_open: row.try_get("is_open")?,
        parking: row.try_get::<_, Option<&str>>("parking")?.map(|_| parsed(row, "parking")).transpose()?,
        undos: Vec::new(),
        effects: Vec::new(),
    })
}

fn undo(row: &Row) -> DbResult<Undo> {
    let (kind, payload) = (text(row, "kind")?.into(), json(text(row, "payload")?)?);
    Ok(Undo { number: unsigned(row, "number")?, step: unsigned(row, "step")?, kind, payload })
}

fn waiting(row: &Row) -> DbResult<Undelivered> {
    if !row.try_get::<_, bool>("is_in_place")? {
        return Err(StoreError::Damaged("its hash doesn't fit".into()));
    }
    let payload = json(text(row, "payload")?)?;
    let effect = Effect { channel: text(row, "channel")?.into(), key: text(row, "key")?.into(), payload };
    let (tenant, committed_at) = (text(row, "tenant")?.into(), unsigned(row, "committed_at")?);
    let mut undelivered = Undelivered::new(effect, tenant, parsed(row, "owner")?, committed_at);
    undelivered.attempts = unsigned(row, "attempts")?;
    undelivered.error = optional_text(row, "error")?.map(str::to_owned);
    Ok(undelivered)
}

fn name_undo(row: &Row) -> String {
    undo_name(row.try_get("owner").unwrap_or_default(), row.try_get::<_, i64>("number").unwrap_or_default())
}

fn name_effect(row: &Row) -> String {
    effect_name(row.try_get("owner").unwrap_or_default(), &shown(row, "channel"), &shown(row, "key"))
}
