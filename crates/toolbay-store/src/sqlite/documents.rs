//! Documents. One that has expired keeps its row until it is pruned or replaced, and every query passes it over.

use rusqlite::{Connection, OptionalExtension, Row, params};
use toolbay::{
    Id,
    clock::now_ms,
    store::{Address, Document, Revision, Selection},
};

use super::{
    column::{integer, parsed, text},
    fault::Fault,
    lane::for_one_turn,
};

pub fn load(db: &Connection, address: &Address) -> Result<Option<Document>, Fault> {
    let Address { collection, tenant_id, id } = address;
    let sql = "SELECT version, json FROM documents
               WHERE collection = ? AND tenant = ? AND id = ? AND coalesce(expires_at > ?, true)";
    let place = params![collection, tenant_id, id, integer(now_ms())];
    Ok(db.prepare_cached(sql)?.query_row(place, |row| document(row, address.clone())).optional()?)
}

/// Goes from tenant to tenant, and in each straight to the first id that is asked for.
pub fn select(db: &Connection, selection: &Selection) -> Result<Vec<Document>, Fault> {
    let Selection { collection, tenant_id, prefix, limit, .. } = selection;
    let (lowest_id, limit, now) = (selection.lowest_id(), limit.unwrap_or(usize::MAX), integer(now_ms()));
    let tenant_from = |lowest: &str| {
        let sql = "SELECT tenant FROM documents WHERE collection = ? AND tenant >= ? ORDER BY tenant LIMIT 1";
        db.prepare_cached(sql)?.query_row([collection, lowest], |row| row.get::<_, String>(0)).optional()
    };
    // No UTF-8 text has the byte FF, so the ids from `prefix` up to that bound are those that start with it.
    let sql = "SELECT version, json, id FROM documents
               WHERE collection = ? AND tenant = ? AND id >= ? AND id < ? || x'ff' AND coalesce(expires_at > ?, true)
               ORDER BY id";
    let mut part = db.prepare_cached(sql)?;
    let mut selected = Vec::new();
    let mut next = if tenant_id.is_some() { tenant_id.clone() } else { tenant_from("")? };
    while let Some(tenant) = next.filter(|_| selected.len() < limit) {
        let read = |row: &Row<'_>| {
            document(row, Address { collection: collection.clone(), tenant_id: tenant.clone(), id: row.get(2)? })
        };
        let found = part.query_map(params![collection, tenant, lowest_id, prefix, now], read)?;
        for document in found.take(limit - selected.len()) {
            selected.push(document?);
        }
        next = if tenant_id.is_some() { None } else { tenant_from(&format!("{tenant}\0"))? };
    }
    Ok(selected)
}

pub fn save(db: &Connection, revisions: &[Revision], version: Id) -> Result<bool, Fault> {
    let now = now_ms();
    for Revision { address: Address { collection, tenant_id, id }, expect, .. } in revisions {
        let sql = "SELECT version FROM documents
                   WHERE collection = ? AND tenant = ? AND id = ? AND coalesce(expires_at > ?, true)";
        let place = params![collection, tenant_id, id, integer(now)];
        if !expect.is_met_by(db.prepare_cached(sql)?.query_row(place, |row| parsed(row, 0)).optional()?) {
            return Ok(false);
        }
    }
    let version = version.to_string();
    for Revision { address: Address { collection, tenant_id, id }, json, keep_ms, .. } in revisions {
        if let Some(json) = json {
            let sql = "INSERT OR REPLACE INTO documents (collection, tenant, id, version, expires_at, json)
                       VALUES (?, ?, ?, ?, ?, ?)";
            let expires_at = keep_ms.map(|keep_ms| integer(now.saturating_add(keep_ms)));
            db.prepare_cached(sql)?.execute(params![collection, tenant_id, id, version, expires_at, &**json])?;
        } else {
            let sql = "DELETE FROM documents WHERE collection = ? AND tenant = ? AND id = ?";
            db.prepare_cached(sql)?.execute([collection, tenant_id, id])?;
        }
        // One goes for each that may come, so expired documents don't pile up between prunes.
        forget_one_expired(db, now)?;
    }
    Ok(true)
}

fn document(row: &Row<'_>, address: Address) -> Result<Document, rusqlite::Error> {
    Ok(Document { address, version: parsed(row, 0)?, json: text(row, 1)?.into() })
}

pub fn any_expired(db: &Connection, now: u64) -> Result<bool, Fault> {
    Ok(db.prepare_cached("SELECT 1 FROM documents WHERE expires_at <= ?")?.exists([integer(now)])?)
}

pub fn prune_some(db: &Connection, now: u64) -> Result<(), Fault> {
    for_one_turn(|| forget_one_expired(db, now))
}

fn forget_one_expired(db: &Connection, now: u64) -> Result<bool, Fault> {
    let sql = "DELETE FROM documents WHERE rowid = (SELECT rowid FROM documents WHERE expires_at <= ? LIMIT 1)";
    Ok(db.prepare_cached(sql)?.execute([integer(now)])? > 0)
}
