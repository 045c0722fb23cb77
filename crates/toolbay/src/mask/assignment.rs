//! Finds the value that follows a secret's name: `password=x`, `password: x`, `"password": "x"`, `--password x` and
//! `<password>x`. A colon or an option may as well be followed by a sentence, which is left alone.

use std::ops::Range;

use super::list::{List, NameKind};

/// Words that start a sentence about a secret, as in `password: must be longer` and `--token is required`.
const SENTENCE_STARTS: &str = "a an and are argument at bad can can't cannot could denied did does doesn't empty eof \
    error expected expired failed false field flag for has in incorrect input instead invalid is isn't malformed may \
    minimum mismatch missing must needs nil no none not null on option or please required requires revoked should \
    string the this to too true unable unauthorized undefined unexpected unknown value was with without wrong";

/// What a parser says before "token", when it means a piece of syntax.
const BEFORE_SYNTAX: [&str; 5] = ["unexpected ", "unrecognized ", "illegal ", "expected ", "near "];

/// These come before the credential in an `Authorization` header.
const SCHEMES: [&str; 7] = ["bearer ", "basic ", "token ", "digest ", "negotiate ", "apikey ", "bot "];

/// No more of a name, or of a word that may be prose, is read.
const LONGEST_WORD: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Separator {
    Equals,
    Colon,
    /// A colon after a quoted name.
    Member,
    Option,
    Element,
}

/// The search goes on from the end of each value, so no part of the text is read more than a few times.
pub(super) fn values(list: &List, text: &str) -> Vec<Range<usize>> {
    let (mut values, mut at) = (Vec::new(), 0);
    while let Some(found) = list.names.find_at(text, at) {
        at = found.end();
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
        let start = found.start() - text[..found.start()].bytes().rev().take(LONGEST_WORD).take_while(in_name).count();
        let (before, name) = (&text[..start], &text[start..at]);
        let Some((separator, rest)) = separator(before, name, &text[at..]) else { continue };
        let Some(kind) = list.kind_of(name) else { continue };
        if let Some(value) = (Assignment { before, name, kind, separator }).value(rest) {
            let offset = text.len() - rest.len();
            at = offset + value.end;
            values.push(offset + value.start..at);
        }
    }
    values
}

/// What joins a name to its value, and the text from the value on.
fn separator<'a>(before: &str, name: &str, after: &'a str) -> Option<(Separator, &'a str)> {
    let blank = [' ', '\t'];
    let unquoted = after.trim_start_matches('\\').strip_prefix(['"', '\'']);
    // Some programs write an option with one dash, but so does a diff its old lines.
    let has_one_dash = name.starts_with('-') && after.strip_prefix(' ').is_some_and(|it| !it.starts_with(['=', ':']));
    if name.starts_with("--") || has_one_dash {
        let rest = match unquoted {
            Some(rest) => rest.strip_prefix(',')?.trim_ascii_start(),
            None => after.strip_prefix([' ', '\t', '='])?.trim_start_matches(blank),
        };
        return Some((Separator::Option, rest.strip_prefix("\\\n").map_or(rest, str::trim_ascii_start)));
    }
    if before.ends_with('<') {
        return Some((Separator::Element, after.strip_prefix('>')?));
    }
    // As in `user[password]=x`, and PostgreSQL's `Key (token)=(x)`.
    let rest = unquoted.unwrap_or(after).trim_start_matches([']', ')']).trim_start_matches(blank);
    if let Some(rest) = ["=>", "=", ":=", "%3D"].into_iter().find_map(|sign| rest.strip_prefix(sign)) {
        let is_comparison = rest.starts_with('=');
        // In `password= user=ana`, the value is empty.
        let rest = if after.starts_with("= ") { rest } else { rest.trim_start_matches(blank) };
        return (!is_comparison).then_some((Separator::Equals, rest));
    }
    let rest = unquoted.unwrap_or(after).trim_start_matches(blank).strip_prefix(':')?;
    if unquoted.is_some() {
        return Some((Separator::Member, rest.trim_ascii_start()));
    }
    let is_in_path =
        before.ends_with('/') || rest.starts_with(':') || (before.ends_with(':') && !rest.starts_with(' '));
    // As in YAML, the value may be on the next line, if that is indented.
    let rest = rest.trim_start_matches([' ', '\t', '\r']);
    let rest = rest.strip_prefix('\n').filter(|next| next.starts_with(blank)).unwrap_or(rest);
    (!is_in_path).then(|| (Separator::Colon, rest.trim_start_matches(blank)))
}

struct Assignment<'a> {
    before: &'a str,
    name: &'a str,
    kind: NameKind,
    separator: Separator,
}

impl Assignment<'_> {
    /// Where the secret is in `rest`, which starts with the value.
    fn value(&self, rest: &str) -> Option<Range<usize>> {
        if self.separator == Separator::Element {
            return Some(0..rest.find(['<', '\n']).unwrap_or(rest.len()));
        }
        let is_syntax = self.name.eq_ignore_ascii_case("token")
            && rest.bytes().take(8).take_while(|byte| !byte.is_ascii_whitespace()).count() < 8
            && BEFORE_SYNTAX.iter().any(|word| ends_with_ignoring_case(self.before, word));
        if is_syntax || rest.starts_with("[secret]") {
            return None;
        }
        if let Some(inside) = enclosed(rest) {
            return Some(inside.start + scheme_length(&rest[inside.clone()])..inside.end);
        }
        if self.kind == NameKind::Ambiguous && matches!(self.separator, Separator::Colon | Separator::Option) {
            return None;
        }
        let start = scheme_length(rest);
        let end = start + self.word_length(&rest[start..]);
        let (word, after) = (&rest[start..end], &rest[end..]);
        if self.separator == Separator::Equals {
            return Some(start..end);
        }
        // A scheme that isn't known, and then the credential.
        if start == 0 && ends_with_ignoring_case(self.name, "authorization") && is_plain(word) {
            let next = after.strip_prefix(' ').map_or("", |next| &next[..self.word_length(next)]);
            if next.len() >= 8 && !is_plain(next) {
                return Some(0..end + 1 + next.len());
            }
        }
        if word == "[secret" || self.starts_sentence(word, after, start > 0) {
            return None;
        }
        // On a line of its own, as in YAML, a password may have spaces in it.
        let starts_line = self.before.trim_end_matches([' ', '\t']).ends_with('\n');
        if starts_line && self.kind == NameKind::Password && self.separator == Separator::Colon {
            return Some(start..rest.find(['\r', '\n']).unwrap_or(rest.len()));
        }
        Some(start..end)
    }

    fn word_length(&self, text: &str) -> usize {
        let ends_word = |&(at, c): &(usize, char)| match c {
            '"' | '\'' => !text[at + 1..].starts_with(char::is_alphanumeric),
            '&' | ';' => self.separator == Separator::Equals,
            ',' => self.separator == Separator::Member,
            _ => c.is_whitespace(),
        };
        let word = &text[..text.char_indices().find(ends_word).map_or(text.len(), |(at, _)| at)];
        word.trim_end_matches([',', ';', '.', ':', ')', ']', '}', '\\']).len()
    }

    fn starts_sentence(&self, word: &str, after: &str, follows_scheme: bool) -> bool {
        let is_punctuation = word.len() <= 3 && !word.contains(char::is_alphanumeric);
        let is_usage = self.separator == Separator::Option && word.starts_with(['-', '<']) && word.len() < LONGEST_WORD;
        if is_punctuation || is_usage || SENTENCE_STARTS.split(' ').any(|start| start.eq_ignore_ascii_case(word)) {
            return true;
        }
        // In `can't refresh token: connection refused`, the name ends a phrase and a cause follows.
        let ends_phrase = self.before.strip_suffix(' ').is_some_and(|before| before.ends_with(char::is_alphabetic));
        let is_status = word.len() == 3 && word.starts_with(['4', '5']);
        let is_cause = (is_plain(word) || is_status) && after.starts_with([' ', ':']);
        self.kind == NameKind::Token && self.separator == Separator::Colon && !follows_scheme && ends_phrase && is_cause
    }
}

/// Whether it could be a word of English.
fn is_plain(word: &str) -> bool {
    let all = |test: fn(&u8) -> bool| word.bytes().skip(1).all(|byte| test(&byte));
    (2..=14).contains(&word.len())
        && word.starts_with(|first: char| first.is_ascii_alphabetic())
        && (all(u8::is_ascii_lowercase) || all(u8::is_ascii_uppercase))
}

fn ends_with_ignoring_case(text: &str, end: &str) -> bool {
    text.len().checked_sub(end.len()).is_some_and(|at| text.as_bytes()[at..].eq_ignore_ascii_case(end.as_bytes()))
}

/// The length of the `Bearer ` or the like that a value starts with.
pub(super) fn scheme_length(value: &str) -> usize {
    let starts = |scheme: &&str| value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    SCHEMES.into_iter().find(starts).map_or(0, str::len)
}

/// The inside of the quotes or brackets that the text starts with.
pub(super) fn enclosed(text: &str) -> Option<Range<usize>> {
    quoted(text).or_else(|| bracketed(text))
}

/// The inside of the quotes that the text starts with, up to the end of the line if they aren't closed. In JSON that is
/// itself in a string, the quotes are escaped too.
fn quoted(text: &str) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    // Python writes bytes as b'…'.
    let prefix = usize::from(text.starts_with("b'"));
    let escapes = bytes.iter().take_while(|byte| **byte == b'\\').count();
    let quote = bytes.get(prefix + escapes).filter(|byte| b"\"'`".contains(byte))?;
    let (start, mut backslashes) = (prefix + escapes + 1, 0);
    for (at, byte) in bytes.iter().enumerate().skip(start) {
        if byte == quote && backslashes % (2 * escapes + 2) == escapes {
            return Some(start..at - escapes);
        }
        if *byte == b'\n' {
            return Some(start..at);
        }
        backslashes = if *byte == b'\\' { backslashes + 1 } else { 0 };
    }
    Some(start..text.len())
}

/// The inside of the list or object that the text starts with.
fn bracketed(text: &str) -> Option<Range<usize>> {
    let mut depth = 0_usize;
    // A bracket on its own is a piece of syntax.
    text.strip_prefix(['[', '{', '(']).filter(|inside| !inside.is_empty())?;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'[' | b'{' | b'(' => depth += 1,
            b']' | b'}' | b')' if depth > 1 => depth -= 1,
            // A password may only happen to start with a bracket.
            b']' | b'}' | b')' if !text[at + 1..].starts_with(char::is_alphanumeric) => return Some(1..at),
            _ => {}
        }
    }
    Some(1..text.len())
}
