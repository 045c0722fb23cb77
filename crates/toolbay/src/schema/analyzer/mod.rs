//! Walks a value beside a schema's shapes, and changes nothing.
//!
//! The cost is linear in the value. Only at a fork, where several subschemas apply to one value, can the walk meet a
//! value twice under one shape, and there analyses are memoized. It recurses as deep as the value nests, so whatever
//! needs much stack and doesn't recurse is kept out of line.

mod containers;
mod convert;
mod one_item;
mod union;

use std::{collections::HashMap, ptr, rc::Rc};

pub(crate) use convert::{MAX_LAYERS, convert_scalar, looks_like_container};

use super::{
    Schema, Validator,
    analysis::{Analysis, Note, Problem},
    shape::{Applicator, Shape, ShapeId, Shapes},
    types::Types,
};
use crate::json::Node;

/// What an analysis is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To find defaults, undeclared keys and revivals. Bounds are checked only where they may choose a branch.
    Complete,
    /// To find what a library must not be given, and revivals. Unless `bounds`, those are checked as for `Complete`.
    Precheck { bounds: bool },
    /// To find every fault. Bounds that a library exported are left to the library.
    Explain,
    /// To find every fault, bounds included, in arguments that the library won't see.
    ExplainWithoutLibrary,
    /// To find edits that would make the value fit, nested no deeper than `max_depth`.
    Repair { max_depth: usize, spares_preprocessed: bool },
}

impl Schema {
    pub(crate) fn analyze(&self, node: &Node<'_>, purpose: Purpose) -> Analysis<'_> {
        self.analyze_as(Shapes::ROOT, node, purpose)
    }

    pub(super) fn analyze_as(&self, id: ShapeId, node: &Node<'_>, purpose: Purpose) -> Analysis<'_> {
        let mut analyzer = Analyzer {
            shapes: &self.shapes,
            purpose,
            is_advisory: self.validator == Validator::Library && purpose != Purpose::ExplainWithoutLibrary,
            spares_preprocessed: match purpose {
                Purpose::Complete | Purpose::Explain => false,
                Purpose::Precheck { .. } | Purpose::ExplainWithoutLibrary => true,
                Purpose::Repair { spares_preprocessed, .. } => spares_preprocessed,
            },
            is_for_library: self.validator == Validator::Library,
            forks: 0,
            ordered_unions: 0,
            depth: 0,
            layers: 0,
            memo: None,
        };
        analyzer.analyze(id, node)
    }
}

struct Analyzer<'s> {
    shapes: &'s Shapes,
    purpose: Purpose,
    /// Whether the schema is only a library's export, which may say more or less than the library does.
    is_advisory: bool,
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
    memo: Option<Box<Memo<'s>>>,
}

/// Keyed by the addresses of nodes, so it is only for those that outlive the analyzer.
#[derive(Default)]
struct Memo<'s> {
    analyses: HashMap<(ShapeId, usize), Analysis<'s>>,
    /// What strings of JSON text hold.
    parsed: HashMap<usize, Option<Rc<Node<'static>>>>,
}

fn address(node: &Node<'_>) -> usize {
    ptr::from_ref(node).addr()
}

impl<'s> Analyzer<'s> {
    fn repairs(&self) -> bool {
        matches!(self.purpose, Purpose::Repair { .. })
    }

    /// Whether analyzing an item or member could find nothing, as for most scalars of a valid call.
    #[inline]
    fn skips(&self, id: ShapeId, node: &Node<'_>) -> bool {
        if matches!(node, Node::Array(_) | Node::Object(_)) {
            return false;
        }
        if self.purpose == Purpose::Complete && self.forks == 0 {
            return true;
        }
        let shape = &self.shapes[id];
        shape.applicators.is_empty()
            && shape.revive.is_none()
            && (shape.bounds.is_empty() || !self.checks_bounds())
            && shape.takes.intersects(Types::of(node))
            && shape.values.as_ref().is_none_or(|values| values.has(node))
    }

    /// The types that a shape could accept.
    #[inline]
    fn takes(&self, shape: &Shape) -> Types {
        if self.spares_preprocessed { shape.takes_preprocessed } else { shape.takes }
    }

    #[inline]
    fn analyze(&mut self, id: ShapeId, node: &Node<'_>) -> Analysis<'s> {
        let shape = &self.shapes[id];
        let has_children = match node {
            Node::Array(_) | Node::Object(_) => true,
            Node::String(text) => self.repairs() && convert::looks_like_container(text),
            _ => false,
        };
        if self.forks > 0 && shape.reference.is_some() && has_children {
            self.analyze_memoized(id, node)
        } else {
            self.analyze_uncached(id, node)
        }
    }

    #[inline(never)]
    fn analyze_memoized(&mut self, id: ShapeId, node: &Node<'_>) -> Analysis<'s> {
        let key = (id, address(node));
        if let Some(analysis) = self.recall(key) {
            return analysis;
        }
        let analysis = self.analyze_uncached(id, node);
        self.remember(key, &analysis);
        analysis
    }

    #[inline(never)]
    fn recall(&self, key: (ShapeId, usize)) -> Option<Analysis<'s>> {
        self.memo.as_ref()?.analyses.get(&key).cloned()
    }

    #[inline(never)]
    fn remember(&mut self, key: (ShapeId, usize), analysis: &Analysis<'s>) {
        self.memo.get_or_insert_default().analyses.insert(key, analysis.clone());
    }

    #[inline]
    fn analyze_uncached(&mut self, id: ShapeId, node: &Node<'_>) -> Analysis<'s> {
        match self.spares_preprocessed && self.shapes[id].is_preprocessed {
            true if self.repairs() => Analysis::default(),
            true => self.analyze_keywords(id, node, self.shapes[id].takes).into_preprocessed(),
            false => self.analyze_keywords(id, node, self.takes(&self.shapes[id])),
        }
    }

    fn analyze_keywords(&mut self, id: ShapeId, node: &Node<'_>, takes: Types) -> Analysis<'s> {
        let (shape, actual) = (&self.shapes[id], Types::of(node));
        if !takes.intersects(actual) || shape.values.as_ref().is_some_and(|values| !values.has(node)) {
            return self.analyze_converted(id, node).unwrap_or_else(|| {
                let mut analysis = Analysis::mismatch(id);
                analysis.is_mistyped = !takes.as_json_types().intersects(actual);
                analysis
            });
        }
        let mut analysis = Analysis::default();
        let forks = usize::from(shape.forks());
        self.forks += forks;
        match (node, &shape.object, &shape.array, shape.revive) {
            (Node::Object(members), Some(object), ..) => self.analyze_object(object, members, &mut analysis),
            (Node::Array(items), _, Some(array), _) => self.analyze_array(array, items, &mut analysis),
            (Node::String(text), .., Some(kind)) if kind.accepts(text) => analysis.work(Note::Revive(kind)),
            (Node::String(_), .., Some(_)) => {
                analysis = Analysis::mismatch(id);
                // A coercion would guess what it means.
                analysis.is_mistyped = true;
            }
            _ => {}
        }
        if !shape.bounds.is_empty() && self.checks_bounds() && shape.revive.is_none() {
            self.check_bounds(shape, node, &mut analysis);
        }
        for applicator in &shape.applicators {
            self.analyze_applicator(id, applicator, node, &mut analysis);
        }
        self.forks -= forks;
        analysis
    }

    #[inline]
    fn checks_bounds(&self) -> bool {
        match self.purpose {
            Purpose::Precheck { bounds: true } | Purpose::ExplainWithoutLibrary => true,
            // For an advisory schema, the branch matters to valid arguments only if one revives or drops keys.
            Purpose::Complete | Purpose::Precheck { .. } => {
                self.forks > 0 && (!self.is_advisory || self.shapes.has_revivals || self.ordered_unions > 0)
            }
            Purpose::Repair { .. } => self.forks > 0,
            Purpose::Explain => !self.is_advisory,
        }
    }

    #[inline(never)]
    fn check_bounds(&self, shape: &'s Shape, node: &Node<'_>, analysis: &mut Analysis<'s>) {
        if let Some(bound) = shape.bounds.iter().find(|bound| !bound.allows(node)) {
            self.note_broken_rule(Problem::Bound(bound), analysis);
        }
    }

    /// Notes a broken rule that an export may have got wrong: a pattern has lost its flags, say.
    fn note_broken_rule(&self, problem: Problem<'s>, analysis: &mut Analysis<'s>) {
        if self.is_advisory {
            analysis.unsure_faults = analysis.unsure_faults.saturating_add(1);
            analysis.add_issues(1);
        } else {
            analysis.fault(problem);
        }
    }

    #[inline(never)]
    fn analyze_applicator(
        &mut self,
        id: ShapeId,
        applicator: &'s Applicator,
        node: &Node<'_>,
        analysis: &mut Analysis<'s>,
    ) {
        let applies = match applicator {
            Applicator::Also(base) => Some(*base),
            Applicator::Union(union) => return analysis.join(self.analyze_union(id, union, node)),
            Applicator::Not(excluded) => {
                if self.fits(*excluded, node) {
                    self.note_broken_rule(Problem::Excluded(*excluded), analysis);
                }
                None
            }
            Applicator::If { condition, then, otherwise } => {
                if matches!(node, Node::Object(_)) && !self.repairs() {
                    self.note_tested_keys(*condition, analysis);
                }
                *if self.fits(*condition, node) { then } else { otherwise }
            }
            Applicator::With { key, then } => node.get(key).map(|_| *then),
        };
        if let Some(id) = applies {
            analysis.join(self.analyze(id, node));
        }
    }

    /// A key that a condition tests is declared, whatever its value.
    #[inline(never)]
    fn note_tested_keys(&self, condition: ShapeId, analysis: &mut Analysis<'s>) {
        let shape = &self.shapes[condition];
        analysis.notes.extend(shape.object.as_deref().map(Note::MoreKeys));
        shape.applicators.iter().flat_map(Applicator::targets).for_each(|id| self.note_tested_keys(id, analysis));
    }

    /// Whether a value fits with no edit.
    #[inline(never)]
    fn fits(&mut self, id: ShapeId, node: &Node<'_>) -> bool {
        self.forks += 1;
        let analysis = self.analyze(id, node);
        self.forks -= 1;
        analysis.fits() && analysis.unsure_faults == 0
    }

    /// Analyzes a scalar that is not part of the value, and so can't be edited or memoized.
    fn analyze_temporary(&mut self, id: ShapeId, scalar: &Node<'_>) -> Analysis<'s> {
        let purpose = self.purpose;
        if self.repairs() {
            self.purpose = Purpose::Complete;
        }
        let analysis = self.analyze(id, scalar);
        self.purpose = purpose;
        analysis
    }
}
