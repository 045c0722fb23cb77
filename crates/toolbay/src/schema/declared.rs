//! Which keys an object may have, by all the subschemas that apply to it.
//!
//! In a tool's arguments, an object that lists properties and is silent on other keys is closed. The model means
//! something by a key such as `dryRun`, and a tool that ignored it would do what nobody asked for.

use super::{
    Schema,
    analysis::{Level, Note, Problem},
    shape::{ObjectShape, Others, Property},
    spelling::Spelling,
    types::Types,
};
use crate::{json::Member, markup};

/// What the subschemas of one object say of its keys.
#[derive(Default)]
pub(super) struct DeclaredKeys<'s> {
    pub objects: Vec<&'s ObjectShape>,
    /// Whether one of them lists properties, or forbids other keys.
    pub is_closed: bool,
    /// Whether one has `additionalProperties: false`.
    pub is_forbidden: bool,
    /// Whether one has `unevaluatedProperties: false`.
    pub is_sealed: bool,
    /// Whether they are one of a union's several options.
    is_option: bool,
}

impl<'s> DeclaredKeys<'s> {
    pub fn of(level: &Level<'_, 's>) -> Self {
        let mut keys = Self::default();
        for note in &level.notes {
            match note {
                Note::Keys(object) => {
                    keys.objects.push(object);
                    keys.is_closed |= object.is_closed();
                    keys.is_forbidden |= object.others == Others::Forbidden;
                    keys.is_sealed |= object.others == Others::Unevaluated;
                }
                Note::MoreKeys(object) => keys.objects.push(object),
                Note::Chosen | Note::Closest(_, Some(_)) => keys.is_option = true,
                _ => {}
            }
        }
        keys
    }

    /// The members that no subschema allows, and their positions.
    pub fn undeclared<'m, 'a>(&self, members: &'m [Member<'a>]) -> impl Iterator<Item = (usize, &'m Member<'a>)> {
        let is_open =
            self.objects.is_empty() || self.objects.iter().any(|object| matches!(object.others, Others::Allowed(_)));
        let members = if is_open { &[] } else { members };
        members.iter().enumerate().filter(|(_, (key, _))| !self.objects.iter().any(|object| object.declares(key)))
    }

    /// The declared properties that an object lacks.
    pub fn absent(&self, members: &[Member<'_>]) -> Vec<&'s Property> {
        self.objects.iter().flat_map(|object| object.absent(members)).collect()
    }
}

/// The absent property that a key is a misspelling of.
pub(super) fn meant_by<'s>(key: &str, absent: &[&'s Property]) -> Option<&'s Property> {
    let written = Spelling::new(key).filter(|_| !absent.is_empty())?;
    let near = absent.iter().filter_map(|property| Some((written.typo_of(property.spelling()?)?, *property)));
    near.min_by_key(|(typo, _)| *typo).map(|(_, property)| property)
}

/// The positions of the keys that are a declared one inside a model's markup, and which that is. Where any key is
/// allowed, it must be one that the object can't do without.
pub(crate) fn keys_in_markup(level: &Level<'_, '_>, members: &[Member<'_>]) -> Vec<(usize, String)> {
    let keys = DeclaredKeys::of(level);
    let is_closed = keys.is_closed && keys.undeclared(members).next().is_some();
    let is_needed = |bare: &str| {
        level.notes.iter().any(|note| match note {
            Note::Fault(Problem::Missing(property)) => property.key == bare && property.default.is_none(),
            Note::Fault(Problem::Tag(tag)) => tag.key == bare,
            _ => false,
        })
    };
    let meant = |(position, (key, _)): (usize, &Member<'_>)| {
        let bare = markup::bare_key(key).filter(|_| !keys.objects.iter().any(|object| object.declares(key)))?;
        let is_declared = is_closed && keys.objects.iter().any(|object| object.property(bare).is_some());
        (is_declared || is_needed(bare)).then(|| (position, bare.to_owned()))
    };
    members.iter().enumerate().filter_map(meant).collect()
}

impl Schema {
    /// The positions of the undeclared keys that can't change what a call means: those that hold `null`, and all
    /// that are sent to an object with no properties.
    pub(crate) fn droppable_keys(&self, level: &Level<'_, '_>, members: &[Member<'_>]) -> Vec<usize> {
        let keys = DeclaredKeys::of(level);
        if self.passes_undeclared || !keys.is_closed || keys.is_forbidden || keys.is_sealed {
            return Vec::new();
        }
        let takes_none = !keys.is_option
            && keys.objects.iter().all(|object| object.properties.is_empty() && object.patterns.is_empty());
        let mut absent = None;
        // `null` means something to a property that can hold it.
        let mut misses_nullable = |key: &str| {
            let meant = meant_by(key, absent.get_or_insert_with(|| keys.absent(members)));
            meant.and_then(|property| property.shape).is_some_and(|id| self.shapes[id].takes.intersects(Types::NULL))
        };
        // A key with markup may hold its value too.
        keys.undeclared(members)
            .filter(|(_, (key, value))| {
                takes_none || (value.is_null() && !misses_nullable(key) && !markup::is_in_key(key))
            })
            .map(|(position, _)| position)
            .collect()
    }
}
