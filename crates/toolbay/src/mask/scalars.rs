//! Rewrites the strings and numbers of JSON text, and leaves the rest as it was written. It doesn't recurse, so no
//! depth is too great.

use std::borrow::Cow;

use crate::json::{Scanner, escaped, write_string};

/// A key, a string or a number.
pub(super) struct Scalar<'a> {
    /// Decoded. A lone surrogate is replaced, so that it can't hide the rest from masking.
    pub text: &'a str,
    pub is_key: bool,
    /// How many arrays and objects it is in.
    pub depth: usize,
    /// The least depth since the scalar before it.
    pub shallowest: usize,
}

/// Puts the string that `change` gives, if any, in place of each scalar.
pub(super) fn rewrite(json: &str, mut change: impl FnMut(Scalar<'_>) -> Option<String>) -> Cow<'_, str> {
    let (mut scanner, mut rewritten, mut copied) = (Scanner::new(json), String::new(), 0);
    let (mut depth, mut shallowest) = (0_usize, 0);
    while let Some(byte) = scanner.peek_token() {
        if !matches!(byte, b'"' | b'-' | b'0'..=b'9') {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            shallowest = shallowest.min(depth);
            scanner.advance();
            continue;
        }
        let (start, raw) = (scanner.position(), scanner.raw_value());
        let text = escaped::inside(raw).map_or(raw.into(), escaped::decode);
        let is_key = scanner.peek_token() == Some(b':');
        if let Some(changed) = change(Scalar { text: &text, is_key, depth, shallowest }) {
            rewritten.push_str(&json[copied..start]);
            write_string(&changed, &mut rewritten);
            copied = start + raw.len();
        }
        shallowest = depth;
    }
    if copied == 0 { json.into() } else { (rewritten + &json[copied..]).into() }
}
