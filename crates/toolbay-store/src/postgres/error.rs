//! Why the database can't be used, in words that say what to do about it.

use std::{error::Error as _, fmt, io, iter::successors};

use tokio_postgres::error::{DbError, Severity, SqlState};
use toolbay::{Code, Error};

use super::{format::FORMAT, location::Location};
use crate::damage::RowError;

pub type DbResult<T> = Result<T, StoreError>;

#[derive(Debug)]
pub enum StoreError {
    Driver(tokio_postgres::Error),
    Damaged(String),
    /// No connection was made in time.
    Unreachable,
    /// No connection came free in time.
    Busy,
    /// A statement got no answer in time.
    TimedOut,
    Absent,
    Foreign,
    Newer {
        format: i32,
    },
    Removed,
}

impl StoreError {
    fn answer(&self) -> Option<&DbError> {
        if let Self::Driver(error) = self { error.as_db_error() } else { None }
    }

    pub fn state(&self) -> Option<&SqlState> {
        self.answer().map(DbError::code)
    }

    /// Whether the server rejected the statement, and so has stored nothing of it. A pooler's word that it lost
    /// its connection to the server (class 08) says no such thing.
    pub fn is_refusal(&self) -> bool {
        let refuses =
            |it: &DbError| it.parsed_severity() == Some(Severity::Error) && !it.code().code().starts_with("08");
        self.answer().is_some_and(refuses)
    }

    /// Whether the connection is gone, as good as gone, or leads to a server that has become a standby.
    pub fn is_disconnection(&self) -> bool {
        match self {
            Self::Driver(error) if error.as_db_error().is_none() => {
                error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>())
            }
            Self::Driver(_) => !self.is_refusal() || self.state() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION),
            _ => matches!(self, Self::TimedOut),
        }
    }

    /// Whether a retry may succeed.
    fn is_transient(&self) -> bool {
        use io::ErrorKind::{InvalidData, InvalidInput};
        match (self, self.state()) {
            // Connections, conflicts, resources, locks, and time limits or shutdowns.
            (_, Some(state)) => ["08", "40", "53", "55P03", "57"].iter().any(|class| state.code().starts_with(class)),
            (Self::Driver(error), None) => {
                let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
                error.is_closed() || cause.is_some_and(|cause| !matches!(cause.kind(), InvalidData | InvalidInput))
            }
            _ => matches!(self, Self::Unreachable | Self::Busy | Self::TimedOut),
        }
    }

    /// `is_uncertain` is for a write that was sent, and got no answer.
    pub fn at(&self, location: &Location, is_uncertain: bool) -> Error {
        let cause = fmt::from_fn(|f| self.explain(location, f));
        let caveat = if is_uncertain { " The last write may or may not have been stored." } else { "" };
        let message = format!("The store {} can't be used: {cause}.{caveat}", location.name());
        let error = Error::new(Code::StoreUnavailable, message);
        if self.is_damaged_row() || self.state() == Some(&SqlState::DATA_CORRUPTED) {
            return error.with_retryable(false);
        }
        if self.is_transient() && !is_uncertain { error.with_retryable(true) } else { error }
    }

    fn explain(&self, location: &Location, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { schema, pool_size, pool_timeout, connect_timeout, statement_timeout, .. } = location;
        match self {
            // An answer's details are left out, as they may quote a row.
            Self::Driver(_) if let Some(answer) = self.answer() => {
                f.write_str(answer.message())?;
                match *answer.code() {
                    SqlState::INSUFFICIENT_PRIVILEGE => {
                        write!(f, ". Make the schema for this role: CREATE SCHEMA \"{schema}\" AUTHORIZATION the_role")
                    }
                    SqlState::TOO_MANY_CONNECTIONS => write!(f, ". Lower pool_size, or raise max_connections"),
                    _ => Ok(()),
                }
            }
            Self::Driver(error) => {
                write!(f, "{error}")?;
                successors(error.source(), |cause| (*cause).source()).try_for_each(|cause| write!(f, ": {cause}"))
            }
            Self::Damaged(error) => write!(f, "a row in it is damaged ({error}). Restore it from a backup"),
            Self::Unreachable => write!(f, "no connection was made within {connect_timeout:?} (connect_timeout)"),
            Self::Busy => write!(f, "none of {pool_size} connections came free within {pool_timeout:?} (pool_timeout)"),
            Self::TimedOut => write!(f, "it didn't answer within {statement_timeout:?} (statement_timeout)"),
            Self::Absent => write!(f, "there is no store in its schema \"{schema}\". Give the app's `store` URL"),
            Self::Foreign => write!(
                f,
                "its schema \"{schema}\" has other tables, and was left untouched. Name an empty or new one with ?schema="
            ),
            Self::Newer { format } => write!(
                f,
                "it has format {format}, from a newer Toolbay, and this release reads up to format {FORMAT}. \
                 Upgrade Toolbay"
            ),
            Self::Removed => {
                write!(f, "its schema \"{schema}\" was dropped while in use. Restore it, or create a new runtime")
            }
        }
    }
}

impl RowError for StoreError {
    fn is_damaged_row(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
