//! Which runs are ready: new ones, those whose worker died, and those whose call was decided or has expired.

use std::{
    collections::{HashMap, HashSet},
    mem::take,
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::{OpenCalls, READS_AT_ONCE, backlog::Backlogs, dependents::Dependents};
use crate::{
    Error, Id, Identity, Result,
    documents::{
        load, read,
        runs::{CANCELS, CLAIMS, OPEN, OpenRun},
        select,
    },
    pipeline::Pipeline,
    store::{Address, CallState, Document, Selection},
};

/// A tenant, and the id of one of its runs.
type Key = Arc<(String, String)>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunChange {
    tenant_id: String,
    id: String,
    /// Whether a worker could claim it now.
    is_ready: bool,
    #[serde(skip)]
    since: u64,
}

#[derive(Default)]
pub struct OpenRuns {
    /// Whether each is queued or running, rather than paused.
    open: HashMap<Key, bool>,
    paused: Dependents<Key>,
    claimed: HashSet<Key>,
    /// Those that are to be read again. One that is damaged stays here.
    stale: HashSet<Key>,
    changes: Vec<RunChange>,
}

impl OpenRuns {
    pub fn note_written(&mut self, document: Address) {
        self.stale.insert(key_of(document));
    }

    pub fn note_call(&mut self, call: Id) {
        self.stale.extend(self.paused.of(call));
    }

    pub fn has_run_of(&self, caller: &Identity) -> bool {
        caller.run_id.as_ref().is_some_and(|run| self.open.contains_key(&(caller.tenant().to_owned(), run.clone())))
    }

    /// Those that have been ready the longest come first.
    pub fn take_changes(&mut self) -> Vec<RunChange> {
        let mut seen = HashSet::new();
        let latest = |run: &RunChange| seen.insert((run.tenant_id.clone(), run.id.clone()));
        let mut changes: Vec<_> = take(&mut self.changes).into_iter().rev().filter(latest).collect();
        changes.sort_by_key(|run| run.since);
        changes
    }

    pub fn keep_only_ready_changes(&mut self) {
        self.changes.retain(|run| run.is_ready);
    }

    pub async fn read_all(&mut self, pipeline: &Pipeline, calls: &OpenCalls, backlogs: &mut Backlogs) -> Result<()> {
        let (open, cancelled) = (all(pipeline, OPEN).await?, keys(all(pipeline, CANCELS).await?));
        self.claimed = keys(all(pipeline, CLAIMS).await?);
        self.stale.extend(self.open.keys().cloned());
        for document in open {
            let (run, key) = (read(pipeline, &document, |_| true), key_of(document.address));
            let found = run.map(|run| (Some(run), cancelled.contains(&key)));
            self.update(key, found, calls, backlogs);
        }
        Ok(())
    }

    pub async fn read_stale(&mut self, pipeline: &Pipeline, calls: &OpenCalls, backlogs: &mut Backlogs) -> Result<()> {
        if self.stale.is_empty() && self.claimed.is_empty() {
            return Ok(());
        }
        // Nothing is written when a claim runs out.
        let claimed = keys(all(pipeline, CLAIMS).await?);
        self.stale.extend(self.claimed.symmetric_difference(&claimed).cloned());
        self.claimed = claimed;
        let stale: Vec<_> = self.stale.iter().map(|key| (key.clone(), self.claimed.contains(key))).collect();
        let mut reads = stream::iter(stale)
            .map(|(key, is_claimed)| async move {
                let found =
                    if is_claimed { Ok((Some(OpenRun::default()), false)) } else { read_one(pipeline, &key).await };
                (key, found)
            })
            .buffered(READS_AT_ONCE);
        while let Some((key, found)) = reads.next().await {
            self.update(key, found, calls, backlogs);
        }
        Ok(())
    }

    /// `found` is the run, if it is open, and whether it is to be cancelled.
    fn update(&mut self, key: Key, found: Result<(Option<OpenRun>, bool)>, calls: &OpenCalls, backlogs: &mut Backlogs) {
        let Ok((run, is_cancelled)) = found else {
            self.stale.insert(key);
            return;
        };
        self.stale.remove(&key);
        let is_undecided = |call| calls.get(&call).is_some_and(|call| call.state == CallState::Undecided);
        let may_go_on = run.as_ref().is_some_and(|run| is_cancelled || run.is_ready(is_undecided));
        let is_queued = run.as_ref().is_some_and(|run| run.waiting_for.is_empty());
        let was_queued = if run.is_some() { self.open.insert(key.clone(), is_queued) } else { self.open.remove(&key) };
        backlogs.replace_run(&key.0, was_queued == Some(true), is_queued);
        let run = run.unwrap_or_default();
        self.paused.set(&key, run.calls());
        let ((tenant_id, id), is_ready) = ((*key).clone(), may_go_on && !self.claimed.contains(&key));
        self.changes.push(RunChange { tenant_id, id, is_ready, since: run.since });
    }
}

async fn read_one(pipeline: &Pipeline, key: &Key) -> Result<(Option<OpenRun>, bool)> {
    let address = Address { collection: OPEN.into(), tenant_id: key.0.clone(), id: key.1.clone() };
    let warn_if_damaged = |error: &Error| {
        if error.retryable == Some(false) {
            pipeline.services.listeners.warn_once("TOOLBAY_STORE", error.message.clone());
        }
    };
    let Some(document) = load(pipeline, address).await.inspect_err(warn_if_damaged)? else { return Ok((None, false)) };
    let run: OpenRun = read(pipeline, &document, |_| true)?;
    let is_paused = !run.waiting_for.is_empty();
    Ok((Some(run), is_paused && load(pipeline, document.address.sibling(CANCELS)).await?.is_some()))
}

async fn all(pipeline: &Pipeline, collection: &str) -> Result<Vec<Document>> {
    select(pipeline, Selection { collection: collection.into(), ..Selection::default() }).await
}

fn keys(documents: Vec<Document>) -> HashSet<Key> {
    documents.into_iter().map(|document| key_of(document.address)).collect()
}

fn key_of(Address { tenant_id, id, .. }: Address) -> Key {
    Arc::new((tenant_id, id))
}
