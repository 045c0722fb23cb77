//! The markup that models write around a call, and that a provider's parser sometimes leaves in its name or arguments.

use std::iter::successors;

/// No token is longer, which keeps every search for one linear.
const MAX_TOKEN: usize = 64;
/// A longer name or key is not searched.
const MAX_NAME: usize = 512;

/// DeepSeek writes the wide one.
const BARS: [char; 2] = ['|', '｜'];
/// The opening tags that say nothing. Any other may, as `<dry_run>` does.
const TAGS: [&str; 11] = [
    "arg_key",
    "arg_value",
    "parameter",
    "tool_call",
    "tool_calls",
    "tool_use",
    "function_call",
    "function_calls",
    "end_function_call",
    "end_of_turn",
    "eos",
];
const BRACKETED: [&str; 5] = ["[TOOL_CALLS]", "[/TOOL_CALLS]", "[ARGS]", "[TOOL_REQUEST]", "[END_TOOL_REQUEST]"];
/// What gpt-oss writes after `<|channel|>`, `<|constrain|>` and `<|start|>`.
const HEADER_WORDS: [&str; 6] = ["assistant", "commentary", "analysis", "final", "json", "code"];
/// What providers call the group that an app's tools are in.
const NAMESPACES: [&str; 3] = ["functions", "default_api", "tools"];

/// Whether this is what a token has between `<` and `>`.
fn is_tag(inner: &str) -> bool {
    let is_word = inner.len() > 1 && !inner.contains(|c: char| c.is_whitespace() || "<>{}=".contains(c));
    is_word && (inner.starts_with('/') || inner.starts_with(BARS) || inner.ends_with(BARS) || TAGS.contains(&inner))
}

/// What follows the token that the text starts with.
fn after_token(text: &str) -> Option<&str> {
    let Some(opened) = text.strip_prefix('<') else {
        return BRACKETED.iter().find_map(|token| text.strip_prefix(token));
    };
    let end = opened.bytes().take(MAX_TOKEN).position(|byte| byte == b'>')?;
    is_tag(&opened[..end]).then(|| &opened[end + 1..])
}

/// What precedes the token that the text ends with.
fn before_token(text: &str) -> Option<&str> {
    let (start, _) = text.char_indices().rev().take(MAX_TOKEN).find(|(_, c)| matches!(c, '<' | '['))?;
    after_token(&text[start..])?.is_empty().then(|| &text[..start])
}

/// The text without the tokens and white space that it starts with.
pub(crate) fn trim_start(text: &str) -> &str {
    successors(Some(text.trim_ascii_start()), |rest| after_token(rest).map(str::trim_ascii_start))
        .last()
        .unwrap_or(text)
}

/// The text without the tokens and white space that it ends with.
pub(crate) fn trim_end(text: &str) -> &str {
    successors(Some(text.trim_ascii_end()), |rest| before_token(rest).map(str::trim_ascii_end)).last().unwrap_or(text)
}

/// Whether a key holds markup, whatever else it holds.
pub(crate) fn is_in_key(key: &str) -> bool {
    let starts_markup = |rest: &str| after_token(rest).is_some() || rest.starts_with("<parameter");
    key.match_indices(['<', '[']).any(|(at, _)| starts_markup(&key[at..])) || bare_key(key).is_some()
}

/// What is left of a key without the markup around it: `unit`, of `unit</arg_key>` or `<parameter name="unit">`.
/// `None` if it has none.
pub(crate) fn bare_key(key: &str) -> Option<&str> {
    if key.len() > MAX_NAME || !key.contains(['<', '[', '=', '"', '\'']) {
        return None;
    }
    let mut bare = trim_start(trim_end(key));
    // A provider's parser may have taken the last tag's `>`.
    bare = bare.rsplit_once('<').filter(|(_, tag)| is_tag(tag)).map_or(bare, |(before, _)| before);
    bare = match bare.split_once('=') {
        Some((opening, name)) if opens_parameter(opening) => name.trim_end_matches('>').trim_matches(['"', '\'']),
        _ => ['"', '\''].iter().find_map(|quote| bare.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(bare),
    };
    Some(bare.trim_ascii()).filter(|bare| !bare.is_empty() && *bare != key.trim_ascii())
}

fn opens_parameter(opening: &str) -> bool {
    matches!(opening.trim_start_matches('<').trim_end_matches(" name"), "parameter" | "param" | "｜DSML｜parameter")
}

/// The names that a model may have meant by one that no tool has, the least changed first.
pub(crate) fn tool_names<'a>(sent: &'a str) -> impl Iterator<Item = &'a str> {
    let without_namespace =
        |name: &&'a str| NAMESPACES.iter().find_map(|namespace| name.strip_prefix(namespace)?.strip_prefix(['.', ':']));
    let word = only_word(sent);
    // Kimi numbers its calls: `functions.find:0`.
    let numbered = word.as_ref().and_then(without_namespace).and_then(|name| name.rsplit_once(':'));
    let unnumbered = numbered.filter(|(_, number)| number.parse::<u32>().is_ok()).map(|(name, _)| name);
    successors(word, without_namespace).chain(unnumbered)
}

/// The one word among a name's tokens. A second may be an argument, or another tool.
fn only_word(sent: &str) -> Option<&str> {
    let mut rest = Some(sent.trim_ascii()).filter(|_| sent.len() <= MAX_NAME)?;
    let (mut found, mut is_header) = (None, false);
    while !rest.is_empty() {
        if let Some(after) = after_token(rest) {
            is_header |= ["<|channel|>", "<|constrain|>", "<|start|>"].iter().any(|token| rest.starts_with(token));
            rest = after.trim_ascii_start();
            continue;
        }
        let end = rest.find(|c: char| c.is_ascii_whitespace() || matches!(c, '<' | '[')).unwrap_or(rest.len());
        let (word, after) = rest.split_at(end);
        let is_filler = is_header && HEADER_WORDS.iter().fold(word, |w, part| w.trim_start_matches(part)).is_empty();
        if word.is_empty() || (!is_filler && found.replace(word.trim_start_matches("to=")).is_some()) {
            return None;
        }
        rest = after.trim_ascii_start();
    }
    found
}
