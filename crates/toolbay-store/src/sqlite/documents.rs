//! Documents. One that has expired keeps its row until it is pruned or replaced, and every query skips it.

use rusqlite::{Connection, OptionalExtension, Row, params};
use toolbay::{
    Id,
    clock::now_ms,
    store::{Address, Document, Revision, Selection},
};

use super::{
    column::{integer, parsed, shown, text},
    error::DbResult,
};
use crate::damage::{DamagedRows, RowError, damaged_document, document_name, json};

pub fn load(db: &Connection, address: &Address) -> DbResult<toolbay::Result<Option<Document>>> {
    let Address { collection, tenant_id, id } = address;
    let sql = "SELECT version, json FROM documents
               WHERE collection = ? AND tenant = ? AND id = ? AND coalesce(expires_at > ?, true)";
    let place = params![collection, tenant_id, id, integer(now_ms())];
    match db.prepare_cached(sql)?.query_and_then(place, |row| document(row, address.clone()))?.next().transpose() {
        Err(error) if error.is_damaged_row() => Ok(Err(damaged_document(address))),
        loaded => loaded.map(Ok),
    }
}

/// Goes from tenant to tenant, and in each straight to the first id that is asked for.
pub fn select(db: &Connection, selection: &Selection, damage: &DamagedRows) -> DbResult<Vec<Document>> {
    let Selection { collection, tenant_id, prefix, limit, .. } = selection;
    let (lowest_id, limit, now) = (selection.lowest_id(), limit.unwrap_or(usize::MAX), integer(now_ms()));
    // A tenant is identified by one of its rows, as a damaged name can't be passed to the next query.
    let tenant_after = |row: Option<i64>| {
        let sql = "SELECT rowid FROM documents WHERE collection = ?1
                   AND tenant > coalesce((SELECT tenant FROM documents WHERE rowid = ?2), '') ORDER BY tenant LIMIT 1";
        db.prepare_cached(sql)?.query_row(params![collection, row], |row| row.get::<_, i64>(0)).optional()
    };
    // No UTF-8 text has the byte FF, so the ids from `prefix` up to that bound are those that start with it.
    let sql = "SELECT version, json, id, tenant FROM documents
               WHERE collection = ? AND tenant = coalesce((SELECT tenant FROM documents WHERE rowid = ?), ?)
                 AND id >= ? AND id < ? || x'ff' AND coalesce(expires_at > ?, true)
               ORDER BY id";
    let read = |row: &Row<'_>| {
        document(row, Address { collection: collection.clone(), tenant_id: row.get(3)?, id: row.get(2)? })
    };
    let intact =
        |row: &Row<'_>| damage.skip_if_damaged(read(row), || document_name(collection, &shown(row, 3), &shown(row, 2)));
    let (mut part, mut selected) = (db.prepare_cached(sql)?, Vec::new());
    // With no row, it is the tenant that was asked for, or else the first that there can be.
    let (mut tenant_row, first) = (None, tenant_id.as_deref().unwrap_or_default());
    loop {
        let found = part.query_and_then(params![collection, tenant_row, first, lowest_id, prefix, now], intact)?;
        for document in found.filter_map(Result::transpose).take(limit - selected.len()) {
            selected.push(document?);
        }
        tenant_row = if tenant_id.is_some() || selected.len() == limit { None } else { tenant_after(tenant_row)? };
        if tenant_row.is_none() {
            return Ok(selected);
        }
    }
}

pub fn save(db: &Connection, revisions: &[Revision], version: Id) -> DbResult<bool> {
    let now = now_ms();
    for Revision { address: Address { collection, tenant_id, id }, expect, .. } in revisions {
        let sql = "SELECT version FROM documents
                   WHERE collection = ? AND tenant = ? AND id = ? AND coalesce(expires_at > ?, true)";
        let place = params![collection, tenant_id, id, integer(now)];
        let found = db.prepare_cached(sql)?.query_row(place, |row| Ok(parsed(row, 0).ok())).optional()?;
        // A damaged version is one that nobody can expect.
        if !expect.is_met_by(found.map(|version| version.unwrap_or_else(Id::random))) {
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
        // Each write deletes one expired document, so that they don't pile up between prunes.
        forget_one_expired(db, now)?;
    }
    Ok(true)
}

fn document(row: &Row<'_>, address: Address) -> DbResult<Document> {
    Ok(Document { address, version: parsed(row, 0)?, json: json(text(row, 1)?)? })
}

pub fn forget_one_expired(db: &Connection, now: u64) -> DbResult<bool> {
    let sql = "DELETE FROM documents WHERE rowid = (SELECT rowid FROM documents WHERE expires_at <= ? LIMIT 1)";
    Ok(db.prepare_cached(sql)?.execute([integer(now)])? > 0)
}
