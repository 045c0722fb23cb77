//! The app's hooks, and what their answers mean. `pipeline/gate.rs` calls them.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Annotations, Code, Error, Failure, Id, Identity, Opaque, Text, Trust, engine::Notifier, model::Model,
    pipeline::ResultHook,
};

/// A valid call, as hooks and approvers see it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Proposal {
    /// Toolbay's id for the call.
    pub id: Id,
    /// The tool.
    pub name: Text,
    /// The JSON text that the tool runs on: repaired and with its defaults, but before a library's transforms.
    pub input: Text,
    /// What the tool's author says of its effects.
    pub annotations: Annotations,
    /// Whether the session had read untrusted content before this call.
    pub trust: Trust,
    /// On whose behalf it was made.
    pub identity: Identity,
    /// Every gate that holds it, once it waits for a yes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_for: Vec<HeldFor>,
    /// The script that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<Id>,
    /// Whether it runs a script, whose own calls are then shown in turn.
    #[serde(default, skip_serializing_if = "crate::call_result::is_default")]
    pub is_script: bool,
}

/// Why a call needs a yes. Its serialised form is part of the store format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "gate", rename_all = "snake_case")]
#[non_exhaustive]
pub enum HeldFor {
    /// The tool's own `needsApproval`.
    Tool,
    /// An `onToolCall` that deferred it.
    Hook {
        /// What the hook said.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// A quota that it would pass.
    Quota {
        /// The quota's name.
        name: String,
    },
}

/// What `onToolCall` says of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// No objection. The tool's own need for approval still holds.
    Run,
    /// Park it for a person, without asking `onApproval`.
    Defer,
    /// The same, with a reason for that person.
    DeferBecause(String),
    /// Refuse it. The reason reaches the model.
    Deny(Option<String>),
}

impl Verdict {
    /// Reads a hook's answer, given as JSON text. No answer means `run`.
    #[doc(hidden)]
    pub fn from_answer(json: Option<&str>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Action {
            Run,
            Defer,
            Deny,
        }
        #[derive(Deserialize)]
        struct Answer {
            action: Action,
            reason: Option<String>,
            #[serde(flatten)]
            others: serde_json::Map<String, serde_json::Value>,
        }

        let Some(json) = json else { return Ok(Self::Run) };
        match from_object::<Answer>(json) {
            // A hook that adds `input` means the call to run on that, which it wouldn't.
            Some(Answer { action: Action::Run, others, .. }) if others.is_empty() => Ok(Self::Run),
            Some(Answer { action: Action::Defer, reason, .. }) => Ok(reason.map_or(Self::Defer, Self::DeferBecause)),
            Some(Answer { action: Action::Deny, reason, .. }) => Ok(Self::Deny(reason)),
            _ => Err(bad_answer("onToolCall", json, r#"{ action: "run" | "defer" | "deny", reason? }, or nothing"#)),
        }
    }

    fn strictness(&self) -> u8 {
        match self {
            Self::Run => 0,
            Self::Defer | Self::DeferBecause(_) => 1,
            Self::Deny(_) => 2,
        }
    }
}

/// The ready-made `onToolCall` against instructions in outside data. It defers an untrusted session's call, unless the
/// tool changes nothing and its arguments can't reach outsiders: a read-only fetch can carry data out in its URL.
pub fn guard_untrusted(call: &Proposal) -> Verdict {
    judge_untrusted(call.trust, call.annotations, call.is_script)
}

/// [`guard_untrusted`], from all that it reads of a call. It goes by no name, which anyone's tool could take.
#[doc(hidden)]
pub fn judge_untrusted(trust: Trust, annotations: Annotations, is_script: bool) -> Verdict {
    let risk = match annotations {
        _ if trust == Trust::Trusted || is_script => return Verdict::Run,
        Annotations { read_only: Some(true), open_world: Some(false), .. } => return Verdict::Run,
        Annotations { read_only: Some(true), .. } => "send data to outsiders",
        _ => "change something",
    };
    Verdict::DeferBecause(format!("The session has read untrusted content, and this tool may {risk}."))
}

/// Whether a second hook's answer takes the place of a first one's, for a host that makes one hook of the two.
/// An invalid answer outranks every valid one, so that the call is still refused.
pub fn overrules(first: Option<&str>, second: Option<&str>) -> bool {
    let Ok(first) = Verdict::from_answer(first) else { return false };
    Verdict::from_answer(second).map_or(true, |second| second.strictness() > first.strictness())
}

/// What `onApproval` says of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consent {
    /// Run it, with these arguments in place of the model's if there are any.
    Yes(Option<Text>),
    /// Refuse it.
    No,
    /// Park it.
    Later,
}

impl Consent {
    /// Reads a hook's answer, given as JSON text. Only an explicit yes is a yes.
    #[doc(hidden)]
    pub fn from_answer(json: Option<&str>) -> Self {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Edit<'a> {
            #[serde(borrow)]
            edit: &'a RawValue,
        }

        match json {
            Some("true") => Self::Yes(None),
            Some("false") => Self::No,
            Some(json) => match from_object::<Edit<'_>>(json) {
                Some(Edit { edit }) if edit.get() != "null" => Self::Yes(Some(edit.get().into())),
                _ => Self::Later,
            },
            None => Self::Later,
        }
    }
}

/// Reads a `needsApproval` predicate's answer, given as JSON text. A forgotten `return` must not mean "no".
pub fn predicate_answer(json: Option<&str>) -> Result<bool, Error> {
    match json {
        Some("true") => Ok(true),
        Some("false") => Ok(false),
        other => Err(bad_answer("needsApproval", other.unwrap_or("nothing"), "true or false")),
    }
}

/// Serde would also take a struct from an array, which is no answer.
fn from_object<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    json.starts_with('{').then(|| serde_json::from_str(json).ok())?
}

fn bad_answer(hook: &str, answer: &str, expected: &str) -> Error {
    let shown = &answer[..answer.floor_char_boundary(120)];
    Error::new(Code::PolicyError, format!("{hook} answered {shown}. It must answer {expected}."))
}

/// Sees every valid call.
#[async_trait]
pub trait CallHook: Send + Sync {
    /// A failure is `policy_error`, and the call doesn't run.
    async fn verdict(&self, call: &Proposal, locals: &Opaque) -> Result<Verdict, Failure>;
}

/// Says which calls of one tool need approval.
#[async_trait]
pub trait Predicate: Send + Sync {
    /// A failure is `policy_error`, and the call doesn't run.
    async fn needs_approval(&self, call: &Proposal, locals: &Opaque) -> Result<bool, Failure>;
}

/// Is asked before a call is parked.
#[async_trait]
pub trait Approver: Send + Sync {
    /// A failure parks the call, so that nothing is lost.
    async fn consent(&self, call: &Proposal, locals: &Opaque) -> Result<Consent, Failure>;
}

/// Gives the app's own link to a stored result.
#[async_trait]
pub trait Linker: Send + Sync {
    /// A failure leaves the `toolbay://` URL.
    async fn link(&self, id: Id, locals: &Opaque) -> Result<String, Failure>;
}

/// The app's hooks.
#[derive(Clone, Default)]
pub struct Hooks {
    /// `onToolCall`.
    pub on_tool_call: Option<Arc<dyn CallHook>>,
    /// `onToolResult`.
    pub on_tool_result: Option<ResultHook>,
    /// `onApproval`.
    pub on_approval: Option<Arc<dyn Approver>>,
    /// `notify`.
    pub notify: Option<Arc<dyn Notifier>>,
    /// `results.url`.
    pub link: Option<Arc<dyn Linker>>,
    /// What answers a tool's own requests to the model.
    pub model: Option<Arc<dyn Model>>,
}
