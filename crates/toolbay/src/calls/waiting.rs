//! The stored calls that this engine has left waiting, until it sees them start or end.
//!
//! Whoever decides a call announces its end, but nobody decides that it expires. So that is for this engine to do.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::{
    Code, Id,
    clock::now_ms,
    engine::{Engine, Shared},
    store::{Record, Stage},
    tools::tool::Tool,
};

/// Another process may decide a call, so the store is asked after this long, then less and less often.
const FIRST_LOOK_MS: u64 = 60_000;
/// The same for one that is overdue, by a clock that differs from the store's or while the store is away.
const FIRST_LATE_LOOK_MS: u64 = 10;

#[derive(Default)]
pub(crate) struct Waiting(Mutex<HashMap<Id, Left>>);

struct Left {
    /// It may be a view's own, with which the engine itself can then resume the call.
    tool: Option<Arc<Tool>>,
    watch: AbortHandle,
}

impl Drop for Left {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

impl Engine {
    /// Minds a call that has just been recorded or joined, if it has yet to start.
    pub(crate) fn leave_waiting(&self, record: &Record, tool: Option<Arc<Tool>>) {
        if record.stage.is_waiting() {
            // The store's clock may be another machine's, so only the time left is taken from it.
            let expires_at = now_ms().saturating_add(record.expires_at.saturating_sub(record.updated_at));
            self.0.waiting.0.lock().entry(record.id()).or_insert_with(|| {
                let watch = tokio::spawn(watch(Arc::downgrade(&self.0), record.id(), expires_at));
                Left { tool, watch: watch.abort_handle() }
            });
        }
    }

    /// Is shown each record that the engine reads or changes. Fires `tool_result`, once, for one that has expired.
    pub(crate) fn notice_stage(&self, record: &Record) {
        if !record.stage.is_waiting() {
            self.0.held_back.forget(record.id());
            let left = self.0.waiting.0.lock().remove(&record.id());
            if left.is_some() && matches!(record.stage, Stage::Expired) {
                self.announce_result(record);
            }
        }
    }

    /// The tool that a recorded call is for.
    pub(crate) fn tool_of(&self, record: &Record) -> Option<Arc<Tool>> {
        let kept = self.0.waiting.0.lock().get(&record.id()).and_then(|left| left.tool.clone());
        kept.or_else(|| self.known_tool(&record.call.name))
    }
}

/// Reads the call now and then, and when it is due. It keeps no engine alive, and ends when the call is let go.
async fn watch(engine: Weak<Shared>, id: Id, expires_at: u64) {
    let began = now_ms();
    loop {
        let now = now_ms();
        let pause = match expires_at.checked_sub(now) {
            Some(left) => left.min(now.saturating_sub(began).max(FIRST_LOOK_MS)) + 1,
            None => (now - expires_at).max(FIRST_LATE_LOOK_MS),
        };
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let Some(engine) = engine.upgrade().map(|shared| Engine(shared, None)) else { return };
        if engine.0.shutdown.halted.is_cancelled()
            || engine.stored(id).await.is_err_and(|error| error.code == Code::NotFound)
        {
            let _left = engine.0.waiting.0.lock().remove(&id);
            return;
        }
    }
}
