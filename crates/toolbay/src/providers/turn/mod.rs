//! Finds the calls in an assistant's turn.

mod fields;
mod unread;

use std::collections::HashSet;

use self::fields::{Fields, items};
use super::{Provider, clip};
use crate::{Code, Error, Result};

/// The reasons for which Anthropic stops after a whole call. With any other, one that is new too, it may be partial.
const FINISHED: [&str; 4] = ["tool_use", "end_turn", "stop_sequence", "pause_turn"];

/// The namespace of the functions that a request to OpenAI lists in none.
const DEFAULT_NAMESPACE: &str = "functions";

/// A call as the model made it.
#[derive(Default)]
pub(super) struct SentCall {
    /// Empty if the call named no tool.
    pub name: String,
    pub id: Option<String>,
    pub arguments: String,
    /// The provider says that the model was still writing it.
    pub cut_off: bool,
    pub origin: Origin,
}

/// What a provider says of where a call is from, and wants repeated in its answer.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// OpenAI's `namespace` or Anthropic's `toolset_name`. No tool of ours is offered in one.
    pub(super) namespace: Option<String>,
    /// OpenAI's `caller`.
    pub(super) caller: Option<serde_json::Value>,
}

impl SentCall {
    fn new(named: &Fields<'_>, id: Option<String>, arguments: String) -> Self {
        let id = id.filter(|id| !id.trim().is_empty());
        Self { name: named.text("name").unwrap_or_default(), id, arguments, ..Self::default() }
    }

    fn is_blank(&self) -> bool {
        self.arguments.trim().is_empty()
    }
}

pub(super) fn read(provider: Provider, turn: &str) -> Result<Vec<SentCall>> {
    let (calls, expected) = match provider {
        Provider::OpenaiChat => (chat(turn), "a choice, or its message: pass completion.choices[0]"),
        Provider::OpenaiResponses => (responses(turn), "the list of output items: pass response.output"),
        Provider::Anthropic => (anthropic(turn), "the assistant's message: pass what messages.create() gave"),
        Provider::Gemini => (gemini(turn), "the model's content: pass response.candidates[0].content"),
        Provider::Mcp => (mcp(turn), "the params of a tools/call request: pass { name, arguments }"),
    };
    // With no calls the app's loop ends, so there must really be none.
    let unread = calls.as_ref().is_none_or(Vec::is_empty).then(|| unread::find(turn)).flatten();
    match (calls, unread) {
        (_, Some(shape)) => Err(invalid(format!(
            "The turn has {shape}, which the {provider} provider doesn't read, so nothing ran. It takes {expected}."
        ))),
        (None, None) => Err(invalid(format!("A turn for {provider} is {expected}."))),
        (Some(calls), None) => check_ids(provider, &calls).map(|()| calls),
    }
}

/// A provider pairs answers with calls by id, and refuses every later request if it can't.
fn check_ids(provider: Provider, calls: &[SentCall]) -> Result<()> {
    let mut seen = HashSet::new();
    for (call, number) in calls.iter().zip(1..) {
        let fault = match &call.id {
            Some(id) if calls.len() > 1 && !seen.insert(id) => {
                format!("has the same id as an earlier one, {:?}", clip(id, 64))
            }
            None if !matches!(provider, Provider::Gemini | Provider::Mcp) => "has no id".to_owned(),
            _ => continue,
        };
        return Err(invalid(format!(
            "Call {number} of the turn {fault}, so nothing ran. Give each call an id of its own, in the turn that you \
             pass and append, or ask the model again."
        )));
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidArgument, message)
}

/// Takes a message, or the choice that holds it. Only a choice says why the model stopped.
fn chat(turn: &str) -> Option<Vec<SentCall>> {
    let choice = Fields::of(turn)?;
    let inner = choice.get("message").filter(|_| !choice.has("role")).and_then(Fields::of);
    let message = inner.as_ref().unwrap_or(&choice);
    let Some(calls) = message.get("tool_calls") else {
        return ((message.has("role") || message.has("content")) && !message.has("parts")).then(Vec::new);
    };
    let read = |call: Fields<'_>| {
        let function = call.get("function").or(call.get("custom")).and_then(Fields::of);
        if function.is_none() && unread::is_flat_call(&call) {
            return None;
        }
        let function = function.unwrap_or_default();
        Some(SentCall::new(&function, call.text("id"), function.written_arguments()))
    };
    let mut calls: Vec<_> = items(calls)?.into_iter().map(read).collect::<Option<_>>()?;
    if let Some(last) = calls.last_mut() {
        // Servers that imitate this API have their own words for a normal end. Partial text is refused in any case.
        last.cut_off = match choice.text("finish_reason").as_deref() {
            None | Some("tool_calls" | "function_call" | "stop") => false,
            Some("length" | "content_filter") => true,
            Some(_) => last.is_blank(),
        };
    }
    Some(calls)
}

fn responses(turn: &str) -> Option<Vec<SentCall>> {
    let calls = items(turn)?.into_iter().filter(|item| item.is("type", "function_call"));
    let read = |item: Fields<'_>| {
        let call = SentCall::new(&item, item.text("call_id"), item.written_arguments());
        let cut_off = match item.text("status").as_deref() {
            None | Some("completed") => false,
            // An app that adds a stream's deltas to the item that began it has whole calls with this status.
            Some("in_progress") => call.is_blank() || !item.has("arguments"),
            Some(_) => true,
        };
        let namespace = item.text("namespace").filter(|name| !name.is_empty() && name != DEFAULT_NAMESPACE);
        let caller = item.get("caller").and_then(|caller| serde_json::from_str(caller).ok());
        SentCall { cut_off, origin: Origin { namespace, caller }, ..call }
    };
    Some(calls.map(read).collect())
}

fn anthropic(turn: &str) -> Option<Vec<SentCall>> {
    let message = Fields::of(turn).filter(|message| !message.has("tool_calls"))?;
    let content = message.get("content")?;
    let blocks = if content.starts_with('"') { Vec::new() } else { items(content)? };
    // An interrupted call comes as a well-formed object of whatever had been written.
    let interrupted = message.text("stop_reason").is_some_and(|reason| !FINISHED.contains(&&*reason));
    let calls = blocks.iter().enumerate().filter(|(_, block)| block.is("type", "tool_use"));
    let read = |(index, block): (usize, &Fields<'_>)| SentCall {
        cut_off: interrupted && index + 1 == blocks.len(),
        origin: Origin { namespace: block.text("toolset_name").filter(|name| !name.is_empty()), caller: None },
        ..SentCall::new(block, block.text("id"), block.raw_arguments("input"))
    };
    Some(calls.map(read).collect())
}

fn gemini(turn: &str) -> Option<Vec<SentCall>> {
    let content = Fields::of(turn)?;
    let Some(parts) = content.get("parts") else {
        return content.keys().all(|key| matches!(key, "role" | "parts")).then(Vec::new);
    };
    let read = |part: Fields<'_>| {
        let call = Fields::of(part.get("functionCall").or(part.get("function_call"))?).unwrap_or_default();
        let continues = call.get("willContinue") == Some("true");
        let cut_off = continues || (call.has("partialArgs") && !call.has("args"));
        Some(SentCall { cut_off, ..SentCall::new(&call, call.text("id"), call.raw_arguments("args")) })
    };
    Some(items(parts)?.into_iter().filter_map(read).collect())
}

fn mcp(turn: &str) -> Option<Vec<SentCall>> {
    let params = Fields::of(turn).filter(|params| params.has("name"))?;
    Some(vec![SentCall::new(&params, None, params.raw_arguments("arguments"))])
}
