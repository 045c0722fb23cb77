//! The calls that this engine has parked, until it sees them start or end.
//!
//! Whoever decides a call fires its `tool_result`. Nobody decides that a call expires, so this engine watches for that.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::records::Records;
use crate::{
    Code, Id, Result,
    clock::now_ms,
    store::{Cursor, Record},
    tools::Tool,
};

/// How often a shared store is asked which calls other processes have started or ended.
const FOLLOW_EVERY: Duration = Duration::from_secs(5);
/// A call may be overdue, by a clock that differs from the store's or while the store is away. It is read again after this
/// long, then less and less often.
const FIRST_OVERDUE_CHECK_MS: u64 = 10;

#[derive(Default)]
pub(crate) struct Waiting(Mutex<State>);

#[derive(Default)]
struct State {
    calls: HashMap<Id, WaitingCall>,
    is_following: bool,
}

struct WaitingCall {
    /// It may belong to a view, and is kept so that the engine itself can resume the call.
    tool: Option<Arc<Tool>>,
    watch: AbortHandle,
}

impl Drop for WaitingCall {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

impl Waiting {
    pub fn tool(&self, id: Id) -> Option<Arc<Tool>> {
        self.0.lock().calls.get(&id)?.tool.clone()
    }

    /// Whether the call was there.
    pub(super) fn remove(&self, id: Id) -> bool {
        let removed = self.0.lock().calls.remove(&id);
        removed.is_some()
    }

    fn keeps_following(&self) -> bool {
        let mut state = self.0.lock();
        state.is_following = !state.calls.is_empty();
        state.is_following
    }
}

impl Records {
    /// Watches a call that has just been recorded or joined, if it has yet to start.
    pub(crate) fn watch_until_started(self: &Arc<Self>, record: &Record, tool: Option<Arc<Tool>>) {
        if record.stage.is_waiting() {
            // The store's clock may be another machine's, so only the time left is taken from it.
            let expires_at = now_ms().saturating_add(record.expires_at.saturating_sub(record.updated_at));
            let mut state = self.waiting.0.lock();
            state.calls.entry(record.id()).or_insert_with(|| {
                let watch = tokio::spawn(watch(Arc::downgrade(self), record.id(), expires_at));
                WaitingCall { tool, watch: watch.abort_handle() }
            });
            if self.services.store.is_durable() && !std::mem::replace(&mut state.is_following, true) {
                tokio::spawn(follow(Arc::downgrade(self)));
            }
        }
    }

    /// Reads a waiting call, which forgets it if it no longer waits.
    async fn check_waiting(&self, id: Id) {
        if self.services.shutdown.halted.is_cancelled()
            || self.load(id).await.is_err_and(|error| error.code == Code::NotFound)
        {
            self.waiting.remove(id);
        }
    }

    /// Checks the waiting calls that have started or ended since a cursor, and gives the next.
    async fn check_changed(&self, since: Option<Cursor>) -> Result<Cursor> {
        let (store, is_first) = (&self.services.store, since.is_none());
        let changes = store.changes(since).await?;
        let suspects: Vec<Id> = if changes.is_complete || is_first {
            let state = self.waiting.0.lock();
            let moved_on = changes.calls.iter().filter(|call| !call.state.is_waiting()).map(|call| call.id);
            moved_on.filter(|id| state.calls.contains_key(id)).collect()
        } else {
            let open = store.open_calls().await?;
            let waiting: HashSet<_> = open.iter().filter(|call| call.state.is_waiting()).map(|call| call.id).collect();
            self.waiting.0.lock().calls.keys().filter(|id| !waiting.contains(id)).copied().collect()
        };
        for id in suspects {
            self.check_waiting(id).await;
        }
        Ok(changes.cursor)
    }
}

/// Reads the record when it is due. It keeps no engine alive, and is aborted once the call is removed.
async fn watch(records: Weak<Records>, id: Id, expires_at: u64) {
    loop {
        let now = now_ms();
        let pause = match expires_at.checked_sub(now) {
            Some(left) => left.saturating_add(1),
            None => (now - expires_at).max(FIRST_OVERDUE_CHECK_MS),
        };
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let Some(records) = records.upgrade() else { return };
        records.check_waiting(id).await;
    }
}

/// Runs while any call waits, and keeps no engine alive. A call that it misses is forgotten when it is due.
async fn follow(records: Weak<Records>) {
    let mut cursor = None;
    while let Some(records) = records.upgrade()
        && !records.services.shutdown.halted.is_cancelled()
        && records.waiting.keeps_following()
    {
        cursor = records.check_changed(cursor.clone()).await.ok().or(cursor);
        drop(records);
        tokio::time::sleep(FOLLOW_EVERY).await;
    }
}
