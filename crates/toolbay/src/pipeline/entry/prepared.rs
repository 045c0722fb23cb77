//! A call in two halves, for frameworks that ask whether it needs approval before they ask for it to be run.

use std::{sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use crate::{
    CallResult, Code, Error, Outcome, Repair,
    calls::{LiveCall, ValidatedInput},
    hooks::Proposal,
    pipeline::{
        CallGuard, CallOptions, CallRequest, Checked, Pipeline, RepeatKeys, Validation, approval::IfApproved,
        catch_panic, validate,
    },
    script::Terms,
};

/// A call that is valid, has passed the hooks and needs no approval. It is plain data, and may be dropped.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PreparedCall {
    #[serde(flatten)]
    call: Proposal,
    call_id: Option<String>,
    repairs: Vec<Repair>,
    repeat: RepeatKeys,
    /// The registration of the tool that it was checked against.
    tool_serial: u64,
    /// Present if it is a script.
    script: Option<Box<Terms>>,
}

/// How the first half of a call ended.
#[derive(Debug)]
pub enum Preparation {
    /// It may be [run](Pipeline::run_prepared).
    Ready(Box<PreparedCall>),
    /// It was refused, or is gated. This is its current result.
    Answered(Arc<CallResult>),
}

impl Pipeline {
    /// Takes a call through the stages up to approval, and never starts its tool.
    pub async fn prepare(self: &Arc<Self>, mut request: CallRequest, mut options: CallOptions) -> Preparation {
        let mut guard = self.start(&mut request, &mut options);
        let check = async {
            let mut checked = self.check(&mut guard, &request, &options, None).await?;
            if checked.gated.is_none() {
                checked.gated = self.check_deferring(&mut guard, &options).await?;
            }
            Ok(checked)
        };
        Preparation::Answered(match catch_panic(check).await {
            Err(refusal) => self.end(guard, refusal).await,
            Ok(Checked { gated: Some(gated), .. }) => self.hold(guard, gated, &options, IfApproved::Wait).await,
            Ok(Checked { gated: None, tool, input }) => {
                let call = guard.call().proposal(ValidatedInput::new(input, tool.annotations, guard.trust));
                let (call_id, repairs) = (guard.call().call_id.clone(), guard.metadata.repairs.clone());
                let (repeat, script) = (std::mem::take(&mut guard.repeat), guard.script.take());
                guard.release();
                let tool_serial = tool.revision.serial;
                return Preparation::Ready(Box::new(PreparedCall {
                    call,
                    call_id,
                    repairs,
                    repeat,
                    tool_serial,
                    script,
                }));
            }
        })
    }

    /// Runs a prepared call, under the identity that made it. It is parked if a deferring quota has run out since.
    pub async fn run_prepared(self: &Arc<Self>, prepared: PreparedCall, options: CallOptions) -> Arc<CallResult> {
        let PreparedCall { call: shown, call_id, repairs, repeat, tool_serial, script } = prepared;
        let call = LiveCall::announced(shown.clone(), call_id, &self.services);
        let mut guard = CallGuard::new(self, call, self.tools.offered(&shown.name), &options);
        (guard.trust, guard.metadata.repairs, guard.repeat) = (shown.trust, repairs, repeat);
        let checks = async {
            self.services.shutdown.check_open()?;
            if script.is_some_and(|terms| terms.has_call_hook) && options.hook_for_inner_calls().is_none() {
                let message = "The script was prepared with an onToolCall, and must be run with one.";
                return Err(Error::new(Code::PolicyError, message).into());
            }
            let tool = guard.tool().cloned().ok_or_else(|| self.tools.unknown(&shown.name, None))?;
            if tool.revision.serial != tool_serial {
                return Err(tool.changed().into());
            }
            if let Some(place) = &options.place {
                guard.race(place.wait(&tool)).await?;
            }
            guard.start_time_limit(Instant::now());
            // A schema library hands the tool what it parsed, so it is asked again.
            let again = validate(&tool, &shown.input, Validation::default(), &self.services.limits, &options.locals);
            let arguments = guard.race(again).await?.arguments;
            Ok::<_, Outcome>((tool, guard.accept(arguments)))
        };
        let result = match checks.await {
            Ok((tool, input)) => self.execute(guard, tool, input, &options).await,
            Err(refusal) => self.end(guard, refusal).await,
        };
        options.release_place();
        result
    }
}
