//! Calls that are running or recorded: their state, events and journal.

pub(crate) mod access;
pub(crate) mod claim;
pub(crate) mod live;
pub(crate) mod records;
pub(crate) mod registry;
pub(crate) mod timer;
pub(crate) mod trust;
pub(crate) mod waiting;
pub(crate) mod watch;
