//! Deleting old rows, a batch at a time. What someone else has locked is left for the next round.

use super::{
    column::{only, unsigned},
    connection::Connection,
    error::DbResult,
};

pub const EXPIRED_DOCUMENTS: &str = "DELETE FROM documents WHERE hash = ANY (array(
       SELECT hash FROM documents WHERE expires_at <= $1 ORDER BY expires_at LIMIT 500 FOR UPDATE SKIP LOCKED
     )) RETURNING true";

pub const ENDED_CALLS: &str = "DELETE FROM calls WHERE number = ANY (array(
       SELECT number FROM calls WHERE ended_at <= $1 ORDER BY ended_at LIMIT 100 FOR UPDATE SKIP LOCKED
     )) RETURNING true";

pub const DELIVERED_EFFECTS: &str = "DELETE FROM effects WHERE hash = ANY (array(
       SELECT hash FROM effects WHERE delivered_at <= $1 ORDER BY delivered_at LIMIT 500 FOR UPDATE SKIP LOCKED
     )) RETURNING true";

pub const CHARGES: &str = "DELETE FROM charges USING (
       SELECT key, at FROM charges WHERE expires_at <= $1 ORDER BY expires_at LIMIT 500 FOR UPDATE SKIP LOCKED
     ) AS stale WHERE (charges.key, charges.at) = (stale.key, stale.at) RETURNING true";

/// A tombstone is deleted while its tenant is locked, in the commit that raises the tenant's floor.
pub const TOMBSTONES: &str = "WITH stale AS (
       SELECT hash, sha256(tenant) AS tenant FROM state WHERE deleted_at <= $1 ORDER BY deleted_at LIMIT 500
     ), locked AS (
       SELECT hash FROM tenants WHERE hash = ANY (array(SELECT tenant FROM stale)) FOR UPDATE SKIP LOCKED
     ), gone AS (
       DELETE FROM state WHERE deleted_at <= $1
         AND hash = ANY (array(SELECT hash FROM stale WHERE tenant IN (SELECT hash FROM locked)))
       RETURNING sha256(tenant) AS tenant, version
     )
     UPDATE tenants SET floor = greatest(floor, latest.version)
     FROM (SELECT tenant, max(version) AS version FROM gone GROUP BY tenant) AS latest
     WHERE hash = latest.tenant RETURNING true";

pub async fn now(db: &mut Connection<'_>) -> DbResult<u64> {
    unsigned(&only(db.read("SELECT now_ms() AS now", &[]).await?)?, "now")
}
