//! The calls that this engine has parked, until it sees them start or end.
//!
//! Whoever decides a call fires its `tool_result`. Nobody decides that a call expires, so this engine watches for that.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::records::Records;
use crate::{Code, Id, clock::now_ms, store::Record, tools::Tool};

/// Another process may decide a call, so the store is asked after this long, then less and less often.
const FIRST_CHECK_MS: u64 = 60_000;
/// The same for one that is overdue, by a clock that differs from the store's or while the store is away.
const FIRST_OVERDUE_CHECK_MS: u64 = 10;

#[derive(Default)]
pub(crate) struct Waiting(Mutex<HashMap<Id, WaitingCall>>);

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
        self.0.lock().get(&id)?.tool.clone()
    }

    /// Whether the call was there.
    pub(super) fn remove(&self, id: Id) -> bool {
        let removed = self.0.lock().remove(&id);
        removed.is_some()
    }
}

impl Records {
    /// Watches a call that has just been recorded or joined, if it has yet to start.
    pub(crate) fn watch_until_started(self: &Arc<Self>, record: &Record, tool: Option<Arc<Tool>>) {
        if record.stage.is_waiting() {
            // The store's clock may be another machine's, so only the time left is taken from it.
            let expires_at = now_ms().saturating_add(record.expires_at.saturating_sub(record.updated_at));
            self.waiting.0.lock().entry(record.id()).or_insert_with(|| {
                let watch = tokio::spawn(watch(Arc::downgrade(self), record.id(), expires_at));
                WaitingCall { tool, watch: watch.abort_handle() }
            });
        }
    }
}

/// Reads the record now and then, and when it is due. It keeps no engine alive, and is aborted once the call is removed.
async fn watch(records: Weak<Records>, id: Id, expires_at: u64) {
    let began = now_ms();
    loop {
        let now = now_ms();
        let pause = match expires_at.checked_sub(now) {
            Some(left) => left.min(now.saturating_sub(began).max(FIRST_CHECK_MS)) + 1,
            None => (now - expires_at).max(FIRST_OVERDUE_CHECK_MS),
        };
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let Some(records) = records.upgrade() else { return };
        if records.services.shutdown.halted.is_cancelled()
            || records.load(id).await.is_err_and(|error| error.code == Code::NotFound)
        {
            records.waiting.remove(id);
            return;
        }
    }
}
