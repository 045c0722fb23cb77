//! What Python's and JavaScript's literals allow and JSON doesn't. The parser comes here only where it would fail.

use std::borrow::Cow;

use super::{Fault, Node, Scanner, parse::Parsed};

bitflags::bitflags! {
    /// Ways to depart from JSON that leave one reading.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Slips: u8 {
        /// A control character in a string, such as a line break.
        const CONTROL = 1;
        /// Single quotes, a tuple, `True`, `False` or `None`.
        const PYTHON = 2;
        const BARE_KEY = 4;
        const TRAILING_COMMA = 8;
    }
}

/// As [`parse`](super::parse()), with every slip allowed.
pub(crate) fn parse_leniently(text: &str, max_depth: usize) -> Option<Node<'_>> {
    let mut scanner = Scanner::new(text).allowing(Slips::all());
    scanner.parse_value(max_depth).ok().filter(|_| scanner.rest().is_empty())
}

impl<'a> Scanner<'a> {
    #[must_use]
    pub(crate) fn allowing(self, allowed: Slips) -> Self {
        Self { allowed, ..self }
    }

    /// Those that it has read.
    pub(crate) fn slips(&self) -> Slips {
        self.slips
    }

    /// Whether a slip is allowed. If so, it is noted.
    pub(super) fn tolerates(&mut self, slip: Slips) -> bool {
        self.slips |= slip & self.allowed;
        self.allowed.contains(slip)
    }

    /// Reads the bracket that closes an array or object just after a comma.
    #[inline]
    pub(super) fn closes_after_comma(&mut self, bracket: u8) -> bool {
        self.peek_token() == Some(bracket) && self.tolerates(Slips::TRAILING_COMMA) && self.eat(bracket)
    }

    #[cold]
    pub(super) fn python_value(&mut self, depth: usize) -> Parsed<Node<'a>> {
        match self.peek().filter(|_| self.tolerates(Slips::PYTHON)) {
            Some(b'\'') => self.single_quoted().map(Node::String),
            Some(b'T') => self.word("True", Node::Bool(true)),
            Some(b'F') => self.word("False", Node::Bool(false)),
            Some(b'N') => self.word("None", Node::Null),
            Some(b'(') if depth == 0 => self.fail(Fault::TooDeep),
            Some(b'(') => self.tuple(depth - 1),
            _ => self.fail(Fault::Expected("a value")),
        }
    }

    fn tuple(&mut self, depth: usize) -> Parsed<Node<'a>> {
        self.at += 1;
        let mut items = Vec::new();
        while self.peek_token() != Some(b')') {
            items.push(self.value(depth)?);
            self.skip_space();
            // `(1)` is a number.
            if !self.eat(b',') && (items.len() == 1 || self.peek() != Some(b')')) {
                return self.fail(Fault::Expected("','"));
            }
        }
        self.at += 1;
        Ok(Node::Array(items))
    }

    /// Reads a key in single quotes, or in none.
    #[cold]
    pub(super) fn loose_key(&mut self) -> Parsed<Cow<'a, str>> {
        let rest = self.rest();
        if rest.starts_with('\'') && self.tolerates(Slips::PYTHON) {
            return self.single_quoted();
        }
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '-');
        let key = rest.split(|c| !is_part(c)).next().unwrap_or_default();
        // `0x10` and `010` are numbers, which JavaScript would write in another way.
        let is_name = key.starts_with(|c: char| !c.is_numeric() && c != '-');
        let is_index = key.parse::<u32>().is_ok_and(|index| index.to_string() == key);
        if !((is_name || is_index) && self.tolerates(Slips::BARE_KEY)) {
            return self.fail(Fault::Expected("a key in double quotes"));
        }
        self.at += key.len();
        Ok(key.into())
    }

    fn single_quoted(&mut self) -> Parsed<Cow<'a, str>> {
        self.at += 1;
        let mut text = String::new();
        loop {
            let start = self.at;
            self.at += memchr::memchr2(b'\'', b'\\', self.rest_bytes()).unwrap_or(self.rest_bytes().len());
            text.push_str(self.since(start));
            match self.rest_bytes() {
                [] => return self.fail(Fault::Truncated),
                [b'\'', ..] => break,
                // Python keeps this backslash, and JavaScript doesn't.
                [_, b'/', ..] => return self.fail(Fault::Escape),
                _ => text.push(self.escape()?),
            }
        }
        self.at += 1;
        Ok(text.into())
    }

    /// Reads what follows a backslash, in text that has shown itself to be Python. In JSON, `"C:\x64"` is a path.
    #[cold]
    pub(super) fn python_escape(&mut self) -> Parsed<char> {
        let digits = match self.peek().filter(|_| self.slips.contains(Slips::PYTHON)) {
            Some(b'\'') => 0,
            Some(b'x') => 2,
            Some(b'U') => 8,
            _ => return self.fail(Fault::Escape),
        };
        self.at += 1;
        let character = if digits == 0 { Some('\'') } else { char::from_u32(self.hex(digits)?) };
        character.map_or_else(|| self.fail(Fault::Escape), Ok)
    }
}
