//! Each tenant's committed values, and the versions by which a conflict is found.

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    column::{integer, unsigned},
    error::DbResult,
};

pub fn version(db: &Connection, tenant: &str) -> DbResult<u64> {
    let sql = "SELECT version FROM tenants WHERE tenant = ?";
    Ok(db.prepare_cached(sql)?.query_row([tenant], |row| unsigned(row, 0)).optional()?.unwrap_or(0))
}

pub fn value(db: &Connection, tenant: &str, key: &str) -> DbResult<Option<Bytes>> {
    let sql = "SELECT value FROM state WHERE tenant = ? AND key = ? AND deleted_at IS NULL";
    Ok(db.prepare_cached(sql)?.query_row([tenant, key], |row| row.get::<_, Vec<u8>>(0)).optional()?.map(Bytes::from))
}

/// The version at which a key was last written, or may have been.
pub fn written_at(db: &Connection, tenant: &str, key: &str) -> DbResult<u64> {
    let sql = "SELECT coalesce((SELECT version FROM state WHERE tenant = ?1 AND key = ?2), floor) FROM tenants
               WHERE tenant = ?1";
    Ok(db.prepare_cached(sql)?.query_row([tenant, key], |row| unsigned(row, 0)).optional()?.unwrap_or(0))
}

pub fn write(db: &Connection, tenant: &str, writes: &[(String, Option<Bytes>)], now: u64) -> DbResult<()> {
    if writes.is_empty() {
        return Ok(());
    }
    let sql = "INSERT INTO tenants (tenant, version) VALUES (?, 1) ON CONFLICT DO UPDATE SET version = version + 1";
    db.prepare_cached(sql)?.execute([tenant])?;
    let version = integer(version(db, tenant)?);
    let sql = "INSERT OR REPLACE INTO state (tenant, key, version, deleted_at, value) VALUES (?, ?, ?, ?, ?)";
    let mut put = db.prepare_cached(sql)?;
    for (key, value) in writes {
        put.execute(params![tenant, key, version, value.is_none().then(|| integer(now)), value.as_deref()])?;
    }
    Ok(())
}

pub fn prune_one(db: &Connection, cutoff: u64) -> DbResult<bool> {
    let mut find = db.prepare_cached("SELECT rowid, tenant, version FROM state WHERE deleted_at <= ? LIMIT 1")?;
    let found = find.query_row([integer(cutoff)], |row| <(i64, String, i64)>::try_from(row)).optional()?;
    let Some((tombstone, tenant, version)) = found else { return Ok(false) };
    let sql = "UPDATE tenants SET floor = max(floor, ?) WHERE tenant = ?";
    db.prepare_cached(sql)?.execute(params![version, tenant])?;
    db.prepare_cached("DELETE FROM state WHERE rowid = ?")?.execute([tombstone])?;
    Ok(true)
}
