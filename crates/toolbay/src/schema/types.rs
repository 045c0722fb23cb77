//! Sets of JSON types.

use serde_json::Value;

use crate::json::{Node, number};

bitflags::bitflags! {
    /// A set of JSON types, in which numbers are either integers or fractions.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Types: u8 {
        const NULL = 1;
        const BOOLEAN = 2;
        const INTEGER = 4;
        const FRACTION = 8;
        const NUMBER = 4 | 8;
        const STRING = 16;
        const ARRAY = 32;
        const OBJECT = 64;
    }
}

impl Types {
    pub const NONE: Self = Self::empty();
    pub const ALL: Self = Self::all();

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
        let listed = |types: Self| self.contains(types) && !(types == Self::INTEGER && self.contains(Self::NUMBER));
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

    /// The set as JSON has it, where an integer is no type of its own.
    pub fn as_json_types(self) -> Self {
        if self.intersects(Self::NUMBER) { self | Self::NUMBER } else { self }
    }
}

impl Default for Types {
    fn default() -> Self {
        Self::ALL
    }
}
