//! Choosing the branch of a union that a value was meant for.

use std::cmp::Reverse;

use super::{Analyzer, convert::convert_scalar};
use crate::{
    json::Node,
    schema::{
        analysis::{Analysis, Note, Problem},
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

/// A union, and the value being matched against it.
#[derive(Clone, Copy)]
struct UnionMatch<'s, 'n> {
    /// The shape that the union is part of.
    owner: ShapeId,
    union: &'s Union,
    node: &'n Node<'n>,
    tag_value: Option<&'n Node<'n>>,
}

impl<'s> Analyzer<'s> {
    #[inline(never)]
    pub(super) fn analyze_union(&mut self, owner: ShapeId, union: &'s Union, node: &Node<'_>) -> Analysis<'s> {
        let tag_value = union.tag.as_ref().and_then(|tag| node.get(&tag.key));
        // A null tag may stand for an absent one, which rules no branch out.
        let tag_value = tag_value.filter(|value| !(value.is_null() && self.repairs()));
        let matching = UnionMatch { owner, union, node, tag_value };
        let mut analysis = match self.open_branches(&matching) {
            Open::None => matching.refuse(),
            Open::One((branch, id)) => matching.conclude(self.analyze(id, node), tag_value.map(|_| branch)),
            Open::Several(branches) => self.analyze_branches(&matching, branches),
        };
        if analysis.faults > 0 {
            // A library reports on every branch.
            analysis.add_issues(union.branches.len().saturating_sub(1).try_into().unwrap_or(u32::MAX));
        }
        analysis
    }

    #[inline(never)]
    fn analyze_branches(&mut self, matching: &UnionMatch<'s, '_>, branches: Vec<Branch>) -> Analysis<'s> {
        let UnionMatch { union, node, .. } = *matching;
        let takes_first = union.takes_first && !self.repairs();
        let (mut analyses, mut excess_issues) = (Vec::new(), 0);
        self.forks += 1;
        self.ordered_unions += usize::from(takes_first);
        for (branch, id) in branches {
            let analysis = self.analyze(id, node);
            let fits = analysis.fits() && analysis.unsure_faults == 0;
            let is_last = !union.is_exclusive && fits && (takes_first || analysis.undeclared == 0);
            if takes_first && fits {
                analyses.clear();
            } else if takes_first {
                excess_issues = analysis.excess_issues().max(excess_issues);
            }
            analyses.push((branch, analysis));
            if is_last {
                break;
            }
        }
        self.ordered_unions -= usize::from(takes_first);
        self.forks -= 1;
        let mut analysis = matching.choose(analyses);
        analysis.issues = analysis.issues.max(excess_issues);
        analysis
    }

    #[inline(never)]
    fn open_branches(&self, matching: &UnionMatch<'_, '_>) -> Open {
        let UnionMatch { union, node, tag_value, .. } = *matching;
        let types = if self.repairs() && matches!(node, Node::String(_)) { Types::ALL } else { Types::of(node) };
        let converted = tag_value.filter(|_| self.repairs()).and_then(convert_scalar);
        let values_of = |branch: usize| self.shapes[(*union.tag.as_ref()?.shapes.get(branch)?)?].values.as_ref();
        let is_listed = |value| (0..union.branches.len()).filter_map(values_of).any(|values| values.has(value));
        let ignores_case = self.repairs() && !tag_value.is_some_and(is_listed);
        let tag_allows = |branch: usize| {
            let Some((value, values)) = tag_value.and_then(|value| Some((value, values_of(branch)?))) else {
                return true;
            };
            values.has(value)
                || converted.as_ref().is_some_and(|value| values.has(value))
                || (ignores_case && values.in_any_case(value).is_some())
        };
        let branches = union.branches.iter().copied().enumerate();
        let mut open =
            branches.filter(|(branch, id)| self.takes(&self.shapes[*id]).intersects(types) && tag_allows(*branch));
        match (open.next(), open.next()) {
            (None, _) => Open::None,
            (Some(only), None) => Open::One(only),
            (Some(first), Some(second)) => Open::Several([first, second].into_iter().chain(open).collect()),
        }
    }
}

impl<'s> UnionMatch<'s, '_> {
    /// The union's analysis, from those of several branches.
    #[inline(never)]
    fn choose(&self, mut analyses: Vec<(usize, Analysis<'s>)>) -> Analysis<'s> {
        let faultless = analyses.iter().map(|(_, analysis)| analysis).filter(|analysis| analysis.faults == 0);
        let Some(best) = faultless.min_by_key(|analysis| rank(analysis)).map(tier) else {
            let issues = analyses.iter().fold(0, |sum: u32, (_, analysis)| sum.saturating_add(analysis.issues));
            let closest = analyses.into_iter().min_by_key(|(_, analysis)| distance(analysis));
            let mut analysis =
                closest.map_or_else(|| self.refuse(), |(branch, analysis)| self.conclude(analysis, Some(branch)));
            analysis.issues = issues;
            return analysis;
        };
        analyses.retain(|(_, analysis)| analysis.faults == 0 && tier(analysis) == best);
        analyses.sort_by_key(|(_, analysis)| analysis.undeclared);
        let mut ties = analyses.into_iter().map(|(_, analysis)| analysis);
        let Some(mut chosen) = ties.next() else { return self.refuse() };
        for tie in ties {
            if tie.edits != chosen.edits && tie.undeclared == chosen.undeclared {
                // A value that can be repaired in two ways is ambiguous.
                return Analysis::mismatch(self.owner);
            }
            if self.union.is_exclusive && tie.edits == 0 {
                return Analysis::of_fault(Problem::Overlap);
            }
            // A key is declared if any branch that fits declares it.
            chosen.notes.extend(tie.notes.iter().filter(|_| !self.union.takes_first).filter_map(|note| match note {
                Note::Keys(object) | Note::MoreKeys(object) => Some(Note::MoreKeys(object)),
                _ => None,
            }));
        }
        if chosen.undeclared > 0 {
            chosen.notes.push(Note::Chosen);
        }
        chosen
    }

    /// The union's analysis, from that of its best branch. `branch` is given if that was one of several.
    #[inline(never)]
    fn conclude(&self, analysis: Analysis<'s>, branch: Option<usize>) -> Analysis<'s> {
        if analysis.faults == 0 {
            return analysis;
        }
        let lacks_tag = self.tag_value.is_none() && self.union.tag.as_ref().is_some_and(|tag| tag.is_required);
        if analysis.is_mismatch || (lacks_tag && matches!(self.node, Node::Object(_))) {
            let mut refusal = self.refuse();
            refusal.is_mistyped = analysis.is_mismatch && analysis.is_mistyped;
            return refusal;
        }
        analysis.into_closest(branch.map(|branch| (self.union, branch)))
    }

    /// The union's analysis where no branch is closest.
    #[inline(never)]
    fn refuse(&self) -> Analysis<'s> {
        match (&self.union.tag, self.node) {
            (Some(tag), Node::Object(_)) => Analysis::of_fault(Problem::Tag(tag)).into_closest(None),
            _ => Analysis::mismatch(self.owner),
        }
    }
}

/// Among branches with no faults, lower is better: no unsure faults, then fewest undeclared keys, then no edits.
fn rank(analysis: &Analysis<'_>) -> (bool, usize, bool) {
    (analysis.unsure_faults > 0, analysis.undeclared, analysis.edits != 0)
}

/// Branches in the same tier as the best one tie with it.
fn tier(analysis: &Analysis<'_>) -> (bool, bool) {
    (analysis.unsure_faults > 0, analysis.edits != 0)
}

/// Among branches with faults, lower is closer: the right kind of value, then most keys in common.
fn distance(analysis: &Analysis<'_>) -> (bool, Reverse<u32>, usize) {
    (analysis.is_mismatch, Reverse(analysis.known), analysis.faults)
}
