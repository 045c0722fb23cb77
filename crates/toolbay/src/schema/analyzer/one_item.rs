//! A member that holds one item where an array is wanted. An array's own items are never read so: for a list of lists,
//! `[1, 2]` may be one row or two.

use super::{Analyzer, Purpose, convert::spells_null};
use crate::{
    json::{Member, Node},
    schema::{
        analysis::{Analysis, Note},
        shape::{Applicator, Bound, Measure, ShapeId, Shapes},
        types::Types,
    },
};

impl Shapes {
    /// If a shape takes only one kind of list, or null, and one item is enough: the shape of its items, if it has one.
    pub(in crate::schema) fn lone_item(&self, id: ShapeId) -> Option<Option<ShapeId>> {
        let needs_more = |bound: &Bound| matches!(bound, Bound::AtLeast(Measure::Items, least) if *least > 1.0);
        if self[id].takes - Types::NULL != Types::ARRAY
            || self.find(id, &|_, shape| shape.bounds.iter().find(|bound| needs_more(bound))).is_some()
        {
            return None;
        }
        if let Some(array) = self.find(id, &|_, shape| shape.array.as_deref()) {
            return array.first.is_empty().then_some(array.rest);
        }
        let Some(union) = self.find(id, &|_, shape| shape.applicators.iter().find_map(Applicator::as_union)) else {
            return Some(None);
        };
        let mut lists = union.branches.iter().filter(|branch| self[**branch].takes.intersects(Types::ARRAY));
        if let (Some(only), None) = (lists.next(), lists.next()) { self.lone_item(*only) } else { None }
    }
}

/// Whether a string can't be several items, or none, or a list that was cut off.
fn is_one_word(text: &str) -> bool {
    !["", "none", "nil", "undefined", "n/a"].iter().any(|nothing| nothing.eq_ignore_ascii_case(text))
        && !text.contains(|c: char| c.is_whitespace() || ",;|[]{}()<>\"'，、；".contains(c))
}

/// Whether an object may be the list itself: `{}`, `{"item": […]}` or `{"0": …, "1": …}`.
fn may_be_list(members: &[Member<'_>]) -> bool {
    matches!(members, [(_, Node::Array(_) | Node::Object(_))])
        || members.iter().all(|(key, _)| key.parse::<u32>().is_ok())
}

impl<'s> Analyzer<'s> {
    /// Analyzes a member's value. For repair, one that isn't the array that is wanted may be its only item.
    #[inline]
    pub(super) fn analyze_member(&mut self, id: ShapeId, value: &Node<'_>) -> Analysis<'s> {
        let analysis = self.analyze(id, value);
        if analysis.is_mismatch { self.analyze_as_item(id, value).unwrap_or(analysis) } else { analysis }
    }

    #[cold]
    #[inline(never)]
    fn analyze_as_item(&mut self, id: ShapeId, value: &Node<'_>) -> Option<Analysis<'s>> {
        let Purpose::Repair { max_depth, .. } = self.purpose else { return None };
        if matches!(value, Node::Null | Node::Array(_)) || spells_null(value) || self.depth >= max_depth {
            return None;
        }
        let item = self.shapes.lone_item(id)?;
        self.depth += 1;
        let mut analysis = item.map(|item| self.analyze(item, value)).unwrap_or_default();
        self.depth -= 1;
        let takes = item.map_or(Types::ALL, |item| self.takes(&self.shapes[item]));
        let is_listed = item.and_then(|item| self.shapes.find(item, &|_, shape| shape.values.as_ref())).is_some();
        let is_record = takes == Types::OBJECT && analysis.undeclared == 0;
        let is_one_item = match value {
            Node::Object(members) => analysis.known > 0 || (is_record && !may_be_list(members)),
            Node::String(text) if takes.intersects(Types::STRING) => is_listed || is_one_word(text),
            Node::String(text) => analysis.known > 0 || is_one_word(text),
            _ => true,
        };
        (is_one_item && analysis.faults == 0).then(|| {
            analysis.edit(value, Note::Wrap);
            analysis
        })
    }
}
