//! The right to run a recorded call. Whoever wins it holds a [`Lease`], and saves the call's events with each renewal.

use std::{future::Future, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

use super::{Calls, live::LiveCall, records::Records};
use crate::{
    CallResult, Code, Emission, Error, Id, Outcome, Result,
    lease::{Lease, retry_while_unavailable},
    store::{Change, ClaimStatus, JoinKeys, Record, Renewal, Stage, Updated},
};

/// A renewal is also how the holder learns that another process has cancelled its call, so it isn't left longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Renewed until it is dropped.
pub(crate) struct Claim {
    writer: Writer,
    _renewal: DropGuard,
}

/// Writes to a record under a claim.
#[derive(Clone)]
pub(crate) struct Writer {
    records: Arc<Records>,
    call: Arc<LiveCall>,
    claim: Id,
    lease: Lease,
}

impl Claim {
    /// Tries to claim an approved call. Only the winner gets a claim; all get the record.
    pub async fn take(calls: &Calls, call: &Arc<LiveCall>, claim: Id) -> Result<(Record, Option<Self>)> {
        let (records, id) = (calls.records.clone(), call.id);
        let change = Change::Claim { claim, lease_ms: calls.services.limits.lease_ms };
        Self::begin(calls, call, claim, async move { records.update(id, change, Vec::new()).await }).await
    }

    /// Records a call that needs no approval as running, unless `keys` find one that it repeats, which it then gives.
    pub async fn insert(
        calls: &Calls,
        call: &Arc<LiveCall>,
        record: impl Fn(Stage) -> Option<Record>,
        keys: JoinKeys,
    ) -> Result<(Record, Option<Self>)> {
        let (records, claim) = (calls.records.clone(), Id::random());
        let record = record(Stage::claimed(claim, calls.services.limits.lease_ms)).ok_or_else(unclaimed)?;
        let insert = async move {
            let record = records.insert(record, keys).await?;
            Ok(Updated { applied: matches!(record.stage, Stage::Running { claim: held, .. } if held == claim), record })
        };
        Self::begin(calls, call, claim, insert).await
    }

    /// One task makes the first write and the renewals, so that they go on while the caller's own thread is blocked.
    async fn begin(
        calls: &Calls,
        call: &Arc<LiveCall>,
        claim: Id,
        first_write: impl Future<Output = Result<Updated>> + Send + 'static,
    ) -> Result<(Record, Option<Self>)> {
        let lease = Lease::new(calls.services.limits.lease_ms);
        let writer = Writer { records: calls.records.clone(), call: call.clone(), claim, lease };
        let ((_renewal, renewals), (reply, written)) = (writer.renewals(), oneshot::channel());
        let call = call.clone();
        tokio::spawn(async move {
            let written = first_write.await;
            let won = written.as_ref().ok().filter(|written| written.applied);
            let is_held = won.is_some();
            if let Some(Updated { record, .. }) = won {
                let mut state = call.state();
                state.events.note_recorded(record);
                state.note_record(record);
            }
            if reply.send(written).is_ok() && is_held {
                renewals.await;
            }
        });
        let Updated { record, applied } = written.await.map_err(|_| unclaimed())??;
        Ok((record, applied.then_some(Self { writer, _renewal })))
    }

    pub fn is(&self, claim: Id) -> bool {
        self.writer.claim == claim
    }

    pub fn writer(&self) -> Writer {
        self.writer.clone()
    }

    /// Stores the result, and returns the one that stands: an operator may have resolved the call meanwhile.
    pub async fn finish(self, result: Arc<CallResult>) -> Arc<CallResult> {
        let Records { services, results, .. } = &*self.writer.records;
        match self.writer.finish(&result).await {
            Ok(Updated { applied: true, .. }) => result,
            Ok(Updated { record, .. }) => results.for_record(&record),
            Err(error) => {
                let message = format!("Call {} ran, but its result could not be stored yet: {error}", result.id);
                services.listeners.warn("TOOLBAY_STORE", message);
                let (halted, unstored) = (services.shutdown.halted.clone(), result.clone());
                tokio::spawn(async move {
                    let claim = self;
                    retry_while_unavailable(&halted, || claim.writer.finish(&unstored)).await
                });
                result
            }
        }
    }
}

impl Writer {
    /// Checks the claim just before the tool starts. If the process was frozen, the call may have become `unknown`, and an
    /// operator may have done its work by hand.
    pub async fn confirm(&self) -> Result<()> {
        let message = "The call was not run, because its claim ran out before it could start (limits.leaseMs).";
        if self.lease.confirm(self.clone().renew()).await? { Ok(()) } else { Err(Error::new(Code::Conflict, message)) }
    }

    /// Gives up the claim on a script, unless it has been asked to stop. Gives its record afterwards.
    pub async fn suspend(self, waiting_for: Vec<Id>, wake_at: Option<u64>) -> Result<Record> {
        let change = Change::Suspend { claim: self.claim, waiting_for, wake_at };
        Ok(self.records.update(self.call.id, change, Vec::new()).await?.record)
    }

    /// Lets other resumers see the result that the caller of a background tool got.
    pub async fn publish(&self, interim: Arc<CallResult>) {
        let (renewal, unsaved) = self.progress();
        // Without it they wait for the final result, so a failure loses nothing.
        let _written =
            self.records.update(self.call.id, Change::Renew { renewal, interim: Some(interim) }, unsaved).await;
    }

    /// Renews the lease on time, and as soon as there are events to save.
    fn renewals(&self) -> (DropGuard, BoxFuture<'static, Option<()>>) {
        let (writer, call) = (self.clone(), self.call.clone());
        let has_unsaved = move || {
            let call = call.clone();
            async move { call.until(|state| state.events.unsaved().first().map(|_| ())).await }
        };
        self.lease.renewals(LONGEST_PAUSE, move || writer.clone().renew(), has_unsaved)
    }

    /// Whether the claim is still held.
    async fn renew(self) -> Result<bool> {
        let (renewal, unsaved) = self.progress();
        let count = unsaved.len();
        match self.records.services.store.renew(self.call.id, renewal, unsaved).await? {
            ClaimStatus::Ended => return Ok(false),
            ClaimStatus::CancelRequested => self.call.interrupt(Outcome::Cancelled),
            ClaimStatus::Held => {}
        }
        self.call.state().events.note_saved(count);
        Ok(true)
    }

    async fn finish(&self, result: &Arc<CallResult>) -> Result<Updated> {
        let (Renewal { claim, next_seq, .. }, unsaved) = self.progress();
        let finish = Change::Finish { claim, next_seq, result: result.clone() };
        let updated = self.records.update(self.call.id, finish, unsaved).await?;
        self.call.state().note_record(&updated.record);
        self.records.send_notices(&updated.record);
        Ok(updated)
    }

    /// How far the call has come, and the events that the store may not have yet. Every write carries both.
    fn progress(&self) -> (Renewal, Vec<Emission>) {
        let (events, lease_ms) = (&self.call.state().events, self.records.services.limits.lease_ms);
        (Renewal { claim: self.claim, lease_ms, next_seq: events.next_seq() }, events.unsaved().to_vec())
    }
}

fn unclaimed() -> Error {
    Error::new(Code::Internal, "The call could not be claimed.")
}
