//! Translates an issue from the tool's own schema to the exported one, which is what the model saw.

use std::mem;

use super::{MAX_STEPS, Walk};
use crate::{
    json::Node,
    providers::shape::{Array, Object, PAIR, Shape, Typed},
    schema::{Issue, Segment, wording::quote},
};

/// No key that was renamed is quoted at greater length.
const QUOTED_KEY: usize = 128;

impl<'s> Walk<'s> {
    /// Follows the issue's path through the export. Where the export says nothing, the path stays as it is.
    pub(super) fn translate_issue(&mut self, root: &'s Shape, decoded: &Node<'_>, issue: &mut Issue) {
        let mut node = Some(decoded);
        let (mut holder, mut here) = (None, self.resolve(root, node));
        for segment in mem::take(&mut issue.path) {
            let (position, child) = node.and_then(|node| child(node, &segment)).unzip();
            let shape = match (here, segment) {
                (Some(typed), Segment::Key(key)) => enter_key(&typed.object, key, position, &mut issue.path),
                (Some(typed), Segment::Index(index)) => Some(enter_index(&typed.array, index, &mut issue.path)),
                (None, segment) => {
                    issue.path.push(segment);
                    None
                }
            };
            node = child;
            (holder, here) = (here, shape.and_then(|shape| self.resolve(shape, node)));
        }
        if let Some(holder) = holder {
            rename_suggestions(&holder.object, &mut issue.message);
        }
        if let Some(typed) = here {
            rename_kind(typed, &mut issue.message);
        }
    }

    /// The typed shape that applies to this value. For a missing one, a union's first branch stands for all.
    fn resolve(&mut self, mut shape: &'s Shape, node: Option<&Node<'_>>) -> Option<&'s Typed> {
        for _ in 0..MAX_STEPS {
            shape = match (shape, node) {
                (Shape::Any, _) => return None,
                (Shape::Typed(typed), _) => return Some(typed),
                (Shape::Ref(index), _) => self.definitions.get(index)?,
                (Shape::Union(branches), Some(node)) => self.closest(branches, node, 0).ok()??.1,
                (Shape::Union(branches), None) => branches.first()?,
            };
        }
        None
    }
}

/// The item or member that a segment names, and its position.
fn child<'n, 'a>(node: &'n Node<'a>, segment: &Segment) -> Option<(usize, &'n Node<'a>)> {
    match (node, segment) {
        (Node::Array(items), Segment::Index(index)) => Some((*index, items.get(*index)?)),
        (Node::Object(members), Segment::Key(key)) => {
            members.iter().enumerate().find_map(|(position, (name, value))| (name == key).then_some((position, value)))
        }
        _ => None,
    }
}

fn enter_key<'s>(
    object: &'s Object,
    key: String,
    position: Option<usize>,
    path: &mut Vec<Segment>,
) -> Option<&'s Shape> {
    if let Some(position) = position.filter(|_| object.as_pairs) {
        path.extend([Segment::Index(position), Segment::Key(PAIR[1].to_owned())]);
        return object.others.as_ref();
    }
    let field = object.fields.iter().find(|(name, field)| *field.own_name.as_ref().unwrap_or(name) == key);
    path.push(Segment::Key(field.map_or(key, |(name, _)| name.clone())));
    field.map(|(_, field)| &field.shape).or(object.others.as_ref())
}

fn enter_index<'s>(array: &'s Array, index: usize, path: &mut Vec<Segment>) -> &'s Shape {
    let fixed = array.positions.len();
    match array.as_object.get(index.min(fixed)).cloned() {
        Some(key) if index < fixed => path.push(Segment::Key(key)),
        Some(rest) => path.extend([Segment::Key(rest), Segment::Index(index - fixed)]),
        None => path.push(Segment::Index(index)),
    }
    array.positions.get(index).unwrap_or(&array.rest)
}

/// The keys that are offered in place of an unknown one.
fn rename_suggestions(object: &Object, message: &mut String) {
    if !message.starts_with("unknown key") {
        return;
    }
    for (name, field) in &object.fields {
        if let Some(own_name) = &field.own_name {
            *message = message.replace(&quote(own_name, QUOTED_KEY), &quote(name, QUOTED_KEY));
        }
    }
}

/// A record is sent as an array, and a tuple as an object.
fn rename_kind(typed: &Typed, message: &mut String) {
    if typed.object.as_pairs {
        *message = message.replacen("expected an object", "expected an array of {key, value}", 1);
    } else if !typed.array.as_object.is_empty() {
        *message = message.replacen("expected an array", "expected an object", 1);
    }
}
