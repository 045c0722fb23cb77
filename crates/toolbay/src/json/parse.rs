//! Builds a tree from JSON text. Its errors tell truncated text from malformed text.

use std::borrow::Cow;

use super::{Node, Scanner, Slips};

/// Trees are built, walked and dropped recursively, so no caller may allow more than this.
const MAX_DEPTH: usize = 1000;

/// Why text is not JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// More text could have made it whole.
    #[error("the text ends before the value does")]
    Truncated,
    #[error("the nesting is too deep")]
    TooDeep,
    #[error("a string has a lone surrogate")]
    LoneSurrogate,
    #[error("a string has a control character that is not escaped")]
    Control,
    #[error("a string has a backslash that starts no escape")]
    Escape,
    #[error("more text follows the value")]
    Trailing,
    #[error("expected {0}")]
    Expected(&'static str),
}

/// What is wrong with JSON text, and where.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at byte {offset}")]
pub struct SyntaxError {
    pub fault: Fault,
    /// Always on a character's boundary.
    pub offset: usize,
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

/// Reads exactly one JSON value, with arrays and objects nested at most `max_depth` deep, and never over 1,000.
pub fn parse(text: &str, max_depth: usize) -> Result<Node<'_>, SyntaxError> {
    let mut scanner = Scanner::new(text);
    let node = scanner.parse_value(max_depth)?;
    if scanner.rest().is_empty() { Ok(node) } else { scanner.fail(Fault::Trailing) }
}

/// Whether the text is one JSON value. Unlike [`parse`], it allows any depth, and lone surrogates.
pub(crate) fn is_valid(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

impl<'a> Scanner<'a> {
    /// Reads a value and the white space around it, with the depth limit of [`parse`].
    pub fn parse_value(&mut self, max_depth: usize) -> Result<Node<'a>, SyntaxError> {
        let node = self.value(max_depth.min(MAX_DEPTH))?;
        self.skip_space();
        Ok(node)
    }

    /// At the end of the text, every fault is [`Fault::Truncated`].
    #[cold]
    pub(super) fn fail<T>(&self, fault: Fault) -> Parsed<T> {
        Err(SyntaxError { fault: if self.peek().is_some() { fault } else { Fault::Truncated }, offset: self.at })
    }

    pub(super) fn value(&mut self, depth: usize) -> Parsed<Node<'a>> {
        match self.peek_token() {
            Some(b'"') => self.string().map(Node::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b'{' | b'[') if depth == 0 => self.fail(Fault::TooDeep),
            Some(b'{') => self.object(depth - 1, 0),
            Some(b'[') => self.array(depth - 1),
            Some(b't') => self.word("true", Node::Bool(true)),
            Some(b'f') => self.word("false", Node::Bool(false)),
            Some(b'n') => self.word("null", Node::Null),
            _ => self.python_value(depth),
        }
    }

    pub(super) fn word(&mut self, word: &str, node: Node<'a>) -> Parsed<Node<'a>> {
        if self.rest_bytes().starts_with(word.as_bytes()) {
            self.at += word.len();
            return Ok(node);
        }
        if word.starts_with(self.rest()) {
            self.at = self.text.len();
        }
        self.fail(Fault::Expected("a value"))
    }

    fn array(&mut self, depth: usize) -> Parsed<Node<'a>> {
        self.at += 1;
        self.skip_space();
        let mut items = Vec::new();
        if self.eat(b']') {
            return Ok(Node::Array(items));
        }
        loop {
            // Rows mostly have the same keys, and room to spare in each would double the tree.
            let item = match items.last() {
                Some(Node::Object(row)) if self.peek_token() == Some(b'{') => self.object(depth - 1, row.len())?,
                _ => self.value(depth)?,
            };
            items.push(item);
            self.skip_space();
            if self.eat(b']') {
                return Ok(Node::Array(items));
            }
            if !self.eat(b',') {
                return self.fail(Fault::Expected("',' or ']'"));
            }
            if self.closes_after_comma(b']') {
                return Ok(Node::Array(items));
            }
        }
    }

    fn object(&mut self, depth: usize, capacity: usize) -> Parsed<Node<'a>> {
        self.at += 1;
        self.skip_space();
        let mut members = Vec::with_capacity(capacity);
        if self.eat(b'}') {
            return Ok(Node::Object(members));
        }
        loop {
            let key = if self.peek() == Some(b'"') { self.string()? } else { self.loose_key()? };
            self.skip_space();
            if !self.eat(b':') {
                return self.fail(Fault::Expected("':'"));
            }
            members.push((key, self.value(depth)?));
            self.skip_space();
            if self.eat(b'}') {
                return Ok(Node::Object(members));
            }
            if !self.eat(b',') {
                return self.fail(Fault::Expected("',' or '}'"));
            }
            if self.closes_after_comma(b'}') {
                return Ok(Node::Object(members));
            }
        }
    }

    fn number(&mut self) -> Parsed<Node<'a>> {
        let start = self.at;
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            self.at += usize::from(matches!(self.peek(), Some(b'+' | b'-')));
            self.digits()?;
        }
        Ok(Node::Number(Cow::Borrowed(self.since(start))))
    }

    fn digits(&mut self) -> Parsed<()> {
        let count = self.rest_bytes().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count > 0 { Ok(()) } else { self.fail(Fault::Expected("a digit")) }
    }

    fn plain_run(&mut self) -> &'a str {
        let start = self.at;
        self.at += plain_length(self.rest_bytes());
        self.since(start)
    }

    #[inline]
    fn string(&mut self) -> Parsed<Cow<'a, str>> {
        self.at += 1;
        let run = self.plain_run();
        if self.eat(b'"') { Ok(Cow::Borrowed(run)) } else { self.escaped_string(run).map(Cow::Owned) }
    }

    fn escaped_string(&mut self, start: &str) -> Parsed<String> {
        let mut text = String::with_capacity(start.len() + 32);
        text.push_str(start);
        while !self.eat(b'"') {
            match self.peek() {
                Some(b'\\') => text.push(self.escape()?),
                Some(control) if self.tolerates(Slips::CONTROL) => {
                    self.at += 1;
                    text.push(control.into());
                }
                _ => return self.fail(Fault::Control),
            }
            text.push_str(self.plain_run());
        }
        Ok(text)
    }

    #[inline]
    pub(super) fn escape(&mut self) -> Parsed<char> {
        self.at += 1;
        let character = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'u') => return self.code_point(),
            _ => return self.python_escape(),
        };
        self.at += 1;
        Ok(character)
    }

    fn code_point(&mut self) -> Parsed<char> {
        let lone = SyntaxError { fault: Fault::LoneSurrogate, offset: self.at - 1 };
        self.at += 1;
        let first = self.hex(4)?;
        if !(0xD800..0xDC00).contains(&first) {
            return char::from_u32(first).ok_or(lone);
        }
        if !(self.eat(b'\\') && self.eat(b'u')) {
            return if self.peek().is_some() { Err(lone) } else { self.fail(Fault::Truncated) };
        }
        let second = self.hex(4)?;
        if !(0xDC00..0xE000).contains(&second) {
            return Err(lone);
        }
        char::from_u32(0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00)).ok_or(lone)
    }

    pub(super) fn hex(&mut self, digits: usize) -> Parsed<u32> {
        let mut unit = 0;
        for _ in 0..digits {
            let Some(digit) = self.peek().and_then(|byte| char::from(byte).to_digit(16)) else {
                return self.fail(Fault::Escape);
            };
            unit = unit * 16 + digit;
            self.at += 1;
        }
        Ok(unit)
    }
}

/// How many bytes come before the first quote, backslash or control character. Tests eight at a time.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of each byte under `limit`. A borrow can set others, but only after the first.
    let under = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = under(word, 0x20) | under(word ^ (ONES * 0x22), 1) | under(word ^ (ONES * 0x5C), 1);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, 0..0x20 | b'"' | b'\\')).count()
}
