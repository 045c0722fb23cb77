//! What several targets hold to be true.

pub mod arguments;

use serde_json::Value;

/// serde_json's reading, where it loses nothing that ours keeps.
pub fn exactly(text: &str) -> Option<Value> {
    let bytes = text.as_bytes();
    let has_many_digits = bytes.split(|byte| !matches!(byte, b'0'..=b'9' | b'.')).any(|run| run.len() > 15);
    let has_large_power = bytes.split(|byte| matches!(byte, b'e' | b'E')).skip(1).any(|rest| {
        let digits = rest.iter().skip_while(|byte| matches!(byte, b'+' | b'-'));
        digits.take_while(|byte| byte.is_ascii_digit()).count() > 1
    });
    if has_many_digits || has_large_power || is_special_to_serde(text) { None } else { serde_json::from_str(text).ok() }
}

/// serde_json reads an object with its own private key as something else.
pub fn is_special_to_serde(text: &str) -> bool {
    text.contains("$serde_json")
}

/// A model must be able to read a refusal, whatever it sent.
pub fn assert_readable(message: &str) {
    assert!(!message.is_empty() && message.len() <= 10 * 1024 && message.lines().count() <= 10, "{message}");
    assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
}
