//! Sets of JSON types.

use std::ops::{BitAnd, BitOr};

use serde_json::Value;

use crate::json::{Node, number};

/// A set of JSON types, in which numbers are either integers or fractions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    pub const FRACTION: Self = Self(8);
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

    pub fn names(self) -> Vec<&'static str> {
        let listed = |types: Self| self.covers(types) && !(types == Self::INTEGER && self.covers(Self::NUMBER));
        Self::NAMED.into_iter().filter(|(_, types)| listed(*types)).map(|(name, _)| name).collect()
    }

    /// The value for a `type` keyword.
    pub fn keyword(self) -> Value {
        match self.names()[..] {
            [name] => name.into(),
            ref names => names.into(),
        }
    }

    /// The narrowest type that a `type` keyword could give a value.
    pub fn of_value(value: &Value) -> Self {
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

    #[inline]
    pub fn of(node: &Node<'_>) -> Self {
        match node {
            Node::Null => Self::NULL,
            Node::Bool(_) => Self::BOOLEAN,
            Node::Number(digits) if number::is_integer(digits) => Self::INTEGER,
            Node::Number(_) => Self::FRACTION,
            Node::String(_) => Self::STRING,
            Node::Array(_) => Self::ARRAY,
            Node::Object(_) => Self::OBJECT,
        }
    }

    /// Whether any of `types` is in the set.
    pub fn meets(self, types: Self) -> bool {
        self & types != Self::NONE
    }

    /// Whether all of `types` are.
    pub fn covers(self, types: Self) -> bool {
        self & types == types
    }

    /// The set as JSON has it, where an integer is no type of its own.
    pub fn as_json_types(self) -> Self {
        if self.meets(Self::NUMBER) { self | Self::NUMBER } else { self }
    }

    pub fn without(self, types: Self) -> Self {
        Self(self.0 & !types.0)
    }
}

impl Default for Types {
    fn default() -> Self {
        Self::ALL
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Types> for Types {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::NONE, BitOr::bitor)
    }
}
