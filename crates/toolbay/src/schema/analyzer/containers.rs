//! Analyzes the members of objects and the items of arrays.

use super::{Analyzer, Purpose, convert::spells_null};
use crate::{
    json::{Member, Node},
    schema::{
        analysis::{Analysis, Note, Problem},
        shape::{ArrayShape, ObjectShape, Others, ShapeId},
        types::Types,
    },
};

/// An undeclared key counts as this many issues, since it takes that much longer to drop or report.
const KEY_ISSUES: u32 = 4;

impl<'s> Analyzer<'s> {
    #[inline(never)]
    pub(super) fn analyze_object(
        &mut self,
        object: &'s ObjectShape,
        members: &[Member<'_>],
        analysis: &mut Analysis<'s>,
    ) {
        // A key can match a property and several patterns.
        let forks = usize::from(!object.patterns.is_empty());
        self.forks += forks;
        self.depth += 1;
        let (mut tracked, mut guess, mut has_undeclared) = (0, 0, false);
        for (position, (key, value)) in members.iter().enumerate() {
            if analysis.is_cut_short() {
                break;
            }
            let found = object.position(key, guess);
            let property = found.and_then(|found| object.properties.get(found));
            guess = found.map_or(guess, |found| found + 1);
            if let Some(property) = property {
                analysis.known = analysis.known.saturating_add(1);
                tracked += usize::from(property.is_tracked());
            }
            let shape = property.and_then(|property| property.shape);
            if let Some(id) = shape.filter(|id| !self.skips(*id, value)) {
                let inner = self.analyze_member(id, value);
                let is_optional = property.is_some_and(|property| !property.is_required);
                if inner.faults > 0 && is_optional && self.repairs() && self.means_absent(id, value, &inner) {
                    analysis.edit(value, Note::Drop(position));
                    continue;
                }
                analysis.nest(position, inner);
            }
            if shape.is_none() || forks > 0 || object.names.is_some() {
                let is_covered = self.analyze_by_key(object, position, (key, value), shape.is_some(), analysis);
                has_undeclared |= !is_covered && property.is_none();
            }
        }
        self.depth -= 1;
        self.forks -= forks;

        // Whether a key is undeclared, or optional, depends on all the subschemas that apply to the object.
        if has_undeclared {
            analysis.work(Note::Keys(object));
        } else if (self.forks > 0 || analysis.faults > 0) && !self.repairs() {
            analysis.notes.push(Note::Keys(object));
        }
        if tracked != object.tracked || !object.dependencies.is_empty() {
            self.note_absences(object, members, analysis);
        }
    }

    /// Whether a value that doesn't fit an optional key is `null`, or spells it. Among words, "None" may be one more.
    fn means_absent(&self, id: ShapeId, value: &Node<'_>, analysis: &Analysis<'s>) -> bool {
        let may_be_word = || value.as_str() == Some("None") && self.shapes[id].takes.intersects(Types::STRING);
        value.is_null() || (analysis.is_mismatch && spells_null(value) && !may_be_word())
    }

    /// Applies the keywords that match on a key's text. Returns whether the schema allows the key.
    #[inline(never)]
    fn analyze_by_key(
        &mut self,
        object: &'s ObjectShape,
        position: usize,
        (key, value): (&str, &Node<'_>),
        mut is_covered: bool,
        analysis: &mut Analysis<'s>,
    ) -> bool {
        if let Some(names) = object.names
            && self.analyze_temporary(names, &Node::String(key.into())).faults > 0
        {
            self.note_broken_rule(Problem::BadKey(position, names), analysis);
        }
        for (_, id) in object.patterns.iter().filter(|(pattern, _)| pattern.allows(key)) {
            is_covered = true;
            analysis.nest(position, self.analyze_member(*id, value));
        }
        match object.others {
            _ if is_covered => return true,
            Others::Allowed(id) => {
                analysis.nest(position, self.analyze_member(id, value));
                return true;
            }
            Others::Forbidden => self.note_broken_rule(Problem::Unknown(position, object), analysis),
            Others::Unmentioned | Others::Unevaluated => {}
        }
        if (object.lists_properties || object.is_closed()) && object.property(key).is_none() {
            analysis.undeclared = analysis.undeclared.saturating_add(1);
            // Within a fork, another subschema may declare it.
            let is_issue = self.is_for_library && self.forks == 0 && object.others != Others::Unevaluated;
            analysis.add_issues(if is_issue && object.is_closed() { KEY_ISSUES } else { 0 });
        }
        false
    }

    #[inline(never)]
    fn note_absences(&self, object: &'s ObjectShape, members: &[Member<'_>], analysis: &mut Analysis<'s>) {
        for property in object.absent(members) {
            if property.is_required {
                analysis.fault(Problem::Missing(property));
            }
            if property.default.is_some() && self.purpose == Purpose::Complete {
                analysis.work(Note::Default(property));
            }
        }
        let has = |key: &str| members.iter().any(|(name, _)| name == key);
        for pair in object.dependencies.iter().filter(|(key, dependency)| has(key) && !has(dependency)) {
            analysis.fault(Problem::MissingDependency(pair));
        }
    }

    #[inline(never)]
    pub(super) fn analyze_array(&mut self, array: &'s ArrayShape, items: &[Node<'_>], analysis: &mut Analysis<'s>) {
        let forks = usize::from(array.contains.is_some());
        self.forks += forks;
        self.depth += 1;
        let rest = array.rest.filter(|rest| self.takes(&self.shapes[*rest]) != Types::NONE);
        if rest != array.rest && items.len() > array.first.len() {
            analysis.fault(Problem::TooLong(array.first.len()));
            // Some libraries would drop the items that are left over.
            analysis.is_mistyped = true;
        }
        for (position, item) in items.iter().enumerate() {
            let Some(id) = array.first.get(position).copied().or(rest) else { break };
            if !self.skips(id, item) {
                analysis.nest(position, self.analyze(id, item));
                if analysis.is_cut_short() {
                    break;
                }
            }
        }
        if let Some(contains) = &array.contains {
            let count = items.iter().filter(|item| self.fits(contains.shape, item)).count();
            if !(contains.min..=contains.max).contains(&count) {
                self.note_broken_rule(Problem::Contains(contains, count), analysis);
            }
        }
        self.depth -= 1;
        self.forks -= forks;
    }
}
