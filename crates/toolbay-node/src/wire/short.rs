//! The messages that nearly every call sends, as five numbers and at most one text. Reading them as JSON would take
//! several times as long as a small tool. `js/runtime/bridge/short-messages.ts` is the other half.
//!
//! They leave out what JavaScript knows already: the task's [`KnownCall`], its input and its handler's value. Where that
//! isn't enough, a constructor gives `None`, and the message goes as JSON.

use toolbay::{Annotations, CallRequest, CallResult, Id, Run, Status, Text, Trust, hooks::Proposal};

use super::{Kept, header::Numbers};
use crate::executor::{Task, Token};

/// A call whose id, name, `callId` and identity JavaScript has. A step is never one, as its transaction gives the identity.
pub struct KnownCall {
    id: Id,
    name: String,
}

impl KnownCall {
    pub fn of(request: &CallRequest) -> Self {
        Self { id: request.id, name: request.name().to_owned() }
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Input = 1,
    ValidateInput,
    Hook,
    Start,
    Result,
    Child,
    Ended,
    Value,
    Messages,
    Plain,
}

const UNTRUSTED: u32 = 1;
const WITH_OUTPUT: u32 = 2;
const CALLERS_HOOK: u32 = 4;
/// The result's value is not the handler's, but what its content spells.
const VALUE_IN_CONTENT: u32 = 8;
const IS_SCRIPT: u32 = 16;

pub struct Short {
    kind: Kind,
    pub token: Token,
    /// A question's number, or a child's token.
    pub number: u32,
    /// The tool's number, or for a hook its annotations.
    tool: u32,
    bits: u32,
    pub text: Option<Text>,
}

impl Short {
    fn new(kind: Kind, token: Token) -> Self {
        Self { kind, token, number: 0, tool: 0, bits: 0, text: None }
    }

    pub fn numbers(&self) -> Numbers {
        [self.kind as u32, self.token, self.number, self.tool, self.bits]
    }

    /// The input that the task's next messages are about.
    pub fn input(token: Token, json: Text) -> Self {
        Self { text: Some(json), ..Self::new(Kind::Input, token) }
    }

    /// An operation's answer.
    pub fn value(token: Token, json: Text) -> Self {
        Self { text: Some(json), ..Self::new(Kind::Value, token) }
    }

    /// The messages that answer a turn of one call. That call's result follows.
    pub fn messages(token: Token, json: String) -> Self {
        Self { text: Some(json.into()), ..Self::new(Kind::Messages, token) }
    }

    /// Says that the call which has just begun is on the fast path.
    pub fn plain(annotations: Annotations) -> Self {
        Self { tool: annotation_bits(annotations), ..Self::new(Kind::Plain, 0) }
    }

    /// The result of a call on the fast path, as [`Short::result`] would give it.
    pub fn plain_result(token: Token, result: &CallResult) -> Self {
        let is_value = result.value.as_ref().is_some_and(|value| value.is(&result.content));
        Self { text: (!is_value).then(|| result.content.clone()), ..Self::new(Kind::Result, token) }
    }

    pub fn is_result(&self) -> bool {
        matches!(self.kind, Kind::Result)
    }

    /// A task for a call that is made on behalf of the task `parent`. It ends with [`Short::ended`].
    pub fn child(parent: Token, token: Token, is_script: bool, session_id: Option<&str>) -> Self {
        let text = session_id.map(Text::from);
        Self { number: token, bits: bit(IS_SCRIPT, is_script), text, ..Self::new(Kind::Child, parent) }
    }

    /// The text is JSON that only a span needs.
    pub fn ended(token: Token, ending: Option<String>) -> Self {
        Self { text: ending.map(Text::from), ..Self::new(Kind::Ended, token) }
    }

    pub fn validate_input(task: &Task, tool: u32, with_output: bool) -> Self {
        Self { tool, bits: bit(WITH_OUTPUT, with_output), ..Self::new(Kind::ValidateInput, task.token) }
    }

    /// A question to the runtime's `onToolCall`, or to the caller's.
    pub fn hook(task: &Task, call: &Proposal, is_callers: bool) -> Option<Self> {
        let is_plain = call.parent_id.is_none() && !call.is_script && call.held_for.is_empty();
        (is_plain && knows(task, call.id, &call.name)).then(|| Self {
            tool: annotation_bits(call.annotations),
            bits: trust_bit(call.trust) | bit(CALLERS_HOOK, is_callers),
            ..Self::new(Kind::Hook, task.token)
        })
    }

    pub fn start(task: &Task, tool: u32, run: &Run) -> Option<Self> {
        let is_plain = !run.needed_approval() && !run.is_retry() && !run.is_step();
        (is_plain && task.call.as_ref()?.id == run.id()).then(|| Self {
            tool,
            bits: trust_bit(run.trust()),
            ..Self::new(Kind::Start, task.token)
        })
    }

    /// An `ok` result that has nothing but a value and its content. The text is that content, unless it is the JSON of
    /// the handler's value.
    pub fn result(task: &Task, result: &CallResult) -> Option<Self> {
        let value = result.value.as_ref()?;
        let (is_held, is_content) = (task.holds(value), value.is(&result.content));
        let is_plain = result.status == Status::Ok
            && (result.parent_id.is_none() && result.waiting_for.is_empty() && result.error.is_none())
            && (result.media.is_empty() && result.artifact.is_none() && result.repairs.is_empty())
            && (result.decision.is_none() && result.usage.is_none() && result.original.get::<Kept>().is_none());
        (is_plain && (is_held || is_content) && knows(task, result.id, &result.name)).then(|| Self {
            bits: trust_bit(result.trust) | bit(VALUE_IN_CONTENT, !is_held),
            text: (!(is_held && is_content)).then(|| result.content.clone()),
            ..Self::new(Kind::Result, task.token)
        })
    }
}

/// A repair changes a call's name, and joining another its id.
fn knows(task: &Task, id: Id, name: &str) -> bool {
    task.call.as_ref().is_some_and(|call| call.id == id && call.name == name)
}

fn bit(bit: u32, is_set: bool) -> u32 {
    if is_set { bit } else { 0 }
}

fn trust_bit(trust: Trust) -> u32 {
    bit(UNTRUSTED, trust == Trust::Untrusted)
}

/// Two bits for each, from the lowest: its value, and whether it is stated.
fn annotation_bits(Annotations { read_only, destructive, idempotent, open_world }: Annotations) -> u32 {
    let stated = [read_only, destructive, idempotent, open_world];
    stated.iter().rev().fold(0, |bits, stated| bits << 2 | stated.map_or(0, |value| 2 | u32::from(value)))
}
