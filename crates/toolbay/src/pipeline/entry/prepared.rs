//! A call in two halves, for frameworks that ask whether it needs approval before they ask for it to be run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    CallResult, Repair,
    approval::Then,
    calls::live::Arrival,
    engine::{CallOptions, CallRequest, Engine},
    hooks::Proposal,
    pipeline::{gate::Gate, guard::Trip, validate::Reading},
};

/// Leave to run a call that has been validated, has passed the hooks and needs no approval. It holds nothing open.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    #[serde(flatten)]
    call: Proposal,
    call_id: Option<String>,
    repairs: Vec<Repair>,
}

/// How the first half of a call ended.
#[derive(Debug)]
pub enum Admission {
    /// It may [proceed](Engine::proceed).
    Passed(Pass),
    /// It was refused, or is gated and stands like this.
    Stands(Arc<CallResult>),
}

impl Engine {
    /// Takes a call through the gate, and never starts it.
    #[doc(hidden)]
    pub async fn screen(&self, mut request: CallRequest, mut options: CallOptions) -> Admission {
        let mut trip = self.set_out(&mut request, &mut options);
        Admission::Stands(match self.reach_gate(&mut trip, &request, &options, None).await {
            Ok((tool, input, Gate::Open)) => {
                let call = trip.call.proposal(Arrival::new(input, tool.annotations, trip.trust));
                let pass = Pass { call, call_id: trip.call.call_id.clone(), repairs: trip.repairs.clone() };
                trip.leave();
                return Admission::Passed(pass);
            }
            Ok((_, _, Gate::Closed(gated))) => self.hold(trip, gated, &options, Then::Stand).await,
            Err(refusal) => trip.end(refusal).await,
        })
    }

    /// Runs a call that has passed, under the identity that made it.
    #[doc(hidden)]
    pub async fn proceed(&self, pass: Pass, options: CallOptions) -> Arc<CallResult> {
        let result = self.run_passed(pass, &options).await;
        options.release_place();
        result
    }

    async fn run_passed(&self, pass: Pass, options: &CallOptions) -> Arc<CallResult> {
        let Proposal { id, name, input, annotations, trust, identity, .. } = pass.call;
        let call = self.live_call(id, pass.call_id, name.clone(), identity);
        call.state().arrival = Some(Arrival::new(input.clone(), annotations, trust));
        let tool = self.offered_tool(&name);
        let mut trip = Trip::new(self, call, tool.clone(), options);
        (trip.trust, trip.repairs) = (trust, pass.repairs);
        let tool = match self.0.shutdown.check_open().and(tool.ok_or_else(|| self.unknown_tool(&name, None))) {
            Ok(tool) => tool,
            Err(refusal) => return trip.end(refusal.into()).await,
        };
        if let Some(place) = &options.place
            && let Err(refusal) = trip.step(async { Ok(place.wait(&tool).await?) }).await
        {
            return trip.end(refusal).await;
        }
        trip.restart_clock();
        // A schema library hands the tool what it parsed, so it is asked again.
        match trip.step(self.validate(&tool, &input, Reading::default(), &options.locals)).await {
            Ok(validated) => {
                let input = trip.accept(validated.arguments);
                self.execute(trip, tool, input).await
            }
            Err(refusal) => trip.end(refusal).await,
        }
    }
}
