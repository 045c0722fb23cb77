//! Finds the calls in an assistant's turn. Values stay raw text, so that nothing in one call can spoil another.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;

use super::Provider;
use crate::{
    Code, Error, Result,
    json::{Kind, Scanner, escaped},
};

/// A call as the model made it.
pub(super) struct SentCall {
    /// Empty if the call named no tool.
    pub name: String,
    pub id: Option<String>,
    pub arguments: String,
    /// The provider says that the model was still writing it.
    pub cut_off: bool,
}

pub(super) fn read(provider: Provider, json: &str) -> Result<Vec<SentCall>> {
    let turn = serde_json::from_str(json).ok().map(RawValue::get);
    let (calls, expected) = match provider {
        Provider::OpenaiChat => (turn.and_then(chat), "the assistant's message: pass completion.choices[0].message"),
        Provider::OpenaiResponses => (turn.and_then(responses), "the list of output items: pass response.output"),
        Provider::Anthropic => (turn.and_then(anthropic), "the assistant's message: pass what messages.create() gave"),
        Provider::Gemini => (turn.and_then(gemini), "the model's content: pass response.candidates[0].content"),
        Provider::Mcp => (turn.and_then(mcp), "the params of a tools/call request: pass { name, arguments }"),
    };
    calls.ok_or_else(|| Error::new(Code::InvalidArgument, format!("A turn for {provider} is {expected}.")))
}

fn chat(turn: &str) -> Option<Vec<SentCall>> {
    let message = Fields::of(turn)?;
    let Some(calls) = message.get("tool_calls") else {
        let blocks = message.get("content").and_then(items).unwrap_or_default();
        let is_message = (message.has("role") || message.has("content")) && !message.has("parts");
        return (is_message && !blocks.iter().any(|block| block.is("type", "tool_use"))).then(Vec::new);
    };
    let read = |call: Fields<'_>| {
        let function = call.get("function").or(call.get("custom")).and_then(Fields::of).unwrap_or_default();
        function.call(call.text("id"), function.written_arguments())
    };
    Some(items(calls)?.into_iter().map(read).collect())
}

fn responses(turn: &str) -> Option<Vec<SentCall>> {
    let calls = items(turn)?.into_iter().filter(|item| item.is("type", "function_call"));
    let read = |item: Fields<'_>| SentCall {
        cut_off: item.is("status", "incomplete"),
        ..item.call(item.text("call_id"), item.written_arguments())
    };
    Some(calls.map(read).collect())
}

fn anthropic(turn: &str) -> Option<Vec<SentCall>> {
    let message = Fields::of(turn).filter(|message| !message.has("tool_calls"))?;
    let content = message.get("content")?;
    let blocks = if content.starts_with('"') { Vec::new() } else { items(content)? };
    // An interrupted call comes as a well-formed object of whatever had been written.
    let stopped = ["max_tokens", "model_context_window_exceeded", "refusal"];
    let interrupted = stopped.iter().any(|reason| message.is("stop_reason", reason));
    let calls = blocks.iter().enumerate().filter(|(_, block)| block.is("type", "tool_use"));
    let read = |(index, block): (usize, &Fields<'_>)| SentCall {
        cut_off: interrupted && index + 1 == blocks.len(),
        ..block.call(block.text("id"), block.raw_arguments("input"))
    };
    Some(calls.map(read).collect())
}

fn gemini(turn: &str) -> Option<Vec<SentCall>> {
    let content = Fields::of(turn)?;
    let Some(parts) = content.get("parts") else {
        return content.0.keys().all(|key| matches!(&**key, "role" | "parts")).then(Vec::new);
    };
    let read = |part: Fields<'_>| {
        let call = Fields::of(part.get("functionCall").or(part.get("function_call"))?).unwrap_or_default();
        let continues = call.get("willContinue") == Some("true");
        let cut_off = continues || (call.has("partialArgs") && !call.has("args"));
        Some(SentCall { cut_off, ..call.call(call.text("id"), call.raw_arguments("args")) })
    };
    Some(items(parts)?.into_iter().filter_map(read).collect())
}

fn mcp(turn: &str) -> Option<Vec<SentCall>> {
    let params = Fields::of(turn).filter(|params| params.has("name"))?;
    Some(vec![params.call(None, params.raw_arguments("arguments"))])
}

/// The items of an array, each read as an object. Any other item has no fields.
fn items(array: &str) -> Option<Vec<Fields<'_>>> {
    let (mut scanner, mut items) = (enter(array, Kind::Array)?, Vec::new());
    while scanner.has_next() {
        items.push(Fields::of(scanner.raw_value()).unwrap_or_default());
    }
    Some(items)
}

/// A scanner just inside the value, if it is of this kind.
fn enter(json: &str, kind: Kind) -> Option<Scanner<'_>> {
    let mut scanner = Scanner::new(json);
    (scanner.kind() == kind).then(|| scanner.advance())?;
    Some(scanner)
}

/// The members of an object. A null member counts as absent.
#[derive(Default)]
struct Fields<'a>(HashMap<Cow<'a, str>, &'a str>);

impl<'a> Fields<'a> {
    fn of(object: &'a str) -> Option<Self> {
        let (mut scanner, mut fields) = (enter(object, Kind::Object)?, HashMap::new());
        while scanner.has_next() {
            fields.insert(escaped::decode(scanner.raw_key()), scanner.raw_value());
        }
        Some(Self(fields))
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).copied().filter(|value| *value != "null")
    }

    fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    fn is(&self, key: &str, word: &str) -> bool {
        self.text(key).is_some_and(|text| text == word)
    }

    /// A string's text, or a number's digits.
    fn text(&self, key: &str) -> Option<String> {
        let value = self.get(key)?;
        match escaped::inside(value) {
            Some(text) => Some(escaped::decode(text).into_owned()),
            None => value.starts_with(|c: char| c.is_ascii_digit()).then(|| value.to_owned()),
        }
    }

    fn raw_arguments(&self, key: &str) -> String {
        self.get(key).unwrap_or("{}").to_owned()
    }

    /// OpenAI sends JSON text inside a string. Some servers that imitate it send the object itself.
    fn written_arguments(&self) -> String {
        let text = self.get("arguments").or(self.get("input")).and_then(escaped::inside);
        text.map_or_else(|| self.raw_arguments("arguments"), decode_arguments)
    }

    fn call(&self, id: Option<String>, arguments: String) -> SentCall {
        SentCall { name: self.text("name").unwrap_or_default(), id, arguments, cut_off: false }
    }
}

/// Keeps each lone surrogate as an escape, so that the parser of the arguments sees and refuses it.
fn decode_arguments(string: &str) -> String {
    let keep_escape = |text: &mut String, escape: &str| {
        // A backslash just before would turn the escape into plain letters.
        if text.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
            text.push('\\');
        }
        text.push_str(escape);
    };
    escaped::decode_with(string, keep_escape).into_owned()
}
