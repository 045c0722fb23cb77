//! Rewrites the strings and numbers of JSON text, and leaves the rest as it was written. It doesn't recurse, so no
//! depth is too great.

use std::borrow::Cow;

use crate::json::write_string;

/// A key, a string or a number.
pub(super) struct Scalar<'a> {
    /// With its escapes read.
    pub text: &'a str,
    pub is_key: bool,
    /// How many arrays and objects it is in.
    pub depth: usize,
    /// The least depth since the scalar before it.
    pub shallowest: usize,
}

/// Puts the string that `change` gives, if any, in place of each scalar.
pub(super) fn rewrite(json: &str, mut change: impl FnMut(Scalar<'_>) -> Option<String>) -> Cow<'_, str> {
    let bytes = json.as_bytes();
    let (mut rewritten, mut copied) = (String::new(), 0);
    let (mut at, mut depth, mut shallowest) = (0, 0_usize, 0);
    while let Some(byte) = bytes.get(at) {
        let start = at;
        at += 1;
        let text = match byte {
            b'"' => {
                at = string_end(bytes, at);
                unescape(&json[start..at])
            }
            b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                json[start..at].into()
            }
            b'[' | b'{' => {
                depth += 1;
                continue;
            }
            b']' | b'}' => {
                depth = depth.saturating_sub(1);
                shallowest = shallowest.min(depth);
                continue;
            }
            _ => continue,
        };
        let is_key = bytes[at..].trim_ascii_start().starts_with(b":");
        if let Some(changed) = change(Scalar { text: &text, is_key, depth, shallowest }) {
            rewritten.push_str(&json[copied..start]);
            write_string(&changed, &mut rewritten);
            copied = at;
        }
        shallowest = depth;
    }
    if copied == 0 { json.into() } else { (rewritten + &json[copied..]).into() }
}

/// Just past the closing quote.
fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}

/// Half of a surrogate pair, which JSON allows and a `str` doesn't, is replaced, so that it can't hide the rest.
fn unescape(quoted: &str) -> Cow<'_, str> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    if !quoted.contains('\\') {
        return quoted.trim_matches('"').into();
    }
    let read = serde::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_str(quoted), Lossy);
    read.map_or(quoted.into(), Cow::Owned)
}
