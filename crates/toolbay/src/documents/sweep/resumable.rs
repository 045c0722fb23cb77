//! What `resume` would move on: approved calls, and scripts that have stopped and can go on.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem::take,
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::{OpenCalls, READS_AT_ONCE, dependents::Dependents, runs::OpenRuns};
use crate::{
    Id, Identity, Result, Text,
    clock::now_ms,
    pipeline::Pipeline,
    store::{CallState, CallSummary, Record, Stage},
};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResumableCall {
    id: Id,
    name: Text,
    created_at: u64,
    #[serde(flatten)]
    identity: Identity,
}

#[derive(Default)]
pub struct Resumable {
    ready: HashMap<Id, ResumableCall>,
    scripts: Dependents<Id>,
    /// When scripts' own timers let them go on.
    timers: BTreeSet<(u64, Id)>,
    /// Those that are to be read at the next sweep.
    stale: HashSet<Id>,
    /// Those that this sweep couldn't read, though they aren't damaged.
    out_of_reach: Vec<Id>,
}

impl Resumable {
    pub fn note_call(&mut self, call: &CallSummary) {
        self.stale.extend(self.scripts.of(call.id));
        self.forget(call.id);
        if matches!(call.state, CallState::Approved | CallState::Suspended | CallState::Unknown) {
            self.stale.insert(call.id);
        }
    }

    pub async fn read_stale(&mut self, pipeline: &Arc<Pipeline>, failed: Vec<Id>) {
        let now = now_ms();
        self.stale.extend(failed);
        self.out_of_reach.clear();
        while self.timers.first().is_some_and(|(wake_at, _)| *wake_at <= now) {
            self.stale.extend(self.timers.pop_first().map(|(_, script)| script));
        }
        let reads = stream::iter(take(&mut self.stale)).map(|id| async move { (id, read(pipeline, id).await) });
        let mut reads = reads.buffer_unordered(READS_AT_ONCE);
        while let Some((id, found)) = reads.next().await {
            self.forget(id);
            match found {
                Ok(Some((record, can_go_on))) => self.update(record, can_go_on, now),
                Ok(None) => {}
                Err(error) => {
                    let message = format!("The record of call {id} is damaged or out of reach, so it waits: {error}");
                    pipeline.services.listeners.warn_once("TOOLBAY_STORE", message);
                    self.stale.insert(id);
                    self.out_of_reach.extend((error.retryable != Some(false)).then_some(id));
                }
            }
        }
    }

    /// A call that is out of reach may be of any session, so it holds back all of its tenant's later ones.
    pub fn outside_of(&self, runs: &OpenRuns, calls: &OpenCalls) -> Vec<ResumableCall> {
        let mut first_unread = HashMap::new();
        for CallSummary { tenant, number, .. } in self.out_of_reach.iter().filter_map(|id| calls.get(id)) {
            first_unread.entry(tenant).and_modify(|first: &mut u64| *first = *number.min(&*first)).or_insert(*number);
        }
        let is_held_back =
            |call: &CallSummary| first_unread.get(&call.tenant).is_some_and(|first| *first < call.number);
        let is_free =
            |call: &&ResumableCall| !runs.has_run_of(&call.identity) && !calls.get(&call.id).is_some_and(is_held_back);
        let mut found: Vec<_> = self.ready.values().filter(is_free).cloned().collect();
        found.sort_by_cached_key(|call| calls.get(&call.id).map(|call| call.number));
        found
    }

    fn forget(&mut self, id: Id) {
        self.ready.remove(&id);
        self.stale.remove(&id);
        self.scripts.set(&id, Vec::new());
    }

    fn update(&mut self, Record { call, created_at, script, stage, .. }: Record, can_go_on: Option<bool>, now: u64) {
        let id = call.id;
        if can_go_on == Some(true) {
            let identity = Identity { tenant_id: Some(call.identity.tenant().to_owned()), ..call.identity };
            self.ready.insert(id, ResumableCall { id, name: call.name, created_at, identity });
        }
        // Nothing is written when a tool is registered, or when the lease on an atomic script's transaction runs out.
        if can_go_on.is_none() || script.is_some_and(|terms| terms.atomic && matches!(stage, Stage::Suspended { .. })) {
            self.stale.insert(id);
        }
        match stage {
            Stage::Suspended { waiting_for, wake_at } => {
                self.scripts.set(&id, waiting_for);
                self.timers.extend(wake_at.filter(|wake_at| *wake_at > now).map(|wake_at| (wake_at, id)));
            }
            Stage::Done { result } => self.scripts.set(&id, result.waiting_for.to_vec()),
            _ => {}
        }
    }
}

/// An approved call or a stopped script, and whether it can go on. That is `None` if it lacks only a tool.
async fn read(pipeline: &Arc<Pipeline>, id: Id) -> Result<Option<(Record, Option<bool>)>> {
    let Some(record) = pipeline.calls.records.find(id).await? else { return Ok(None) };
    if matches!(record.stage, Stage::Approved) {
        return Ok(Some((record, Some(true))));
    }
    if !record.call.is_script || !record.may_be_claimed() || pipeline.tools.script_settings().is_none() {
        return Ok(None);
    }
    let can_go_on = pipeline.is_continuable(&record).await?;
    Ok(Some((record, can_go_on)))
}
