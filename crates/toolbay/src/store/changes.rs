//! What has changed in a store, so that those who wait for other processes read only that.

use async_trait::async_trait;
use serde::Serialize;

use super::{Address, Stage};
use crate::{Id, Result, Status};

/// The collections whose writes are reported. The SQL stores' triggers name them too.
pub const WATCHED_COLLECTIONS: [&str; 2] = ["runs", "run-cancels"];
/// A store that keeps a log of its changes keeps at least this many.
pub(super) const LOGGED_CHANGES: usize = 32_768;

/// As much of a call's [`Stage`] as a store can tell without reading its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CallState {
    /// It waits for a decision.
    Undecided,
    /// It may start.
    Approved,
    /// It is a script that waits.
    Suspended,
    /// An engine has claimed it.
    Running,
    /// Its outcome is in doubt.
    Unknown,
    /// It has a result that nothing will replace, or has been deleted.
    Ended,
}

impl CallState {
    /// The state of a call at this stage.
    pub fn of(stage: &Stage) -> Self {
        match stage {
            Stage::Pending => Self::Undecided,
            Stage::Approved => Self::Approved,
            Stage::Suspended { .. } => Self::Suspended,
            Stage::Running { .. } => Self::Running,
            _ if stage.status() == Status::Unknown => Self::Unknown,
            _ => Self::Ended,
        }
    }

    /// As [`Stage::is_waiting`].
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Undecided | Self::Approved)
    }
}

/// What a store can tell of a call without reading its record, which may be large or damaged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CallSummary {
    /// Its id.
    pub id: Id,
    /// Its tenant.
    pub tenant: String,
    /// How far it has come.
    pub state: CallState,
    /// Its place in the order of arrival.
    pub number: u64,
    /// The size of the model's arguments.
    pub input_bytes: u64,
    /// Whether it was recorded after the cursor that was given.
    pub is_new: bool,
}

/// A moment in a store's history. Only the store knows what its numbers mean.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cursor(pub Vec<i64>);

/// What was written between two cursors.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    /// Where to go on from.
    pub cursor: Cursor,
    /// If not, anything may have changed: no cursor was given, or the store can't tell all that has happened since.
    pub is_complete: bool,
    /// Each call once, as it is now.
    pub calls: Vec<CallSummary>,
    /// Those in the [`WATCHED_COLLECTIONS`], each once. A deletion or an expiry is no write.
    pub documents: Vec<Address>,
}

/// The part of a store that tells what has changed. Its methods keep the promises of [`Store`](super::Store).
#[async_trait]
pub trait ChangeFeed: Send + Sync {
    /// What any process has written since a cursor, in whatever order the writes were begun and committed. Calls that are
    /// due are aged first. Its cost follows what has changed.
    async fn changes(&self, since: Option<Cursor>) -> Result<Changes>;

    /// The calls that have neither ended nor expired, in any order.
    async fn open_calls(&self) -> Result<Vec<CallSummary>>;
}
