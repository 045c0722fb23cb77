//! The right to run a recorded call, and keeping it.
//!
//! A lease is taken and renewed by a tokio task, so it outlasts a caller whose own thread is blocked.

use std::{
    future::Future,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::oneshot, time::sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    CallResult, Code, Emission, Error, Id, Outcome, Result,
    calls::live::LiveCall,
    clock::now_ms,
    engine::Engine,
    pipeline::guard::Trip,
    store::{Change, ClaimStatus, JoinKeys, Record, Renewal, Stage, Updated},
};

/// Renewing is also how a claimant hears that another process has cancelled its call, so it isn't left longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
/// For how many pauses a result is offered to a store that is away.
const FINISH_ATTEMPTS: u32 = 600;

/// Renewed until it is dropped.
pub(crate) struct Lease {
    writer: Writer,
    _renewal: DropGuard,
}

/// Writes to a record under a claim.
#[derive(Clone)]
pub(crate) struct Writer {
    engine: Engine,
    call: Arc<LiveCall>,
    claim: Id,
    /// When the claim was asked for. One clock stops while the machine sleeps, and the other can be set back.
    asked_at: (Instant, u64),
}

impl Lease {
    /// Tries to claim an approved call. Only the winner gets a lease; all get the record.
    pub async fn claim(engine: &Engine, call: &Arc<LiveCall>, claim: Id) -> Result<(Record, Option<Self>)> {
        let writer = Writer::new(engine, call, claim);
        let change = Change::Claim { claim, lease_ms: engine.0.limits.lease_ms };
        let (engine, id) = (engine.clone(), call.id);
        Self::take(writer, async move { engine.update(id, change, Vec::new()).await }).await
    }

    /// Records an ungated call as running.
    pub async fn for_journal(trip: &Trip) -> Result<Self> {
        let engine = trip.engine().clone();
        let writer = Writer::new(&engine, &trip.call, Id::random());
        let record = trip.record(Stage::claimed(writer.claim, engine.0.limits.lease_ms)).ok_or_else(lost)?;
        let admit =
            async move { Ok(Updated { record: engine.admit(record, JoinKeys::default()).await?, applied: true }) };
        Self::take(writer, admit).await?.1.ok_or_else(lost)
    }

    async fn take(
        writer: Writer,
        first_write: impl Future<Output = Result<Updated>> + Send + 'static,
    ) -> Result<(Record, Option<Self>)> {
        let (reply, taken) = oneshot::channel();
        let released = CancellationToken::new();
        let lease = Self { writer: writer.clone(), _renewal: released.clone().drop_guard() };
        tokio::spawn(async move {
            let written = first_write.await;
            let won = written.as_ref().ok().filter(|written| written.applied).map(|written| &written.record);
            let held = won.is_some();
            if let Some(record) = won {
                let mut state = writer.call.state();
                (state.recorded, state.parked, state.next_seq) = (true, record.parked, record.next_seq);
            }
            if reply.send(written).is_ok() && held {
                released.run_until_cancelled(writer.keep()).await;
            }
        });
        let Updated { record, applied } = taken.await.map_err(|_| lost())??;
        Ok((record, applied.then_some(lease)))
    }

    pub fn writer(&self) -> Writer {
        self.writer.clone()
    }

    /// Stores the result, and returns the one that stands: an operator may have resolved the call meanwhile.
    pub async fn finish(self, result: Arc<CallResult>) -> Arc<CallResult> {
        match self.writer.finish(&result).await {
            Ok(Updated { applied: true, .. }) => result,
            Ok(Updated { record, .. }) => self.writer.engine.result_of(&record),
            Err(error) => {
                let message = format!("Call {} ran, but its result could not be stored yet: {error}", result.id);
                self.writer.engine.0.listeners.warn("TOOLBAY_STORE", message);
                tokio::spawn(self.keep_offering(result.clone()));
                result
            }
        }
    }

    async fn keep_offering(self, result: Arc<CallResult>) {
        for _ in 0..FINISH_ATTEMPTS {
            sleep(LONGEST_PAUSE).await;
            match self.writer.finish(&result).await {
                Err(error)
                    if error.code == Code::StoreUnavailable && !self.writer.engine.0.shutdown.halted.is_cancelled() => {
                }
                _ => return,
            }
        }
    }
}

impl Writer {
    fn new(engine: &Engine, call: &Arc<LiveCall>, claim: Id) -> Self {
        Self { engine: engine.clone(), call: call.clone(), claim, asked_at: (Instant::now(), now_ms()) }
    }

    /// Checks the claim just before the tool starts. A process may have been frozen for so long that an operator has
    /// taken the call for lost, and made up for it.
    ///
    /// The store's clock may be another machine's, so this goes by the time that has passed here.
    pub async fn confirm(&self) -> Result<(), Outcome> {
        let (steady, wall) = self.asked_at;
        let passed = steady.elapsed().max(Duration::from_millis(now_ms().saturating_sub(wall)));
        if passed < Duration::from_millis(self.engine.0.limits.lease_ms) {
            return Ok(());
        }
        match self.renew().await? {
            ClaimStatus::Held => Ok(()),
            ClaimStatus::CancelRequested => Err(Outcome::Cancelled),
            ClaimStatus::Ended => {
                let message = "The call was not run, because its claim ran out before it could start (limits.leaseMs).";
                Err(Error::new(Code::Conflict, message).into())
            }
        }
    }

    /// Lets other resumers see the result that the caller of a background tool got.
    pub async fn publish(&self, interim: Arc<CallResult>) {
        let (renewal, unsaved) = self.progress();
        let change = Change::Renew { renewal, interim: Some(interim) };
        // Without it they wait for the final result, so a failure loses nothing.
        let _written = self.engine.update(self.call.id, change, unsaved).await;
    }

    /// Renews the lease and saves new events, until the claim is lost.
    async fn keep(&self) {
        let pause = Duration::from_millis(self.engine.0.limits.lease_ms / 4).min(LONGEST_PAUSE);
        loop {
            tokio::select! {
                () = sleep(pause) => {}
                () = self.call.until(|state| (state.saved < state.emissions.len()).then_some(())) => {}
            }
            match self.renew().await {
                Ok(ClaimStatus::Held) => {}
                Ok(ClaimStatus::CancelRequested) => self.call.interrupt(Outcome::Cancelled),
                Ok(ClaimStatus::Ended) => return,
                Err(_) => sleep(PAUSE_AFTER_FAILURE.min(pause)).await,
            }
        }
    }

    async fn renew(&self) -> Result<ClaimStatus> {
        let (renewal, unsaved) = self.progress();
        let count = unsaved.len();
        let status = self.engine.0.store.renew(self.call.id, renewal, unsaved).await?;
        if status != ClaimStatus::Ended {
            self.call.state().saved += count;
        }
        Ok(status)
    }

    async fn finish(&self, result: &Arc<CallResult>) -> Result<Updated> {
        let (Renewal { claim, next_seq, .. }, unsaved) = self.progress();
        self.engine.update(self.call.id, Change::Finish { claim, next_seq, result: result.clone() }, unsaved).await
    }

    /// How far the call has come, and the events that the store may not have yet. Every write carries both.
    fn progress(&self) -> (Renewal, Vec<Emission>) {
        let state = self.call.state();
        let renewal = Renewal { claim: self.claim, lease_ms: self.engine.0.limits.lease_ms, next_seq: state.next_seq };
        (renewal, state.emissions[state.saved..].to_vec())
    }
}

fn lost() -> Error {
    Error::new(Code::Internal, "The call could not be claimed.")
}
