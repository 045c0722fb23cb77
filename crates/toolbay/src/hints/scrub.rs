//! Takes out of an error's text what a model must not see or has no use for.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use super::pattern;
use crate::mask;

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

static PATTERNS: LazyLock<Result<Vec<Regex>, String>> =
    LazyLock::new(|| NOISE.iter().map(|(source, flags)| pattern::compile(source, flags)).collect());

/// The text without stack frames, and with passwords and tokens masked.
pub fn scrub(text: &str) -> String {
    let Ok(patterns) = &*PATTERNS else { return String::new() };
    let mut text = Cow::from(text);
    for noise in patterns {
        if let Cow::Owned(changed) = noise.replace_all(&text, "") {
            text = changed.into();
        }
    }
    mask::text(&text).trim().to_owned()
}

/// The last Python traceback in the text, which is that of the exception that ended the program.
pub(super) fn last_traceback(text: &str) -> Option<&str> {
    text.rfind(TRACEBACK).map(|start| &text[start..])
}
