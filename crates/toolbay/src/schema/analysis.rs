//! What the analyzer found in a value, as a sparse tree of notes that mirrors the value.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    mem, ptr,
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

/// Past this many issues in one array or object, the rest of it is skipped.
const MAX_COUNTED: u32 = 1_000_000;
/// How many issues a library may build, in branches that it may discard, before they count.
const MAX_DISCARDED: u32 = 250_000;

/// The notes on one value under one shape. A plain valid value has none, and costs no allocation.
#[derive(Clone, Default)]
pub(crate) struct Analysis<'s> {
    pub notes: Vec<Note<'s>>,
    /// Faults here and within, that remain once the edits are made.
    pub faults: usize,
    /// Broken rules of a library's export, which the library itself may not count as faults.
    pub unsure_faults: usize,
    /// Undeclared keys here and within.
    pub undeclared: usize,
    /// A digest of the edits here and within: equal for equal edits, and zero for none.
    pub edits: u64,
    /// Faults of this value itself, and its items or members that have any. Past a number, they are only counted.
    flawed: usize,
    /// About how many issues a library would build: all faults, sure or not, and those of every branch that it tries.
    pub issues: u32,
    /// Whether a library could hide a fault here or within, as by coercing a value of the wrong JSON type.
    pub is_mistyped: bool,
    /// Declared keys of this object itself.
    pub known: u32,
    /// Whether the value is of the wrong kind altogether.
    pub is_mismatch: bool,
    /// Whether a note here or within matters for more than an error message.
    pub has_work: bool,
}

#[derive(Clone)]
pub(crate) enum Note<'s> {
    /// The analysis of the item or member at a position.
    Inside(usize, Rc<Analysis<'s>>),
    Fault(Problem<'s>),
    /// This many faults were only counted.
    Omitted(usize),
    /// No branch of a union fits, and these notes are from the closest. It is named if it was one of several.
    Closest(Rc<Analysis<'s>>, Option<(&'s Union, usize)>),
    /// The keywords that apply to an object, where some key may be undeclared or at fault.
    Keys(&'s ObjectShape),
    /// More keys that the object may have, from a subschema that doesn't forbid others: an `if`, or a second branch.
    MoreKeys(&'s ObjectShape),
    /// Of a union's several branches, one was chosen that leaves keys undeclared.
    Chosen,
    /// The app's code rewrites the value first, so what is noted here and within may not hold.
    Preprocessed,
    /// The scalar is to be converted: a string to a number, a boolean or null, or a number to a string.
    Convert,
    /// The string is to be replaced by this listed value, which differs from it only in case.
    Recase(&'s str),
    /// The value is to be the only item of an array. The analysis's other notes are about that item.
    Wrap,
    /// The string is to be replaced by the JSON in it, which the analysis's other notes are about.
    Unquote(Rc<Node<'static>>),
    /// The member at a position is a `null` or `"null"` that stands for absence.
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
    MissingDependency(&'s (String, String)),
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

impl<'s> Analysis<'s> {
    #[cold]
    #[inline(never)]
    pub(super) fn mismatch(id: ShapeId) -> Self {
        Self { is_mismatch: true, ..Self::of_fault(Problem::Mismatch(id)) }
    }

    pub(super) fn of_fault(problem: Problem<'s>) -> Self {
        Self { notes: vec![Note::Fault(problem)], faults: 1, flawed: 1, issues: 1, ..Self::default() }
    }

    /// Whether the value fits with no edit.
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
        self.add_issues(1);
    }

    pub(super) fn add_issues(&mut self, count: u32) {
        self.issues = self.issues.saturating_add(count);
    }

    /// Whether it has too many issues for the value to be analyzed to its end.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.issues > MAX_COUNTED
    }

    /// The issues that count although the library may discard them. Only very many at once do any harm.
    pub(super) fn excess_issues(&self) -> u32 {
        if self.issues > MAX_DISCARDED { self.issues } else { 0 }
    }

    /// Turns the analysis of a value that a preprocess will rewrite into one with no faults.
    pub(super) fn into_preprocessed(mut self) -> Self {
        if self.has_work {
            self.notes.push(Note::Preprocessed);
        } else {
            self.notes = Vec::new();
        }
        let unsure_faults = usize::from(self.faults > 0 || self.unsure_faults > 0);
        let (issues, undeclared, has_work) = (self.excess_issues(), self.undeclared, self.has_work);
        Self { notes: self.notes, unsure_faults, issues, undeclared, has_work, ..Self::default() }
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

    /// Notes a change to `node`.
    #[inline(never)]
    pub(super) fn edit(&mut self, node: &Node<'_>, note: Note<'s>) {
        let mut digest = DefaultHasher::new();
        let listed = if let Note::Recase(listed) = note { listed } else { "" };
        (ptr::from_ref(node), mem::discriminant(&note), listed).hash(&mut digest);
        self.edits = (self.edits + digest.finish() % DIGEST_MODULUS) % DIGEST_MODULUS;
        self.work(note);
    }

    fn count(&mut self, other: &Self) {
        self.faults = self.faults.saturating_add(other.faults);
        self.unsure_faults = self.unsure_faults.saturating_add(other.unsure_faults);
        self.undeclared = self.undeclared.saturating_add(other.undeclared);
        self.edits = (self.edits + other.edits) % DIGEST_MODULUS;
        self.has_work |= other.has_work;
        self.is_mistyped |= other.is_mistyped;
        self.add_issues(other.issues);
    }

    /// Adds the analysis of an item or member.
    #[inline]
    pub(super) fn nest(&mut self, position: usize, inner: Self) {
        if !inner.notes.is_empty() || inner.unsure_faults > 0 || inner.issues > 0 {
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
            // Millions of items in a row may have the same note. They share one analysis.
            let is_same = |last: &Self| match (last.notes.as_slice(), inner.notes.as_slice()) {
                ([Note::Convert], [Note::Convert]) => true,
                ([Note::Keys(last)], [Note::Keys(next)]) => ptr::eq(*last, *next),
                _ => false,
            };
            let inner = match self.notes.last() {
                Some(Note::Inside(_, last)) if is_same(last) => Rc::clone(last),
                _ => Rc::new(inner),
            };
            self.notes.push(Note::Inside(position, inner));
        }
    }

    /// Adds another analysis of the same value.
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

    /// Turns the analysis of a union's closest branch into that of the union.
    #[inline(never)]
    pub(super) fn into_closest(self, branch: Option<(&'s Union, usize)>) -> Self {
        let mut outer = Self { notes: Vec::new(), ..self };
        outer.notes.push(Note::Closest(Rc::new(self), branch));
        outer
    }
}

/// All the notes on one value. Several subschemas can apply to the same value, and share analyses of what is in it:
/// gathering them level by level visits each part of the value once.
#[derive(Default)]
pub(crate) struct Level<'r, 's> {
    pub notes: Vec<&'r Note<'s>>,
    inside: Vec<(usize, &'r Analysis<'s>)>,
}

/// Whether a [`Level`] has the notes from the closest of a failed union's several branches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Guesses {
    Follow,
    Ignore,
}

impl<'r, 's> Level<'r, 's> {
    #[inline(never)]
    pub(crate) fn new(analyses: impl IntoIterator<Item = &'r Analysis<'s>>, guesses: Guesses) -> Self {
        let mut level = Self::default();
        analyses.into_iter().for_each(|analysis| level.gather(analysis, guesses));
        if !level.inside.is_sorted_by(|a, b| a.0 < b.0) {
            let mut seen = HashSet::new();
            level.inside.retain(|(position, analysis)| seen.insert((*position, ptr::from_ref(*analysis))));
            level.inside.sort_by_key(|(position, _)| *position);
        }
        level
    }

    fn gather(&mut self, analysis: &'r Analysis<'s>, guesses: Guesses) {
        for note in &analysis.notes {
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

    pub(crate) fn is_preprocessed(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::Preprocessed))
    }

    /// The items or members that have notes, in order.
    pub(crate) fn children(&self, guesses: Guesses) -> impl Iterator<Item = (usize, Self)> {
        self.inside.chunk_by(|a, b| a.0 == b.0).filter_map(move |group| {
            Some((group.first()?.0, Self::new(group.iter().map(|(_, analysis)| *analysis), guesses)))
        })
    }
}
