//! Choosing the branch of a union that a value was meant for.

use std::cmp::Reverse;

use super::{Reader, convert::convert_scalar};
use crate::{
    json::Node,
    schema::{
        analysis::{Note, Problem, Reading},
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
        let mut reading = match self.open_branches(&question) {
            Open::None => question.refuse(),
            Open::One((branch, id)) => question.conclude(self.read(id, node), tag_value.map(|_| branch)),
            Open::Several(branches) => self.read_branches(&question, branches),
        };
        if reading.faults > 0 {
            // A library reports on every branch.
            reading.add_issues(union.branches.len().saturating_sub(1).try_into().unwrap_or(u32::MAX));
        }
        reading
    }

    #[inline(never)]
    fn read_branches(&mut self, question: &Question<'s, '_>, branches: Vec<Branch>) -> Reading<'s> {
        let Question { union, node, .. } = *question;
        let takes_first = union.takes_first && !self.repairs();
        let (mut readings, mut excess_issues) = (Vec::new(), 0);
        self.forks += 1;
        self.ordered_unions += usize::from(takes_first);
        for (branch, id) in branches {
            let reading = self.read(id, node);
            let fits = reading.fits() && reading.doubts == 0;
            let is_last = !union.is_exclusive && fits && (takes_first || reading.strays == 0);
            if takes_first && fits {
                readings.clear();
            } else if takes_first {
                excess_issues = reading.excess_issues().max(excess_issues);
            }
            readings.push((branch, reading));
            if is_last {
                break;
            }
        }
        self.ordered_unions -= usize::from(takes_first);
        self.forks -= 1;
        let mut reading = question.choose(readings);
        reading.issues = reading.issues.max(excess_issues);
        reading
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
        let mut open =
            branches.filter(|(branch, id)| self.takes(&self.shapes[*id]).meets(types) && tag_allows(*branch));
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
        let faultless = readings.iter().map(|(_, reading)| reading).filter(|reading| reading.faults == 0);
        let Some(best) = faultless.min_by_key(|reading| rank(reading)).map(standing) else {
            let issues = readings.iter().fold(0, |sum: u32, (_, reading)| sum.saturating_add(reading.issues));
            let closest = readings.into_iter().min_by_key(|(_, reading)| distance(reading));
            let mut reading =
                closest.map_or_else(|| self.refuse(), |(branch, reading)| self.conclude(reading, Some(branch)));
            reading.issues = issues;
            return reading;
        };
        readings.retain(|(_, reading)| reading.faults == 0 && standing(reading) == best);
        readings.sort_by_key(|(_, reading)| reading.strays);
        let mut rivals = readings.into_iter().map(|(_, reading)| reading);
        let Some(mut chosen) = rivals.next() else { return self.refuse() };
        for rival in rivals {
            if rival.edits != chosen.edits && rival.strays == chosen.strays {
                // Two ways to repair the value are two readings of it.
                return Reading::mismatch(self.owner);
            }
            if self.union.is_exclusive && rival.edits == 0 {
                return Reading::of_fault(Problem::Overlap);
            }
            // A key is declared if any branch that fits declares it.
            chosen.notes.extend(rival.notes.iter().filter(|_| !self.union.takes_first).filter_map(|note| match note {
                Note::Keys(object) | Note::MoreKeys(object) => Some(Note::MoreKeys(object)),
                _ => None,
            }));
        }
        if chosen.strays > 0 {
            chosen.notes.push(Note::Chosen);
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
            let mut refusal = self.refuse();
            refusal.is_mistyped = reading.is_mismatch && reading.is_mistyped;
            return refusal;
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

/// Among branches with no faults, lower is better: no doubts, then fewest undeclared keys, then no edits.
fn rank(reading: &Reading<'_>) -> (bool, usize, bool) {
    (reading.doubts > 0, reading.strays, reading.edits != 0)
}

/// Branches that agree in this are rivals.
fn standing(reading: &Reading<'_>) -> (bool, bool) {
    (reading.doubts > 0, reading.edits != 0)
}

/// Among branches with faults, lower is closer: the right kind of value, then most keys in common.
fn distance(reading: &Reading<'_>) -> (bool, Reverse<u32>, usize) {
    (reading.is_mismatch, Reverse(reading.known), reading.faults)
}
