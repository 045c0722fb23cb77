//! The store of an engine that was given none.

mod calls;
mod changes;
mod charges;
mod documents;
mod pages;
mod state;
mod transactions;

use std::sync::Arc;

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
    transactions: Arc<Mutex<transactions::Tables>>,
    documents: Mutex<documents::DocumentMap>,
    allowances: Mutex<charges::Allowances>,
}

impl MemoryStore {
    /// A store that keeps this many finished calls.
    pub fn new(keep_calls: usize) -> Self {
        let transactions = Arc::default();
        Self {
            calls: Mutex::new(calls::Calls::new(keep_calls, Arc::clone(&transactions))),
            marks: Marks::default(),
            transactions,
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
