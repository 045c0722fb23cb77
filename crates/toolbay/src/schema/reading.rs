//! What the reader noted about a value: a sparse tree that follows the value's own.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    ptr,
    rc::Rc,
};

use super::{
    issue::MAX_ISSUES,
    revive::Kind,
    shape::{Bound, Contains, ObjectShape, Property, ShapeId, Tag, Union},
};
use crate::json::Node;

/// A prime, so that a digest which is counted twice at every level never comes to zero.
const DIGEST_MODULUS: u64 = (1 << 61) - 1;

/// The notes on one value under one shape. A plain valid value has none, and costs no allocation.
#[derive(Clone, Default)]
pub(crate) struct Reading<'s> {
    pub notes: Vec<Note<'s>>,
    /// Faults here and within, that remain once the edits are made.
    pub faults: usize,
    /// Rules that are broken by our reading, but that a library may read otherwise.
    pub doubts: usize,
    /// Undeclared keys here and within.
    pub strays: usize,
    /// A digest of the edits here and within: equal for equal edits, and zero for none.
    pub edits: u64,
    /// Faults of this value itself, and its items or members that have any. Past a number, they are only counted.
    flawed: usize,
    /// Declared keys of this object itself.
    pub known: u32,
    /// Whether the value is of the wrong kind altogether.
    pub is_mismatch: bool,
    /// Whether a note here or within matters for more than an error message.
    pub has_work: bool,
}

#[derive(Clone)]
pub(crate) enum Note<'s> {
    /// The reading of the item or member at a position.
    Inside(usize, Rc<Reading<'s>>),
    Fault(Problem<'s>),
    /// This many faults were only counted.
    Omitted(usize),
    /// No branch of a union fits, and these notes are from the closest. It is named if it was one of several.
    Closest(Rc<Reading<'s>>, Option<(&'s Union, usize)>),
    /// The keywords that apply to an object, where some key may be undeclared or at fault.
    Keys(&'s ObjectShape),
    /// The scalar is to take its other form.
    Convert,
    /// The string is to be replaced by the JSON in it, which the reading's other notes are about.
    Unquote(Rc<Node<'static>>),
    /// The member at a position is a `null` that stands for absence.
    Drop(usize),
    /// An absent property has a default.
    Default(&'s Property),
    Revive(Kind),
}

/// Why a value doesn't fit.
#[derive(Clone, Copy)]
pub(crate) enum Problem<'s> {
    /// It isn't of the shape's types, or among its values.
    Mismatch(ShapeId),
    Bound(&'s Bound),
    Missing(&'s Property),
    /// The first key needs the second.
    Unaccompanied(&'s (String, String)),
    /// The key at a position is not allowed.
    Unknown(usize, &'s ObjectShape),
    /// The key at a position doesn't fit `propertyNames`.
    BadKey(usize, ShapeId),
    /// A union's tag is absent, or picks no branch.
    Tag(&'s Tag),
    /// More than one branch of a `oneOf` fits.
    Overlap,
    Excluded(ShapeId),
    /// This many items fit `contains`.
    Contains(&'s Contains, usize),
    /// A tuple has only this many places.
    TooLong(usize),
}

impl<'s> Reading<'s> {
    #[cold]
    #[inline(never)]
    pub(super) fn mismatch(id: ShapeId) -> Self {
        Self { is_mismatch: true, ..Self::of_fault(Problem::Mismatch(id)) }
    }

    pub(super) fn of_fault(problem: Problem<'s>) -> Self {
        Self { notes: vec![Note::Fault(problem)], faults: 1, flawed: 1, ..Self::default() }
    }

    /// Whether the value fits as it stands.
    pub(super) fn fits(&self) -> bool {
        self.faults == 0 && self.edits == 0
    }

    #[inline(never)]
    pub(super) fn fault(&mut self, problem: Problem<'s>) {
        if self.flawed < MAX_ISSUES {
            self.notes.push(Note::Fault(problem));
        } else {
            self.omit(1);
        }
        self.flawed += 1;
        self.faults = self.faults.saturating_add(1);
    }

    fn omit(&mut self, count: usize) {
        match self.notes.last_mut() {
            Some(Note::Omitted(omitted)) => *omitted = omitted.saturating_add(count),
            _ => self.notes.push(Note::Omitted(count)),
        }
    }

    #[inline(never)]
    pub(super) fn work(&mut self, note: Note<'s>) {
        self.has_work = true;
        self.notes.push(note);
    }

    /// Notes a change to `node`. A value can only be changed in one way, so its address identifies the edit.
    #[inline(never)]
    pub(super) fn edit(&mut self, node: &Node<'_>, note: Note<'s>) {
        let mut digest = DefaultHasher::new();
        ptr::from_ref(node).hash(&mut digest);
        self.edits = (self.edits + digest.finish() % DIGEST_MODULUS) % DIGEST_MODULUS;
        self.work(note);
    }

    fn count(&mut self, other: &Self) {
        self.faults = self.faults.saturating_add(other.faults);
        self.doubts = self.doubts.saturating_add(other.doubts);
        self.strays = self.strays.saturating_add(other.strays);
        self.edits = (self.edits + other.edits) % DIGEST_MODULUS;
        self.has_work |= other.has_work;
    }

    /// Adds the reading of an item or member.
    #[inline]
    pub(super) fn nest(&mut self, position: usize, inner: Self) {
        if !inner.notes.is_empty() || inner.doubts > 0 {
            self.nest_noted(position, inner);
        }
    }

    #[inline(never)]
    fn nest_noted(&mut self, position: usize, inner: Self) {
        let is_surplus = self.flawed >= MAX_ISSUES && inner.faults > 0 && !inner.has_work;
        self.flawed += usize::from(inner.faults > 0);
        self.count(&inner);
        if is_surplus {
            self.omit(inner.faults);
        } else if !inner.notes.is_empty() {
            // Millions of items in a row may need the same conversion. They share one reading.
            let only_converts = |reading: &Self| matches!(reading.notes.as_slice(), [Note::Convert]);
            let inner = match self.notes.last() {
                Some(Note::Inside(_, last)) if only_converts(last) && only_converts(&inner) => Rc::clone(last),
                _ => Rc::new(inner),
            };
            self.notes.push(Note::Inside(position, inner));
        }
    }

    /// Adds another reading of the same value.
    #[inline(never)]
    pub(super) fn join(&mut self, mut other: Self) {
        self.count(&other);
        self.known = self.known.saturating_add(other.known);
        self.is_mismatch |= other.is_mismatch;
        if self.notes.is_empty() {
            self.notes = other.notes;
        } else {
            self.notes.append(&mut other.notes);
        }
    }

    /// Turns the reading of a union's closest branch into that of the union.
    #[inline(never)]
    pub(super) fn into_closest(self, branch: Option<(&'s Union, usize)>) -> Self {
        let mut outer = Self { notes: Vec::new(), ..self };
        outer.notes.push(Note::Closest(Rc::new(self), branch));
        outer
    }
}

/// All the notes on one value. Several subschemas can read the same value, and share readings of what is in it:
/// gathering them level by level visits each part of the value once.
#[derive(Default)]
pub(crate) struct Level<'r, 's> {
    pub notes: Vec<&'r Note<'s>>,
    inside: Vec<(usize, &'r Reading<'s>)>,
}

/// Whether a [`Level`] has the notes from the closest of a failed union's several branches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Guesses {
    Follow,
    Ignore,
}

impl<'r, 's> Level<'r, 's> {
    #[inline(never)]
    pub(crate) fn new(readings: impl IntoIterator<Item = &'r Reading<'s>>, guesses: Guesses) -> Self {
        let mut level = Self::default();
        readings.into_iter().for_each(|reading| level.gather(reading, guesses));
        if !level.inside.is_sorted_by(|a, b| a.0 < b.0) {
            let mut seen = HashSet::new();
            level.inside.retain(|(position, reading)| seen.insert((*position, ptr::from_ref(*reading))));
            level.inside.sort_by_key(|(position, _)| *position);
        }
        level
    }

    fn gather(&mut self, reading: &'r Reading<'s>, guesses: Guesses) {
        for note in &reading.notes {
            match note {
                Note::Inside(position, inner) => self.inside.push((*position, inner)),
                Note::Closest(inner, branch) if guesses == Guesses::Follow || branch.is_none() => {
                    self.notes.push(note);
                    self.gather(inner, guesses);
                }
                _ => self.notes.push(note),
            }
        }
    }

    /// The items or members that have notes, in order.
    pub(crate) fn children(&self, guesses: Guesses) -> impl Iterator<Item = (usize, Self)> {
        self.inside.chunk_by(|a, b| a.0 == b.0).filter_map(move |group| {
            Some((group.first()?.0, Self::new(group.iter().map(|(_, reading)| *reading), guesses)))
        })
    }
}
