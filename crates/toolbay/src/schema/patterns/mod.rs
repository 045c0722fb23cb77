//! A budget for the backtracking that a value's strings would cost a schema's patterns.
//!
//! A backtracking matcher can take exponential time: JavaScript's for any pattern, and the core's for one with a
//! backreference or a lookaround. Neither can be given a budget for a whole call. So each match that could be slow is
//! first tried here, where steps are counted. This doesn't validate the value.

mod matcher;
mod syntax;

use std::{collections::HashSet, ptr};

use super::{
    Schema, Validator,
    analyzer::{MAX_LAYERS, looks_like_container},
    shape::{Applicator, Bound, Others, Shape, ShapeId, Shapes},
    types::Types,
};
use crate::{
    Error, Result,
    json::{self, Node},
    limits::MAX_DEPTH,
};
use matcher::{OutOfSteps, Program};

/// The steps that all of a value's matches may take, beyond those that are in proportion to their text.
const MAX_STEPS: usize = 10_000_000;

/// For each shape, the patterns that could be slow. `None` for a shape that leads to none.
pub(super) struct SlowPatterns(Vec<Option<Programs>>);

#[derive(Default)]
struct Programs {
    of_value: Vec<Program>,
    of_keys: Vec<Program>,
}

impl SlowPatterns {
    fn new(shapes: &Shapes, validator: Validator) -> Self {
        let mut list: Vec<Option<Programs>> = shapes.list.iter().map(|shape| Programs::of(shape, validator)).collect();
        let mut pending: Vec<usize> = (0..list.len()).filter(|id| list[*id].is_some()).collect();
        if pending.is_empty() {
            return Self(Vec::new());
        }
        let mut parents = vec![Vec::new(); list.len()];
        for (id, shape) in shapes.list.iter().enumerate() {
            shape.subschemas().for_each(|child| parents[child.0].push(id));
        }
        while let Some(id) = pending.pop() {
            for parent in &parents[id] {
                if list[*parent].is_none() {
                    list[*parent] = Some(Programs::default());
                    pending.push(*parent);
                }
            }
        }
        Self(list)
    }
}

impl Programs {
    fn of(shape: &Shape, validator: Validator) -> Option<Self> {
        let compile = |source: &str, flags: &str| {
            let pattern = syntax::parse(source, flags)?;
            let is_slow = pattern.needs_backtracking || (validator == Validator::Library && !pattern.is_linear());
            is_slow.then(|| Program::new(pattern))
        };
        let plain = shape.bounds.iter().filter_map(|bound| match bound {
            Bound::Pattern(rule) => Some((rule.source.as_str(), "")),
            _ => None,
        });
        let flagged = shape.regexp.as_ref().and_then(|literal| literal.strip_prefix('/')?.rsplit_once('/'));
        let of_value: Vec<_> = plain.chain(flagged).filter_map(|(source, flags)| compile(source, flags)).collect();
        let rules = shape.object.iter().flat_map(|object| &object.patterns);
        let of_keys: Vec<_> = rules.filter_map(|(rule, _)| compile(&rule.source, "")).collect();
        (!of_value.is_empty() || !of_keys.is_empty()).then_some(Self { of_value, of_keys })
    }
}

impl Schema {
    fn slow_patterns(&self) -> &SlowPatterns {
        self.slow_patterns.get_or_init(|| SlowPatterns::new(&self.shapes, self.validator))
    }

    pub(super) fn has_slow_patterns(&self) -> bool {
        !self.slow_patterns().0.is_empty()
    }

    /// Fails if matching the value's strings would take too long, as they are or once repaired.
    pub(crate) fn limit_backtracking(&self, node: &Node<'_>) -> Result<()> {
        if !self.has_slow_patterns() {
            return Ok(());
        }
        let (shapes, patterns) = (&self.shapes, self.slow_patterns());
        let mut walk = Walk { shapes, patterns, steps: MAX_STEPS, layers: 0, seen: HashSet::new() };
        walk.visit(Shapes::ROOT, node, self.max_depth(MAX_DEPTH)).map_err(|OutOfSteps| {
            let what = "Matching the text against the schema's patterns takes too many steps";
            Error::limit(what, "the pattern step limit", MAX_STEPS)
        })
    }
}

/// Follows every subschema that might apply, since a validator may try them in any order.
struct Walk<'s> {
    shapes: &'s Shapes,
    patterns: &'s SlowPatterns,
    steps: usize,
    /// How many strings of JSON text it is inside.
    layers: usize,
    /// The values that shared shapes have met, by address.
    seen: HashSet<(ShapeId, usize)>,
}

impl Walk<'_> {
    /// `room` is how much deeper the value may nest.
    fn visit(&mut self, id: ShapeId, node: &Node<'_>, room: usize) -> Result<(), OutOfSteps> {
        let Some(Some(programs)) = self.patterns.0.get(id.0) else { return Ok(()) };
        let shape = &self.shapes[id];
        let is_container = matches!(node, Node::Array(_) | Node::Object(_));
        if shape.reference.is_some() && is_container && !self.seen.insert((id, ptr::from_ref(node).addr())) {
            return Ok(());
        }
        match node {
            Node::String(text) => {
                self.match_all(&programs.of_value, text)?;
                if !shape.takes.intersects(Types::STRING) && looks_like_container(text) {
                    self.visit_json_text(id, text, room)?;
                }
            }
            Node::Number(digits) if !shape.takes.intersects(Types::NUMBER) => {
                self.match_all(&programs.of_value, digits)?
            }
            Node::Array(items) => {
                for (position, item) in items.iter().enumerate() {
                    let array = shape.array.as_deref();
                    let own = array.and_then(|array| array.first.get(position).copied().or(array.rest));
                    let contained = array.and_then(|array| array.contains.as_ref()).map(|contains| contains.shape);
                    for id in own.iter().chain(&contained).chain(&shape.unevaluated) {
                        self.visit(*id, item, room.saturating_sub(1))?;
                    }
                }
            }
            Node::Object(members) => {
                for (key, value) in members {
                    self.match_all(&programs.of_keys, key)?;
                    self.visit_member(shape, key, value, room.saturating_sub(1))?;
                }
            }
            _ => {}
        }
        shape.applicators.iter().flat_map(Applicator::targets).try_for_each(|id| self.visit(id, node, room))
    }

    fn visit_member(&mut self, shape: &Shape, key: &str, value: &Node<'_>, room: usize) -> Result<(), OutOfSteps> {
        let Some(object) = &shape.object else { return Ok(()) };
        if let Some(names) = object.names {
            self.visit(names, &Node::String(key.into()), 0)?;
        }
        let others = if let Others::Allowed(id) = object.others { Some(id) } else { None };
        let own = object.property(key).and_then(|property| property.shape).or(others);
        let by_pattern = object.patterns.iter().map(|(_, id)| id);
        own.iter().chain(by_pattern).chain(&shape.unevaluated).try_for_each(|id| {
            // Repair may take the value for an array's only item.
            let item = if value.as_array().is_some() { None } else { self.shapes.lone_item(*id).flatten() };
            [*id].into_iter().chain(item).try_for_each(|id| self.visit(id, value, room))
        })
    }

    /// Repair would read the JSON in this string.
    #[inline(never)]
    fn visit_json_text(&mut self, id: ShapeId, text: &str, room: usize) -> Result<(), OutOfSteps> {
        if self.layers == MAX_LAYERS {
            return Ok(());
        }
        let Some(parsed) = json::parse_leniently(text, room) else { return Ok(()) };
        // The addresses in it are free for others once it is dropped.
        let outer = std::mem::take(&mut self.seen);
        self.layers += 1;
        self.visit(id, &parsed, room)?;
        self.layers -= 1;
        self.seen = outer;
        Ok(())
    }

    fn match_all(&mut self, programs: &[Program], text: &str) -> Result<(), OutOfSteps> {
        programs.iter().try_for_each(|program| program.is_match(text, &mut self.steps).map(drop))
    }
}
