//! Documents. One that has expired keeps its row until it is pruned or replaced, and every query skips it.

use tokio_postgres::Row;
use toolbay::{
    Id,
    store::{Address, Document, Expect, Revision, Selection},
};

use super::{
    column::{each, limit, only, parsed, shown, span, text},
    connection::{Connection, Params},
    error::DbResult,
};
use crate::damage::{damaged_document, document_name, json};

const IS_LIVE: &str = "coalesce(expires_at > (SELECT now_ms()), true)";
/// No UTF-8 text has this byte, so all that starts with a prefix sorts below the prefix and it.
const ABOVE_ALL: u8 = 0xff;

/// Joins the parts of an address, so that paths differ and sort as the lists of parts do.
fn path(parts: &[&str]) -> Vec<u8> {
    let mut path = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        path.extend((index > 0).then_some(0));
        // UTF-8 ends at F4, so this leaves the zero to the separator.
        path.extend(part.bytes().map(|byte| byte + 1));
    }
    path
}

fn path_of(address: &Address) -> Vec<u8> {
    path(&[&address.collection, &address.tenant_id, &address.id])
}

pub async fn load(db: &mut Connection<'_>, address: &Address) -> DbResult<toolbay::Result<Option<Document>>> {
    let sql = format!("SELECT version, json FROM documents WHERE hash = sha256($1) AND {IS_LIVE}");
    let found = db.read(&sql, params![path_of(address)]).await?.pop();
    Ok(found.map(|row| document(&row, address.clone()).map_err(|_| damaged_document(address))).transpose())
}

pub async fn select(db: &mut Connection<'_>, selection: &Selection) -> DbResult<Vec<Document>> {
    let (collection, wanted) = (&selection.collection, selection.limit.unwrap_or(usize::MAX));
    let read = |row: &Row| {
        let (tenant_id, id) = (text(row, "tenant")?.into(), text(row, "id")?.into());
        document(row, Address { collection: collection.clone(), tenant_id, id })
    };
    let intact = |row: &Row| {
        db.damage.skip_if_damaged(read(row), || document_name(collection, &shown(row, "tenant"), &shown(row, "id")))
    };
    let mut most = wanted;
    loop {
        let rows = selected_rows(db, selection, most).await?;
        let selected =
            rows.iter().map(intact).filter_map(Result::transpose).take(wanted).collect::<Result<Vec<_>, _>>()?;
        if selected.len() == wanted || rows.len() < most {
            return Ok(selected);
        }
        // A short page would look like the last, so more rows make up for the damaged ones.
        most = most.saturating_mul(2);
    }
}

async fn selected_rows(db: &mut Connection<'_>, selection: &Selection, most: usize) -> DbResult<Vec<Row>> {
    let Selection { collection, tenant_id, prefix, .. } = selection;
    let (lowest_id, limit) = (selection.lowest_id(), limit(Some(most)));
    let above = |start: &[u8]| [start, &[ABOVE_ALL]].concat();
    // Indexes have only the start of a long value. That narrows and nearly sorts, and the whole value decides.
    let between = |column: &str| {
        format!(
            "substr({column}, 1, 1024) BETWEEN substr($1::bytea, 1, 1024) AND substr($2::bytea, 1, 1024)
             AND {column} >= $1 AND {column} < $2"
        )
    };
    let sql = |filter: &str| {
        format!(
            "SELECT tenant, id, version, json FROM documents WHERE {filter} AND {IS_LIVE}
             ORDER BY substr(path, 1, 1024), path LIMIT $3"
        )
    };
    Ok(match tenant_id {
        Some(tenant) => {
            let (from, to) = (path(&[collection, tenant, &lowest_id]), above(&path(&[collection, tenant, prefix])));
            db.read(&sql(&between("path")), params![from, to, limit]).await?
        }
        None if lowest_id.is_empty() => {
            let from = path(&[collection, ""]);
            db.read(&sql(&between("path")), params![from, above(&from), limit]).await?
        }
        None => {
            let sql = sql(&format!("sha256(collection) = sha256($4) AND {}", between("id")));
            db.read(&sql, params![lowest_id.as_bytes(), above(prefix.as_bytes()), limit, collection.as_bytes()]).await?
        }
    })
}

pub async fn save(db: &mut Connection<'_>, revisions: &[Revision], version: Id) -> DbResult<bool> {
    let sql = "SELECT save_documents($1, $2, $3, $4, $5, $6, $7, $8)";
    Ok(only(write(db, sql, &[], revisions, version).await?)?.try_get(0)?)
}

/// Sends a statement whose parameters are `first`, and then those of `save_documents`.
pub async fn write(
    db: &mut Connection<'_>,
    sql: &str,
    first: Params<'_>,
    revisions: &[Revision],
    version: Id,
) -> DbResult<Vec<Row>> {
    let paths = each(revisions, |it| path_of(&it.address));
    let collections = each(revisions, |it| it.address.collection.as_bytes());
    let tenants = each(revisions, |it| it.address.tenant_id.as_bytes());
    let ids = each(revisions, |it| it.address.id.as_bytes());
    let expected = each(revisions, |it| match it.expect {
        Expect::Any => None,
        Expect::Absent => Some(String::new()),
        Expect::Version(version) => Some(version.to_string()),
    });
    let jsons = each(revisions, |it| it.json.as_deref().map(str::as_bytes));
    let keep_ms = each(revisions, |it| it.keep_ms.map(span));
    let params = params![version.to_string(), paths, collections, tenants, ids, expected, jsons, keep_ms];
    db.write(sql, &[first, params].concat()).await
}

fn document(row: &Row, address: Address) -> DbResult<Document> {
    Ok(Document { address, version: parsed(row, "version")?, json: json(text(row, "json")?)? })
}
