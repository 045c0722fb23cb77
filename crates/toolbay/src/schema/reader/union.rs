//! Choosing the branch of a union that a value was meant for.

use std::cmp::Reverse;

use super::{Reader, convert::convert_scalar};
use crate::{
    json::Node,
    schema::{
        reading::{Note, Problem, Reading},
        shape::{ShapeId, Union},
        types::Types,
    },
};

/// A branch's position in its union, and its shape.
type Branch = (usize, ShapeId);

/// The branches that neither a value's type nor its tag rules out.
enum Open {
    None,
    One(Branch),
    Several(Vec<Branch>),
}

/// A union, and the value that it is asked about.
#[derive(Clone, Copy)]
struct Question<'s, 'n> {
    /// The shape that the union is part of.
    owner: ShapeId,
    union: &'s Union,
    node: &'n Node<'n>,
    tag_value: Option<&'n Node<'n>>,
}

impl<'s> Reader<'s> {
    #[inline(never)]
    pub(super) fn read_union(&mut self, owner: ShapeId, union: &'s Union, node: &Node<'_>) -> Reading<'s> {
        let tag_value = union.tag.as_ref().and_then(|tag| node.get(&tag.key));
        // A null tag may stand for an absent one, which rules no branch out.
        let tag_value = tag_value.filter(|value| !(value.is_null() && self.repairs()));
        let question = Question { owner, union, node, tag_value };
        let branches = match self.open_branches(&question) {
            Open::None => return question.refuse(),
            Open::One((branch, id)) => return question.conclude(self.read(id, node), tag_value.map(|_| branch)),
            Open::Several(branches) => branches,
        };
        let mut readings = Vec::new();
        self.forks += 1;
        for (branch, id) in branches {
            readings.push((branch, self.read(id, node)));
            if !union.is_exclusive && readings.last().is_some_and(|(_, reading)| is_perfect(reading)) {
                break;
            }
        }
        self.forks -= 1;
        question.choose(readings)
    }

    #[inline(never)]
    fn open_branches(&self, question: &Question<'_, '_>) -> Open {
        let Question { union, node, tag_value, .. } = *question;
        let types = if self.repairs() && matches!(node, Node::String(_)) { Types::ALL } else { Types::of(node) };
        let converted = tag_value.filter(|_| self.repairs()).and_then(convert_scalar);
        let tag_allows = |branch: usize| {
            let values = || self.shapes[(*union.tag.as_ref()?.shapes.get(branch)?)?].values.as_ref();
            let Some((value, values)) = tag_value.and_then(|value| Some((value, values()?))) else { return true };
            values.has(value) || converted.as_ref().is_some_and(|value| values.has(value))
        };
        let branches = union.branches.iter().copied().enumerate();
        let mut open = branches.filter(|(branch, id)| self.shapes[*id].takes.meets(types) && tag_allows(*branch));
        match (open.next(), open.next()) {
            (None, _) => Open::None,
            (Some(only), None) => Open::One(only),
            (Some(first), Some(second)) => Open::Several([first, second].into_iter().chain(open).collect()),
        }
    }
}

impl<'s> Question<'s, '_> {
    /// The union's reading, from those of several branches.
    #[inline(never)]
    fn choose(&self, mut readings: Vec<(usize, Reading<'s>)>) -> Reading<'s> {
        let faultless = readings.iter().filter(|(_, reading)| reading.faults == 0);
        let Some(best) = faultless.map(|(_, reading)| standing(reading)).min() else {
            let closest = readings.into_iter().min_by_key(|(_, reading)| distance(reading));
            return closest.map_or_else(|| self.refuse(), |(branch, reading)| self.conclude(reading, Some(branch)));
        };
        readings.retain(|(_, reading)| reading.faults == 0 && standing(reading) == best);
        readings.sort_by_key(|(_, reading)| reading.strays);
        let mut rivals = readings.into_iter().map(|(_, reading)| reading);
        let Some(mut chosen) = rivals.next() else { return self.refuse() };
        for rival in rivals {
            if rival.edits != chosen.edits {
                // Two ways to repair the value are two readings of it.
                return Reading::mismatch(self.owner);
            }
            if self.union.is_exclusive && rival.edits == 0 {
                return Reading::of_fault(Problem::Overlap);
            }
            // A key is declared if any branch that fits declares it.
            chosen.notes.extend(rival.notes.into_iter().filter(|note| matches!(note, Note::Keys(_))));
        }
        chosen
    }

    /// The union's reading, from that of its best branch. `branch` is given if that was one of several.
    #[inline(never)]
    fn conclude(&self, reading: Reading<'s>, branch: Option<usize>) -> Reading<'s> {
        if reading.faults == 0 {
            return reading;
        }
        let lacks_tag = self.tag_value.is_none() && self.union.tag.as_ref().is_some_and(|tag| tag.is_required);
        if reading.is_mismatch || (lacks_tag && matches!(self.node, Node::Object(_))) {
            return self.refuse();
        }
        reading.into_closest(branch.map(|branch| (self.union, branch)))
    }

    /// The union's reading where no branch is closest.
    #[inline(never)]
    fn refuse(&self) -> Reading<'s> {
        match (&self.union.tag, self.node) {
            (Some(tag), Node::Object(_)) => Reading::of_fault(Problem::Tag(tag)).into_closest(None),
            _ => Reading::mismatch(self.owner),
        }
    }
}

fn is_perfect(reading: &Reading<'_>) -> bool {
    reading.fits() && reading.doubts == 0 && reading.strays == 0
}

/// Among branches with no faults, lower is better: no doubts, then no edits.
fn standing(reading: &Reading<'_>) -> (bool, bool) {
    (reading.doubts > 0, reading.edits != 0)
}

/// Among branches with faults, lower is closer: the right kind of value, then most keys in common.
fn distance(reading: &Reading<'_>) -> (bool, Reverse<u32>, usize) {
    (reading.is_mismatch, Reverse(reading.known), reading.faults)
}
