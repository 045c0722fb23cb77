//! Compiles a JavaScript regular expression for an engine that can't backtrack, so that no message can stall it.

use regex::{Regex, RegexBuilder};

pub fn compile(source: &str, flags: &str) -> Result<Regex, String> {
    if let Some(flag) = flags.chars().find(|flag| !"dgimsuvy".contains(*flag)) {
        return Err(format!("{flag:?} is not a flag of a regular expression."));
    }
    let translated = translate(source);
    RegexBuilder::new(&if flags.contains('y') { format!(r"\A(?:{translated})") } else { translated })
        .case_insensitive(flags.contains('i'))
        .multi_line(flags.contains('m'))
        .dot_matches_new_line(flags.contains('s'))
        .crlf(true)
        .build()
        .map_err(|error| {
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
            format!("/{source}/ can't be used: {reason}. Write it without lookaround or backreferences.")
        })
}

/// Rewrites what the two syntaxes read differently.
fn translate(source: &str) -> String {
    let mut translated = String::new();
    let mut in_class = false;
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\\' if ["\\p{", "\\P{", "\\u{"].iter().any(|start| rest.starts_with(start)) => {
                rest.find('}').map_or(rest.len(), |end| end + 1)
            }
            '\\' => rest.ceil_char_boundary(2),
            '[' if !in_class && rest.starts_with("[^]") => 3,
            '[' if !in_class && rest.starts_with("[]") => 2,
            '{' if !in_class => repetition(rest).unwrap_or(1),
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        translated.push_str(match (token, in_class) {
            (r"\d", _) => "[0-9]",
            (r"\D", _) => "[^0-9]",
            (r"\w", _) => "[0-9A-Za-z_]",
            (r"\W", _) => "[^0-9A-Za-z_]",
            (r"\b", false) => r"(?-u:\b)",
            (r"\B", false) => r"(?-u:\B)",
            (r"\b", true) => r"\x08",
            (r"\0", _) => r"\x00",
            (r"\<", _) => "<",
            (r"\>", _) => ">",
            ("[^]", _) => "(?s:.)",
            ("[]", _) => r"[^\s\S]",
            ("{", _) => r"\{",
            ("[", true) => r"\[",
            ("&", true) => r"\&",
            ("~", true) => r"\~",
            _ => token,
        });
        in_class = token == "[" || (in_class && token != "]");
    }
    translated
}

/// The length of the `{2}`, `{2,}` or `{2,5}` that the text starts with. Any other brace is a literal one.
fn repetition(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('{').filter(|inside| inside.starts_with(|c: char| c.is_ascii_digit()))?;
    let after = inside.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').strip_prefix('}')?;
    Some(text.len() - after.len())
}
