//! Takes out of an error's text what a model must not see or has no use for.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

use super::pattern;

const TRACEBACK: &str = "Traceback (most recent call last):";

/// Patterns, with their flags, for what is dropped.
const NOISE: [(&str, &str); 8] = [
    // Terminal colours.
    (r"\x1b\[[\d;]*[A-Za-z]", ""),
    // Python: a frame with its source lines, then the lines around frames.
    (r#"^[ |]*File "[^\n]*", line \d+.*(?:\r?\n(?: +\|)? {4}.*)*(?:\r?\n)?"#, "m"),
    (
        r"(?:(?:\+ Exception Group )?Traceback \(most recent call last\):| *\[Previous line repeated.*|^During handling of the above exception.*|^The above exception was the direct cause.*)\s*",
        "m",
    ),
    // Python, inside a JSON string or flattened to one line.
    (r#"(?:\\n)? *File \\?"[^"\n]*", line \d+(?:, in [\w<>.]+)?(?:\\n {4}(?:[^\\\n]|\\[^n])*)*"#, ""),
    // V8, the JVM, .NET and Rust, on lines of their own.
    (
        r"(?:^|\r?\n)[ \t]+(?:at (?:(?:.*[^\d\s:]|.*[/\\][^\s/\\:]+):(?:line )?\d+(?::\d+)?\)?|.*\((?:native|<anonymous>|index \d+|Native Method|Unknown Source)\)|[\w$<>`]+\.[\w$.<>`]+\(.*\)|.*<anonymous>|.*wasm-function.*)(?: \{| ~?\[.*\])?|\.\.\. \d+ (?:more|lines matching|common frames).*|\d+: +(?:0x[\da-f]+ - |\S*::).*)$",
        "m",
    ),
    // V8, inside a JSON string or flattened to one line.
    (
        r#"(?:^|\\n *|\s+)at (?:(?:[^\s()]+ ){1,4}\((?:[^()\n"]*[A-Za-z>\]]:\d+:\d+|native|<anonymous>|index \d+)\)|(?:async )?[^\s()"]*[A-Za-z>\]]:\d+:\d+)"#,
        "m",
    ),
    // Go.
    (r"^(?:goroutine \d+ \[.*\]:|.*\r?\n\t\S+\.go:\d+.*)$(?:\r?\n)?", "m"),
    // Firefox and Safari, Ruby, PHP, and the headings of traces.
    (
        r"^(?:[\w$.<>/*]*@\S+:\d+:\d+|\s+from \S+:\d+:in .*|#\d+ (?:\S+\(\d+\): .*|\{main\})|[Ss]tack (?:back)?trace:)$(?:\r?\n)?",
        "m",
    ),
];

/// Patterns whose `secret` group is masked.
const SECRETS: [&str; 10] = [
    // A URL's password, which may hold anything unescaped. Digits before a path are a port.
    r#":\\?/\\?/[^\s:/["]*:(?<secret>(?:\d+[^\d\s/?#"',;)]|[^\d\s])(?:[^\s"]*|\S*)|\d+)@"#,
    // A token in place of a URL's user.
    r"://(?<secret>[\w-]{20,})@",
    r#"\bbearer(?: token:)?(?:[\s:=]|%20)+["']?(?<secret>[\w.~+/=|:%*$!@#-]*[\w=])"#,
    r#"\bbearer token ["']?(?<secret>[\w.~+/=-]*\d[\w.~+/=-]*|[\w.~+/=-]{16,})"#,
    r#"authorization["'\\]*\s*[:=]\s*["'\\]*(?:basic|token) +(?<secret>[\w.~+/=-]+)"#,
    r#"(?:password|passwd|\bpwd|secret|secret_?(?:access_?)?key|token|api[_-]?key|signature|[?&]sig|[?&]key)=(?<secret>'[^']*'|"[^"]*"|[^\s&;"']+)"#,
    r#"(?:password|secret|(?:access|refresh|auth)_?token|api[_-]?key)\\?["']?: ?\\?["'](?<secret>[^"'\n]+)"#,
    // Headers that hold nothing but credentials.
    r#"\b(?:x-(?:[a-z]+-)*(?:key|token|secret)|api-key|private-token)["'\\]*: *["'\\]*(?<secret>[\w.~+/=-]{8,})"#,
    r#"\bcookie["'\\]*: *["'\\]*(?<secret>[\w.-]+=[^\s;"']*(?:; ?[\w.-]+=[^\s;"']*)*)"#,
    // A JSON Web Token, or a key with a well-known prefix.
    r"\b(?<secret>eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|xox[abp]-)[\w-]{16,})",
];

/// Words that follow "bearer" in a sentence about tokens.
const PROSE: [&str; 8] = ["token", "tokens", "auth", "authentication", "authorization", "scheme", "realm", "header"];

struct Patterns {
    noise: Vec<Regex>,
    secrets: Vec<Regex>,
}

static PATTERNS: LazyLock<Result<Patterns, String>> = LazyLock::new(|| {
    Ok(Patterns {
        noise: NOISE.iter().map(|(source, flags)| pattern::compile(source, flags)).collect::<Result<_, _>>()?,
        secrets: SECRETS.iter().map(|source| pattern::compile(source, "i")).collect::<Result<_, _>>()?,
    })
});

/// The text without stack frames, and with passwords and tokens masked.
pub fn scrub(text: &str) -> String {
    let Ok(patterns) = &*PATTERNS else { return String::new() };
    let mut text = Cow::from(text);
    for noise in &patterns.noise {
        if let Cow::Owned(changed) = noise.replace_all(&text, "") {
            text = changed.into();
        }
    }
    for secret in &patterns.secrets {
        if let Cow::Owned(changed) = secret.replace_all(&text, mask) {
            text = changed.into();
        }
    }
    text.trim().to_owned()
}

fn mask(found: &Captures) -> String {
    let whole = found.get_match();
    let Some(secret) = found.name("secret") else { return String::new() };
    let before = &whole.as_str()[..secret.start() - whole.start()];
    let after = &whole.as_str()[secret.end() - whole.start()..];
    let is_prose = before.ends_with(' ') && PROSE.iter().any(|word| word.eq_ignore_ascii_case(secret.as_str()));
    [before, if is_prose { secret.as_str() } else { "***" }, after].concat()
}

/// The last Python traceback in the text, which is that of the exception that ended the program.
pub(super) fn last_traceback(text: &str) -> Option<&str> {
    text.rfind(TRACEBACK).map(|start| &text[start..])
}
