//! Opening the file: making it, recognising it, upgrading it, and leaving alone what isn't ours.
//!
//! Closing any descriptor of a file drops every POSIX lock that the process holds on it. Another runtime here may have
//! this one open, so an existing file is only ever opened through SQLite, which keeps track of that.

use std::{
    fs::{self, Metadata, OpenOptions},
    io::ErrorKind,
    path::Path,
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, TransactionBehavior};

use super::{
    error::{DbResult, StoreError},
    log::LogGuard,
};

/// "Tbay", in the file's header.
const APPLICATION_ID: i64 = 0x5462_6179;
/// What each format adds to the one before.
const FORMATS: [&str; 3] = [include_str!("format-1.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];
/// The newest format that this release knows. It is the file's `user_version`.
pub const FORMAT: i64 = FORMATS.len() as i64;

/// SQLite's own wait for a lock backs off until it starves, so it is kept short and tried again and again.
const SQLITE_LOCK_WAIT: Duration = Duration::from_millis(5);

/// An open store.
pub struct Database {
    pub connection: Connection,
    log: LogGuard,
    inode: Option<(u64, u64)>,
}

impl Database {
    pub fn open(path: &Path) -> DbResult<Self> {
        let metadata = find_or_create(path)?;
        if metadata.len() > 0 {
            recognise(path)?;
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        if connection.is_readonly(MAIN_DB)? {
            return Err(StoreError::ReadOnly);
        }
        connection.busy_timeout(SQLITE_LOCK_WAIT)?;
        connection.set_prepared_statement_cache_capacity(96);
        // Without `fullfsync`, macOS leaves a commit in the drive's cache, and a power cut could lose a claim.
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
             PRAGMA journal_size_limit = 16777216",
        )?;
        if is_blank(&connection)? {
            create_tables(&mut connection)?;
        }
        check_header(&connection)?;
        let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
        if mode != "wal" {
            return Err(StoreError::NoSharedMemory);
        }
        // The first read opens the log.
        let format = known_format(&connection)?;
        let mut database = Self { log: LogGuard::lock(&connection), connection, inode: inode(&metadata) };
        if format < FORMAT {
            upgrade(&mut database.connection)?;
        }
        Ok(database)
    }

    /// Whether this connection still sees what other processes write.
    pub fn check_shared(&self) -> DbResult<()> {
        if self.log.is_removed() { Err(StoreError::LogRemoved) } else { Ok(()) }
    }

    /// Whether this is still the store that others use: the file may have been deleted, or upgraded by a newer
    /// release, since it was opened. A write would then be lost, and a read could miss a session's mark.
    pub fn check_unchanged(&self, path: &Path) -> DbResult<()> {
        match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(StoreError::Moved),
            Ok(metadata) if inode(&metadata) != self.inode => Err(StoreError::Moved),
            // A backup of an older format has been restored into it.
            _ if known_format(&self.connection)? < FORMAT => Err(StoreError::Moved),
            _ => Ok(()),
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.log.release(&self.connection);
    }
}

/// Makes the file here, private to the user, as SQLite would let everyone read it. Its log gets the same mode.
fn find_or_create(path: &Path) -> DbResult<Metadata> {
    /// Keeps other threads from locking a new file until its descriptor is closed.
    static CREATING: Mutex<()> = Mutex::new(());

    let _creating = CREATING.lock();
    if !path.try_exists()? {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.write(true).create(true).truncate(false).open(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => StoreError::NoFolder,
            _ => error.into(),
        })?;
    }
    Some(fs::metadata(path)?).filter(Metadata::is_file).ok_or(StoreError::NotAFile)
}

/// Reads the header alone. An ordinary connection would lock the file, replay its journal and make its log.
fn recognise(path: &Path) -> DbResult<()> {
    let url = url::Url::from_file_path(path).map_err(|()| StoreError::NotAFile)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("{url}?immutable=1"), flags)?;
    // During a checkpoint the header counts more pages than the file has. This keeps SQLite from calling that damage.
    connection.execute_batch("PRAGMA writable_schema = ON")?;
    match check_header(&connection) {
        Err(StoreError::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(StoreError::Foreign)
        }
        // Another process has just rolled back a first transaction that a crash cut short.
        Err(StoreError::Foreign) if fs::metadata(path)?.len() == 0 => Ok(()),
        verdict => verdict,
    }
}

/// Comes before the switch to a write-ahead log, so that the very first bytes in the file say whose it is.
fn create_tables(connection: &mut Connection) -> DbResult<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_blank(&transaction)? {
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        apply_formats_after(&transaction, 0)?;
    }
    Ok(transaction.commit()?)
}

/// Reads the format again under the lock, as another process may have got there first.
fn upgrade(connection: &mut Connection) -> DbResult<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    apply_formats_after(&transaction, known_format(&transaction)?)?;
    Ok(transaction.commit()?)
}

fn apply_formats_after(connection: &Connection, present: i64) -> DbResult<()> {
    for (format, sql) in (1..).zip(FORMATS).filter(|(format, _)| *format > present) {
        connection.execute_batch(sql)?;
        connection.pragma_update(None, "user_version", format)?;
    }
    Ok(())
}

fn is_blank(connection: &Connection) -> DbResult<bool> {
    Ok(number(connection, "PRAGMA schema_version")? == 0)
}

fn check_header(connection: &Connection) -> DbResult<()> {
    if number(connection, "PRAGMA application_id")? != APPLICATION_ID {
        return Err(StoreError::Foreign);
    }
    known_format(connection).map(drop)
}

fn known_format(connection: &Connection) -> DbResult<i64> {
    match number(connection, "PRAGMA user_version")? {
        format @ 1..=FORMAT => Ok(format),
        format if format > FORMAT => Err(StoreError::Newer { format }),
        _ => Err(StoreError::Foreign),
    }
}

fn number(connection: &Connection, pragma: &str) -> DbResult<i64> {
    Ok(connection.prepare_cached(pragma)?.query_row([], |row| row.get(0))?)
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

/// Windows doesn't let an open database be deleted or replaced.
#[cfg(not(unix))]
fn inode(_: &Metadata) -> Option<(u64, u64)> {
    None
}
