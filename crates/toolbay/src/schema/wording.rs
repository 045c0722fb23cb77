//! The phrases of an error: what was expected, and what was found. Each is short, whatever the schema or the value.

use std::{borrow::Cow, collections::HashSet};

use serde_json::Value;

use super::{
    revive::Kind,
    shape::{Applicator, Bound, Contains, Measure, ObjectShape, ShapeId, Shapes, Tag, Union},
    types::Types,
};
use crate::json::{self, Node};

/// How many characters of the model's own text are quoted back.
const QUOTED: usize = 24;
/// How many characters a list of options or keys may take.
const LISTED: usize = 160;
/// How many characters of one name or value from the schema are shown.
const NAMED: usize = 60;

/// At most `max` characters of a text, and an ellipsis if there were more.
pub(crate) fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…").into(),
        None => text.into(),
    }
}

/// A text in quotes, escaped so that it stays on its line, and cut to about `max` characters as shown.
pub(crate) fn quote(text: &str, max: usize) -> String {
    let mut out = String::from('"');
    let mut shown = 0;
    for character in text.chars() {
        let mut piece = String::new();
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' => {
                piece = format!("\"\\u{:04x}\"", u32::from(character));
            }
            _ => json::write_string(character.encode_utf8(&mut [0; 4]), &mut piece),
        }
        let piece = piece.get(1..piece.len() - 1).unwrap_or_default();
        shown += piece.encode_utf16().count();
        if shown > max {
            out.push('…');
            break;
        }
        out.push_str(piece);
    }
    out + "\""
}

/// The value that was found, as in `got "many"`.
pub(crate) fn show(node: &Node<'_>) -> String {
    match node {
        Node::Null | Node::Bool(_) => node.to_json(),
        Node::Number(digits) => clip(digits, QUOTED).into_owned(),
        Node::String(text) => quote(text, QUOTED),
        Node::Array(_) => "an array".to_owned(),
        Node::Object(_) => "an object".to_owned(),
    }
}

fn show_option(value: &Value) -> String {
    value.as_str().map_or_else(|| clip(&value.to_string(), NAMED).into_owned(), |text| quote(text, NAMED))
}

/// `a, b or c`, or `a, b or 40 more`.
fn list(items: impl ExactSizeIterator<Item = String>, last_word: &str) -> String {
    let total = items.len();
    let mut length = 0;
    let mut shown = Vec::new();
    for item in items {
        length += item.len() + 2;
        if length > LISTED && !shown.is_empty() {
            break;
        }
        shown.push(item);
    }
    if shown.len() < total {
        shown.push(format!("{} more", total - shown.len()));
    }
    match shown.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {last_word} {last}", others.join(", ")),
        _ => shown.concat(),
    }
}

/// `1 key`, `2 keys`.
pub(crate) fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// One thing that a shape would accept.
#[derive(PartialEq)]
enum Choice<'s> {
    Kind(&'static str),
    Value(&'s Value),
}

impl Shapes {
    /// What a shape accepts, as in `an integer or null`.
    pub fn expected(&self, id: ShapeId) -> String {
        let mut choices = Vec::new();
        self.gather_choices(id, Types::ALL, &mut choices);
        list_choices(&choices)
    }

    fn gather_choices<'s>(&'s self, id: ShapeId, within: Types, choices: &mut Vec<Choice<'s>>) {
        let takes = self[id].takes & within;
        if let Some(values) = self.find(id, &|_, shape| shape.values.as_ref()) {
            let allowed = values.list.iter().filter(|value| takes.intersects(Types::of(&Node::from(*value))));
            return choices.extend(allowed.map(Choice::Value));
        }
        if let Some(union) = self.find(id, &|_, shape| shape.applicators.iter().find_map(Applicator::as_union)) {
            return union.branches.iter().for_each(|branch| self.gather_choices(*branch, takes, choices));
        }
        let string = match self.find(id, &|_, shape| shape.revive) {
            Some(Kind::Date) => "an ISO 8601 date such as \"2030-01-31T09:00:00Z\"",
            Some(Kind::BigInt) => "an integer's digits in a string",
            None => "a string",
        };
        let number = if takes.intersects(Types::FRACTION) { "a number" } else { "an integer" };
        let kinds = [
            (Types::OBJECT, "an object"),
            (Types::ARRAY, "an array"),
            (Types::STRING, string),
            (Types::NUMBER, number),
            (Types::BOOLEAN, "a boolean"),
            (Types::NULL, "null"),
        ];
        for (_, kind) in kinds.into_iter().filter(|(types, _)| takes.intersects(*types)) {
            if !choices.contains(&Choice::Kind(kind)) {
                choices.push(Choice::Kind(kind));
            }
        }
    }

    /// The values that a union's tag may have.
    pub fn expected_tag(&self, tag: &Tag) -> String {
        let mut choices = Vec::new();
        tag.shapes.iter().flatten().for_each(|id| self.gather_choices(*id, Types::ALL, &mut choices));
        choices.dedup();
        list_choices(&choices)
    }

    /// What to call a branch: by its tag, its name or its keys. A scalar's own error says enough.
    pub fn branch_name(&self, union: &Union, branch: usize) -> Option<String> {
        let id = *union.branches.get(branch)?;
        let by_tag = || {
            let tag = union.tag.as_ref()?;
            Some(format!("{} {}", clip(&tag.key, NAMED), self.expected((*tag.shapes.get(branch)?)?)))
        };
        let by_name = || self.find(id, &|_, shape| Some(clip(shape.name.as_ref()?, NAMED).into_owned()));
        let by_keys = || {
            let object =
                self.find(id, &|_, shape| shape.object.as_ref().filter(|object| !object.properties.is_empty()))?;
            let keys: Vec<&str> = object.properties.iter().take(NAMED).map(|property| &*property.key).collect();
            Some(format!("{{{}}}", clip(&keys.join(", "), NAMED)))
        };
        let by_number = || self[id].takes.intersects(Types::ARRAY).then(|| format!("number {}", branch + 1));
        by_tag().or_else(by_name).or_else(by_keys).or_else(by_number)
    }

    /// Why a value doesn't fit a shape: the first bound that it breaks, or else what was expected.
    pub fn explain_mismatch(&self, id: ShapeId, node: &Node<'_>) -> String {
        let broken = self.find(id, &|_, shape| shape.bounds.iter().find(|bound| !bound.allows(node)));
        broken
            .map_or_else(|| format!("expected {}, got {}", self.expected(id), show(node)), |bound| bound.explain(node))
    }

    /// Why a value that fits `not` is refused.
    pub fn exclusion(&self, id: ShapeId, node: &Node<'_>) -> String {
        let properties = self[id].object.iter().flat_map(|object| &object.properties);
        let keys: Vec<String> =
            properties.filter(|p| p.is_required && p.shape.is_none()).map(|p| quote(&p.key, NAMED)).collect();
        match keys.len() {
            0 => format!("got {}, which the schema's \"not\" rules out", show(node)),
            1 => format!("must not have {}", keys.concat()),
            _ => format!("must not have {} together", list(keys.into_iter(), "and")),
        }
    }
}

fn list_choices(choices: &[Choice<'_>]) -> String {
    let show = |choice: &Choice<'_>| match choice {
        Choice::Kind(kind) => (*kind).to_owned(),
        Choice::Value(value) => show_option(value),
    };
    if choices.is_empty() { "no value".to_owned() } else { list(choices.iter().map(show), "or") }
}

/// Why a key is refused, and which would be taken.
pub(super) fn explain_unknown(objects: &[&ObjectShape]) -> String {
    let mut seen = HashSet::new();
    let properties = objects.iter().flat_map(|object| &object.properties);
    let keys = properties.filter(|property| seen.insert(&property.key)).map(|property| quote(&property.key, NAMED));
    let rules = objects.iter().flat_map(|object| &object.patterns);
    let patterns = rules.map(|(pattern, _)| format!("a match of /{}/", clip(&pattern.source, NAMED)));
    let allowed: Vec<String> = keys.chain(patterns).collect();
    if allowed.is_empty() {
        return "unknown key; no keys are allowed here".to_owned();
    }
    format!("unknown key; expected {}", list(allowed.into_iter(), "or"))
}

impl Contains {
    pub(super) fn explain(&self, found: usize) -> String {
        let (side, limit) = if found < self.min { ("least", self.min) } else { ("most", self.max) };
        format!("expected at {side} {} fitting the schema's \"contains\", got {found}", count(limit, "item"))
    }
}

impl Bound {
    pub(super) fn explain(&self, node: &Node<'_>) -> String {
        let sized = |side: &str, measure: Measure, limit: f64| {
            let noun = match measure {
                Measure::Value => return format!("expected at {side} {}, got {}", figure(limit), show(node)),
                Measure::Characters => "character",
                Measure::Items => "item",
                Measure::Keys => "key",
            };
            format!("expected at {side} {}, got {}", count(limit, noun), measure.of(node).unwrap_or_default())
        };
        let wanted = match self {
            Self::AtLeast(measure, limit) => return sized("least", *measure, *limit),
            Self::AtMost(measure, limit) => return sized("most", *measure, *limit),
            Self::Above(limit) => format!("more than {}", figure(*limit)),
            Self::Below(limit) => format!("less than {}", figure(*limit)),
            Self::MultipleOf(step, _) => format!("a multiple of {}", figure(*step)),
            Self::Pattern(pattern) => format!("a match of /{}/", clip(&pattern.source, LISTED)),
            Self::Format(format) => format!("the format {}{}", format.source, example(&format.source)),
            Self::Unique => {
                let repeat = node.as_array().and_then(Node::first_repeat).unwrap_or_default();
                return format!("expected unique items, got a repeat at index {repeat}");
            }
        };
        format!("expected {wanted}, got {}", show(node))
    }
}

fn figure(number: f64) -> String {
    let plain = number.to_string();
    if plain.len() > QUOTED { format!("{number:e}") } else { plain }
}

/// For the formats whose name doesn't say enough: a time without its offset is the commonest mistake.
fn example(format: &str) -> &'static str {
    match format {
        "date-time" => " (2030-01-31T09:00:00Z)",
        "date" => " (2030-01-31)",
        "time" => " (09:00:00Z)",
        "duration" => " (P1DT2H)",
        _ => "",
    }
}
