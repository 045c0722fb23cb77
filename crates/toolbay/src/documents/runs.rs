//! Queued runs: which are ready, who may work on one, and what each write of it changes besides.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{DocumentLease, lease::OnOutage, load, put};
use crate::{
    Code, Error, Id, Result,
    clock::{DAY_MS, now_ms},
    pipeline::Pipeline,
    store::{Revision, Stage},
};

/// One for each run that hasn't ended, so that a sweep reads neither the runs themselves nor any that has ended.
pub(super) const OPEN: &str = "open-runs";
pub(super) const CLAIMS: &str = "run-claims";
/// Requests to cancel. They are kept apart, since a write to the run would end its worker's lease.
pub(super) const CANCELS: &str = "run-cancels";
const STATES: &str = "run-states";
const KEEP_ENDED_MS: u64 = 30 * DAY_MS;

/// The fields of a run that are read here.
#[derive(Deserialize)]
struct Run {
    status: String,
    calls: Vec<RunCall>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunCall {
    id: String,
    status: Option<String>,
    /// For a script, the calls that are decided in its place.
    waiting_for: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenRun {
    /// The calls that it is paused for. With none, it is queued or running.
    pub waiting_for: Vec<String>,
    /// When it was queued or paused. It is 0 while a worker has it, so a run that lost its worker goes first.
    #[serde(default)]
    pub since: u64,
}

impl OpenRun {
    /// `None` if the run has ended.
    fn of(run: &Revision) -> Result<Option<Self>> {
        let Run { status, calls } = serde_json::from_str(run.json.as_deref().unwrap_or_default())
            .map_err(|error| Error::new(Code::InvalidArgument, format!("That is not a run: {error}")))?;
        let pending = calls.into_iter().filter(|call| call.status.as_deref() == Some("pending"));
        let waiting_for = pending.flat_map(|call| call.waiting_for.unwrap_or_else(|| vec![call.id])).collect();
        Ok(match &*status {
            "queued" | "running" => Some(Self { waiting_for: Vec::new(), since: now_ms() }),
            "waiting" => Some(Self { waiting_for, since: now_ms() }),
            _ => None,
        })
    }

    pub fn calls(&self) -> Vec<Id> {
        self.waiting_for.iter().filter_map(|call| call.parse().ok()).collect()
    }

    /// A paused run goes on once any of its calls has been decided, or has expired or been cancelled.
    pub fn is_ready(&self, is_undecided: impl Fn(Id) -> bool) -> bool {
        self.waiting_for.is_empty() || !self.waiting_for.iter().all(|call| call.parse::<Id>().is_ok_and(&is_undecided))
    }

    async fn is_ready_now(&self, pipeline: &Pipeline) -> Result<bool> {
        let mut undecided = HashSet::new();
        for id in self.calls() {
            if pipeline.services.store.get(id).await?.is_some_and(|record| matches!(record.stage, Stage::Pending)) {
                undecided.insert(id);
            }
        }
        Ok(self.is_ready(|call| undecided.contains(&call)))
    }
}

/// Leases a run that is ready or is to be cancelled, unless another worker has it or it has changed since it was read.
pub async fn claim(pipeline: &Pipeline, run: Revision, lease_ms: u64) -> Result<Option<DocumentLease>> {
    let Some(open) = OpenRun::of(&run)? else { return Ok(None) };
    if !open.is_ready_now(pipeline).await? && load(pipeline, run.address.sibling(CANCELS)).await?.is_none() {
        return Ok(None);
    }
    let open = put(run.address.sibling(OPEN), OpenRun::default(), None);
    DocumentLease::take_with(pipeline, run, Some(CLAIMS), vec![open], lease_ms).await
}

/// Writes a run and `others`. It waits out an outage.
pub async fn write(lease: &DocumentLease, run: Revision, others: Vec<Revision>) -> Result<()> {
    lease.write(run, others, false, OnOutage::Wait).await
}

/// As [`write`], and ends the lease. Answers whether the run is ready for another worker, as when a call was decided meanwhile.
pub async fn release(
    pipeline: &Pipeline,
    lease: &DocumentLease,
    mut run: Revision,
    mut others: Vec<Revision>,
) -> Result<bool> {
    let open = OpenRun::of(&run)?;
    if let Some(open) = &open {
        others.push(put(run.address.sibling(OPEN), open, None));
    } else {
        run.keep_ms = Some(KEEP_ENDED_MS);
        others.retain(|other| other.address.collection != STATES);
        others.extend([OPEN, STATES, CANCELS].map(|collection| Revision::delete(run.address.sibling(collection))));
    }
    lease.write(run, others, true, OnOutage::Wait).await?;
    Ok(if let Some(open) = open { open.is_ready_now(pipeline).await? } else { false })
}
