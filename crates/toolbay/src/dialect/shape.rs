//! The structure of an exported schema, with what must be undone in each place.

use std::{
    collections::{HashMap, HashSet},
    ops::{BitAnd, BitOr},
};

use serde_json::Value;

/// The keys of one entry of a record that is sent as a list.
pub(super) const PAIR: [&str; 2] = ["key", "value"];

/// A set of JSON types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    /// Includes the integers.
    pub const NUMBER: Self = Self(4 | 8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    const NAMED: [(&str, Self); 7] = [
        ("object", Self::OBJECT),
        ("array", Self::ARRAY),
        ("string", Self::STRING),
        ("number", Self::NUMBER),
        ("integer", Self::INTEGER),
        ("boolean", Self::BOOLEAN),
        ("null", Self::NULL),
    ];

    /// Reads the value of a `type` keyword.
    pub fn named(names: &Value) -> Self {
        let listed = |name: &str| names == name || names.as_array().is_some_and(|all| all.iter().any(|n| n == name));
        Self::NAMED.into_iter().filter(|(name, _)| listed(name)).map(|(_, types)| types).collect()
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.as_f64().is_some_and(|n| n.fract() == 0.0) => Self::INTEGER,
            Value::Number(_) => Self::NUMBER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn names(self) -> Vec<&'static str> {
        let listed = |types: Self| self.has(types) && !(types == Self::INTEGER && self.has(Self::NUMBER));
        Self::NAMED.into_iter().filter(|(_, types)| listed(*types)).map(|(name, _)| name).collect()
    }

    /// The value for a `type` keyword.
    pub fn keyword(self) -> Value {
        match self.names()[..] {
            [name] => name.into(),
            ref names => names.into(),
        }
    }

    pub fn has(self, other: Self) -> bool {
        self & other == other
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Types> for Types {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::NONE, BitOr::bitor)
    }
}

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
    pub choices: Option<Choices>,
    pub object: Object,
    pub array: Array,
}

/// The scalars of an `enum` or a `const`.
#[derive(Debug)]
pub(super) struct Choices {
    pub strings: HashSet<String>,
    pub others: Vec<Value>,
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
    pub implied: Vec<(String, Empty)>,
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

#[derive(Debug, Clone, Copy)]
pub(super) enum Empty {
    Null,
    Array,
    Object,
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
