//! The cursor over JSON text.
//!
//! The methods here step over values. They build nothing and don't recurse, so any size or depth is safe. They don't
//! validate either: on text that isn't JSON they still end, and never panic. `parse.rs` adds the methods that do.

use super::{Slips, escaped};

/// What a value is, as its first character tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Array,
    Object,
    String,
    /// A number, a boolean or `null`.
    Scalar,
}

/// A position in JSON text.
#[derive(Debug)]
pub struct Scanner<'a> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    pub(super) allowed: Slips,
    pub(super) slips: Slips,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, allowed: Slips::empty(), slips: Slips::empty() }
    }

    /// The text not yet read.
    pub fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// The offset of the first byte that hasn't been read.
    pub fn position(&self) -> usize {
        self.at
    }

    /// Skips white space, and gives the first byte of the next token.
    #[inline]
    pub fn peek_token(&mut self) -> Option<u8> {
        self.skip_space();
        self.peek()
    }

    pub fn kind(&mut self) -> Kind {
        match self.peek_token() {
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            Some(b'"') => Kind::String,
            _ => Kind::Scalar,
        }
    }

    /// Skips one byte, such as the bracket that opens an array or object.
    pub fn advance(&mut self) {
        self.at += 1;
    }

    /// Moves to the next item or member, or else out of the array or object.
    pub fn has_next(&mut self) -> bool {
        let next = self.peek_token();
        if matches!(next, Some(b',' | b']' | b'}')) {
            self.at += 1;
        }
        !matches!(next, None | Some(b']' | b'}'))
    }

    /// Skips a member's key, and gives it without its quotes, still escaped.
    pub fn raw_key(&mut self) -> &'a str {
        let key = self.raw_value();
        self.skip_space();
        self.eat(b':');
        escaped::inside(key).unwrap_or(key)
    }

    /// Skips the next value, and gives its text.
    pub fn raw_value(&mut self) -> &'a str {
        let kind = self.kind();
        let start = self.at;
        match kind {
            Kind::String => self.skip_string(),
            Kind::Array | Kind::Object => self.skip_container(),
            Kind::Scalar => {
                let ends = |byte: &u8| matches!(byte, b',' | b']' | b'}' | b' ' | b'\n' | b'\r' | b'\t');
                self.at += self.rest_bytes().iter().position(ends).unwrap_or(self.rest_bytes().len());
            }
        }
        self.since(start)
    }

    #[inline]
    pub(super) fn rest_bytes(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline]
    pub(super) fn since(&self, start: usize) -> &'a str {
        self.text.get(start..self.at).unwrap_or_default()
    }

    #[inline]
    pub(super) fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    pub(super) fn skip_space(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\n' | b'\r' | b'\t')) {
            self.at += 1;
        }
    }

    fn skip_string(&mut self) {
        self.at += 1;
        while let Some(length) = find(b'"', self.rest_bytes()) {
            let backslashes = self.rest_bytes()[..length].iter().rev().take_while(|&&byte| byte == b'\\').count();
            self.at += length + 1;
            if backslashes % 2 == 0 {
                return;
            }
        }
        self.at = self.text.len();
    }

    fn skip_container(&mut self) {
        let mut depth = 0_usize;
        while let Some(byte) = self.peek() {
            match byte {
                b'"' => {
                    self.skip_string();
                    continue;
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return;
            }
        }
    }
}

/// A member of a well-formed object, exactly as it was written. Of repeated keys the last counts, as in `JSON.parse`.
pub fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    let (mut scanner, mut found) = (Scanner::new(object.trim_ascii_start().strip_prefix('{')?), None);
    while scanner.has_next() {
        let (name, value) = (scanner.raw_key(), scanner.raw_value());
        if escaped::decode(name) == key {
            found = Some(value);
        }
    }
    found
}

/// `memchr`, which is slow to start, for a byte that is mostly near.
#[inline]
pub(super) fn find(wanted: u8, bytes: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 255;
    let Some(near) = bytes.first_chunk() else { return bytes.iter().position(|&byte| byte == wanted) };
    let zeros_where_found = u128::from_le_bytes(*near) ^ (ONES * u128::from(wanted));
    match zeros_where_found.wrapping_sub(ONES) & !zeros_where_found & (ONES << 7) {
        0 => memchr::memchr(wanted, bytes),
        found => Some(found.trailing_zeros() as usize / 8),
    }
}
