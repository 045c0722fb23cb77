//! Finding the store in its schema, and making or upgrading it.

use tokio_postgres::Row;

use super::{
    column::only,
    connection::Connection,
    error::{DbResult, StoreError},
    location::Location,
};

/// What each format adds to the one before.
const FORMATS: [&str; 2] = [include_str!("format-1.sql"), include_str!("format-2.sql")];
/// The format that this release writes.
pub const FORMAT: i32 = FORMATS.len() as i32;
/// "Tbay", as the first half of an advisory lock.
const LOCK_CLASS: i32 = 0x5462_6179;

enum Schema {
    Absent,
    Empty,
    /// Or one that the role may not use, which reading its format will show.
    Store,
}

/// Any number of processes may do this at once. One makes or upgrades the store, in one commit, and the others find
/// that done.
pub async fn open(db: &Connection<'_>, location: &Location) -> DbResult<()> {
    let schema = &location.schema;
    let lock = format!("SELECT pg_advisory_xact_lock({LOCK_CLASS}, hashtext('{schema}'))");
    if !matches!(inspect(db, schema).await?, Schema::Store) {
        if !location.create {
            return Err(StoreError::Absent);
        }
        db.begin(&lock).await?;
        let tables = FORMATS.concat();
        // Even IF NOT EXISTS takes the right to create schemas, which a role that was given one may lack.
        let missing = match inspect(db, schema).await? {
            Schema::Absent => format!("CREATE SCHEMA \"{schema}\"; {tables}"),
            Schema::Empty => tables,
            Schema::Store => String::new(),
        };
        db.commit_format(&missing).await?;
    }
    // The search path would silently skip a schema that the role may not use. Naming it gets an error that says so.
    let version = format!("SELECT version FROM \"{schema}\".toolbay_format");
    if upgrades_after(db.query(&version, &[]).await?)?.is_some() {
        db.begin(&lock).await?;
        let upgrades = upgrades_after(db.query(&version, &[]).await?)?.unwrap_or_default();
        db.commit_format(&upgrades).await?;
    }
    check(db.query(&version, &[]).await?)
}

/// The statements that bring an earlier format up to date.
fn upgrades_after(rows: Vec<Row>) -> DbResult<Option<String>> {
    let format: i32 = only(rows)?.try_get(0)?;
    Ok((1..FORMAT).contains(&format).then(|| FORMATS[format as usize..].concat()))
}

/// Checks the version in the rows of `toolbay_format`.
pub fn check(rows: Vec<Row>) -> DbResult<()> {
    match only(rows)?.try_get(0)? {
        FORMAT => Ok(()),
        format if format > FORMAT => Err(StoreError::Newer { format }),
        _ => Err(StoreError::Foreign),
    }
}

async fn inspect(db: &Connection<'_>, schema: &str) -> DbResult<Schema> {
    let sql = "SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = space.oid AND relname = 'toolbay_format'),
                      EXISTS (SELECT FROM pg_class WHERE relnamespace = space.oid),
                      has_schema_privilege(space.oid, 'USAGE')
               FROM pg_namespace AS space WHERE nspname = $1";
    let Some(row) = db.query(sql, params![schema]).await?.pop() else { return Ok(Schema::Absent) };
    match (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?) {
        (true, ..) | (.., false) => Ok(Schema::Store),
        (false, false, true) => Ok(Schema::Empty),
        (false, true, true) => Err(StoreError::Foreign),
    }
}
