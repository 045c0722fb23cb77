//! Keeps the write-ahead log from being removed while it is in use.
//!
//! A connection that closes removes the log if it sees no other's POSIX locks. But an app that merely
//! copies the store's files drops its own process's locks, and would go on writing to a log that nobody else can see.
//! So each connection also holds an `flock` on the log, which nothing else drops. Windows has no such problem.

use std::fs::File;

use rusqlite::{Connection, config::DbConfig};

pub struct LogGuard(Option<File>);

impl LogGuard {
    /// The connection must have read from the log. SQLite itself takes no locks on it, so none can be dropped here.
    pub fn lock(connection: &Connection) -> Self {
        let log = connection.path().filter(|_| cfg!(unix)).and_then(|path| File::open(format!("{path}-wal")).ok());
        Self(log.inspect(|log| drop(log.try_lock_shared())))
    }

    /// Whether a program other than Toolbay has removed the log.
    pub fn is_removed(&self) -> bool {
        #[cfg(unix)]
        if let Some(Ok(metadata)) = self.0.as_ref().map(File::metadata) {
            return std::os::unix::fs::MetadataExt::nlink(&metadata) == 0;
        }
        false
    }

    /// Tells a connection that is about to close to leave the log alone, unless it is the last.
    pub fn release(&self, connection: &Connection) {
        if self.is_removed() || self.0.as_ref().is_some_and(|log| log.try_lock().is_err()) {
            let _set = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}
