//! Where two JSON values differ.

use std::collections::HashMap;

use super::Node;
use crate::{
    json,
    limits::MAX_DEPTH,
    schema::{
        issue::{MAX_LINES, Place, write_path},
        wording::clip,
    },
};

const SHOWN_VALUE: usize = 80;

/// Is given a path, and what each value has there.
pub(crate) type Visit<'v, 'a> = dyn FnMut(&[Place<'a>], Option<&'a Node<'a>>, Option<&'a Node<'a>>) + 'v;

/// Visits each place where the values differ. Arrays of different lengths differ as wholes.
pub(crate) fn visit<'a>(before: &'a Node<'a>, after: &'a Node<'a>, visitor: &mut Visit<'_, 'a>) {
    walk(Some(before), Some(after), &mut Vec::new(), visitor);
}

fn walk<'a>(
    before: Option<&'a Node<'a>>,
    after: Option<&'a Node<'a>>,
    path: &mut Vec<Place<'a>>,
    visitor: &mut Visit<'_, 'a>,
) {
    let mut enter = |place, before, after| {
        path.push(place);
        walk(before, after, path, visitor);
        path.pop();
    };
    match (before, after) {
        (Some(Node::Object(before)), Some(Node::Object(after))) => {
            let mut unmatched: HashMap<&str, _> = after.iter().map(|(key, value)| (&**key, value)).collect();
            for (key, value) in before {
                enter(Place::Key(key), Some(value), unmatched.remove(&**key));
            }
            for (key, value) in after.iter().filter(|(key, _)| unmatched.contains_key(&**key)) {
                enter(Place::Key(key), None, Some(value));
            }
        }
        (Some(Node::Array(before)), Some(Node::Array(after))) if before.len() == after.len() => {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                enter(Place::Index(index), Some(before), Some(after));
            }
        }
        (Some(before), Some(after)) if before.is_same(after) => {}
        _ => visitor(path, before, after),
    }
}

/// The differences between two JSON texts, in one short line. `None` if there are none.
pub(crate) fn describe(before: &str, after: &str) -> Option<String> {
    let (Ok(before), Ok(after)) = (json::parse(before, MAX_DEPTH), json::parse(after, MAX_DEPTH)) else {
        return (before != after).then(|| "all of them were replaced".to_owned());
    };
    let show = |value: &Node<'_>| clip(&value.to_json(), SHOWN_VALUE).into_owned();
    let (mut lines, mut total) = (Vec::new(), 0);
    visit(&before, &after, &mut |path, before, after| {
        total += 1;
        if total <= MAX_LINES {
            let name = if path.is_empty() { "the whole".to_owned() } else { write_path(path.iter().copied()) };
            lines.push(match (before, after) {
                (Some(before), Some(after)) => format!("{name} from {} to {}", show(before), show(after)),
                (None, Some(after)) => format!("{name} set to {}", show(after)),
                (_, None) => format!("{name} removed"),
            });
        }
    });
    if total > MAX_LINES {
        lines.push(format!("and {} more", total - MAX_LINES));
    }
    (total > 0).then(|| lines.join("; "))
}
