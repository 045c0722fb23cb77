//! Recognises calls in another API's or library's shape, which would otherwise pass for a turn with no calls.

use super::fields::{Fields, items};
use crate::providers::clip;

/// What a call, or a list of them, is named as a key or a `type`: in lower case, with no punctuation and no plural.
const CALLS: [&str; 14] = [
    "toolcall",
    "tooluse",
    "toolinvocation",
    "toolrequest",
    "functioncall",
    "invalidtoolcall",
    "toolcallchunk",
    "dynamictool",
    // The other calls of OpenAI's Responses API that wait for the app's answer.
    "customtoolcall",
    "computercall",
    "localshellcall",
    "shellcall",
    "applypatchcall",
    "mcpapprovalrequest",
];

/// The keys under which a message has its parts, or a wrapper has the message. A call's arguments are never searched.
const CONTAINERS: [&str; 9] =
    ["content", "parts", "output", "message", "delta", "kwargs", "data", "additional_kwargs", "additionalKwargs"];

const MAX_DEPTH: usize = 4;

/// Words for the first call that the turn has, in any shape.
pub(super) fn find(turn: &str) -> Option<String> {
    search(turn, 0)
}

/// Whether an item of `tool_calls` has its tool's name at the top, as LangChain's and the AI SDK's do.
pub(super) fn is_flat_call(call: &Fields<'_>) -> bool {
    call.has("name") || call.has("toolName")
}

fn search(json: &str, depth: usize) -> Option<String> {
    let objects = items(json).or_else(|| Some(vec![Fields::of(json)?]))?;
    // A shell that the provider hosts has its output in the same turn.
    let has_hosted_shell = objects.iter().any(|item| item.is("type", "shell_call_output"));
    objects.iter().filter(|item| !(has_hosted_shell && item.is("type", "shell_call"))).find_map(|object| {
        let mut inside = CONTAINERS.iter().filter(|_| depth < MAX_DEPTH).filter_map(|key| object.get(key));
        shape_of(object).or_else(|| inside.find_map(|json| search(json, depth + 1)))
    })
}

fn shape_of(object: &Fields<'_>) -> Option<String> {
    let kind = object.text("type").unwrap_or_default();
    let is_call = names_calls(&kind)
        || (kind == "function" && (object.has("function") || object.has("name")))
        // A part of an AI SDK UI message, whose type ends with the tool's name.
        || (kind.starts_with("tool-") && object.has("toolCallId") && object.has("input"));
    if is_call {
        return Some(format!("a call of type {:?}", clip(&kind, 64)));
    }
    // Gemini reports the tools that it runs itself under `toolCall`, with a `toolType`.
    let is_hosted = |value| Fields::of(value).is_some_and(|call| call.has("toolType"));
    let is_filled = |value| !matches!(value, "[]" | "{}" | "\"\"" | "false") && !is_hosted(value);
    let key = object.keys().filter(|key| names_calls(key) && object.get(key).is_some_and(is_filled)).min()?;
    let is_flat = object.get(key).and_then(items).is_some_and(|calls| calls.iter().any(is_flat_call));
    let detail = if key == "tool_calls" && is_flat { " with no \"function\"" } else { "" };
    Some(format!("calls under {:?}{detail}", clip(key, 64)))
}

fn names_calls(word: &str) -> bool {
    let letters: String = word.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    CALLS.contains(&letters.trim_end_matches('s'))
}
