//! Cycles among definitions.

use std::collections::{HashMap, HashSet};

/// A reference from one definition to another.
pub(super) type Edge = (usize, usize);

pub(super) struct Search {
    /// References that close a cycle. Without them there is none.
    pub closing: Vec<Edge>,
    /// Every definition that has an edge, after those that it refers to.
    pub order: Vec<usize>,
}

/// A depth-first search that keeps its own stack, as a chain of definitions can be of any length.
pub(super) fn search(edges: &[Edge]) -> Search {
    let mut unvisited: HashMap<usize, Vec<usize>> = HashMap::new();
    for (from, to) in edges.iter().rev() {
        unvisited.entry(*from).or_default().push(*to);
    }
    let (mut seen, mut open) = (HashSet::new(), HashSet::new());
    let mut found = Search { closing: Vec::new(), order: Vec::new() };
    for (start, _) in edges {
        let mut stack = Vec::from_iter(seen.insert(*start).then_some(*start));
        while let Some(&from) = stack.last() {
            open.insert(from);
            match unvisited.get_mut(&from).and_then(Vec::pop) {
                Some(to) if open.contains(&to) => found.closing.push((from, to)),
                Some(to) => stack.extend(seen.insert(to).then_some(to)),
                None => {
                    open.remove(&from);
                    found.order.extend(stack.pop());
                }
            }
        }
    }
    found
}
