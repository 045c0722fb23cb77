//! A hash of JSON text that goes by its value.

use sha2::{Digest, Sha256};

use super::{Node, parse};
use crate::limits::MAX_DEPTH;

/// Spacing, escapes and the order of keys make no difference to it, and `1.0` is `1`. Part of the store format.
pub(crate) fn digest(text: &str) -> [u8; 32] {
    let Ok(mut value) = parse(text, MAX_DEPTH) else { return Sha256::digest(text).into() };
    normalise(&mut value);
    Sha256::digest(value.to_json()).into()
}

fn normalise(node: &mut Node<'_>) {
    match node {
        // An integer keeps every digit, as it may be an id.
        Node::Number(digits) if digits.contains(['.', 'e', 'E']) => {
            if let Ok(number) = digits.parse::<f64>() {
                *digits = if number.abs() < 1e21 && number.fract() == 0.0 {
                    format!("{number}")
                } else {
                    format!("{number:e}")
                }
                .into();
            }
        }
        Node::Array(items) => items.iter_mut().for_each(normalise),
        Node::Object(members) => {
            members.sort_by(|a, b| a.0.cmp(&b.0));
            members.iter_mut().for_each(|(_, value)| normalise(value));
        }
        _ => {}
    }
}
