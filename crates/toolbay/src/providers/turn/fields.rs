//! Reads a turn's objects one level at a time. Values stay raw text, so that nothing in one call can spoil another.

use std::borrow::Cow;

use crate::json::{Kind, Scanner, escaped};

/// What the APIs, and the servers that imitate them, call a call's arguments.
const ARGUMENT_KEYS: [&str; 5] = ["arguments", "input", "args", "parameters", "params"];

/// The items of an array, each read as an object. Any other item has no fields.
pub(super) fn items(array: &str) -> Option<Vec<Fields<'_>>> {
    let (mut scanner, mut items) = (Scanner::new(array), Vec::new());
    enter(&mut scanner, Kind::Array)?;
    while scanner.has_next() {
        items.push(Fields::read(&mut scanner).unwrap_or_else(|| {
            scanner.raw_value();
            Fields::default()
        }));
    }
    Some(items)
}

/// Moves just inside the next value, if it is of this kind.
fn enter(scanner: &mut Scanner<'_>, kind: Kind) -> Option<()> {
    (scanner.kind() == kind).then(|| scanner.advance())
}

/// The members of an object. A null member counts as absent, and the last of a repeated key stands.
#[derive(Default)]
pub(super) struct Fields<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Fields<'a> {
    pub fn of(object: &'a str) -> Option<Self> {
        Self::read(&mut Scanner::new(object))
    }

    /// Leaves any other value unread.
    fn read(scanner: &mut Scanner<'a>) -> Option<Self> {
        enter(scanner, Kind::Object)?;
        let mut fields = Vec::with_capacity(6);
        while scanner.has_next() {
            fields.push((escaped::decode(scanner.raw_key()), scanner.raw_value()));
        }
        Some(Self(fields))
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().rev().find(|(name, _)| name == key).map(|(_, value)| *value).filter(|value| *value != "null")
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }

    pub fn is(&self, key: &str, word: &str) -> bool {
        self.text(key).is_some_and(|text| text == word)
    }

    /// A string's text, or a number's digits.
    pub fn text(&self, key: &str) -> Option<String> {
        let value = self.get(key)?;
        match escaped::inside(value) {
            Some(text) => Some(escaped::decode(text).into_owned()),
            None => value.starts_with(|c: char| c.is_ascii_digit()).then(|| value.to_owned()),
        }
    }

    /// A call's arguments. Were those under another API's key passed over, the tool would run with nothing set.
    fn arguments(&self, key: &str) -> Option<&'a str> {
        self.get(key).or_else(|| ARGUMENT_KEYS.iter().find_map(|key| self.get(key)))
    }

    pub fn raw_arguments(&self, key: &str) -> String {
        self.arguments(key).unwrap_or("{}").to_owned()
    }

    /// OpenAI sends JSON text inside a string. Some servers that imitate it send the object itself.
    pub fn written_arguments(&self) -> String {
        let text = self.arguments("arguments").and_then(escaped::inside);
        text.map_or_else(|| self.raw_arguments("arguments"), decode_arguments)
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
