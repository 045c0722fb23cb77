//! JSON Pointers.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// The pointer in a reference such as `#/$defs/A%20B`. `None` if the reference is to another document.
pub(crate) fn in_reference(reference: &str) -> Option<Cow<'_, str>> {
    Some(percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
}

pub(crate) fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The keys between its slashes.
pub(crate) fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~"))
}
