//! The inside of a JSON string, which can be cut and decoded a piece at a time.

use std::borrow::Cow;

use super::{Scanner, scanner::find};

/// The length of `\uXXXX`, which is also the most text that one decoded byte can take.
pub const LONGEST_ESCAPE: usize = 6;

/// What lies between the quotes, if the value is a string.
pub fn inside(json: &str) -> Option<&str> {
    json.trim_ascii().strip_prefix('"')?.strip_suffix('"')
}

/// The text that it stands for. A lone surrogate becomes U+FFFD.
pub fn decode(escaped: &str) -> Cow<'_, str> {
    decode_with(escaped, |text, _| text.push(char::REPLACEMENT_CHARACTER))
}

/// As [`decode`], but `on_invalid` is given the text so far and each escape that stands for no character.
pub fn decode_with(escaped: &str, on_invalid: impl Fn(&mut String, &str)) -> Cow<'_, str> {
    if find(b'\\', escaped.as_bytes()).is_none() {
        return escaped.into();
    }
    let (mut text, mut scanner) = (String::with_capacity(escaped.len()), Scanner::new(escaped));
    while let Some(length) = find(b'\\', scanner.rest_bytes()) {
        text.push_str(&scanner.rest()[..length]);
        scanner.at += length;
        let start = scanner.at;
        match scanner.escape() {
            Ok(character) => text.push(character),
            Err(_) => {
                scanner.at = start + code_unit(escaped, start).map_or(1, |_| LONGEST_ESCAPE);
                on_invalid(&mut text, scanner.since(start));
            }
        }
    }
    (text + scanner.rest()).into()
}

fn code_unit(escaped: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(escaped.get(at..at + LONGEST_ESCAPE)?.strip_prefix("\\u")?, 16).ok()
}

/// The last place at or before `at` where a cut splits no character, escape or surrogate pair.
fn floor_boundary(escaped: &str, at: usize) -> usize {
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
