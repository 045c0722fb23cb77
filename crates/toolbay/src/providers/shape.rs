//! The structure of an exported schema, with what must be undone in each place.

use std::collections::HashMap;

pub(super) use crate::schema::Types;
use crate::{json::Node, schema::Values};

/// The keys of one entry of a record that is sent as a list.
pub(super) const PAIR: [&str; 2] = ["key", "value"];

/// What may stand in one place of the arguments.
#[derive(Debug, Default)]
pub(super) enum Shape {
    #[default]
    Any,
    /// The definition with this number.
    Ref(usize),
    Union(Vec<Shape>),
    Typed(Box<Typed>),
}

#[derive(Debug)]
pub(super) struct Typed {
    /// The types that the tool declared.
    pub types: Types,
    pub choices: Option<Values>,
    pub object: Object,
    pub array: Array,
}

#[derive(Debug, Default)]
pub(super) struct Object {
    /// By exported name.
    pub fields: HashMap<String, Field>,
    /// The values of other keys, where any are allowed.
    pub others: Option<Shape>,
    /// Whether it is sent as a list of [`PAIR`]s.
    pub as_pairs: bool,
    /// How many fields are [`Presence::Required`], and how many [`Presence::Padded`].
    pub required: usize,
    pub padded: usize,
    /// Required fields that were exported as optional, and what leaving each out means.
    pub implied: Vec<(String, Node<'static>)>,
}

#[derive(Debug)]
pub(super) struct Field {
    pub shape: Shape,
    /// The tool's name for it, where that differs.
    pub own_name: Option<String>,
    pub presence: Presence,
    pub null_is_absent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Required,
    Optional,
    /// Optional for the tool, but exported as required.
    Padded,
}

#[derive(Debug, Default)]
pub(super) struct Array {
    pub positions: Vec<Shape>,
    /// The items after those.
    pub rest: Shape,
    /// Where it is sent as an object, the key of each position, then that of a list of the rest, if there is one.
    pub as_object: Vec<String>,
}

impl Shape {
    pub fn null() -> Self {
        let (object, array) = Default::default();
        Self::Typed(Box::new(Typed { types: Types::NULL, choices: None, object, array }))
    }
}
