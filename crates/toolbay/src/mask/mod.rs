//! Masks secrets, in time proportional to the text.
//!
//! [`text`] and [`json`] go by what a secret looks like: the name that it is given, or its own shape. `list.rs` has
//! both. [`Credentials`] masks values that are known, and a [`Redactor`] what an app names too.

mod assignment;
mod credentials;
mod list;
mod redact;
mod scalars;

use std::{borrow::Cow, ops::Range};

use serde_json::Value;

pub use credentials::{Credentials, Cut};
pub use redact::{Pattern, Redactor};

use crate::{Error, json::is_valid};
use list::LIST;

const MASK: &str = "***";

/// The text, with `***` for each password, token and key. It is borrowed if there is none.
pub fn text(text: &str) -> Cow<'_, str> {
    replace(text, secrets_in(text), MASK)
}

fn secrets_in(text: &str) -> Vec<Range<usize>> {
    let Ok(list) = &*LIST else { return std::iter::once(0..text.len()).collect() };
    let mut secrets = assignment::values(list, text);
    secrets.extend(list.shapes_in(text));
    secrets
}

/// JSON text, with `"***"` for each string and number beneath a key that names a secret, and every other string masked
/// as [`text`] is. What isn't JSON is masked as text.
pub fn json(json: &str) -> Cow<'_, str> {
    if !is_valid(json) {
        return text(json);
    }
    rewrite_json(
        json,
        |_| false,
        |scalar, is_secret| if is_secret { Some(MASK.to_owned()) } else { changed(text(scalar)) },
    )
}

/// Rewrites each scalar of well-formed JSON. `mask` is told which are secret by their place: beneath a key that is in the
/// list or that `is_named` picks.
fn rewrite_json(
    json: &str,
    is_named: impl Fn(&str) -> bool,
    mut mask: impl FnMut(&str, bool) -> Option<String>,
) -> Cow<'_, str> {
    let Ok(list) = &*LIST else { return format!("\"{MASK}\"").into() };
    // The depth of the key whose value is being masked, and whether the last string was an option such as `--password`.
    let (mut secret_depth, mut follows_option) = (None, false);
    scalars::rewrite(json, |scalar| {
        secret_depth.take_if(|depth| scalar.shallowest < *depth || (scalar.is_key && scalar.depth == *depth));
        if scalar.is_key && secret_depth.is_none() && (list.is_secret_name(scalar.text) || is_named(scalar.text)) {
            secret_depth = Some(scalar.depth);
        }
        let is_secret = !scalar.is_key && (secret_depth.is_some() || follows_option);
        follows_option = !scalar.is_key && scalar.text.starts_with("--") && list.is_secret_name(scalar.text);
        mask(scalar.text, is_secret && !scalar.text.is_empty())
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
