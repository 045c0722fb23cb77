//! Keeps the untrusted mark with a stored value. It is part of the value's bytes, so every store writes the two together.

use bytes::Bytes;

use crate::Trust;

/// Part of the store format. No JSON starts with it.
const MARK: &[u8] = b"toolbay:untrusted:";

/// A value that starts with the mark is marked whatever its trust, so that it comes back whole.
pub(super) fn encode(value: Bytes, trust: Trust) -> Bytes {
    if trust == Trust::Untrusted || value.starts_with(MARK) { [MARK, &value].concat().into() } else { value }
}

pub(super) fn decode(stored: Bytes) -> (Bytes, Trust) {
    if stored.starts_with(MARK) { (stored.slice(MARK.len()..), Trust::Untrusted) } else { (stored, Trust::Trusted) }
}
