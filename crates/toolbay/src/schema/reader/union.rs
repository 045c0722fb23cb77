//! Choosing the branch of a union that a value was meant for.

use std::cmp::Reverse;

use super::{Reader, convert::convert_scalar};
use crate::{
    json::Node,
    schema::{
        reading::{Note, Problem, Reading},
        shape::{ShapeId, Types, Union},
    },
};

/// Among branches with no faults, lower is better: no doubts, then no edits.
fn standing(reading: &Reading<'_>) -> (bool, bool) {
    (reading.doubts > 0, reading.edits != 0)
}

/// Among branches with faults, lower is closer: the right kind of value, then most keys in common.
fn distance(reading: &Reading<'_>) -> (bool, Reverse<u32>, usize) {
    (reading.is_mismatch, Reverse(reading.known), reading.faults)
}

impl<'s> Reader<'s> {
    /// Reads a union that is part of the shape `owner`.
    pub(super) fn read_union(&mut self, owner: ShapeId, union: &'s Union, node: &Node<'_>) -> Reading<'s> {
        let tag_value = union.tag.as_ref().and_then(|tag| node.get(&tag.key));
        // A null tag may stand for an absent one, which rules no branch out.
        let tag_value = tag_value.filter(|value| !(value.is_null() && self.repairs()));
        let mut open = self.open_branches(union, node, tag_value);
        let (first, second) = (open.next(), open.next());
        let (branch, reading) = match (first, second) {
            (None, _) => return Self::refuse(owner, union, node),
            (Some((branch, id)), None) => (branch, self.read(id, node)),
            _ => match self.compare(union, node, first.into_iter().chain(second).chain(open)) {
                Some(best) => best,
                None => return Reading::mismatch(owner),
            },
        };
        if reading.faults == 0 || matches!(reading.notes.as_slice(), [Note::Fault(Problem::Overlap)]) {
            return reading;
        }
        let lacks_tag = tag_value.is_none() && union.tag.as_ref().is_some_and(|tag| tag.is_required);
        if reading.is_mismatch || (lacks_tag && matches!(node, Node::Object(_))) {
            return Self::refuse(owner, union, node);
        }
        let had_rivals = second.is_some() || tag_value.is_some();
        reading.into_closest(had_rivals.then_some((union, branch)))
    }

    /// The reading of a value for which no branch is closest.
    #[cold]
    fn refuse(owner: ShapeId, union: &'s Union, node: &Node<'_>) -> Reading<'s> {
        let (Some(tag), Node::Object(_)) = (&union.tag, node) else { return Reading::mismatch(owner) };
        let mut reading = Reading::default();
        reading.fault(Problem::Tag(tag));
        reading.into_closest(None)
    }

    /// The branches that neither the value's type nor its tag rules out.
    fn open_branches<'n>(
        &self,
        union: &'s Union,
        node: &Node<'_>,
        tag_value: Option<&'n Node<'n>>,
    ) -> impl Iterator<Item = (usize, ShapeId)> + use<'s, 'n> {
        let shapes = self.shapes;
        let types = if self.repairs() && matches!(node, Node::String(_)) { Types::ALL } else { Types::of(node) };
        let converted = tag_value.filter(|_| self.repairs()).and_then(convert_scalar);
        let tag_allows = move |branch: usize| {
            let values = || shapes[(*union.tag.as_ref()?.shapes.get(branch)?)?].values.as_ref();
            let Some((value, values)) = tag_value.and_then(|value| Some((value, values()?))) else { return true };
            values.has(value) || converted.as_ref().is_some_and(|value| values.has(value))
        };
        let branches = union.branches.iter().copied().enumerate();
        branches.filter(move |(branch, id)| shapes[*id].takes.has(types) && tag_allows(*branch))
    }

    /// The best of several branches, or `None` if two of them would repair the value in different ways.
    #[inline(never)]
    fn compare(
        &mut self,
        union: &Union,
        node: &Node<'_>,
        branches: impl Iterator<Item = (usize, ShapeId)>,
    ) -> Option<(usize, Reading<'s>)> {
        self.forks += 1;
        let mut readings = Vec::new();
        for (branch, id) in branches {
            let reading = self.read(id, node);
            let is_perfect = reading.fits() && reading.doubts == 0 && reading.strays == 0;
            readings.push((branch, reading));
            if is_perfect && !union.is_exclusive {
                break;
            }
        }
        self.forks -= 1;
        choose(union, readings)
    }
}

#[inline(never)]
fn choose<'s>(union: &Union, mut readings: Vec<(usize, Reading<'s>)>) -> Option<(usize, Reading<'s>)> {
    let faultless = readings.iter().filter(|(_, reading)| reading.faults == 0);
    let Some(best) = faultless.map(|(_, reading)| standing(reading)).min() else {
        return readings.into_iter().min_by_key(|(_, reading)| distance(reading));
    };
    readings.retain(|(_, reading)| reading.faults == 0 && standing(reading) == best);
    readings.sort_by_key(|(_, reading)| reading.strays);
    let mut rivals = readings.into_iter();
    let (branch, mut chosen) = rivals.next()?;
    for (_, rival) in rivals {
        if rival.edits != chosen.edits {
            return None;
        }
        if union.is_exclusive && rival.edits == 0 {
            let mut overlap = Reading::default();
            overlap.fault(Problem::Overlap);
            return Some((branch, overlap));
        }
        // A key is declared if any branch that fits declares it.
        chosen.notes.extend(rival.notes.into_iter().filter(|note| matches!(note, Note::Keys(_))));
    }
    Some((branch, chosen))
}
