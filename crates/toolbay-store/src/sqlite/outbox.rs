//! Committed effects until they are delivered, and their keys for a while after.

use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};
use toolbay::{
    TransactionId,
    clock::now_ms,
    store::{Effect, KeyUse, Record, Undelivered, WaitingEffect},
};

use super::{
    column::{integer, parsed, shown, text, unsigned},
    error::{DbResult, StoreError},
};
use crate::damage::{DamagedRows, effect_name, json};

/// What [`read`] reads.
const COLUMNS: &str = "channel, key, payload, tenant, owner, committed_at, attempts, error";

/// The transaction that an effect belongs to.
pub struct Owner {
    pub id: String,
    pub tenant: String,
}

pub fn key_use(db: &Connection, tenant: &str, effect: &Effect) -> DbResult<KeyUse> {
    let name = [tenant, &effect.channel, &effect.key];
    let sql = "SELECT digest FROM delivered WHERE tenant = ? AND channel = ? AND key = ?";
    if let Some(digest) = db.prepare_cached(sql)?.query_row(name, |row| row.get(0)).optional()? {
        return Ok(KeyUse::Used(digest));
    }
    let sql = "SELECT payload FROM outbox WHERE tenant = ? AND channel = ? AND key = ?";
    let digest = |row: &Row<'_>| Ok(Some(Effect { payload: shown(row, 0).into(), ..effect.clone() }.digest().to_vec()));
    Ok(db.prepare_cached(sql)?.query_row(name, digest).optional()?.map_or(KeyUse::Unused, KeyUse::Used))
}

pub fn add(db: &Connection, owner: &Owner, effects: &[Effect], now: u64) -> DbResult<()> {
    let sql = "INSERT INTO outbox (owner, tenant, channel, key, committed_at, payload) VALUES (?, ?, ?, ?, ?, ?)";
    for Effect { channel, key, payload } in effects {
        db.prepare_cached(sql)?.execute(params![owner.id, owner.tenant, channel, key, integer(now), &**payload])?;
    }
    Ok(())
}

/// Adds a call's notice. Its owner is a transaction that was never open, and is made if it isn't there.
pub fn add_notice(db: &Connection, record: &Record, notice: Option<Effect>) -> DbResult<()> {
    let Some(notice) = notice else { return Ok(()) };
    let owner = Owner { id: TransactionId::from(record.id()).into(), tenant: record.call.identity.tenant().into() };
    let sql = "INSERT INTO transactions (id, tenant, is_open, has_effects) VALUES (?, ?, false, true)
               ON CONFLICT DO UPDATE SET has_effects = true";
    db.prepare_cached(sql)?.execute([&owner.id, &owner.tenant])?;
    add(db, &owner, &[notice], now_ms())
}

/// Takes an effect out of the outbox, and says whether its owner had it there.
pub fn remove(db: &Connection, owner: &Owner, channel: &str, key: &str) -> DbResult<bool> {
    let sql = "DELETE FROM outbox WHERE tenant = ? AND channel = ? AND key = ? AND owner = ?";
    let removed = db.prepare_cached(sql)?.execute([&owner.tenant, channel, key, &owner.id])? > 0;
    let sql = "UPDATE transactions SET has_effects = false
               WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM outbox WHERE owner = ?1)";
    db.prepare_cached(sql)?.execute([&owner.id])?;
    Ok(removed)
}

pub fn deliver(db: &Connection, owner: &Owner, channel: &str, key: &str, digest: &[u8], now: u64) -> DbResult<()> {
    if remove(db, owner, channel, key)? {
        let sql = "INSERT INTO delivered (tenant, channel, key, delivered_at, digest) VALUES (?, ?, ?, ?, ?)";
        db.prepare_cached(sql)?.execute(params![owner.tenant, channel, key, integer(now), digest])?;
    }
    Ok(())
}

pub fn fail(db: &Connection, owner: &Owner, channel: &str, key: &str, attempts: u32, error: &str) -> DbResult<()> {
    let sql = "UPDATE outbox SET attempts = min(attempts + ?, ?), error = ?
               WHERE tenant = ? AND channel = ? AND key = ? AND owner = ?";
    db.prepare_cached(sql)?.execute(params![attempts, u32::MAX, error, owner.tenant, channel, key, owner.id])?;
    Ok(())
}

pub fn owed_by(db: &Connection, owner: &Owner, damage: &DamagedRows) -> DbResult<Vec<Effect>> {
    let mut statement = db.prepare_cached(&format!("SELECT {COLUMNS} FROM outbox WHERE owner = ? ORDER BY number"))?;
    // The delivery of one that has another tenant than its transaction could never be recorded.
    let own =
        |found: Undelivered| if found.tenant == owner.tenant { Ok(found.effect) } else { Err(StoreError::Misplaced) };
    let intact = |row: &Row<'_>| damage.skip_if_damaged(read(row).and_then(own), || name(row));
    statement.query_and_then([&owner.id], intact)?.filter_map(Result::transpose).collect()
}

/// As [`owed_by`], without reading payloads.
pub fn waiting(db: &Connection, owner: &str, now: u64, damage: &DamagedRows) -> DbResult<Vec<WaitingEffect>> {
    let sql = "SELECT channel, key, NULL, NULL, owner, committed_at FROM outbox WHERE owner = ? ORDER BY number";
    let summarise = |row: &Row<'_>| -> DbResult<_> {
        Ok(WaitingEffect { channel: row.get(0)?, key: row.get(1)?, age_ms: now.saturating_sub(unsigned(row, 5)?) })
    };
    let intact = |row: &Row<'_>| damage.skip_if_damaged(summarise(row), || name(row));
    db.prepare_cached(sql)?.query_and_then([owner], intact)?.filter_map(Result::transpose).collect()
}

pub fn undelivered(db: &Connection, tenant: Option<&str>, damage: &DamagedRows) -> DbResult<Vec<Undelivered>> {
    let filter = if tenant.is_some() { "tenant = ?" } else { "true" };
    let sql = format!("SELECT {COLUMNS} FROM outbox WHERE {filter} ORDER BY number");
    let intact = |row: &Row<'_>| damage.skip_if_damaged(read(row), || name(row));
    db.prepare_cached(&sql)?.query_and_then(params_from_iter(tenant), intact)?.filter_map(Result::transpose).collect()
}

fn read(row: &Row<'_>) -> DbResult<Undelivered> {
    let effect = Effect { channel: row.get(0)?, key: row.get(1)?, payload: json(text(row, 2)?)? };
    let mut undelivered = Undelivered::new(effect, row.get(3)?, parsed(row, 4)?, unsigned(row, 5)?);
    (undelivered.attempts, undelivered.error) = (row.get(6)?, row.get(7)?);
    Ok(undelivered)
}

fn name(row: &Row<'_>) -> String {
    effect_name(&shown(row, 4), &shown(row, 0), &shown(row, 1))
}

pub fn prune_one(db: &Connection, cutoff: u64) -> DbResult<bool> {
    let sql = "DELETE FROM delivered
               WHERE (tenant, channel, key) = (SELECT tenant, channel, key FROM delivered WHERE delivered_at <= ?)";
    Ok(db.prepare_cached(sql)?.execute([integer(cutoff)])? > 0)
}
