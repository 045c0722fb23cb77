//! What one engine has in hand: its calls by id, how much work is open, and who waits on a stored call.

use std::{collections::HashSet, hash::BuildHasher, sync::Arc};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use tokio::sync::Notify;

use super::live::LiveCall;
use crate::{Id, Limits, capped_map::CappedMap};

pub(crate) struct Registry {
    /// A call is pinned until it has finished.
    calls: Mutex<CappedMap<Id, Arc<LiveCall>>>,
    /// The calls that this engine is putting to `onApproval`, or claiming, right now.
    pub reserved: Mutex<HashSet<Id>>,
    /// Calls share these by hash: a change wakes few watchers, and a call needs no bell of its own.
    bells: Vec<Notify>,
}

impl Registry {
    pub fn new(keep_calls: usize) -> Self {
        Self {
            calls: Mutex::new(CappedMap::new(keep_calls, Limits::KEEP_BYTES)),
            reserved: Mutex::default(),
            bells: (0..256).map(|_| Notify::new()).collect(),
        }
    }

    pub fn insert(&self, call: Arc<LiveCall>) {
        self.calls.lock().pin(call.id, call);
    }

    pub fn get(&self, id: Id) -> Option<Arc<LiveCall>> {
        self.calls.lock().get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<LiveCall>> {
        self.calls.lock().values().cloned().collect()
    }

    /// Removes this very call. Its id may by now belong to its own resumption.
    pub fn remove(&self, call: &Arc<LiveCall>) {
        let mut calls = self.calls.lock();
        if calls.get(&call.id).is_some_and(|found| Arc::ptr_eq(found, call)) {
            calls.remove(&call.id);
        }
    }

    /// Keeps a finished call for as long as there is room.
    pub fn retire(&self, id: Id, weight: usize) {
        self.calls.lock().unpin(id, |_| weight, drop);
    }

    /// Rung whenever this engine changes the stored call.
    pub fn bell(&self, id: Id) -> &Notify {
        &self.bells[FxBuildHasher.hash_one(id) as usize % self.bells.len()]
    }
}
