//! The store of an engine that was given none.

mod calls;
mod charges;
mod documents;
mod state;
mod transactions;

use parking_lot::Mutex;

use super::Marks;
use crate::Limits;

/// How many keys of delivered effects, and how many tombstones of deleted keys, are kept at most.
const MOST_REMEMBERED: usize = 100_000;

/// Keeps everything in memory, so nothing survives the process.
///
/// What has finished is bounded by count: finished calls by `limits.keepCalls`, and the keys of delivered effects and the
/// tombstones of deleted keys at the newest 100,000 each.
pub struct MemoryStore {
    calls: Mutex<calls::Calls>,
    marks: Marks,
    transactions: Mutex<transactions::Tables>,
    documents: Mutex<documents::DocumentMap>,
    allowances: Mutex<charges::Allowances>,
}

impl MemoryStore {
    /// A store that keeps this many finished calls.
    pub fn new(keep_calls: usize) -> Self {
        Self {
            calls: Mutex::new(calls::Calls::new(keep_calls)),
            marks: Marks::default(),
            transactions: Mutex::default(),
            documents: Mutex::default(),
            allowances: Mutex::default(),
        }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(Limits::default().keep_calls)
    }
}
