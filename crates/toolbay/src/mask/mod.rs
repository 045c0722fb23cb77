//! Masks secrets, in time proportional to the text.
//!
//! [`text`] and [`json`] go by what a secret looks like: the name that it is given, or its own shape. `list.rs` has
//! both. [`Credentials`] masks values that are known.

mod assignment;
mod credentials;
mod list;
mod scalars;

use std::{borrow::Cow, ops::Range};

use serde_json::Value;

pub use credentials::{Credentials, Cut};

use crate::{Error, json::is_valid};
use list::LIST;

const MASK: &str = "***";

/// The text, with `***` for each password, token and key. It is borrowed if there is none.
pub fn text(text: &str) -> Cow<'_, str> {
    let Ok(list) = &*LIST else { return MASK.into() };
    let mut secrets = assignment::values(list, text);
    secrets.extend(list.shapes_in(text));
    replace(text, secrets, MASK)
}

/// JSON text, with `"***"` for each string and number beneath a key that names a secret, and every other string masked
/// as [`text`] is. What isn't JSON is masked as text.
pub fn json(json: &str) -> Cow<'_, str> {
    let (Ok(list), true) = (&*LIST, is_valid(json)) else { return text(json) };
    // The depth of the key whose value is being masked, and whether the last string was an option such as `--password`.
    let (mut secret_depth, mut follows_option) = (None, false);
    scalars::rewrite(json, |scalar| {
        secret_depth.take_if(|depth| scalar.shallowest < *depth || (scalar.is_key && scalar.depth == *depth));
        if scalar.is_key && secret_depth.is_none() && list.is_secret_name(scalar.text) {
            secret_depth = Some(scalar.depth);
        }
        let is_secret = !scalar.is_key && (secret_depth.is_some() || follows_option);
        follows_option = !scalar.is_key && scalar.text.starts_with("--") && list.is_secret_name(scalar.text);
        if is_secret && !scalar.text.is_empty() { Some(MASK.to_owned()) } else { changed(text(scalar.text)) }
    })
}

/// Whether a header or a key of this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    LIST.as_ref().map_or(true, |list| list.is_secret_name(name))
}

/// An error as it may leave the process: its message masked as [`text`], and its details as [`json`].
pub fn error(mut error: Error) -> Error {
    if let Some(message) = changed(text(&error.message)) {
        error.message = message;
    }
    if let Some(details) = &mut error.details {
        rewrite_value(details, json);
    }
    error
}

/// Says whether `mask` changed the value.
fn rewrite_value(value: &mut Value, mask: impl FnOnce(&str) -> Cow<'_, str>) -> bool {
    let Some(masked) = changed(mask(&value.to_string())) else { return false };
    *value = serde_json::from_str(&masked).unwrap_or_default();
    true
}

fn changed(text: Cow<'_, str>) -> Option<String> {
    match text {
        Cow::Borrowed(_) => None,
        Cow::Owned(text) => Some(text),
    }
}

/// All spans are found before any is replaced, as one may hold or overlap another.
fn replace<'a>(text: &'a str, mut spans: Vec<Range<usize>>, mask: &str) -> Cow<'a, str> {
    spans.retain(|span| !span.is_empty());
    if spans.is_empty() {
        return text.into();
    }
    spans.sort_by_key(|span| span.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for Range { start, end } in spans {
        if start >= done {
            masked.extend([&text[done..start], mask]);
        }
        done = done.max(end);
    }
    (masked + &text[done..]).into()
}
