//! Rewrites a pattern in the strict syntax that JSON Schema asks for, which is JavaScript's with the `u` flag.
//!
//! Without that flag JavaScript forgives much, as most languages do: any punctuation may be escaped, and a brace or a
//! dash that can't be syntax stands for itself.

use serde_json::{Value, json};

use super::{Keywords, keywords::describe};
use crate::schema::validator::is_pattern;

const SYNTAX: &str = r"^$\.*+?()[]{}|/";

/// Rewrites a subschema's patterns, and gives the number that can't be asserted. The model is still told of those.
pub(super) fn read(schema: &mut Keywords) -> usize {
    let usable = |source: &str| rewrite(source).filter(|pattern| is_pattern(pattern));
    let mut notes = Vec::new();
    if let Some(Value::String(source)) = schema.get_mut("pattern") {
        match usable(source) {
            Some(pattern) => *source = pattern,
            None => {
                notes.push(format!("Must match the regular expression {source}."));
                schema.shift_remove("pattern");
            }
        }
    }
    if let Some(Value::Object(rules)) = schema.get_mut("patternProperties") {
        let before = notes.len();
        for (source, rule) in std::mem::take(rules) {
            match usable(&source) {
                Some(pattern) => _ = rules.insert(pattern, rule),
                None => notes.push(format!("It takes keys that match the regular expression {source}.")),
            }
        }
        if notes.len() > before {
            schema.insert("additionalProperties".into(), json!(true));
        }
    }
    if !notes.is_empty() {
        describe(schema, &notes.join(" "));
    }
    notes.len()
}

/// `None` for a pattern that languages read differently.
fn rewrite(source: &str) -> Option<String> {
    // A literal, slashes and all, which as a pattern could match nothing.
    let source = if source.starts_with("/^") { source[1..].strip_suffix('/')? } else { source };
    let (mut reader, mut pattern) = (Reader(source), String::new());
    while let Some(character) = reader.next() {
        match character {
            '\\' if reader.eat("A") => pattern.push('^'),
            '\\' if reader.eat("z") || reader.eat("Z") => pattern.push('$'),
            '\\' => pattern += &reader.escape(false)?,
            '[' => pattern += &reader.class()?,
            '{' => pattern += &reader.brace()?,
            '}' | ']' => pattern.extend(['\\', character]),
            _ => pattern.push(character),
        }
    }
    Some(pattern)
}

/// What is left of a pattern. Each method is called after the character that opens its part.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let character = self.0.chars().next()?;
        self.0 = &self.0[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, most: usize, is_wanted: impl Fn(&u8) -> bool) -> &'a str {
        let (text, rest) = self.0.split_at(self.0.bytes().take(most).take_while(is_wanted).count());
        self.0 = rest;
        text
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let (text, rest) = self.0.split_once(end)?;
        self.0 = rest;
        Some(text)
    }

    fn brace(&mut self) -> Option<String> {
        let counts = self.take_while(usize::MAX, |byte| byte.is_ascii_digit() || *byte == b',');
        if counts.is_empty() || !self.eat("}") {
            return Some(format!(r"\{{{counts}"));
        }
        // `{,5}` is a count in Python, and text in JavaScript.
        (!counts.starts_with(',')).then(|| format!("{{{counts}}}"))
    }

    fn escape(&mut self, is_in_class: bool) -> Option<String> {
        let is_octal = |byte: &u8| (b'0'..=b'7').contains(byte);
        if self.0.bytes().next().is_some_and(|digit| digit == b'0' || (is_in_class && is_octal(&digit))) {
            return Some(format!(r"\x{:02x}", u8::from_str_radix(self.take_while(3, is_octal), 8).ok()?));
        }
        Some(match self.next()? {
            'x' | 'u' if self.eat("{") => format!(r"\u{{{}}}", self.until('}')?),
            'u' => self.code_unit()?,
            letter @ ('p' | 'P') if self.eat("{") => format!(r"\{letter}{{{}}}", self.until('}')?),
            letter @ ('p' | 'P') => format!(r"\{letter}{{{}}}", self.next()?),
            'x' => format!(r"\x{}", self.take_while(2, u8::is_ascii_hexdigit)),
            '-' if is_in_class => r"\-".to_owned(),
            // Other languages give these a meaning.
            letter if "aeghzACEGHKNQRVXZ".contains(letter) => return None,
            known if SYNTAX.contains(known) || "bBcdDfknrsStvwW123456789".contains(known) => format!(r"\{known}"),
            literal => literal.into(),
        })
    }

    /// `\uD83C\uDF31` is one character.
    fn code_unit(&mut self) -> Option<String> {
        let digits = self.take_while(4, u8::is_ascii_hexdigit);
        let first = u16::from_str_radix(digits, 16).ok()?;
        if !(0xd800..0xdc00).contains(&first) || !self.eat(r"\u") {
            return Some(format!(r"\u{digits}"));
        }
        let second = u16::from_str_radix(self.take_while(4, u8::is_ascii_hexdigit), 16).ok()?;
        Some(char::decode_utf16([first, second]).next()?.ok()?.into())
    }

    fn class(&mut self) -> Option<String> {
        let mut class = String::from(if self.eat("^") { "[^" } else { "[" });
        let start = class.len();
        if self.eat("]") {
            // In JavaScript `[^]` is any character. Elsewhere that bracket is the class's first member.
            let closes_later = self.0.chars().find(|character| "[]".contains(*character)) == Some(']');
            return (class == "[^" && !closes_later).then(|| r"[\s\S]".to_owned());
        }
        let is_set =
            |member: &str| member.strip_prefix('\\').is_some_and(|m| m.starts_with(|c| "dDsSwWpP".contains(c)));
        let escaped = |member: String| if member == "-" { r"\-".to_owned() } else { member };
        while !self.eat("]") {
            let from = self.member()?;
            if self.0.starts_with("-]") || !self.eat("-") {
                let is_at_end = class.len() == start || self.0.starts_with(']');
                class += &if is_at_end { from } else { escaped(from) };
                continue;
            }
            let to = self.member()?;
            let dash = if is_set(&from) || is_set(&to) { r"\-" } else { "-" };
            class.extend([&escaped(from), dash, &escaped(to)]);
        }
        Some(class + "]")
    }

    fn member(&mut self) -> Option<String> {
        // POSIX's `[:alpha:]` and Java's `&&[^x]`.
        let name = self.0.strip_prefix("[:").map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_lowercase()));
        if name.is_some_and(|rest| rest.starts_with(":]")) || self.0.starts_with("&&[") {
            return None;
        }
        match self.next()? {
            '\\' => self.escape(true),
            literal => Some(literal.into()),
        }
    }
}
