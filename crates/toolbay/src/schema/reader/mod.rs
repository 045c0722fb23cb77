//! Walks a value beside a schema's shapes, and changes nothing.
//!
//! The cost is linear in the value. Only where the walk forks can it meet a value twice under one shape, and there
//! readings are remembered. It recurses as deep as the value nests, so whatever needs much stack and doesn't recurse
//! is kept out of line.

mod containers;
mod convert;
mod union;

use std::{collections::HashMap, ptr, rc::Rc};

pub(crate) use convert::convert_scalar;

use super::{
    Judge, Schema,
    reading::{Note, Problem, Reading},
    shape::{Part, Shape, ShapeId, Shapes},
    types::Types,
};
use crate::json::Node;

/// What a reading is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To find defaults, undeclared keys and revivals. Bounds are checked only where they may choose a branch.
    Complete,
    /// To find every fault.
    Explain,
    /// To find edits that would make the value fit, nested no deeper than this.
    Repair { max_depth: usize },
}

impl Schema {
    pub(crate) fn read(&self, node: &Node<'_>, purpose: Purpose) -> Reading<'_> {
        self.read_as(Shapes::ROOT, node, purpose)
    }

    pub(super) fn read_as(&self, id: ShapeId, node: &Node<'_>, purpose: Purpose) -> Reading<'_> {
        let is_guide = self.judge == Judge::Library;
        Reader { shapes: &self.shapes, purpose, is_guide, forks: 0, depth: 0, layers: 0, memory: None }.read(id, node)
    }
}

struct Reader<'s> {
    shapes: &'s Shapes,
    purpose: Purpose,
    /// Whether the schema is only a library's export, which may say more or less than the library does.
    is_guide: bool,
    /// How many forks the walk is inside.
    forks: usize,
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
    fn skips(&self, node: &Node<'_>) -> bool {
        let faults_matter = self.purpose != Purpose::Complete || self.forks > 0;
        match node {
            Node::Array(_) | Node::Object(_) => false,
            Node::String(_) => !faults_matter && !self.shapes.has_marks,
            _ => !faults_matter,
        }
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

    fn read_afresh(&mut self, id: ShapeId, node: &Node<'_>) -> Reading<'s> {
        let shape = &self.shapes[id];
        if !shape.takes.meets(Types::of(node)) || shape.values.as_ref().is_some_and(|values| !values.has(node)) {
            return self.read_converted(id, node).unwrap_or_else(|| Reading::mismatch(id));
        }
        let mut reading = Reading::default();
        let forks = usize::from(shape.forks());
        self.forks += forks;
        match (node, &shape.object, &shape.array, shape.revive) {
            (Node::Object(members), Some(object), ..) => self.read_object(object, members, &mut reading),
            (Node::Array(items), _, Some(array), _) => self.read_array(array, items, &mut reading),
            (Node::String(text), .., Some(kind)) if kind.accepts(text) => reading.work(Note::Revive(kind)),
            (Node::String(_), .., Some(_)) => reading = Reading::mismatch(id),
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
            // For a guide, the choice of branch matters to valid arguments only if one of them revives.
            Purpose::Complete => self.forks > 0 && (!self.is_guide || self.shapes.has_marks),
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
            Part::If { condition, then, otherwise } => *if self.fits(*condition, node) { then } else { otherwise },
            Part::With { key, then } => node.get(key).map(|_| *then),
        };
        if let Some(id) = applies {
            reading.join(self.read(id, node));
        }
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
