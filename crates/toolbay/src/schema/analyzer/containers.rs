//! Reading the insides of objects and arrays.

use super::{Purpose, Reader};
use crate::{
    json::{Member, Node},
    schema::{
        analysis::{Note, Problem, Reading},
        shape::{ArrayShape, ObjectShape, Others},
        types::Types,
    },
};

/// An undeclared key counts as this many issues, since it takes that much longer to drop or report.
const KEY_ISSUES: u32 = 4;

impl<'s> Reader<'s> {
    #[inline(never)]
    pub(super) fn read_object(&mut self, object: &'s ObjectShape, members: &[Member<'_>], reading: &mut Reading<'s>) {
        // A key can match a property and several patterns.
        let forks = usize::from(!object.patterns.is_empty());
        self.forks += forks;
        self.depth += 1;
        let (mut watched, mut guess, mut has_strays) = (0, 0, false);
        for (position, (key, value)) in members.iter().enumerate() {
            if reading.is_cut_short() {
                break;
            }
            let found = object.position(key, guess);
            let property = found.and_then(|found| object.properties.get(found));
            guess = found.map_or(guess, |found| found + 1);
            if let Some(property) = property {
                reading.known = reading.known.saturating_add(1);
                watched += usize::from(property.is_watched());
            }
            let shape = property.and_then(|property| property.shape);
            if let Some(id) = shape.filter(|id| !self.skips(*id, value)) {
                let inner = self.read(id, value);
                let is_optional = property.is_some_and(|property| !property.is_required);
                if inner.faults > 0 && value.is_null() && is_optional && self.repairs() {
                    reading.edit(value, Note::Drop(position));
                    continue;
                }
                reading.nest(position, inner);
            }
            if shape.is_none() || forks > 0 || object.names.is_some() {
                let is_covered = self.read_by_key(object, position, (key, value), shape.is_some(), reading);
                has_strays |= !is_covered && property.is_none();
            }
        }
        self.depth -= 1;
        self.forks -= forks;

        // Whether a key is undeclared, or optional, depends on all the subschemas that apply to the object.
        if has_strays {
            reading.work(Note::Keys(object));
        } else if (self.forks > 0 || reading.faults > 0) && !self.repairs() {
            reading.notes.push(Note::Keys(object));
        }
        if watched != object.watched || !object.companions.is_empty() {
            self.note_absences(object, members, reading);
        }
    }

    /// Applies the keywords that go by a key's text. Returns whether the schema provides for the key.
    #[inline(never)]
    fn read_by_key(
        &mut self,
        object: &'s ObjectShape,
        position: usize,
        (key, value): (&str, &Node<'_>),
        mut is_covered: bool,
        reading: &mut Reading<'s>,
    ) -> bool {
        if let Some(names) = object.names
            && self.read_passing(names, &Node::String(key.into())).faults > 0
        {
            self.object_to(Problem::BadKey(position, names), reading);
        }
        for (_, id) in object.patterns.iter().filter(|(pattern, _)| pattern.allows(key)) {
            is_covered = true;
            reading.nest(position, self.read(*id, value));
        }
        match object.others {
            _ if is_covered => return true,
            Others::Allowed(id) => {
                reading.nest(position, self.read(id, value));
                return true;
            }
            Others::Forbidden => self.object_to(Problem::Unknown(position, object), reading),
            Others::Unmentioned | Others::Unevaluated => {}
        }
        if (object.lists_properties || object.is_closed()) && object.property(key).is_none() {
            reading.strays = reading.strays.saturating_add(1);
            // Within a fork, another subschema may declare it.
            let is_issue = self.is_for_library && self.forks == 0 && object.others != Others::Unevaluated;
            reading.add_issues(if is_issue && object.is_closed() { KEY_ISSUES } else { 0 });
        }
        false
    }

    #[inline(never)]
    fn note_absences(&self, object: &'s ObjectShape, members: &[Member<'_>], reading: &mut Reading<'s>) {
        for property in object.absent(members) {
            if property.is_required {
                reading.fault(Problem::Missing(property));
            }
            if property.default.is_some() && self.purpose == Purpose::Complete {
                reading.work(Note::Default(property));
            }
        }
        let has = |key: &str| members.iter().any(|(name, _)| name == key);
        for pair in object.companions.iter().filter(|(key, companion)| has(key) && !has(companion)) {
            reading.fault(Problem::Unaccompanied(pair));
        }
    }

    #[inline(never)]
    pub(super) fn read_array(&mut self, array: &'s ArrayShape, items: &[Node<'_>], reading: &mut Reading<'s>) {
        let forks = usize::from(array.contains.is_some());
        self.forks += forks;
        self.depth += 1;
        let rest = array.rest.filter(|rest| self.takes(&self.shapes[*rest]) != Types::NONE);
        if rest != array.rest && items.len() > array.first.len() {
            reading.fault(Problem::TooLong(array.first.len()));
            // Some libraries would drop the items that are left over.
            reading.is_mistyped = true;
        }
        for (position, item) in items.iter().enumerate() {
            let Some(id) = array.first.get(position).copied().or(rest) else { break };
            if !self.skips(id, item) {
                reading.nest(position, self.read(id, item));
                if reading.is_cut_short() {
                    break;
                }
            }
        }
        if let Some(contains) = &array.contains {
            let count = items.iter().filter(|item| self.fits(contains.shape, item)).count();
            if !(contains.min..=contains.max).contains(&count) {
                self.object_to(Problem::Contains(contains, count), reading);
            }
        }
        self.depth -= 1;
        self.forks -= forks;
    }
}
