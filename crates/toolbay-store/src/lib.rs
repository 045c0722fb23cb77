//! Durable call stores and artifact storage.

pub mod artifacts;
mod call_index;
mod columns;
mod damage;
mod postgres;
mod sqlite;
mod thread;
mod uncertain_commit;

use std::{path::PathBuf, sync::Arc};

use toolbay::{Code, Error, Result, artifacts::Artifacts, store::Store};

pub use postgres::PostgresStore;
pub use sqlite::SqliteStore;

/// Where an engine keeps things.
pub struct Storage {
    /// For calls and trust. Without one they stay in memory.
    pub store: Option<Arc<dyn Store>>,
    /// For large results. Without it the store says where they go.
    pub artifacts: Option<Arc<dyn Artifacts>>,
}

/// The storage that a runtime's `store` and `artifacts` options name. It does no I/O.
///
/// `store` is a `postgres://` URL, or the path or `file:` URL of a SQLite file. Unless `artifacts` says otherwise,
/// large results go to a folder beside that file; with PostgreSQL they go into its tables.
///
/// # Errors
///
/// `unsupported` for any other URL, and `invalid_definition` for a location that names no file or database.
pub fn at(store: Option<&str>, artifacts: Option<&str>) -> Result<Storage> {
    let store: Option<Arc<dyn Store>> = match store {
        Some(url) if postgres::is_url(url) => Some(Arc::new(PostgresStore::at(url)?)),
        Some(location) => Some(Arc::new(SqliteStore::at(file_at(location)?)?)),
        None => None,
    };
    Ok(Storage { store, artifacts: artifacts.map(artifacts::at).transpose()? })
}

/// The location that a `store` option names, once defaults and the environment are applied.
pub enum Place {
    /// A SQLite file, as it was given: it may be relative.
    File(PathBuf),
    /// A PostgreSQL database.
    Postgres,
}

/// Says where a `store` option leads, as [`at`] reads it. It does no I/O.
///
/// # Errors
///
/// As [`at`].
pub fn locate(store: &str) -> Result<Place> {
    if postgres::is_url(store) { postgres::locate(store) } else { file_at(store).map(Place::File) }
}

/// Errors don't quote the location, as a mistaken one may hold a password.
fn file_at(location: &str) -> Result<PathBuf> {
    let refuse = |code, problem: &str| {
        let advice = "Give the path of a SQLite file, such as \"toolbay.db\", or a postgres:// URL, \
                      or leave `store` out to use memory.";
        Error::new(code, format!("store: {problem}. {advice}"))
    };
    let trimmed = location.trim();
    if trimmed.is_empty() || trimmed.eq_ignore_ascii_case(":memory:") {
        return Err(refuse(Code::InvalidDefinition, &format!("{trimmed:?} names no file")));
    }
    if trimmed.split_whitespace().any(|word| ["host=", "dbname=", "password="].iter().any(|it| word.starts_with(it))) {
        return Err(refuse(Code::Unsupported, "connection strings of keywords and values are not supported"));
    }
    // One letter before the colon is a Windows drive.
    let is_scheme = |text: &str| text.len() > 1 && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c));
    match trimmed.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) {
        None => Ok(location.into()),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => url::Url::parse(trimmed)
            .ok()
            .filter(|url| rest.starts_with('/') && url.query().is_none())
            .and_then(|url| url.to_file_path().ok())
            .ok_or_else(|| refuse(Code::InvalidDefinition, "a file: URL must be absolute and local, with no query")),
        Some((scheme, _)) => Err(refuse(Code::Unsupported, &format!("{scheme}: URLs are not supported"))),
    }
}
