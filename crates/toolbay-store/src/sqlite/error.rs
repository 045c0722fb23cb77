//! Why the file can't be used, in words that say what to do about it.

use std::{fmt, io, path::Path, time::Duration};

use rusqlite::ErrorCode;
use toolbay::{Code, Error};

use super::file::FORMAT;
use crate::damage::RowError;

/// How long another process may keep the file locked before we give up.
pub const LOCK_WAIT: Duration = Duration::from_secs(5);

pub type DbResult<T> = Result<T, StoreError>;

#[derive(Debug)]
pub enum StoreError {
    Sqlite(rusqlite::Error),
    Io(io::Error),
    Json(serde_json::Error),
    /// A row doesn't fit the one that it belongs to.
    Misplaced,
    NoFolder,
    NotAFile,
    ReadOnly,
    Foreign,
    Newer {
        format: i64,
    },
    Moved,
    LogRemoved,
    NoSharedMemory,
}

impl StoreError {
    fn sqlite_code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }

    pub fn is_lock(&self) -> bool {
        use ErrorCode::{DatabaseBusy, DatabaseLocked, FileLockingProtocolFailed};
        matches!(self.sqlite_code(), Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed))
    }

    pub fn at(&self, path: &Path) -> Error {
        let error = Error::new(Code::StoreUnavailable, format!("The store {} can't be used: {self}.", path.display()));
        if self.is_lock() { error.with_retryable(true) } else { error }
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

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WRITABLE: &str = "The file and its folder must be writable by this user, not read-only";
        match self {
            _ if self.is_lock() => write!(f, "another connection has kept it locked for {} s", LOCK_WAIT.as_secs()),
            Self::Sqlite(error) => match self.sqlite_code() {
                Some(ErrorCode::DiskFull) => write!(f, "the disk is full"),
                Some(ErrorCode::SystemIoFailure) => {
                    write!(f, "{error}. The disk may be full, or a quota or file size limit reached")
                }
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                    write!(f, "{error}. {WRITABLE}")
                }
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                    write!(f, "it is damaged ({error}). Restore it from a backup")
                }
                _ => write!(f, "{error}"),
            },
            Self::Io(error) => match error.kind() {
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => write!(f, "{error}. {WRITABLE}"),
                _ => write!(f, "{error}"),
            },
            Self::Json(error) => write!(f, "a record in it is damaged ({error}). Restore it from a backup"),
            Self::Misplaced => write!(f, "a row in it is damaged. Restore it from a backup"),
            Self::NoFolder => write!(f, "its folder doesn't exist. Create the folder first"),
            Self::NotAFile => write!(f, "it is not a regular file. Give the path of a file, such as \"toolbay.db\""),
            Self::ReadOnly => write!(f, "it can only be read. {WRITABLE}"),
            Self::Foreign => write!(f, "it is not a Toolbay store, and was left untouched. Give another path"),
            Self::Newer { format } => write!(
                f,
                "it has format {format}, from a newer Toolbay, and this release reads up to format {FORMAT}. \
                 Upgrade Toolbay"
            ),
            Self::Moved => write!(f, "it was deleted or replaced while in use. Put it back, or create a new runtime"),
            Self::LogRemoved => {
                write!(f, "its -wal file was deleted while in use. Close this runtime, then create another")
            }
            Self::NoSharedMemory => write!(f, "its file system can't hold a write-ahead log. Use a local disk"),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}
