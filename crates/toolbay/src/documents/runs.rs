//! Queued runs: which are ready, who may work on one, and what each write of it changes besides.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{DAY_MS, DocumentLease, delete, lease::OnOutage, load, put, read, select, spawned};
use crate::{
    Access, Code, Error, Id, Identity, Result, Text,
    pipeline::Pipeline,
    store::{Address, Document, Query, Record, Revision, Selection, Stage},
};

/// One for each run that hasn't ended, so that a sweep reads neither the runs themselves nor any that has ended.
const OPEN: &str = "open-runs";
const CLAIMS: &str = "run-claims";
/// Requests to cancel. They are kept apart, since a write to the run would end its worker's lease.
const CANCELS: &str = "run-cancels";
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
struct OpenRun {
    /// The calls that it is paused for. With none, it is queued or running.
    waiting_for: Vec<String>,
}

impl OpenRun {
    /// `None` if the run has ended.
    fn of(run: &Revision) -> Result<Option<Self>> {
        let Run { status, calls } = serde_json::from_str(run.json.as_deref().unwrap_or_default())
            .map_err(|error| Error::new(Code::InvalidArgument, format!("That is not a run: {error}")))?;
        let pending = calls.into_iter().filter(|call| call.status.as_deref() == Some("pending"));
        let waiting_for = pending.flat_map(|call| call.waiting_for.unwrap_or_else(|| vec![call.id])).collect();
        Ok(match &*status {
            "queued" | "running" => Some(Self::default()),
            "waiting" => Some(Self { waiting_for }),
            _ => None,
        })
    }

    /// A paused run goes on once any of its calls has been decided, or has expired or been cancelled.
    fn is_ready(&self, undecided: &HashSet<String>) -> bool {
        self.waiting_for.is_empty() || self.waiting_for.iter().any(|call| !undecided.contains(call))
    }

    async fn is_ready_now(&self, pipeline: &Pipeline) -> Result<bool> {
        let mut undecided = HashSet::new();
        for call in &self.waiting_for {
            if let Ok(id) = call.parse()
                && pipeline.services.store.get(id).await?.is_some_and(|record| matches!(record.stage, Stage::Pending))
            {
                undecided.insert(call.clone());
            }
        }
        Ok(self.is_ready(&undecided))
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
        others.extend([OPEN, STATES, CANCELS].map(|collection| delete(run.address.sibling(collection))));
    }
    lease.write(run, others, true, OnOutage::Wait).await?;
    Ok(if let Some(open) = open { open.is_ready_now(pipeline).await? } else { false })
}

/// The work that waits in a store, of all tenants.
#[derive(Default, Serialize)]
pub struct Sweep {
    /// The tenant and id of each run that is ready and that no worker has.
    ready: Vec<(String, String)>,
    /// The calls that are approved and belong to no open run, oldest first.
    approved: Vec<ApprovedCall>,
    backlog: BTreeMap<String, Backlog>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ApprovedCall {
    id: Id,
    name: Text,
    created_at: u64,
    #[serde(flatten)]
    identity: Identity,
}

/// How much one tenant has waiting.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Backlog {
    /// Calls that haven't started, decided or not.
    calls: usize,
    /// The size of their arguments.
    input_bytes: u64,
    /// Runs that are queued or running.
    runs: usize,
}

/// Finds the runs whose message was lost, whose worker died, or whose call was decided elsewhere or has expired.
pub async fn sweep(pipeline: Arc<Pipeline>) -> Result<Sweep> {
    spawned(async move {
        let all = |name: &str| select(&pipeline, Selection { collection: name.into(), ..Selection::default() });
        let ids = |found: Vec<Document>| found.into_iter().map(|it| it.address.id).collect::<HashSet<_>>();
        // Calls are read first, so that the run of each is seen if it is open.
        let query = Query { approved: true, ..Query::default() };
        let approved = pipeline.calls.records.list(&Access::Operator, query).await?;
        let (waiting, open) = (pipeline.services.store.waiting_calls().await?, all(OPEN).await?);
        let (claimed, cancelled) =
            if open.is_empty() { Default::default() } else { (ids(all(CLAIMS).await?), ids(all(CANCELS).await?)) };

        let (mut sweep, mut undecided, mut open_ids) = (Sweep::default(), HashSet::new(), HashSet::new());
        for call in waiting {
            let backlog = sweep.backlog.entry(call.tenant).or_default();
            backlog.calls += 1;
            backlog.input_bytes += call.input_bytes;
            if call.undecided {
                undecided.insert(call.id);
            }
        }
        for document in open {
            let Ok(run) = read::<OpenRun>(&pipeline, &document, |_| true) else { continue };
            let Address { tenant_id, id, .. } = document.address;
            sweep.backlog.entry(tenant_id.clone()).or_default().runs += usize::from(run.waiting_for.is_empty());
            if !claimed.contains(&id) && (run.is_ready(&undecided) || cancelled.contains(&id)) {
                sweep.ready.push((tenant_id, id.clone()));
            }
            open_ids.insert(id);
        }
        for Record { call, created_at, .. } in approved {
            if call.identity.run_id.as_ref().is_none_or(|run| !open_ids.contains(run)) {
                let identity = Identity { tenant_id: Some(call.identity.tenant().to_owned()), ..call.identity.clone() };
                sweep.approved.push(ApprovedCall { id: call.id, name: call.name, created_at, identity });
            }
        }
        Ok(sweep)
    })
    .await
}
