//! JSON text, read without losing a digit or a repeated key.
//!
//! [`Scanner`] is the one cursor over it. It skips values where they lie, or parses them into a [`Node`], which borrows
//! from the text.

mod compare;
pub(crate) mod differences;
mod digest;
pub(crate) mod escaped;
mod lenient;
pub(crate) mod number;
mod parse;
pub(crate) mod pointer;
mod scanner;
mod write;

use std::borrow::Cow;

use serde_json::Value;

pub(crate) use compare::{drop_repeated_keys, may_read_as};
pub(crate) use digest::digest;
pub(crate) use lenient::{Slips, parse_leniently};
pub(crate) use parse::is_valid;
pub use parse::{Fault, SyntaxError, parse};
pub use scanner::{Kind, Scanner, member};
pub use write::write_string;

/// One JSON value.
#[derive(Debug, Clone, PartialEq)]
pub enum Node<'a> {
    Null,
    Bool(bool),
    /// The number as it was written.
    Number(Cow<'a, str>),
    String(Cow<'a, str>),
    Array(Vec<Node<'a>>),
    /// Members in the order that they were written.
    Object(Vec<Member<'a>>),
}

pub type Member<'a> = (Cow<'a, str>, Node<'a>);

impl<'a> Node<'a> {
    /// An object's member, found by a scan. Of repeated keys the last counts, as in JavaScript.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_object()?.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// A number, as JavaScript would read it.
    pub fn as_f64(&self) -> Option<f64> {
        if let Self::Number(digits) = self { digits.parse().ok() } else { None }
    }

    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_object(&self) -> Option<&[Member<'a>]> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    /// Whether arrays and objects nest more than `depth` deep. Looks no further than that.
    pub fn is_deeper_than(&self, depth: usize) -> bool {
        match self {
            Self::Array(items) => depth == 0 || items.iter().any(|item| item.is_deeper_than(depth - 1)),
            Self::Object(members) => depth == 0 || members.iter().any(|(_, value)| value.is_deeper_than(depth - 1)),
            _ => false,
        }
    }

    /// The same value, no longer borrowing from its text.
    pub fn into_owned(self) -> Node<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        match self {
            Self::Null => Node::Null,
            Self::Bool(value) => Node::Bool(value),
            Self::Number(digits) => Node::Number(own(digits)),
            Self::String(text) => Node::String(own(text)),
            Self::Array(items) => Node::Array(items.into_iter().map(Self::into_owned).collect()),
            Self::Object(members) => {
                Node::Object(members.into_iter().map(|(key, value)| (own(key), value.into_owned())).collect())
            }
        }
    }

    /// The same value in serde's tree, which rounds long numbers and has `null` for those out of range.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Number(digits) => digits.parse().map_or(Value::Null, Value::Number),
            Self::String(text) => Value::String(text.to_string()),
            Self::Array(items) => items.iter().map(Self::to_value).collect(),
            Self::Object(members) => members.iter().map(|(key, value)| (key.to_string(), value.to_value())).collect(),
        }
    }
}

impl<'a> From<&'a Value> for Node<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => Self::Number(number.to_string().into()),
            Value::String(text) => Self::String(text.into()),
            Value::Array(items) => Self::Array(items.iter().map(Self::from).collect()),
            Value::Object(members) => {
                Self::Object(members.iter().map(|(key, value)| (key.into(), value.into())).collect())
            }
        }
    }
}
