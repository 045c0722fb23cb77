//! Text in the form in which it is searched. Stores compare its bytes, so no collation or wildcard of theirs has a say.

use unicode_normalization::UnicodeNormalization;

use crate::json::{Kind, Scanner, escaped};

/// No UTF-8 has this byte, so no match spans two values.
const SEPARATOR: u8 = 0xFF;

/// Text without letter case, and with one spelling of each accent. Its bytes are part of the store format.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SearchText(Vec<u8>);

impl SearchText {
    /// Text to look for.
    pub fn new(text: &str) -> Self {
        let mut folded = Self::default();
        folded.push(text);
        folded
    }

    /// The keys and values of JSON text, without their escapes.
    pub fn of_json(json: &str) -> Self {
        let (mut folded, mut scanner) = (Self(Vec::with_capacity(json.len())), Scanner::new(json));
        while let Some(byte) = scanner.peek_token() {
            if matches!(byte, b'[' | b']' | b'{' | b'}' | b',' | b':') {
                scanner.advance();
                continue;
            }
            let (is_string, token) = (scanner.kind() == Kind::String, scanner.raw_value());
            match escaped::inside(token).filter(|_| is_string) {
                Some(inside) => folded.push(&escaped::decode(inside)),
                None => folded.push(token),
            }
            folded.0.push(SEPARATOR);
        }
        folded
    }

    /// What a store keeps, or looks for.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub(super) fn is_in_json(&self, json: &str) -> bool {
        memchr::memmem::find(&Self::of_json(json).0, &self.0).is_some()
    }

    fn push(&mut self, text: &str) {
        if text.is_ascii() {
            let start = self.0.len();
            self.0.extend_from_slice(text.as_bytes());
            return self.0[start..].make_ascii_lowercase();
        }
        // The way through upper case makes "ß" equal "ss", and "ς" equal "σ".
        let folded = text.nfd().flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
        let mut previous = ' ';
        // "İ" leaves its dot on an "i", which has one already.
        let undotted = folded.filter(|&next| (std::mem::replace(&mut previous, next), next) != ('i', '\u{307}'));
        self.0.extend_from_slice(undotted.nfc().collect::<String>().as_bytes());
    }
}
