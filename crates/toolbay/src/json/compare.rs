//! Equality as JSON Schema defines it: numbers by value, and objects in any order.

use std::{
    collections::{HashMap, HashSet},
    hash::{Hash, Hasher},
    mem,
};

use serde_json::Value;

use super::{Member, Node, number::Decimal};

/// Whether a tool that takes undeclared keys may read one key as the other, as Go's JSON reads `Owner` as `owner`.
pub(crate) fn may_read_as(key: &str, other: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = char> {
        key.chars().filter(|c| !matches!(c, '_' | '-')).flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
    key == other || letters(key).eq(letters(other))
}

impl Node<'_> {
    pub(crate) fn is_same(&self, other: &Node<'_>) -> bool {
        match (self, other) {
            (Node::Number(a), Node::Number(b)) => a == b || Decimal::new(a) == Decimal::new(b),
            (Node::Array(a), Node::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_same(b)),
            (Node::Object(a), Node::Object(b)) => {
                a.len() == b.len() && by_key(a).iter().zip(by_key(b)).all(|(a, b)| a.0 == b.0 && a.1.is_same(&b.1))
            }
            _ => self == other,
        }
    }

    /// Whether this is a value that a schema gives, as in `const`. Numbers compare as JavaScript's do.
    pub(crate) fn equals(&self, value: &Value) -> bool {
        match (self, value) {
            (Node::Null, Value::Null) => true,
            (Node::Bool(a), Value::Bool(b)) => a == b,
            (Node::String(a), Value::String(b)) => a == b,
            (Node::Number(_), Value::Number(b)) => self.as_f64() == b.as_f64(),
            (Node::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b)),
            (Node::Object(a), Value::Object(b)) => {
                a.len() == b.len() && a.iter().all(|(key, a)| b.get(&**key).is_some_and(|b| a.equals(b)))
            }
            _ => false,
        }
    }

    /// The index of the first item that is the same as an earlier one.
    pub(crate) fn first_repeat(items: &[Self]) -> Option<usize> {
        let mut seen = HashSet::with_capacity(items.len());
        items.iter().position(|item| !seen.insert(ByValue(item)))
    }
}

/// Keeps the first of the members that have the same key and value, and says whether it dropped any. Fails with the
/// position of a member that repeats a key with another value.
#[inline(never)]
pub(crate) fn drop_repeated_keys(members: &mut Vec<Member<'_>>) -> Result<bool, usize> {
    let mut firsts = HashMap::with_capacity(members.len());
    let mut is_first = Vec::with_capacity(members.len());
    for (position, (key, value)) in members.iter().enumerate() {
        let (first, first_value) = *firsts.entry(&**key).or_insert((position, value));
        if first != position && !first_value.is_same(value) {
            return Err(position);
        }
        is_first.push(first == position);
    }
    let has_repeats = firsts.len() < members.len();
    let mut is_first = is_first.into_iter();
    members.retain(|_| is_first.next().unwrap_or(true));
    Ok(has_repeats)
}

fn by_key<'n, 'a>(members: &'n [Member<'a>]) -> Vec<&'n Member<'a>> {
    let mut sorted: Vec<_> = members.iter().collect();
    sorted.sort_by(|a, b| a.0.cmp(&b.0));
    sorted
}

/// A value as a key of a hash set.
struct ByValue<'n>(&'n Node<'n>);

impl PartialEq for ByValue<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_same(other.0)
    }
}

impl Eq for ByValue<'_> {}

impl Hash for ByValue<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        mem::discriminant(self.0).hash(state);
        match self.0 {
            Node::Null => {}
            Node::Bool(value) => value.hash(state),
            Node::Number(digits) => Decimal::new(digits).hash(state),
            Node::String(text) => text.hash(state),
            Node::Array(items) => {
                items.len().hash(state);
                items.iter().for_each(|item| ByValue(item).hash(state));
            }
            Node::Object(members) => {
                members.len().hash(state);
                by_key(members).iter().for_each(|(key, value)| (key, ByValue(value)).hash(state));
            }
        }
    }
}
