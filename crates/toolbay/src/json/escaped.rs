//! The inside of a JSON string, which can be cut and decoded a piece at a time.

use std::borrow::Cow;

/// The length of `\uXXXX`, which is also the most text that one decoded byte can take.
pub const LONGEST_ESCAPE: usize = 6;

/// What lies between the quotes, if the value is a string.
pub fn inside(json: &str) -> Option<&str> {
    json.trim_ascii().strip_prefix('"')?.strip_suffix('"')
}

/// The text that it stands for. A lone surrogate becomes U+FFFD.
pub fn decode(escaped: &str) -> Cow<'_, str> {
    if !escaped.contains('\\') {
        return escaped.into();
    }
    let mut text = String::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        let (plain, escape) = rest.split_at(at);
        let (character, length) = unescape(escape);
        text.push_str(plain);
        text.push(character);
        rest = escape.get(length..).unwrap_or_default();
    }
    (text + rest).into()
}

fn unescape(escape: &str) -> (char, usize) {
    let character = match escape.as_bytes().get(1) {
        Some(b'n') => '\n',
        Some(b't') => '\t',
        Some(b'r') => '\r',
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        _ => {
            let Some(first) = code_unit(escape, 0) else { return (char::REPLACEMENT_CHARACTER, 1) };
            return match char::decode_utf16([first].into_iter().chain(code_unit(escape, LONGEST_ESCAPE))).next() {
                Some(Ok(character)) => (character, character.len_utf16() * LONGEST_ESCAPE),
                _ => (char::REPLACEMENT_CHARACTER, LONGEST_ESCAPE),
            };
        }
    };
    (character, 2)
}

fn code_unit(escaped: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(escaped.get(at..at + LONGEST_ESCAPE)?.strip_prefix("\\u")?, 16).ok()
}

/// The last place at or before `at` where a cut splits no character, escape or surrogate pair.
pub fn floor_boundary(escaped: &str, at: usize) -> usize {
    let at = escape_start(escaped, escaped.floor_char_boundary(at));
    match code_unit(escaped, at) {
        Some(0xDC00..=0xDFFF) if at > 0 => {
            let previous = escape_start(escaped, escaped.floor_char_boundary(at - 1));
            if matches!(code_unit(escaped, previous), Some(0xD800..=0xDBFF)) { previous } else { at }
        }
        _ => at,
    }
}

/// The start of the escape that `at` lies inside, or else `at`.
fn escape_start(escaped: &str, at: usize) -> usize {
    let bytes = escaped.as_bytes();
    let Some(last) = (at.saturating_sub(LONGEST_ESCAPE - 1)..at).rfind(|&index| bytes[index] == b'\\') else {
        return at;
    };
    let backslashes_before = bytes[..last].iter().rev().take_while(|&&byte| byte == b'\\').count();
    let length = if bytes.get(last + 1) == Some(&b'u') { LONGEST_ESCAPE } else { 2 };
    if backslashes_before % 2 == 0 && at < last + length { last } else { at }
}

/// Pieces of about 16 KiB that each decode by themselves.
pub fn pieces(escaped: &str) -> impl Iterator<Item = &str> {
    let mut rest = escaped;
    std::iter::from_fn(move || {
        let piece;
        (piece, rest) = rest.split_at(floor_boundary(rest, 16 * 1024));
        (!piece.is_empty()).then_some(piece)
    })
}

/// About the first `bytes` of it.
pub fn head(escaped: &str, bytes: usize) -> &str {
    &escaped[..floor_boundary(escaped, bytes)]
}

/// About the last `bytes` of it.
pub fn tail(escaped: &str, bytes: usize) -> &str {
    &escaped[floor_boundary(escaped, escaped.len().saturating_sub(bytes))..]
}
