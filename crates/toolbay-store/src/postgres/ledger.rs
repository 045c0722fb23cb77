//! State, transactions and the outbox. Each write is one statement, which starts by locking the transaction's row.

use bytes::Bytes;
use tokio_postgres::Row;
use toolbay::{
    Id,
    store::{Commit, Committed, Effect, Entry, Hold, Leftover, Sweep, Undelivered, Undo},
};

use super::{
    column::{each, only, optional_text, parsed, span, text, unsigned},
    fault::Fault,
    link::Link,
};
use crate::columns::integer;

pub async fn read(db: &mut Link<'_>, tenant: &str, key: &str) -> Result<(Option<Bytes>, u64), Fault> {
    let sql = "SELECT (SELECT value FROM state WHERE hash = hash_of($1, $2)) AS value,
                      coalesce((SELECT version FROM tenants WHERE hash = sha256($1)), 0) AS version";
    let row = only(db.read(sql, params![tenant.as_bytes(), key.as_bytes()]).await?)?;
    Ok((row.try_get::<_, Option<Vec<u8>>>("value")?.map(Bytes::from), unsigned(&row, "version")?))
}

/// A caller that never heard the answer may ask again, so a repeat is passed over.
pub async fn begin(db: &mut Link<'_>, hold: Hold, tenant: &str) -> Result<u64, Fault> {
    let sql = "WITH begun AS (
                 INSERT INTO transactions (id, claim, lease_until, tenant, is_open)
                 VALUES ($1, $2, now_ms() + $3, $4, true)
                 ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until WHERE transactions.claim = $2
               )
               SELECT coalesce((SELECT version FROM tenants WHERE hash = sha256($4)), 0) AS version";
    let (id, claim, lease_ms) = parts(hold);
    unsigned(&only(db.write(sql, params![id, claim, lease_ms, tenant.as_bytes()]).await?)?, "version")
}

pub async fn write(db: &mut Link<'_>, hold: Hold, entry: &Entry) -> Result<bool, Fault> {
    const RENEW: &str = "UPDATE transactions SET lease_until = now_ms() + $3 WHERE id = $1 AND claim = $2 RETURNING id";
    const OWED: &str = "held WHERE hash = hash_of(held.tenant, $4, $5) AND owner = held.id";
    let if_held = |change: &str| format!("WITH held AS ({RENEW}, tenant), changed AS ({change}) SELECT id FROM held");
    let (id, claim, lease_ms) = parts(hold);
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
        Entry::Delivered { channel, key } => {
            let change = "UPDATE effects SET delivered_at = now_ms(), owner = NULL, error = NULL, payload = NULL";
            let sql = if_held(&format!("{change} FROM {OWED}"));
            db.write(&sql, params![id, claim, lease_ms, channel.as_bytes(), key.as_bytes()]).await?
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

pub async fn commit(db: &mut Link<'_>, hold: Hold, commit: &Commit) -> Result<Committed, Fault> {
    let sql = "SELECT conflicting, entered FROM commit_transaction($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
    let Commit { since, writes, effects, owed } = commit;
    let (id, claim, lease_ms) = parts(hold);
    let (keys, values) = (each(writes, |(key, _)| key.as_bytes()), each(writes, |(_, value)| value.as_deref()));
    let channels = each(effects, |effect| effect.channel.as_bytes());
    let effect_keys = each(effects, |effect| effect.key.as_bytes());
    let payloads = each(effects, |effect| effect.payload.as_bytes());
    let owed = each(owed, |number| integer(*number));
    let params = params![id, claim, lease_ms, integer(*since), keys, values, channels, effect_keys, payloads, owed];
    let row = only(db.write(sql, params).await?)?;
    if let Some(key) = optional_text(&row, "conflicting")? {
        return Ok(Committed::Conflict(key.into()));
    }
    let Some(entered) = row.try_get::<_, Option<Vec<i64>>>("entered")? else { return Ok(Committed::Lost) };
    let has_entered = |(place, effect): (i64, &Effect)| entered.binary_search(&place).is_ok().then(|| effect.clone());
    Ok(Committed::Done((1..).zip(effects).filter_map(has_entered).collect()))
}

pub async fn take_over(db: &mut Link<'_>, sweep: &Sweep, claim: Id, lease_ms: u64) -> Result<Option<Leftover>, Fault> {
    let relation = if sweep.only.is_some() { "=" } else { ">" };
    // A row that is locked is being renewed, or taken by someone else.
    let sql = format!(
        "UPDATE transactions SET claim = $1, lease_until = now_ms() + $2 WHERE id = (
                 SELECT id FROM transactions
                 WHERE id {relation} $3 AND lease_until <= (SELECT now_ms()) AND coalesce(tenant = $4, true)
                   AND (NOT $5 OR EXISTS (SELECT FROM effects WHERE owner = transactions.id))
                 ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
               ) RETURNING id, tenant, is_open, parking"
    );
    let bound = sweep.only.or(sweep.after).map(String::from).unwrap_or_default();
    let tenant = sweep.tenant.as_deref().map(str::as_bytes);
    let params = params![claim.to_string(), span(lease_ms), bound, tenant, sweep.effects_only];
    let Some(row) = db.write(&sql, params).await?.pop() else { return Ok(None) };

    // Read after the take-over, these have all that the last holder wrote.
    let id: &str = row.try_get("id")?;
    let owner = params![id];
    let (undos, effects) = tokio::try_join!(
        db.query("SELECT number, step, kind, payload FROM undos WHERE owner = $1 ORDER BY number", owner),
        db.query("SELECT channel, key, payload FROM effects WHERE owner = $1 ORDER BY place", owner),
    )?;
    Ok(Some(Leftover {
        transaction: parsed(&row, "id")?,
        tenant: text(&row, "tenant")?.into(),
        was_open: row.try_get("is_open")?,
        parking: row.try_get::<_, Option<&str>>("parking")?.map(|_| parsed(&row, "parking")).transpose()?,
        undos: undos.iter().map(undo).collect::<Result<_, _>>()?,
        effects: effects.iter().map(effect).collect::<Result<_, _>>()?,
    }))
}

pub async fn undelivered(db: &mut Link<'_>, tenant: Option<&str>) -> Result<Vec<Undelivered>, Fault> {
    let sql = "SELECT channel, key, payload, tenant, owner, committed_at, attempts, error FROM effects
               WHERE owner IS NOT NULL AND coalesce(tenant = $1, true) ORDER BY arrival, place";
    let read = |row: &Row| {
        let (tenant, committed_at) = (text(row, "tenant")?.into(), unsigned(row, "committed_at")?);
        let mut undelivered = Undelivered::new(effect(row)?, tenant, parsed(row, "owner")?, committed_at);
        undelivered.attempts = unsigned(row, "attempts")?;
        undelivered.error = optional_text(row, "error")?.map(str::to_owned);
        Ok(undelivered)
    };
    db.read(sql, params![tenant.map(str::as_bytes)]).await?.iter().map(read).collect()
}

fn parts(hold: Hold) -> (String, String, i64) {
    (hold.transaction.to_string(), hold.claim.to_string(), span(hold.lease_ms))
}

fn undo(row: &Row) -> Result<Undo, Fault> {
    let (kind, payload) = (text(row, "kind")?.into(), text(row, "payload")?.into());
    Ok(Undo { number: unsigned(row, "number")?, step: unsigned(row, "step")?, kind, payload })
}

fn effect(row: &Row) -> Result<Effect, Fault> {
    let payload = text(row, "payload")?.into();
    Ok(Effect { channel: text(row, "channel")?.into(), key: text(row, "key")?.into(), payload })
}
