//! Walks a value beside a schema's shapes, and changes nothing.
//!
//! The cost is linear in the value. Only where the walk forks can it meet a value twice under one shape, and there
//! readings are remembered. It recurses as deep as the value nests, so whatever needs much stack and doesn't recurse
//! is kept out of line.

mod containers;
mod convert;
mod union;

use std::{collections::HashMap, ptr, rc::Rc};

pub(crate) use convert::{MAX_LAYERS, convert_scalar, looks_like_container};

use super::{
    Schema, Validator,
    analysis::{Note, Problem, Reading},
    shape::{Part, Shape, ShapeId, Shapes},
    types::Types,
};
use crate::json::Node;

/// What a reading is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To find defaults, undeclared keys and revivals. Bounds are checked only where they may choose a branch.
    Complete,
    /// To find what a library must not be given, and revivals. Unless `bounds`, those are checked as for `Complete`.
    Screen { bounds: bool },
    /// To find every fault. Bounds that a library exported are left to the library.
    Explain,
    /// To find every fault, where the library won't be asked.
    ExplainUnasked,
    /// To find edits that would make the value fit, nested no deeper than `max_depth`.
    Repair { max_depth: usize, spares_preprocessed: bool },
}

impl Schema {
    pub(crate) fn read(&self, node: &Node<'_>, purpose: Purpose) -> Reading<'_> {
        self.read_as(Shapes::ROOT, node, purpose)
    }

    pub(super) fn read_as(&self, id: ShapeId, node: &Node<'_>, purpose: Purpose) -> Reading<'_> {
        let mut reader = Reader {
            shapes: &self.shapes,
            purpose,
            is_guide: self.validator == Validator::Library && purpose != Purpose::ExplainUnasked,
            spares_preprocessed: match purpose {
                Purpose::Complete | Purpose::Explain => false,
                Purpose::Screen { .. } | Purpose::ExplainUnasked => true,
                Purpose::Repair { spares_preprocessed, .. } => spares_preprocessed,
            },
            is_for_library: self.validator == Validator::Library,
            forks: 0,
            ordered_unions: 0,
            depth: 0,
            layers: 0,
            memory: None,
        };
        reader.read(id, node)
    }
}

struct Reader<'s> {
    shapes: &'s Shapes,
    purpose: Purpose,
    /// Whether the schema is only a library's export, which may say more or less than the library does.
    is_guide: bool,
    /// Whether a value that the app's code will rewrite is taken to fit.
    spares_preprocessed: bool,
    /// Whether the value is for a library, so that an undeclared key or an edit counts as an issue.
    is_for_library: bool,
    /// How many forks the walk is inside.
    forks: usize,
    /// How many of those are unions whose first fitting branch is taken.
    ordered_unions: usize,
    /// How many containers it is inside.
    depth: usize,
    /// How many strings of JSON text it is inside.
    layers: usize,
    memory: Option<Box<Memory<'s>>>,
}

/// Keyed by the addresses of nodes, so it is only for those that outlive the reader.
#[derive(Default)]
struct Memory<'s> {
    readings: HashMap<(ShapeId, usize), Reading<'s>>,
    /// What strings of JSON text hold.
    parsed: HashMap<usize, Option<Rc<Node<'static>>>>,
}

fn address(node: &Node<'_>) -> usize {
    ptr::from_ref(node).addr()
}

impl<'s> Reader<'s> {
    fn repairs(&self) -> bool {
        matches!(self.purpose, Purpose::Repair { .. })
    }

    /// Whether nothing could be learnt from reading an item or member. That is so for most scalars of a valid call.
    #[inline]
    fn skips(&self, id: ShapeId, node: &Node<'_>) -> bool {
        if matches!(node, Node::Array(_) | Node::Object(_)) {
            return false;
        }
        if self.purpose == Purpose::Complete && self.forks == 0 {
            return true;
        }
        let shape = &self.shapes[id];
        shape.parts.is_empty()
            && shape.revive.is_none()
            && (shape.bounds.is_empty() || !self.checks_bounds())
            && shape.takes.meets(Types::of(node))
            && shape.values.as_ref().is_none_or(|values| values.has(node))
    }

    /// The types that a shape could accept.
    #[inline]
    fn takes(&self, shape: &Shape) -> Types {
        if self.spares_preprocessed { shape.admits } else { shape.takes }
    }

    #[inline]
    fn read(&mut self, id: ShapeId, node: &Node<'_>) -> Reading<'s> {
        let shape = &self.shapes[id];
        let has_insides = match node {
            Node::Array(_) | Node::Object(_) => true,
            Node::String(text) => self.repairs() && convert::looks_like_container(text),
            _ => false,
        };
        if self.forks > 0 && shape.is_shared && has_insides {
            self.read_once(id, node)
        } else {
            self.read_afresh(id, node)
        }
    }

    #[inline(never)]
    fn read_once(&mut self, id: ShapeId, node: &Node<'_>) -> Reading<'s> {
        let key = (id, address(node));
        if let Some(reading) = self.recall(key) {
            return reading;
        }
        let reading = self.read_afresh(id, node);
        self.remember(key, &reading);
        reading
    }

    #[inline(never)]
    fn recall(&self, key: (ShapeId, usize)) -> Option<Reading<'s>> {
        self.memory.as_ref()?.readings.get(&key).cloned()
    }

    #[inline(never)]
    fn remember(&mut self, key: (ShapeId, usize), reading: &Reading<'s>) {
        self.memory.get_or_insert_default().readings.insert(key, reading.clone());
    }

    #[inline]
    fn read_afresh(&mut self, id: ShapeId, node: &Node<'_>) -> Reading<'s> {
        match self.spares_preprocessed && self.shapes[id].is_preprocessed {
            true if self.repairs() => Reading::default(),
            true => self.read_keywords(id, node, self.shapes[id].takes).into_preprocessed(),
            false => self.read_keywords(id, node, self.takes(&self.shapes[id])),
        }
    }

    fn read_keywords(&mut self, id: ShapeId, node: &Node<'_>, takes: Types) -> Reading<'s> {
        let (shape, came) = (&self.shapes[id], Types::of(node));
        if !takes.meets(came) || shape.values.as_ref().is_some_and(|values| !values.has(node)) {
            return self.read_converted(id, node).unwrap_or_else(|| {
                let mut reading = Reading::mismatch(id);
                reading.is_mistyped = !takes.as_json_types().meets(came);
                reading
            });
        }
        let mut reading = Reading::default();
        let forks = usize::from(shape.forks());
        self.forks += forks;
        match (node, &shape.object, &shape.array, shape.revive) {
            (Node::Object(members), Some(object), ..) => self.read_object(object, members, &mut reading),
            (Node::Array(items), _, Some(array), _) => self.read_array(array, items, &mut reading),
            (Node::String(text), .., Some(kind)) if kind.accepts(text) => reading.work(Note::Revive(kind)),
            (Node::String(_), .., Some(_)) => {
                reading = Reading::mismatch(id);
                // A coercion would guess what it means.
                reading.is_mistyped = true;
            }
            _ => {}
        }
        if !shape.bounds.is_empty() && self.checks_bounds() && shape.revive.is_none() {
            self.check_bounds(shape, node, &mut reading);
        }
        for part in &shape.parts {
            self.read_part(id, part, node, &mut reading);
        }
        self.forks -= forks;
        reading
    }

    #[inline]
    fn checks_bounds(&self) -> bool {
        match self.purpose {
            Purpose::Screen { bounds: true } | Purpose::ExplainUnasked => true,
            // For a guide, the choice of branch matters to valid arguments only if one revives or drops keys.
            Purpose::Complete | Purpose::Screen { .. } => {
                self.forks > 0 && (!self.is_guide || self.shapes.has_revivals || self.ordered_unions > 0)
            }
            Purpose::Repair { .. } => self.forks > 0,
            Purpose::Explain => !self.is_guide,
        }
    }

    #[inline(never)]
    fn check_bounds(&self, shape: &'s Shape, node: &Node<'_>, reading: &mut Reading<'s>) {
        if let Some(bound) = shape.bounds.iter().find(|bound| !bound.allows(node)) {
            self.object_to(Problem::Bound(bound), reading);
        }
    }

    /// Notes a broken rule that an export may have got wrong: a pattern has lost its flags, say.
    fn object_to(&self, problem: Problem<'s>, reading: &mut Reading<'s>) {
        if self.is_guide {
            reading.doubts = reading.doubts.saturating_add(1);
            reading.add_issues(1);
        } else {
            reading.fault(problem);
        }
    }

    #[inline(never)]
    fn read_part(&mut self, id: ShapeId, part: &'s Part, node: &Node<'_>, reading: &mut Reading<'s>) {
        let applies = match part {
            Part::Also(base) => Some(*base),
            Part::Union(union) => return reading.join(self.read_union(id, union, node)),
            Part::Not(excluded) => {
                if self.fits(*excluded, node) {
                    self.object_to(Problem::Excluded(*excluded), reading);
                }
                None
            }
            Part::If { condition, then, otherwise } => {
                if matches!(node, Node::Object(_)) && !self.repairs() {
                    self.note_tested_keys(*condition, reading);
                }
                *if self.fits(*condition, node) { then } else { otherwise }
            }
            Part::With { key, then } => node.get(key).map(|_| *then),
        };
        if let Some(id) = applies {
            reading.join(self.read(id, node));
        }
    }

    /// A key that a condition tests is declared, whatever its value.
    #[inline(never)]
    fn note_tested_keys(&self, condition: ShapeId, reading: &mut Reading<'s>) {
        let shape = &self.shapes[condition];
        reading.notes.extend(shape.object.as_deref().map(Note::MoreKeys));
        shape.parts.iter().flat_map(Part::targets).for_each(|id| self.note_tested_keys(id, reading));
    }

    /// Whether a value fits as it stands.
    #[inline(never)]
    fn fits(&mut self, id: ShapeId, node: &Node<'_>) -> bool {
        self.forks += 1;
        let reading = self.read(id, node);
        self.forks -= 1;
        reading.fits() && reading.doubts == 0
    }

    /// Reads a scalar that is not part of the value, and so can't be edited or remembered.
    fn read_passing(&mut self, id: ShapeId, scalar: &Node<'_>) -> Reading<'s> {
        let purpose = self.purpose;
        if self.repairs() {
            self.purpose = Purpose::Complete;
        }
        let reading = self.read(id, scalar);
        self.purpose = purpose;
        reading
    }
}
