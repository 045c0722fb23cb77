//! A cursor over JSON text that builds nothing and doesn't recurse, so size and depth cost it only time.
//!
//! It doesn't validate. On text that isn't JSON it still ends, and never panics.

/// What a value is, as its first character tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Array,
    Object,
    String,
    /// A number, a boolean or `null`.
    Scalar,
}

pub struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// The offset of the first byte that hasn't been passed.
    pub fn position(&self) -> usize {
        self.at
    }

    /// The kind of the next value.
    pub fn kind(&mut self) -> Kind {
        match self.peek() {
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            Some(b'"') => Kind::String,
            _ => Kind::Scalar,
        }
    }

    /// Steps into the array or object that comes next.
    pub fn enter(&mut self) {
        self.at += 1;
    }

    /// Moves to the next item or member, or else out of the array or object.
    pub fn has_next(&mut self) -> bool {
        let next = self.peek();
        if matches!(next, Some(b',' | b']' | b'}')) {
            self.at += 1;
        }
        !matches!(next, None | Some(b']' | b'}'))
    }

    /// Passes a member's key, and gives it without its quotes, still escaped.
    pub fn key(&mut self) -> &'a str {
        let key = self.value();
        if self.peek() == Some(b':') {
            self.at += 1;
        }
        super::escaped::inside(key).unwrap_or(key)
    }

    /// Passes the next value, and gives its text.
    pub fn value(&mut self) -> &'a str {
        let kind = self.kind();
        let start = self.at;
        match kind {
            Kind::String => self.pass_string(),
            Kind::Array | Kind::Object => self.pass_container(),
            Kind::Scalar => {
                let ends = |byte: &u8| matches!(byte, b',' | b']' | b'}') || byte.is_ascii_whitespace();
                self.at += self.rest().iter().position(ends).unwrap_or(self.rest().len());
            }
        }
        self.json.get(start..self.at).unwrap_or_default()
    }

    fn rest(&self) -> &'a [u8] {
        self.json.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn peek(&mut self) -> Option<u8> {
        let rest = self.rest();
        let trimmed = rest.trim_ascii_start();
        self.at += rest.len() - trimmed.len();
        trimmed.first().copied()
    }

    fn pass_string(&mut self) {
        self.at += 1;
        while let Some(length) = memchr::memchr(b'"', self.rest()) {
            let backslashes = self.rest()[..length].iter().rev().take_while(|&&byte| byte == b'\\').count();
            self.at += length + 1;
            if backslashes % 2 == 0 {
                return;
            }
        }
        self.at = self.json.len();
    }

    fn pass_container(&mut self) {
        let mut depth = 0_usize;
        while let Some(byte) = self.json.as_bytes().get(self.at) {
            match byte {
                b'"' => {
                    self.pass_string();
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
