//! Finding the work that waits in a store, for servers and workers.
//!
//! The first sweep reads a summary of each open call and run. Later ones read only what has changed or is due.

mod backlog;
mod dependents;
mod resumable;
mod runs;

use std::{
    collections::{BTreeMap, HashMap},
    mem::take,
    sync::Arc,
};

use serde::Serialize;
use tokio::sync::Mutex;

use self::{
    backlog::{Backlog, Backlogs},
    resumable::{Resumable, ResumableCall},
    runs::{OpenRuns, RunChange},
};
use super::spawned;
use crate::{
    Id, Result,
    pipeline::Pipeline,
    store::{CallState, CallSummary, Cursor},
};

const READS_AT_ONCE: usize = 16;

type OpenCalls = HashMap<Id, CallSummary>;

/// What a sweep found, of all tenants.
#[derive(Serialize)]
pub struct Sweep {
    /// The calls that have changed since the last sweep.
    calls: Vec<CallChange>,
    /// The runs that may have changed since then.
    runs: Vec<RunChange>,
    /// The tenants whose backlog has changed since then.
    backlog: BTreeMap<String, Backlog>,
    /// All the approved calls, and the scripts that can go on, that belong to no open run. Oldest first.
    resumable: Vec<ResumableCall>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallChange {
    tenant_id: String,
    id: Id,
    /// `None` for a new call.
    was: Option<CallState>,
}

/// One server's or worker's view of a store. What a failed sweep has found, the next one gives.
#[derive(Clone)]
pub struct Sweeper(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    only_runs: bool,
    cursor: Option<Cursor>,
    calls: OpenCalls,
    changed: Vec<CallChange>,
    backlogs: Backlogs,
    runs: OpenRuns,
    resumable: Resumable,
}

impl Sweeper {
    /// With `only_runs`, its sweeps have no calls.
    pub fn new(only_runs: bool) -> Self {
        Self(Arc::new(Mutex::new(State { only_runs, ..State::default() })))
    }

    /// `failed` are resumable calls that didn't start. They are read again, and left out while they are damaged.
    pub async fn sweep(self, pipeline: Arc<Pipeline>, failed: Vec<Id>) -> Result<Sweep> {
        spawned(async move { self.0.lock().await.sweep(&pipeline, failed).await }).await
    }
}

impl State {
    async fn sweep(&mut self, pipeline: &Arc<Pipeline>, failed: Vec<Id>) -> Result<Sweep> {
        let changes = pipeline.services.store.changes(self.cursor.clone()).await?;
        // Calls are read before runs, so that the run of each is seen if it is open.
        changes.calls.into_iter().for_each(|call| self.note(call));
        changes.documents.into_iter().for_each(|document| self.runs.note_written(document));
        if !changes.is_complete {
            self.replace_calls(pipeline.services.store.open_calls().await?);
            self.runs.read_all(pipeline, &self.calls, &mut self.backlogs).await?;
        }
        if self.cursor.replace(changes.cursor).is_none() {
            self.changed = Vec::new();
            self.runs.keep_only_ready_changes();
        }
        self.runs.read_stale(pipeline, &self.calls, &mut self.backlogs).await?;
        self.resumable.read_stale(pipeline, failed).await;
        Ok(Sweep {
            calls: take(&mut self.changed),
            runs: self.runs.take_changes(),
            backlog: self.backlogs.take_changes(),
            resumable: self.resumable.outside_of(&self.runs, &self.calls),
        })
    }

    fn replace_calls(&mut self, open: Vec<CallSummary>) {
        let mut ended = self.calls.clone();
        for call in open {
            match ended.remove(&call.id) {
                Some(known) if known.state == call.state && known.state == CallState::Undecided => {}
                known => self.note(CallSummary { is_new: known.is_none(), ..call }),
            }
        }
        ended.into_values().for_each(|call| self.note(CallSummary { state: CallState::Ended, ..call }));
    }

    fn note(&mut self, call: CallSummary) {
        let before = self.calls.remove(&call.id);
        self.backlogs.replace_call(before.as_ref(), &call);
        self.runs.note_call(call.id);
        if !self.only_runs {
            self.resumable.note_call(&call);
            // One that is neither open nor new had ended before.
            let was = before.map(|before| before.state).or((!call.is_new).then_some(CallState::Ended));
            let is_renewal = was == Some(CallState::Running) && call.state == CallState::Running;
            if !is_renewal {
                self.changed.push(CallChange { tenant_id: call.tenant.clone(), id: call.id, was });
            }
        }
        if call.state != CallState::Ended {
            self.calls.insert(call.id, call);
        }
    }
}
