//! The stage that decides whether a valid call runs, is denied or needs approval: `onToolCall`, quotas, then
//! `needsApproval`.

use std::sync::Arc;

use super::{CallOptions, RepeatKeys};
use crate::{
    Approval, Code, Failure, Outcome,
    approval::standing::StandingApprovals,
    hooks::{CallHook, HeldFor, Proposal, Verdict},
    quota::Quotas,
    results::no_value,
    store::JoinKeys,
    tools::Tool,
};

/// What can hold a call back.
#[derive(Clone)]
pub(crate) struct Gates {
    pub on_tool_call: Option<Arc<dyn CallHook>>,
    pub quotas: Arc<Quotas>,
    pub standing: StandingApprovals,
}

/// A call that needs approval.
#[derive(Clone)]
pub(crate) struct Gated {
    pub held_for: Vec<HeldFor>,
    pub keys: JoinKeys,
}

/// The hooks' verdicts, combined.
pub(crate) enum Verdicts {
    /// With the hooks that defer the call.
    Allowed(Vec<HeldFor>),
    Denied(Option<String>),
}

impl Gates {
    /// Whether anything could hold back a call to this tool.
    pub fn apply_to(&self, tool: &Tool, options: &CallOptions) -> bool {
        options.on_tool_call.is_some() || self.may_park(tool) || self.quotas.cover(&tool.name)
    }

    /// Whether a call that brings no hook of its own could have to wait for a person.
    pub fn may_park(&self, tool: &Tool) -> bool {
        self.on_tool_call.is_some()
            || !matches!(tool.approval, Approval::Never)
            || self.quotas.deferring(&tool.name).next().is_some()
    }

    /// `None` if the call may run now. An `Err` is a denial, or a hook's failure.
    pub async fn check(
        &self,
        call: &Proposal,
        tool: &Tool,
        keys: impl Fn() -> JoinKeys,
        repeat: &RepeatKeys,
        options: &CallOptions,
    ) -> Result<Option<Gated>, Outcome> {
        let mut held_for = match self.ask_hooks(call, options).await? {
            Verdicts::Allowed(held_for) => held_for,
            Verdicts::Denied(reason) => return Err(no_value::denied(reason.as_deref()).into()),
        };
        // For any other call, the charge itself says whether there is room.
        let own_gate = (!matches!(tool.approval, Approval::Never)).then_some(HeldFor::Tool);
        if (own_gate.is_some() || !held_for.is_empty()) && self.quotas.cover(&tool.name) {
            let other_gates = own_gate.into_iter().chain(held_for.iter().cloned()).collect();
            held_for.extend(Box::pin(self.check_quotas(call, tool, other_gates, repeat, &keys, options)).await?);
        }
        let needs_approval = match &tool.approval {
            Approval::Never => false,
            Approval::Always => true,
            Approval::When(predicate) => match predicate.needs_approval(call, &options.locals).await {
                // A person is about to review the call anyway.
                Err(_) if !held_for.is_empty() => true,
                answer => answer.map_err(policy_error)?,
            },
        };
        // An equal call of this turn was gated, and its effect may be why the predicate now says no. This one joins it.
        let repeats = || held_for.is_empty() && options.place.as_ref().is_some_and(|place| place.repeats().has(&keys));
        if needs_approval || repeats() {
            held_for.insert(0, HeldFor::Tool);
        }
        if held_for.is_empty() && repeat.join.is_some() {
            held_for = Box::pin(self.join_deferred(&tool.name, repeat, options)).await?;
        }
        Ok((!held_for.is_empty()).then(|| Gated { held_for, keys: keys() }))
    }

    /// Asks the engine's `onToolCall`, and then the caller's.
    pub async fn ask_hooks(&self, call: &Proposal, options: &CallOptions) -> Result<Verdicts, Outcome> {
        let (mut held_for, mut denial) = (Vec::new(), None);
        for hook in [&self.on_tool_call, &options.on_tool_call].into_iter().flatten() {
            match hook.verdict(call, &options.locals).await.map_err(policy_error)? {
                Verdict::Run => {}
                Verdict::Defer => held_for.push(HeldFor::Hook { reason: None }),
                Verdict::DeferBecause(reason) => held_for.push(HeldFor::Hook { reason: Some(reason) }),
                Verdict::Deny(reason) => denial = denial.or(Some(Verdicts::Denied(reason))),
            }
        }
        Ok(denial.unwrap_or(Verdicts::Allowed(held_for)))
    }
}

fn policy_error(failure: Failure) -> Outcome {
    Outcome::Error(Failure { code: Code::PolicyError, ..failure })
}
