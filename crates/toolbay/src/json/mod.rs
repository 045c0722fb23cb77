//! A JSON tree that borrows from its text and keeps every digit of a number.

use std::borrow::Cow;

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
    Object(Vec<(Cow<'a, str>, Node<'a>)>),
}
