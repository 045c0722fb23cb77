//! What a schema says of the value at a path.

use std::collections::HashSet;

use super::{
    Schema, Types,
    shape::{Applicator, ObjectShape, Others, Shape, ShapeId, Shapes},
};

impl Schema {
    /// The types that the value at `path` may have, in any option of a union.
    /// An `Err` has the step that the schema lacks, and the keys that it declares there.
    pub(crate) fn types_at<'a>(&'a self, path: &'a [String]) -> Result<Types, (&'a str, Vec<&'a str>)> {
        let mut found = vec![Shapes::ROOT];
        for step in path {
            let shapes = self.with_applied(&found);
            let objects: Vec<&ObjectShape> = shapes.iter().filter_map(|shape| shape.object.as_deref()).collect();
            let keys: Vec<&str> = objects.iter().flat_map(|it| &it.properties).map(|property| &*property.key).collect();
            let arrays = || shapes.iter().filter_map(|shape| shape.array.as_deref());
            let index = step.parse::<usize>().ok();

            let mut next: Vec<_> = objects.iter().flat_map(|object| members(object, step, keys.is_empty())).collect();
            next.extend(arrays().filter_map(|array| array.first.get(index?).copied().or(array.rest)));
            if next.is_empty() {
                let container = if index.is_some() { Types::OBJECT | Types::ARRAY } else { Types::OBJECT };
                let is_undescribed = keys.is_empty()
                    && !objects.iter().any(|object| object.is_closed())
                    && self.takes(&found).intersects(container);
                return if is_undescribed || keys.contains(&&**step) { Ok(Types::ALL) } else { Err((step, keys)) };
            }
            found = next;
        }
        Ok(self.takes(&found))
    }

    fn takes(&self, shapes: &[ShapeId]) -> Types {
        shapes.iter().map(|id| self.shapes[*id].takes).collect()
    }

    /// These subschemas, and all that may apply to the same value.
    fn with_applied(&self, start: &[ShapeId]) -> Vec<&Shape> {
        let (mut queue, mut seen, mut shapes) = (start.to_vec(), HashSet::new(), Vec::new());
        while let Some(id) = queue.pop() {
            if seen.insert(id) {
                let applied = self.shapes[id].applicators.iter().filter(|it| !matches!(it, Applicator::Not(_)));
                queue.extend(applied.flat_map(Applicator::targets));
                shapes.push(&self.shapes[id]);
            }
        }
        shapes
    }
}

/// The subschemas of one key. Where an object lists keys, an unlisted one is taken for a slip, even if it is allowed.
fn members(object: &ObjectShape, key: &str, is_record: bool) -> Vec<ShapeId> {
    let mut shapes: Vec<_> = object.property(key).and_then(|property| property.shape).into_iter().collect();
    shapes.extend(object.patterns.iter().filter(|(pattern, _)| pattern.allows(key)).map(|(_, id)| *id));
    match object.others {
        Others::Allowed(id) if is_record && shapes.is_empty() => vec![id],
        _ => shapes,
    }
}
