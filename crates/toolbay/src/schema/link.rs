//! The second pass of compiling, over all shapes: it refuses cycles, and works out types, defaults and unions' tags.

use super::{
    shape::{Applicator, ObjectShape, Others, Shape, ShapeId, Shapes, Tag},
    types::Types,
    validator::Dialect,
    wording::quote,
};
use crate::{Code, Error, Result};

/// The longest chain of subschemas that apply to one value.
const MAX_CHAIN: usize = 100;
/// How many subschemas may be in progress at once, over all levels of a value. Each takes stack.
const MAX_NESTED: usize = 2000;
/// How many subschemas may apply to one value, beyond as many as the document has.
const MAX_EXPANSION: usize = 10_000;

pub(super) fn link(list: Vec<Shape>, dialect: Dialect) -> Result<Shapes> {
    let mut linker = Linker { states: vec![State::Unseen; list.len()], list };
    let mut chain = 1;
    for id in 0..linker.list.len() {
        chain = chain.max(linker.visit(ShapeId(id), 1)?.chain);
    }
    let list = linker.list;
    let mut shapes = Shapes {
        dialect,
        max_depth: MAX_NESTED / chain,
        has_revivals: list.iter().any(|shape| shape.revive.is_some()),
        has_preprocess: list.iter().any(|shape| shape.is_preprocessed),
        has_defaults: list.iter().any(|shape| shape.default.is_some()),
        needs_analysis: false,
        list,
    };
    for id in 0..shapes.list.len() {
        link_defaults(&mut shapes, ShapeId(id));
        link_tags(&mut shapes, ShapeId(id));
    }
    let objects = || shapes.list.iter().filter_map(|shape| shape.object.as_deref());
    let needs_analysis = |object: &ObjectShape| {
        (object.lists_properties && object.others == Others::Unmentioned)
            || object.properties.iter().any(|property| property.default.is_some())
    };
    shapes.needs_analysis = objects().any(needs_analysis);
    Ok(shapes)
}

/// The subschemas that apply to one value through a shape, itself included.
#[derive(Clone, Copy)]
struct Reach {
    chain: usize,
    count: usize,
}

#[derive(Clone, Copy)]
enum State {
    Unseen,
    Open,
    Done(Reach),
}

struct Linker {
    list: Vec<Shape>,
    states: Vec<State>,
}

impl Linker {
    /// Narrows the types that a shape takes by those of its applicators.
    fn visit(&mut self, id: ShapeId, depth: usize) -> Result<Reach> {
        let too_long =
            || Error::limit("The schema's $refs and unions nest too deeply", "the schema chain limit", MAX_CHAIN);
        match self.states[id.0] {
            State::Done(reach) => return Ok(reach),
            State::Open => return Err(self.endless(id)),
            State::Unseen if depth > MAX_CHAIN => return Err(too_long()),
            State::Unseen => self.states[id.0] = State::Open,
        }
        let mut reach = Reach { chain: 1, count: 1 };
        let targets: Vec<ShapeId> = self.list[id.0].applicators.iter().flat_map(Applicator::targets).collect();
        for target in targets {
            let inner = self.visit(target, depth + 1)?;
            reach = Reach { chain: reach.chain.max(inner.chain + 1), count: reach.count.saturating_add(inner.count) };
        }
        if reach.chain > MAX_CHAIN {
            return Err(too_long());
        }
        if reach.count > self.list.len() + MAX_EXPANSION {
            let what = "The schema's $refs multiply into too many subschemas for one value";
            return Err(Error::limit(what, "the schema expansion limit", MAX_EXPANSION));
        }
        let shape = &self.list[id.0];
        let narrow = |types: fn(&Shape) -> Types| {
            shape.applicators.iter().fold(shape.takes, |all, applicator| match applicator {
                Applicator::Also(base) => all & types(&self.list[base.0]),
                Applicator::Union(union) => all & union.branches.iter().map(|id| types(&self.list[id.0])).collect(),
                _ => all,
            })
        };
        let takes_preprocessed =
            if shape.is_preprocessed { Types::ALL } else { narrow(|shape| shape.takes_preprocessed) };
        let takes = narrow(|shape| shape.takes);
        (self.list[id.0].takes, self.list[id.0].takes_preprocessed) = (takes, takes_preprocessed);
        self.states[id.0] = State::Done(reach);
        Ok(reach)
    }

    fn endless(&self, id: ShapeId) -> Error {
        let reference = quote(self.list[id.0].reference.as_deref().unwrap_or("#"), 200);
        let message = format!(
            "The schema expands without end: $ref {reference} is a cycle that never enters a property or an item."
        );
        Error::new(Code::LimitExceeded, message)
    }
}

impl Shapes {
    /// The first `Some` that `ask` gives for a shape, or for one that it reaches by `$ref` or `allOf`.
    pub fn find<'s, T>(&'s self, id: ShapeId, ask: &impl Fn(ShapeId, &'s Shape) -> Option<T>) -> Option<T> {
        ask(id, &self[id]).or_else(|| self[id].bases().find_map(|base| self.find(base, ask)))
    }

    /// The shape that lists the values which an object's key may have.
    fn listed_values(&self, id: ShapeId, key: &str) -> Option<ShapeId> {
        // A preprocess may turn any value into one of them.
        let is_direct = |id: &ShapeId| self.find(*id, &|_, shape| shape.is_preprocessed.then_some(())).is_none();
        self.find(Some(id).filter(is_direct)?, &|_, shape| {
            let property = shape.object.as_ref()?.property(key)?.shape.filter(is_direct)?;
            self.find(property, &|id, shape| shape.values.is_some().then_some(id))
        })
    }

    fn tag(&self, branches: &[ShapeId]) -> Option<Tag> {
        let objects: Vec<ShapeId> =
            branches.iter().copied().filter(|id| self[*id].takes.intersects(Types::OBJECT)).collect();
        let &[first, .., last] = objects.as_slice() else { return None };
        let tag_on = |key: &str| {
            let values = |id| self[self.listed_values(id, key)?].values.as_ref().map(|values| &values.list);
            let requires = |_, shape: &Shape| shape.object.as_ref()?.property(key)?.is_required.then_some(());
            (values(first)? != values(last)? && objects.iter().all(|id| values(*id).is_some())).then(|| Tag {
                key: key.to_owned(),
                shapes: branches.iter().map(|id| self.listed_values(*id, key)).collect(),
                is_required: objects.iter().all(|id| self.find(*id, &requires).is_some()),
            })
        };
        self.find(first, &|_, shape| {
            shape.object.as_ref()?.properties.iter().find_map(|property| tag_on(&property.key))
        })
    }
}

fn link_defaults(shapes: &mut Shapes, id: ShapeId) {
    let Some(mut object) = shapes.list[id.0].object.take() else { return };
    for property in &mut object.properties {
        let holder = |id| shapes.find(id, &|id, shape| shape.default.is_some().then_some(id));
        property.default = property.shape.and_then(holder);
    }
    object.tracked = object.properties.iter().filter(|property| property.is_tracked()).count();
    shapes.list[id.0].object = Some(object);
}

fn link_tags(shapes: &mut Shapes, id: ShapeId) {
    let tag = |applicator: &Applicator| shapes.tag(&applicator.as_union()?.branches);
    let tags: Vec<Option<Tag>> = shapes[id].applicators.iter().map(tag).collect();
    for (applicator, tag) in shapes.list[id.0].applicators.iter_mut().zip(tags) {
        if let Applicator::Union(union) = applicator {
            union.tag = tag;
        }
    }
}
