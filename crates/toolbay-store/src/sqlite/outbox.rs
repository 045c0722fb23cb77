//! Committed effects until they are delivered, and their keys for a while after.

use rusqlite::{Connection, Row, params, params_from_iter};
use toolbay::store::{Effect, Undelivered};

use super::{
    column::{integer, parsed, text, unsigned},
    fault::Fault,
    lane::for_one_turn,
};

/// The transaction whose effects are meant.
pub struct Owner {
    pub id: String,
    pub tenant: String,
}

/// Adds the effects whose keys are new, and gives those.
pub fn add(db: &Connection, owner: &Owner, effects: &[Effect], now: u64) -> Result<Vec<Effect>, Fault> {
    let mut added = Vec::new();
    for effect @ Effect { channel, key, payload } in effects {
        let name = [&owner.tenant, channel, key];
        if db.prepare_cached("SELECT 1 FROM delivered WHERE tenant = ? AND channel = ? AND key = ?")?.exists(name)? {
            continue;
        }
        let sql = "INSERT INTO outbox (owner, tenant, channel, key, committed_at, payload) VALUES (?, ?, ?, ?, ?, ?)
                   ON CONFLICT DO NOTHING";
        if db.prepare_cached(sql)?.execute(params![owner.id, owner.tenant, channel, key, integer(now), &**payload])? > 0
        {
            added.push(effect.clone());
        }
    }
    Ok(added)
}

/// Takes an effect out of the outbox, and says whether its owner had it there.
pub fn remove(db: &Connection, owner: &Owner, channel: &str, key: &str) -> Result<bool, Fault> {
    let sql = "DELETE FROM outbox WHERE tenant = ? AND channel = ? AND key = ? AND owner = ?";
    let removed = db.prepare_cached(sql)?.execute([&owner.tenant, channel, key, &owner.id])? > 0;
    let sql = "UPDATE transactions SET has_effects = false
               WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM outbox WHERE owner = ?1)";
    db.prepare_cached(sql)?.execute([&owner.id])?;
    Ok(removed)
}

pub fn deliver(db: &Connection, owner: &Owner, channel: &str, key: &str, now: u64) -> Result<(), Fault> {
    if remove(db, owner, channel, key)? {
        let sql = "INSERT INTO delivered (tenant, channel, key, delivered_at) VALUES (?, ?, ?, ?)";
        db.prepare_cached(sql)?.execute(params![owner.tenant, channel, key, integer(now)])?;
    }
    Ok(())
}

pub fn fail(db: &Connection, owner: &Owner, channel: &str, key: &str, attempts: u32, error: &str) -> Result<(), Fault> {
    let sql = "UPDATE outbox SET attempts = min(attempts + ?, ?), error = ?
               WHERE tenant = ? AND channel = ? AND key = ? AND owner = ?";
    db.prepare_cached(sql)?.execute(params![attempts, u32::MAX, error, owner.tenant, channel, key, owner.id])?;
    Ok(())
}

pub fn owed_by(db: &Connection, owner: &str) -> Result<Vec<Effect>, Fault> {
    let sql = "SELECT channel, key, payload FROM outbox WHERE owner = ? ORDER BY number";
    db.prepare_cached(sql)?.query_and_then([owner], effect)?.collect()
}

pub fn undelivered(db: &Connection, tenant: Option<&str>) -> Result<Vec<Undelivered>, Fault> {
    let filter = if tenant.is_some() { "tenant = ?" } else { "true" };
    let sql = format!(
        "SELECT channel, key, payload, tenant, owner, committed_at, attempts, error FROM outbox
         WHERE {filter} ORDER BY number"
    );
    let read = |row: &Row<'_>| {
        let mut undelivered = Undelivered::new(effect(row)?, row.get(3)?, parsed(row, 4)?, unsigned(row, 5)?);
        (undelivered.attempts, undelivered.error) = (row.get(6)?, row.get(7)?);
        Ok(undelivered)
    };
    db.prepare_cached(&sql)?.query_and_then(params_from_iter(tenant), read)?.collect()
}

fn effect(row: &Row<'_>) -> Result<Effect, Fault> {
    Ok(Effect { channel: row.get(0)?, key: row.get(1)?, payload: text(row, 2)?.into() })
}

pub fn any_stale(db: &Connection, cutoff: u64) -> Result<bool, Fault> {
    Ok(db.prepare_cached("SELECT 1 FROM delivered WHERE delivered_at <= ?")?.exists([integer(cutoff)])?)
}

pub fn prune_some(db: &Connection, cutoff: u64) -> Result<(), Fault> {
    let sql = "DELETE FROM delivered
               WHERE (tenant, channel, key) = (SELECT tenant, channel, key FROM delivered WHERE delivered_at <= ?)";
    for_one_turn(|| Ok(db.prepare_cached(sql)?.execute([integer(cutoff)])? > 0))
}
