//! The part of JSON Schema that each provider takes.

use serde_json::Value;

use crate::providers::{Provider, names::NameRule};

/// The formats that both strict modes know.
const FORMATS: [&str; 9] = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// The largest `{n,m}` that is trusted to compile into a grammar.
const MAX_REPEAT: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grammar {
    Openai,
    OpenaiStrict,
    Anthropic,
    AnthropicStrict,
    Gemini,
    Mcp,
}

impl Grammar {
    pub fn plain(provider: Provider) -> Self {
        match provider {
            Provider::OpenaiChat | Provider::OpenaiResponses => Self::Openai,
            Provider::Anthropic => Self::Anthropic,
            Provider::Gemini => Self::Gemini,
            Provider::Mcp => Self::Mcp,
        }
    }

    pub fn strict(provider: Provider) -> Option<Self> {
        match provider {
            Provider::OpenaiChat | Provider::OpenaiResponses => Some(Self::OpenaiStrict),
            Provider::Anthropic => Some(Self::AnthropicStrict),
            Provider::Gemini | Provider::Mcp => None,
        }
    }

    /// Whether every value needs a type, and every object a fixed list of keys.
    pub(super) fn is_strict(self) -> bool {
        matches!(self, Self::OpenaiStrict | Self::AnthropicStrict)
    }

    /// Whether it knows only some keywords.
    pub(super) fn is_subset(self) -> bool {
        self.is_strict() || self == Self::Gemini
    }

    /// Whether `$ref` must have no keyword beside it.
    pub(super) fn needs_bare_refs(self) -> bool {
        matches!(self, Self::OpenaiStrict | Self::Gemini)
    }

    pub(super) fn property_names(self) -> Option<NameRule> {
        let rule = NameRule { length: 64, marks: "_.-", letter_first: false };
        matches!(self, Self::Anthropic | Self::AnthropicStrict).then_some(rule)
    }

    /// Whether a keyword can be sent as it is. Those that give a value its structure are not checked here.
    pub(super) fn supports(self, keyword: &str, value: &Value) -> bool {
        let text = value.as_str().unwrap_or_default();
        let all = |test: fn(&Value) -> bool| value.as_array().is_some_and(|values| values.iter().all(test));
        match (self, keyword) {
            (_, "type" | "title" | "description") => true,
            (Self::Openai, "pattern") => !looks_around(text),
            (Self::Openai, _) => keyword != "propertyNames",
            (Self::Mcp, _) => true,
            (Self::Anthropic, _) => keyword != "dependentRequired",

            (Self::OpenaiStrict, "enum") => all(|choice| choice.as_str().is_none_or(is_plain_literal)),
            (Self::OpenaiStrict, "const") => is_plain_literal(text),
            (Self::AnthropicStrict, "enum" | "const") => true,
            (Self::OpenaiStrict, "format") => FORMATS.contains(&text),
            (Self::OpenaiStrict | Self::Gemini, "pattern") => Pattern::of(text) != Pattern::Irregular,
            (Self::OpenaiStrict, "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf") => true,
            (Self::OpenaiStrict | Self::Gemini, "minimum" | "maximum" | "minItems" | "maxItems") => true,

            (Self::AnthropicStrict, "format") => FORMATS.contains(&text) || text == "uri",
            (Self::AnthropicStrict, "pattern") => Pattern::of(text) == Pattern::Simple,
            (Self::AnthropicStrict, "minItems") => value == 0 || value == 1,
            (Self::AnthropicStrict | Self::Gemini, "default") => true,

            (Self::Gemini, "enum") => all(|choice| choice.is_string() || choice.is_number()),
            (Self::Gemini, "minLength" | "maxLength" | "minProperties" | "maxProperties") => true,
            (Self::Gemini, "format" | "propertyOrdering") => true,
            _ => false,
        }
    }
}

/// OpenAI's strict mode refuses a schema that fixes a string with a quote or a line break in it.
fn is_plain_literal(text: &str) -> bool {
    !text.contains(|c: char| c == '"' || c.is_ascii_control())
}

fn looks_around(pattern: &str) -> bool {
    ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opening| pattern.contains(opening))
}

/// How much a regular expression asks of an engine.
#[derive(PartialEq, Eq)]
enum Pattern {
    Simple,
    /// It has a word boundary or a large counted repeat.
    Costly,
    /// It has lookaround, a backreference, or syntax that engines disagree on.
    Irregular,
}

impl Pattern {
    fn of(pattern: &str) -> Self {
        let (mut kind, mut in_class) = (Self::Simple, false);
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            let rest = chars.as_str();
            match c {
                '\\' => match chars.next() {
                    Some('1'..='9' | 'k' | 'p' | 'P') => return Self::Irregular,
                    Some('b' | 'B') if !in_class => kind = Self::Costly,
                    _ => {}
                },
                '[' => in_class = true,
                ']' => in_class = false,
                '(' if !in_class && rest.starts_with('?') && !rest.starts_with("?:") => return Self::Irregular,
                '{' if !in_class => {
                    let counts = rest.split(|c: char| !c.is_ascii_digit() && c != ',').next().unwrap_or_default();
                    if counts.split(',').any(|count| count.parse().is_ok_and(|count: u64| count > MAX_REPEAT)) {
                        kind = Self::Costly;
                    }
                }
                _ => {}
            }
        }
        kind
    }
}
