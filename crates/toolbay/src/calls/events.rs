//! Reading a call's events in order, whether this engine has the call or only the store does.

use std::sync::Arc;

use super::{
    Calls, Found,
    live::{Completion, LiveCall, State},
};
use crate::{Access, CallDetails, Event, Id, Result, store::Record, tools::Tools};

/// A place in a call's events.
pub struct Events {
    calls: Arc<Calls>,
    tools: Arc<Tools>,
    id: Id,
    access: Access,
    /// Keeps a call readable to its end, though the engine may forget it.
    live: Option<Arc<LiveCall>>,
    next_seq: u64,
    ended: bool,
}

impl Events {
    pub(crate) fn new(calls: Arc<Calls>, tools: Arc<Tools>, id: Id, access: Access) -> Self {
        Self { calls, tools, id, access, live: None, next_seq: 0, ended: false }
    }

    /// Waits for at least one more event. `None` after the result, or once the engine has closed on a parked call.
    pub async fn next_batch(&mut self) -> Result<Option<Vec<Event>>> {
        let calls = self.calls.clone();
        let mut poller = calls.records.poller(self.id);
        while !self.ended {
            let found = match self.live.take() {
                Some(call) => Found::Live(call),
                None => calls.find(self.id, &self.access).await?,
            };
            let batch = match &found {
                Found::Live(call) => self.read_live(call.clone()).await,
                Found::Stored(record) => {
                    let batch = self.read_stored(record).await?;
                    if batch.is_empty() && !record.stage.status().is_final() {
                        let halted = &calls.services.shutdown.halted;
                        self.ended = halted.run_until_cancelled(poller.pause(record)).await.is_none();
                    }
                    batch
                }
            };
            // What a tool emits may be passed on to the model long before the call ends, if it ever does.
            if batch.iter().any(|event| matches!(event, Event::Emitted { .. })) {
                calls.trust.mark_if_untrusted(found.result_trust(&self.tools), found.identity()).await?;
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
            let proposal = state.input.clone().filter(|_| from <= 1).map(|input| call.proposal(input));
            batch.extend(proposal.clone().filter(|_| from == 0).map(Event::Call));
            batch.extend(proposal.filter(|_| state.events.was_parked()).map(Event::AwaitingApproval));
            batch.extend(state.events.from(from).iter().map(|emission| call.event(emission.clone())));
            match state.completion() {
                Some(Completion::Done(result)) => {
                    batch.push(Event::Result {
                        seq: state.events.next_seq(),
                        result: result.clone(),
                        details: call.details(state),
                    });
                }
                Some(Completion::Stored) => return Some((batch, false)),
                None if batch.is_empty() => return None,
                None => {}
            }
            Some((batch, true))
        };
        let (batch, still_live) = call.until(read).await;
        self.live = still_live.then_some(call);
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
            let emissions = self.calls.services.store.emissions(self.id, self.next_seq).await?;
            self.calls.services.warn_of_damaged_rows();
            let (id, name, parent_id) = (self.id, &record.call.name, record.call.parent_id);
            let event = |emission| Event::Emitted { id, name: name.clone(), parent_id, emission };
            batch.extend(emissions.into_iter().map(event));
        }
        if record.stage.status().is_final() {
            let seq = batch.last().map_or(self.next_seq, |last| last.seq() + 1).max(record.next_seq);
            batch.push(Event::Result {
                seq,
                result: self.calls.results.for_record(record),
                details: CallDetails::of(record),
            });
        }
        Ok(batch)
    }
}
