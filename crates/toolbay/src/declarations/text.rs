//! Escapes a schema's text, so that it can't become code.

use std::fmt::Write;

use serde_json::Value;

/// Writes as `\uXXXX` what would break a line, reorder it, or end the script of a page that inlines the code.
fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let is_unsafe = match character {
            '\u{7f}'..='\u{9f}' | '\u{61c}' | '\u{200e}' | '\u{200f}' => true,
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
            '<' => text[at + 1..].starts_with(['/', '!']),
            _ => false,
        };
        if is_unsafe {
            _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// A string, a number, a boolean or `null`, as a type.
pub(super) fn literal(value: &Value) -> String {
    escaped(&value.to_string())
}

pub(super) fn property_name(name: &str) -> String {
    let is_identifier = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte));
    // Unquoted, `new(…)` would declare a constructor.
    if is_identifier && name != "new" { name.to_owned() } else { literal(&name.into()) }
}

fn comment_lines(text: &str) -> Vec<String> {
    let safe = |line: &str| {
        let (mut safe, mut previous) = (String::new(), ' ');
        for character in escaped(line).chars() {
            // A tag, such as @deprecated, would change what the declaration means.
            if (character == '@' && !previous.is_alphanumeric()) || (character == '/' && previous == '*') {
                safe.push('\\');
            }
            safe.push(if character.is_control() { ' ' } else { character });
            previous = character;
        }
        safe
    };
    text.trim().replace("\r\n", "\n").replace('\r', "\n").lines().map(safe).collect()
}

/// A doc comment and its line break, or nothing where there is no text.
pub fn doc_comment(text: &str) -> String {
    match comment_lines(text).as_slice() {
        [] => String::new(),
        [line] => format!("/** {line} */\n"),
        lines => {
            let lines: Vec<_> = lines.iter().map(|line| format!(" * {line}").trim_end().to_owned()).collect();
            format!("/**\n{}\n */\n", lines.join("\n"))
        }
    }
}

/// A comment that stands before a type, on its line.
pub(super) fn inline_comment(text: &str) -> String {
    match comment_lines(text).as_slice() {
        [] => String::new(),
        lines => format!("/** {} */ ", lines.join(" ")),
    }
}

pub(super) fn indented(lines: &str) -> String {
    lines.split_inclusive('\n').flat_map(|line| ["  ", line]).collect()
}
