//! Looking at a call by its id, whether this engine has it or only the store does.

use std::{future::pending, pin::Pin, sync::Arc, time::Duration};

use tokio::sync::{Notify, futures::Notified};

use super::live::{Fate, LiveCall, State};
use crate::{
    Access, CallResult, Code, Error, Event, Id, Outcome, Result, Status,
    approval::Reservation,
    clock::now_ms,
    engine::{Engine, closed},
    store::{Change, Record, Stage},
    tools::tool::duration,
};

pub(crate) enum Found {
    Live(Arc<LiveCall>),
    Stored(Box<Record>),
}

impl Fate {
    pub(crate) fn result(self) -> Option<Arc<CallResult>> {
        match self {
            Self::Done(result) => Some(result),
            Self::Stored => None,
        }
    }
}

/// The same for an id that doesn't exist and one that belongs to another tenant.
pub(crate) fn not_found(id: Id) -> Error {
    Error::new(Code::NotFound, format!("No call has the id {id}. Finished calls are forgotten after a while."))
}

impl Engine {
    pub(crate) async fn find(&self, id: Id, access: &Access) -> Result<Found> {
        // Any process may resolve a recorded call that is `unknown`, so then the store has the last word.
        let knows_best = |state: &State| match &state.fate {
            Some(Fate::Done(result)) => !(state.recorded && result.status == Status::Unknown),
            Some(Fate::Stored) => false,
            None => true,
        };
        match self.0.registry.get(id).filter(|call| knows_best(&call.state())) {
            Some(call) if access.reaches(&call.identity) => Ok(Found::Live(call)),
            Some(_) => Err(not_found(id)),
            None => Ok(Found::Stored(Box::new(self.record(id, access).await?))),
        }
    }

    /// The store's record of a call.
    #[doc(hidden)]
    pub async fn record(&self, id: Id, access: &Access) -> Result<Record> {
        Some(self.stored(id).await?).filter(|record| access.reaches(&record.call.identity)).ok_or_else(|| not_found(id))
    }

    pub(crate) async fn stored(&self, id: Id) -> Result<Record> {
        self.0.store.get(id).await?.inspect(|record| self.notice_stage(record)).ok_or_else(|| not_found(id))
    }

    pub(crate) async fn standing(&self, found: &Found) -> Arc<CallResult> {
        match found {
            Found::Live(call) => self.interim(call).await,
            Found::Stored(record) => self.result_of(record),
        }
    }

    /// How a call stands now.
    pub async fn get(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        Ok(self.standing(&self.find(id, access).await?).await)
    }

    /// A call's final result, whichever process brings it about. Fails with `closed` if the engine closes first.
    pub async fn wait(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        let mut patience = Patience::new(self, id);
        loop {
            match self.find(id, access).await? {
                Found::Live(call) => {
                    if let Fate::Done(result) = call.until(|state| state.fate.clone()).await {
                        return Ok(result);
                    }
                }
                Found::Stored(record) if record.stage.status().is_final() => return Ok(self.result_of(&record)),
                Found::Stored(record) => {
                    self.0.shutdown.halted.run_until_cancelled(patience.pause(&record)).await.ok_or_else(closed)?;
                }
            }
        }
    }

    /// Waits until this engine has no more work to do on a call, and gives the result if it has one.
    #[doc(hidden)]
    pub async fn at_rest(&self, id: Id) -> Option<Arc<CallResult>> {
        self.0.registry.get(id)?.until(|state| state.fate.clone()).await.result()
    }

    /// Waits for the undos of a failed call. They run once its tool has stopped, which may be after its result.
    #[doc(hidden)]
    pub async fn undone(&self, id: Id) {
        if let Some(undone) = self.0.registry.get(id).and_then(|call| call.state().undone.clone()) {
            self.0.transactions.stopped().run_until_cancelled(undone.cancelled()).await;
        }
    }

    /// Calls a call off, and says how it stands. One that another process runs stays `running` until that one hears.
    pub async fn cancel(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        if let Found::Live(call) = self.find(id, access).await?
            && let Some(result) = stop(&call).await
        {
            return Ok(result);
        }
        let record = self.change(id, Change::Cancel).await?.record;
        // This engine may have claimed it meanwhile, and then needn't wait for a renewal to hear.
        if let Stage::Running { claim, .. } = record.stage {
            drop(Reservation::in_turn(self, claim).await);
            if let Some(call) = self.0.registry.get(id)
                && let Some(result) = stop(&call).await
            {
                return Ok(result);
            }
        }
        Ok(self.result_of(&record))
    }

    /// A call's events, from the first.
    pub fn events(&self, id: Id, access: Access) -> Events {
        Events { engine: self.clone(), id, access, held: None, next_seq: 0, ended: false }
    }
}

/// Cancels a call that this engine has. `None` if it went to the store instead.
async fn stop(call: &LiveCall) -> Option<Arc<CallResult>> {
    call.interrupt(Outcome::Cancelled);
    call.until(|state| state.fate.clone()).await.result()
}

/// A place in a call's events.
pub struct Events {
    engine: Engine,
    id: Id,
    access: Access,
    /// Keeps a call readable to its end, though the engine may forget it.
    held: Option<Arc<LiveCall>>,
    next_seq: u64,
    ended: bool,
}

impl Events {
    /// Waits for at least one more event. `None` after the result, or once the engine has closed on a parked call.
    pub async fn next_batch(&mut self) -> Result<Option<Vec<Event>>> {
        let engine = self.engine.clone();
        let mut patience = Patience::new(&engine, self.id);
        while !self.ended {
            let found = match self.held.take() {
                Some(call) => Found::Live(call),
                None => engine.find(self.id, &self.access).await?,
            };
            let (batch, trust, identity) = match &found {
                Found::Live(call) => {
                    (self.read_live(call.clone()).await, engine.tool_trust(&call.name), &call.identity)
                }
                Found::Stored(record) => {
                    let batch = self.read_stored(record).await?;
                    if batch.is_empty() && !record.stage.status().is_final() {
                        self.ended =
                            engine.0.shutdown.halted.run_until_cancelled(patience.pause(record)).await.is_none();
                    }
                    (batch, engine.recorded_trust(record), &record.call.identity)
                }
            };
            // What a tool emits may be passed on to the model long before the call ends, if it ever does.
            if batch.iter().any(|event| matches!(event, Event::Emitted { .. })) {
                engine.taint_if_untrusted(trust, identity).await?;
            }
            if let Some(last) = batch.last() {
                self.next_seq = last.seq() + 1;
                self.ended = matches!(last, Event::Result { .. });
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    async fn read_live(&mut self, call: Arc<LiveCall>) -> Vec<Event> {
        let from = self.next_seq;
        let read = |state: &mut State| {
            let mut batch = Vec::new();
            let proposal = state.arrival.clone().filter(|_| from <= 1).map(|arrival| call.proposal(arrival));
            batch.extend(proposal.clone().filter(|_| from == 0).map(Event::Call));
            batch.extend(proposal.filter(|_| state.parked).map(Event::AwaitingApproval));
            let unread = &state.emissions[state.emissions.partition_point(|emission| emission.seq < from)..];
            batch.extend(unread.iter().map(|emission| call.event(emission.clone())));
            match &state.fate {
                Some(Fate::Done(result)) => batch.push(Event::Result { seq: state.next_seq, result: result.clone() }),
                Some(Fate::Stored) => return Some((batch, false)),
                None if batch.is_empty() => return None,
                None => {}
            }
            Some((batch, true))
        };
        let (batch, still_live) = call.until(read).await;
        self.held = still_live.then_some(call);
        batch
    }

    async fn read_stored(&self, record: &Record) -> Result<Vec<Event>> {
        let mut batch = Vec::new();
        if self.next_seq == 0 {
            batch.push(Event::Call(record.call.clone()));
        }
        if self.next_seq <= 1 && record.parked {
            batch.push(Event::AwaitingApproval(record.call.clone()));
        }
        if self.next_seq < record.next_seq {
            let emissions = self.engine.0.store.emissions(self.id, self.next_seq).await?;
            self.engine.0.warn_of_damaged_rows();
            let name = &record.call.name;
            batch.extend(emissions.into_iter().map(|emission| Event::Emitted {
                id: self.id,
                name: name.clone(),
                emission,
            }));
        }
        if record.stage.status().is_final() {
            let seq = batch.last().map_or(self.next_seq, |last| last.seq() + 1).max(record.next_seq);
            batch.push(Event::Result { seq, result: self.engine.result_of(record) });
        }
        Ok(batch)
    }
}

/// Paces someone who reads a stored call again and again.
pub(crate) struct Patience<'a> {
    bell: &'a Notify,
    /// Made before each read, so that a change during the read isn't missed.
    rung: Pin<Box<Notified<'a>>>,
    /// Other processes ring no bell, so a shared store is polled, less and less often.
    poll: Option<Duration>,
}

impl<'a> Patience<'a> {
    const FIRST_POLL: Duration = Duration::from_millis(5);
    const SLOWEST_POLL: Duration = Duration::from_millis(250);

    pub fn new(engine: &'a Engine, id: Id) -> Self {
        let bell = engine.0.registry.bell(id);
        Self { bell, rung: Box::pin(bell.notified()), poll: engine.0.store.is_durable().then_some(Self::FIRST_POLL) }
    }

    /// Waits until the record may have changed.
    pub async fn pause(&mut self, record: &Record) {
        let due = record.due_at().and_then(|due_at| duration(due_at.saturating_sub(now_ms()) + 1));
        let poll = self.poll;
        self.poll = poll.map(|poll| (poll * 2).min(Self::SLOWEST_POLL));
        let timer = async {
            match poll.or(due) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = &mut self.rung => {}
            () = timer => {}
        }
        self.rung.set(self.bell.notified());
    }
}
