//! What one engine has in hand: its calls by id, how much work is open, and who waits on a stored call.

use std::{
    collections::{HashSet, hash_map::Entry},
    hash::BuildHasher,
    sync::Arc,
};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tokio::sync::Notify;

use super::live::LiveCall;
use crate::{Id, recent::Recent};

pub(crate) struct Registry {
    calls: Mutex<Calls>,
    /// The calls that this engine is putting to `onApproval`, or claiming, right now.
    pub reserved: Mutex<HashSet<Id>>,
    /// Calls share these by hash: a change wakes few watchers, and a call needs no bell of its own.
    bells: Vec<Notify>,
}

struct Calls {
    /// Ids are random, so the quickest hash will do.
    by_id: FxHashMap<Id, Arc<LiveCall>>,
    finished: Recent,
}

impl Registry {
    pub fn new(keep_calls: usize) -> Self {
        Self {
            calls: Mutex::new(Calls { by_id: FxHashMap::default(), finished: Recent::new(keep_calls) }),
            reserved: Mutex::default(),
            bells: (0..256).map(|_| Notify::new()).collect(),
        }
    }

    pub fn insert(&self, call: Arc<LiveCall>) {
        self.calls.lock().by_id.insert(call.id, call);
    }

    pub fn get(&self, id: Id) -> Option<Arc<LiveCall>> {
        self.calls.lock().by_id.get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<LiveCall>> {
        self.calls.lock().by_id.values().cloned().collect()
    }

    /// Removes this very call. Its id may by now belong to its own resumption.
    pub fn remove(&self, call: &Arc<LiveCall>) {
        if let Entry::Occupied(entry) = self.calls.lock().by_id.entry(call.id)
            && Arc::ptr_eq(entry.get(), call)
        {
            entry.remove();
        }
    }

    /// Keeps a finished call for as long as there is room.
    pub fn retire(&self, id: Id, weight: usize) {
        let Calls { by_id, finished } = &mut *self.calls.lock();
        finished.push(id, weight, |old| drop(by_id.remove(&old)));
    }

    /// Rung whenever this engine changes the stored call.
    pub fn bell(&self, id: Id) -> &Notify {
        &self.bells[FxBuildHasher.hash_one(id) as usize % self.bells.len()]
    }
}
