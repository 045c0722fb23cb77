//! Whether an undeclared key belongs at another depth of the arguments.

use std::collections::{HashMap, VecDeque};

use super::{
    Segment,
    issue::Place,
    shape::{Applicator, Shapes},
};
use crate::json::Node;

/// How many levels down a key's place is looked for.
const MAX_LEVELS: usize = 8;

/// For each key, the paths at which a schema declares it. The first item stands for all of an array's.
pub(super) struct KeyPaths(HashMap<String, Vec<Vec<Segment>>>);

impl KeyPaths {
    /// A subschema that several paths lead to counts at the first.
    pub fn new(shapes: &Shapes) -> Self {
        let mut paths: HashMap<String, Vec<Vec<Segment>>> = HashMap::new();
        let mut is_seen = vec![false; shapes.list.len()];
        let mut queue = VecDeque::from([(Shapes::ROOT, Vec::new())]);
        while let Some((id, path)) = queue.pop_front() {
            if path.len() > MAX_LEVELS || std::mem::replace(&mut is_seen[id.0], true) {
                continue;
            }
            let shape = &shapes[id];
            let below = |segment: Segment| [path.as_slice(), &[segment]].concat();
            let applicators = shape.applicators.iter().filter(|applicator| !matches!(applicator, Applicator::Not(_)));
            queue.extend(applicators.flat_map(Applicator::targets).map(|id| (id, path.clone())));
            queue.extend(shape.array.as_ref().and_then(|array| array.rest).map(|id| (id, below(Segment::Index(0)))));
            for property in shape.object.iter().flat_map(|object| &object.properties) {
                let path = below(Place::Key(&property.key).to_short_segment());
                queue.extend(property.shape.map(|id| (id, path.clone())));
                paths.entry(property.key.clone()).or_default().push(path);
            }
        }
        Self(paths)
    }

    /// The paths at which the key is declared, and the arguments lack it.
    pub fn vacant(&self, key: &str, root: &Node<'_>) -> Option<Vec<&[Segment]>> {
        let is_vacant = |path: &&[Segment]| {
            let found = path.iter().try_fold(root, |node, segment| match segment {
                Segment::Key(key) => node.get(key),
                Segment::Index(index) => node.as_array()?.get(*index),
            });
            found.is_none()
        };
        Some(self.0.get(key)?.iter().map(Vec::as_slice).filter(is_vacant).collect())
    }
}
