//! An async lock for each id, within one engine.

use std::collections::HashSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Id;

#[derive(Default)]
pub(crate) struct IdLocks {
    locked: Mutex<HashSet<Id>>,
    /// One for all ids, as waiting is rare.
    unlocked: Notify,
}

pub(crate) struct IdLock<'a>(&'a IdLocks, Id);

impl IdLocks {
    pub fn try_lock(&self, id: Id) -> Option<IdLock<'_>> {
        let is_free = self.locked.lock().insert(id);
        is_free.then(|| IdLock(self, id))
    }

    pub async fn lock(&self, id: Id) -> IdLock<'_> {
        loop {
            let unlocked = self.unlocked.notified();
            match self.try_lock(id) {
                Some(lock) => return lock,
                None => unlocked.await,
            }
        }
    }
}

impl Drop for IdLock<'_> {
    fn drop(&mut self) {
        self.0.locked.lock().remove(&self.1);
        self.0.unlocked.notify_waiters();
    }
}
