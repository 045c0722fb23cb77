//! `\b` and `\B` as JavaScript reads them. The validator's engine takes any letter for a word character, and has no flag
//! for ASCII, so it is given lookarounds.

use serde_json::Value;

use super::subschemas::{Holds, holds};

const BOUNDARY: &str = r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))";
const NO_BOUNDARY: &str = r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))";
/// The engine's usual million, times what the lookarounds add at each place in a text.
pub(super) const BACKTRACK_LIMIT: usize = 4_000_000;

/// The document with them spelled out, if it has any.
pub(super) fn spell_out(document: &Value) -> Option<Value> {
    let mut copy = may_have_any(document).then(|| document.clone())?;
    rewrite_schema(&mut copy);
    Some(copy)
}

fn may_have_any(value: &Value) -> bool {
    let has_any = |text: &str| text.contains(r"\b") || text.contains(r"\B");
    match value {
        Value::String(text) => has_any(text),
        Value::Array(items) => items.iter().any(may_have_any),
        Value::Object(members) => members.iter().any(|(key, value)| has_any(key) || may_have_any(value)),
        _ => false,
    }
}

/// It goes into unknown keywords too, since a `$ref` may lead there.
fn rewrite_schema(schema: &mut Value) {
    schema.as_array_mut().into_iter().flatten().for_each(rewrite_schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("const" | "enum", _) => {}
            ("pattern", Value::String(source)) => *source = rewrite(source),
            (keyword, Value::Object(named)) if holds(keyword) == Some(Holds::Named) => {
                named.values_mut().for_each(rewrite_schema);
                if keyword == "patternProperties" {
                    *named = std::mem::take(named).into_iter().map(|(source, rule)| (rewrite(&source), rule)).collect();
                }
            }
            (_, value) => rewrite_schema(value),
        }
    }
}

fn rewrite(source: &str) -> String {
    let (mut pattern, mut characters, mut is_in_class) = (String::new(), source.chars(), false);
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        match escaped.filter(|_| !is_in_class) {
            Some('b') => pattern += BOUNDARY,
            Some('B') => pattern += NO_BOUNDARY,
            _ => pattern.extend([character].into_iter().chain(escaped)),
        }
        is_in_class = character == '[' || (is_in_class && character != ']');
    }
    pattern
}
