//! Why the file can't be used, in words that say what to do about it.

use std::{io, path::Path, time::Duration};

use rusqlite::ErrorCode::*;
use toolbay::{Code, Error};

use super::file::FORMAT;
use crate::damage::RowError;

/// How long another process may keep the file locked before we give up.
pub const LOCK_WAIT: Duration = Duration::from_secs(5);
const WRITABLE: &str = "The file and its folder must be writable by this user, not read-only";

pub type DbResult<T> = Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}", explain(.0))]
    Sqlite(#[from] rusqlite::Error),
    #[error("{}", explain_io(.0))]
    Io(#[from] io::Error),
    #[error("a record in it is damaged ({0}). Restore it from a backup")]
    Json(#[from] serde_json::Error),
    /// A row doesn't fit the one that it belongs to.
    #[error("a row in it is damaged. Restore it from a backup")]
    Misplaced,
    #[error("its folder doesn't exist. Create the folder first")]
    NoFolder,
    #[error("it is not a regular file. Give the path of a file, such as \"toolbay.db\"")]
    NotAFile,
    #[error("it can only be read. {WRITABLE}")]
    ReadOnly,
    #[error("it is not a Toolbay store, and was left untouched. Give another path")]
    Foreign,
    #[error(
        "it has format {format}, from a newer Toolbay, and this release reads up to format {FORMAT}. Upgrade Toolbay"
    )]
    Newer { format: i64 },
    #[error("it was deleted or replaced while in use. Put it back, or create a new runtime")]
    Moved,
    #[error("its -wal file was deleted while in use. Close this runtime, then create another")]
    LogRemoved,
    #[error("its file system can't hold a write-ahead log. Use a local disk")]
    NoSharedMemory,
}

impl StoreError {
    pub fn is_lock(&self) -> bool {
        matches!(self, Self::Sqlite(error) if is_lock(error))
    }

    pub fn at(&self, path: &Path) -> Error {
        let error = Error::new(Code::StoreUnavailable, format!("The store {} can't be used: {self}.", path.display()));
        let is_corrupt = matches!(self, Self::Sqlite(cause) if cause.sqlite_error_code() == Some(DatabaseCorrupt));
        if self.is_lock() || self.is_damaged_row() || is_corrupt { error.with_retryable(self.is_lock()) } else { error }
    }
}

impl RowError for StoreError {
    fn is_damaged_row(&self) -> bool {
        use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error};
        matches!(
            self,
            Self::Json(_)
                | Self::Misplaced
                | Self::Sqlite(
                    FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..) | Utf8Error(..)
                )
        )
    }
}

fn explain(error: &rusqlite::Error) -> String {
    match error.sqlite_error_code() {
        _ if is_lock(error) => format!("another connection has kept it locked for {} s", LOCK_WAIT.as_secs()),
        Some(DiskFull) => "the disk is full".to_owned(),
        Some(SystemIoFailure) => format!("{error}. The disk may be full, or a quota or file size limit reached"),
        Some(CannotOpen | ReadOnly | PermissionDenied) => format!("{error}. {WRITABLE}"),
        Some(DatabaseCorrupt | NotADatabase) => format!("it is damaged ({error}). Restore it from a backup"),
        _ => error.to_string(),
    }
}

fn explain_io(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => format!("{error}. {WRITABLE}"),
        _ => error.to_string(),
    }
}

fn is_lock(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed))
}
