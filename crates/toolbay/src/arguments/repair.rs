//! Makes the edits that an analysis found.

use std::collections::HashMap;

use crate::{
    Repair,
    json::{Member, Node},
    schema::{
        Issue, Schema, Segment,
        analysis::{Analysis, Guesses, Level, Note},
        analyzer::convert_scalar,
        declared::keys_in_markup,
        issue::{Place, write_path},
    },
};

/// Repairs past this many are made but not listed. Two bytes of arguments can need one, and each entry is copied, stored
/// and sent with its whole path: a list without end would be many times the size of the arguments.
const MAX_LISTED: usize = 100_000;
/// The same, for the bytes of their paths.
const MAX_PATH_BYTES: usize = 4 * 1024 * 1024;

/// The places that a library rejected, as a tree. What lies on the way to one, or inside one, may be repaired.
#[derive(Default)]
pub(super) struct Scope {
    is_rejected: bool,
    inside: HashMap<String, Scope>,
}

impl Scope {
    /// Paths are followed only as deep as arguments can be.
    pub fn of(issues: &[Issue], max_depth: usize) -> Self {
        let mut root = Self::default();
        for issue in issues {
            let path = issue.path.iter().take(max_depth);
            path.fold(&mut root, |scope, segment| scope.inside.entry(segment.as_key().into_owned()).or_default())
                .is_rejected = true;
        }
        root
    }

    fn enter(&self, place: Place<'_>) -> Option<&Self> {
        match place {
            _ if self.is_rejected => Some(self),
            Place::Key(key) => self.inside.get(key),
            Place::Index(index) => self.inside.get(&index.to_string()),
        }
    }
}

/// Edits `node`, which `analysis` was made from, and lists the edits in `repairs`. Returns whether there were any.
pub(super) fn apply(
    node: &mut Node<'_>,
    analysis: &Analysis<'_>,
    scope: Option<&Scope>,
    repairs: &mut Vec<Repair>,
) -> bool {
    if analysis.edits == 0 {
        return false;
    }
    let everywhere = Scope { is_rejected: true, ..Scope::default() };
    let mut editor = Editor::new(repairs);
    editor.visit(node, &Level::new([analysis], Guesses::Follow), scope.unwrap_or(&everywhere));
    editor.has_edited
}

/// As [`apply`], for undeclared keys: takes a model's markup off them, and drops those that can't change what the call
/// means.
pub(super) fn apply_to_keys(
    node: &mut Node<'_>,
    schema: &Schema,
    analysis: &Analysis<'_>,
    repairs: &mut Vec<Repair>,
) -> bool {
    let mut editor = Editor::new(repairs);
    editor.visit_keys(node, &Level::new([analysis], Guesses::Follow), schema);
    editor.has_edited
}

struct Editor<'r> {
    /// Keys are cut to what a path can show, so that stepping into a member costs little whatever its key.
    path: Vec<Segment>,
    repairs: &'r mut Vec<Repair>,
    path_bytes: usize,
    has_edited: bool,
}

impl<'r> Editor<'r> {
    fn new(repairs: &'r mut Vec<Repair>) -> Self {
        let path_bytes = repairs.iter().map(|repair| repair.path.len()).sum();
        Self { path: Vec::new(), repairs, path_bytes, has_edited: false }
    }

    fn note(&mut self, kind: &'static str) {
        self.has_edited = true;
        if self.repairs.len() < MAX_LISTED && self.path_bytes < MAX_PATH_BYTES {
            let path = write_path(self.path.iter().map(Segment::as_place));
            self.path_bytes += path.len();
            self.repairs.push(Repair { path, kind: kind.into() });
        }
    }

    fn visit(&mut self, node: &mut Node<'_>, level: &Level<'_, '_>, scope: &Scope) {
        self.replace(node, level);
        for (position, inner) in level.children(Guesses::Follow) {
            let Some((place, child)) = Place::inside_mut(node, position) else { continue };
            let Some(scope) = scope.enter(place) else { continue };
            self.path.push(place.to_short_segment());
            self.visit(child, &inner, scope);
            self.path.pop();
        }
        if let Node::Object(members) = node {
            self.drop_nulls(members, level, scope);
        }
        if level.notes.iter().any(|note| matches!(note, Note::Wrap)) {
            *node = Node::Array(vec![std::mem::replace(node, Node::Null)]);
            self.note("item_to_array");
        }
    }

    fn visit_keys(&mut self, node: &mut Node<'_>, level: &Level<'_, '_>, schema: &Schema) {
        if level.is_preprocessed() {
            return;
        }
        for (position, inner) in level.children(Guesses::Follow) {
            let Some((place, child)) = Place::inside_mut(node, position) else { continue };
            self.path.push(place.to_short_segment());
            self.visit_keys(child, &inner, schema);
            self.path.pop();
        }
        if let Node::Object(members) = node {
            self.strip_markup(members, level);
            let dropped = schema.droppable_keys(level, members);
            self.drop_members(
                members,
                &dropped,
                |value| if value.is_null() { "null_to_absent" } else { "undeclared_key" },
            );
        }
    }

    #[inline(never)]
    fn strip_markup(&mut self, members: &mut [Member<'_>], level: &Level<'_, '_>) {
        for (position, bare) in keys_in_markup(level, members) {
            self.path.push(Place::Key(&bare).to_short_segment());
            self.note("markup_in_key");
            self.path.pop();
            members[position].0 = bare.into();
        }
    }

    #[inline(never)]
    fn replace(&mut self, node: &mut Node<'_>, level: &Level<'_, '_>) {
        let replacement = level.notes.iter().find_map(|note| match note {
            Note::Convert => convert_scalar(node).map(Node::into_owned),
            Note::Unquote(parsed) => Some(Node::clone(parsed)),
            Note::Recase(listed) => Some(Node::String((*listed).to_owned().into())),
            _ => None,
        });
        let Some(replacement) = replacement else { return };
        let was_string = matches!(std::mem::replace(node, replacement), Node::String(_));
        self.note(match node {
            Node::String(_) if was_string => "enum_case",
            Node::Number(_) => "string_to_number",
            Node::String(_) => "number_to_string",
            Node::Array(_) => "string_to_array",
            Node::Object(_) => "string_to_object",
            Node::Bool(_) => "string_to_boolean",
            Node::Null => "string_to_null",
        });
    }

    #[inline(never)]
    fn drop_nulls(&mut self, members: &mut Vec<Member<'_>>, level: &Level<'_, '_>, scope: &Scope) {
        let position_of = |note: &&Note<'_>| if let Note::Drop(position) = note { Some(*position) } else { None };
        let mut dropped: Vec<usize> = level.notes.iter().filter_map(position_of).collect();
        dropped
            .retain(|position| members.get(*position).is_some_and(|(key, _)| scope.enter(Place::Key(key)).is_some()));
        dropped.sort_unstable();
        self.drop_members(members, &dropped, |_| "null_to_absent");
    }

    /// `dropped` holds positions, in order.
    #[inline(never)]
    fn drop_members(&mut self, members: &mut Vec<Member<'_>>, dropped: &[usize], kind: fn(&Node<'_>) -> &'static str) {
        let mut positions = 0..;
        members.retain(|(key, value)| {
            let is_dropped = positions.next().is_some_and(|position| dropped.binary_search(&position).is_ok());
            if is_dropped {
                self.path.push(Place::Key(key).to_short_segment());
                self.note(kind(value));
                self.path.pop();
            }
            !is_dropped
        });
    }
}
