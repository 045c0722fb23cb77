//! Whether a valid call may run: the app's hooks, and then the tool's own need for approval.

use crate::{
    Approval, Code, Failure, Outcome,
    engine::{CallOptions, Engine},
    hooks::{CallHook, HeldFor, Proposal, Verdict},
    results::no_value as notice,
    store::JoinKeys,
    tools::tool::Tool,
};

/// Where a valid call goes next.
pub(crate) enum Gate {
    Open,
    Closed(Gated),
}

/// A call that needs a yes.
pub(crate) struct Gated {
    pub held_for: Vec<HeldFor>,
    pub keys: JoinKeys,
}

/// What the hooks say of a call between them.
pub(crate) enum Ruling {
    /// With those that defer it.
    Allowed(Vec<HeldFor>),
    Denied(Option<String>),
}

impl Gated {
    /// Whether `onApproval` may give the yes. What a hook has deferred is for a person.
    pub fn may_ask(&self) -> bool {
        self.held_for == [HeldFor::Tool]
    }
}

impl Engine {
    /// Whether a call to this tool could be parked, if its caller adds no hook.
    #[doc(hidden)]
    pub fn may_park(&self, name: &str) -> bool {
        self.offered_tool(name).is_some_and(|tool| self.judges(&tool, None))
    }

    /// Whether anything could hold this call back.
    pub(crate) fn judges(&self, tool: &Tool, callers_hook: Option<&dyn CallHook>) -> bool {
        self.0.hooks.on_tool_call.is_some() || callers_hook.is_some() || !matches!(tool.approval, Approval::Never)
    }

    /// An `Err` is a denial, or a hook's failure.
    pub(crate) async fn gate(
        &self,
        call: &Proposal,
        tool: &Tool,
        keys: impl Fn() -> JoinKeys,
        options: &CallOptions,
    ) -> Result<Gate, Outcome> {
        let mut held_for = match self.ask_hooks(call, options).await? {
            Ruling::Allowed(held_for) => held_for,
            Ruling::Denied(reason) => return Err(notice::denied(reason.as_deref()).into()),
        };
        let needs_approval = match &tool.approval {
            Approval::Never => false,
            Approval::Always => true,
            Approval::When(predicate) => match predicate.needs_approval(call, &options.locals).await {
                // A person is about to judge the call anyway.
                Err(_) if !held_for.is_empty() => true,
                answer => answer.map_err(policy_error)?,
            },
        };
        // What an equal call of this turn has done may be why this one needs no approval.
        let repeats = || held_for.is_empty() && options.place.as_ref().is_some_and(|place| place.repeats().has(&keys));
        if needs_approval || repeats() {
            held_for.insert(0, HeldFor::Tool);
        }
        Ok(if held_for.is_empty() { Gate::Open } else { Gate::Closed(Gated { held_for, keys: keys() }) })
    }

    /// Asks the engine's `onToolCall`, and then the caller's.
    pub(crate) async fn ask_hooks(&self, call: &Proposal, options: &CallOptions) -> Result<Ruling, Outcome> {
        let (mut held_for, mut denial) = (Vec::new(), None);
        for hook in [&self.0.hooks.on_tool_call, &options.on_tool_call].into_iter().flatten() {
            match hook.verdict(call, &options.locals).await.map_err(policy_error)? {
                Verdict::Run => {}
                Verdict::Defer => held_for.push(HeldFor::Hook { reason: None }),
                Verdict::DeferBecause(reason) => held_for.push(HeldFor::Hook { reason: Some(reason) }),
                Verdict::Deny(reason) => denial = denial.or(Some(Ruling::Denied(reason))),
            }
        }
        Ok(denial.unwrap_or(Ruling::Allowed(held_for)))
    }
}

fn policy_error(failure: Failure) -> Outcome {
    Outcome::Error(Failure { code: Code::PolicyError, ..failure })
}
