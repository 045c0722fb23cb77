//! Turns arguments written for an exported schema back into what the tool declared.
//!
//! It doesn't validate. What is already in the tool's shape, and what fits neither, is left for the validator.

mod branch;
mod issues;

use std::{collections::HashMap, mem};

use super::{
    clip,
    shape::{Array, Object, PAIR, Shape, Typed, Types},
};
use crate::{
    Code, Error, Result,
    arguments::Decode,
    json::{self, Node},
    markup,
    schema::{Issue, Segment, analyzer::looks_like_container},
};

/// How many shapes may be open at once: several for each level of the arguments.
const MAX_STEPS: usize = 750;
/// JSON text inside a string is left as it is if it nests deeper than this.
const MAX_TEXT_DEPTH: usize = 100;

type Members<'a> = Vec<json::Member<'a>>;

/// Undoes one tool's export.
#[derive(Debug)]
pub(super) struct Decoder {
    /// The one key that the arguments were put under.
    pub wrapper: Option<String>,
    pub root: Shape,
    pub definitions: HashMap<usize, Shape>,
}

impl Decode for Decoder {
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()> {
        if let Node::Object(members) = arguments
            && let [(key, inner)] = &mut members[..]
            && self.wrapper.as_deref() == Some(key)
        {
            *arguments = mem::replace(inner, Node::Null);
        }
        Walk::new(&self.definitions).decode(&self.root, arguments, 0)
    }

    fn is_alias(&self, key: &str) -> bool {
        self.wrapper.as_deref() == Some(key) || self.renames(&self.root, key)
    }

    fn translate_issues(&self, decoded: &Node<'_>, issues: &mut [Issue]) {
        let mut walk = Walk::new(&self.definitions);
        for issue in issues {
            walk.translate_issue(&self.root, decoded, issue);
            issue.path.splice(..0, self.wrapper.clone().map(Segment::Key));
        }
    }
}

impl Decoder {
    /// Whether an object of this shape has a field that was exported as `key`, and has another name.
    fn renames(&self, shape: &Shape, key: &str) -> bool {
        match shape {
            Shape::Any => false,
            Shape::Ref(index) => self.definitions.get(index).is_some_and(|shape| self.renames(shape, key)),
            Shape::Union(branches) => branches.iter().any(|branch| self.renames(branch, key)),
            Shape::Typed(typed) => typed.object.fields.get(key).is_some_and(|field| field.own_name.is_some()),
        }
    }
}

/// The decoder of a call that the model never finished.
pub(super) struct CutOff;

impl Decode for CutOff {
    fn decode(&self, _: &mut Node<'_>) -> Result<()> {
        Err(Error::new(Code::InvalidInput, "The arguments were cut off, so nothing ran. Send the whole call again."))
    }
}

struct Walk<'s> {
    definitions: &'s HashMap<usize, Shape>,
    /// By definition and the address of a value, so that nested unions measure each value once. A value is changed only
    /// after all that it holds, so none moves while it may still be looked up.
    misfits: HashMap<(usize, usize), u64>,
    /// How many unions are being decoded. Outside them, nothing need be remembered.
    unions: usize,
}

impl<'s> Walk<'s> {
    fn new(definitions: &'s HashMap<usize, Shape>) -> Self {
        Self { definitions, misfits: HashMap::new(), unions: 0 }
    }

    fn decode(&mut self, shape: &Shape, node: &mut Node<'_>, steps: usize) -> Result<()> {
        let steps = step(steps)?;
        // Only dispatch is done here, to keep small the frame that every step adds to the stack.
        match (shape, &*node) {
            (Shape::Any, _) | (_, Node::Null | Node::Bool(_) | Node::Number(_)) => Ok(()),
            (_, Node::String(_)) => self.text(shape, node, steps),
            (Shape::Ref(index), _) => self.decode(self.definitions.get(index).unwrap_or(&Shape::Any), node, steps),
            (Shape::Union(branches), _) => self.union(branches, node, steps),
            (Shape::Typed(typed), _) => self.container(typed, node, steps),
        }
    }

    fn union(&mut self, branches: &[Shape], node: &mut Node<'_>, steps: usize) -> Result<()> {
        self.unions += 1;
        if let Some((_, branch)) = self.closest(branches, node, steps)? {
            self.decode(branch, node, steps)?;
        }
        self.unions -= 1;
        if self.unions == 0 && !self.misfits.is_empty() {
            self.misfits = HashMap::new();
        }
        Ok(())
    }

    fn container(&mut self, typed: &Typed, node: &mut Node<'_>, steps: usize) -> Result<()> {
        match node {
            Node::Object(members) => match positions(&typed.array, members) {
                Some(order) => *node = self.tuple(&typed.array, &order, members, steps)?,
                // Repair may take it for the array's only item.
                None if typed.types - Types::NULL == Types::ARRAY => self.decode(&typed.array.rest, node, steps)?,
                None => self.object(&typed.object, members, steps)?,
            },
            Node::Array(items) if is_pair_list(&typed.object, items) => {
                *node = self.record(&typed.object, items, steps)?;
            }
            Node::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.decode(typed.array.positions.get(index).unwrap_or(&typed.array.rest), item, steps)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Decodes JSON text that stands where no string may. It stays text: whether to unquote it is for repair to say.
    #[inline(never)]
    fn text(&self, shape: &Shape, node: &mut Node<'_>, steps: usize) -> Result<()> {
        let Some(text) = node.as_str().filter(|text| looks_like_container(text)) else {
            return Ok(());
        };
        // A walk of its own, since what is parsed here doesn't keep its address.
        let mut walk = Walk::new(self.definitions);
        if walk.takes_type_of(shape, node, steps)? {
            return Ok(());
        }
        let Some(sent) = json::parse_leniently(text, MAX_TEXT_DEPTH) else { return Ok(()) };
        let mut decoded = sent.clone();
        walk.decode(shape, &mut decoded, steps)?;
        if decoded != sent {
            *node = Node::String(decoded.to_json().into());
        }
        Ok(())
    }

    fn object(&mut self, object: &Object, members: &mut Members<'_>, steps: usize) -> Result<()> {
        for (key, value) in members.iter_mut() {
            let field = object.fields.get(&**key).or_else(|| object.fields.get(in_markup(object, key)?));
            if let Some(shape) = field.map(|field| &field.shape).or(object.others.as_ref()) {
                self.decode(shape, value, steps)?;
            }
        }
        let mut renamed = false;
        members.retain_mut(|(key, value)| {
            let Some(field) = object.fields.get(&**key) else {
                // The markup stays: whether to take it off is for repair to say.
                if let Some(bare) = in_markup(object, key)
                    && let Some(own_name) = object.fields.get(bare).and_then(|field| field.own_name.as_ref())
                {
                    *key = key.replacen(bare, own_name, 1).into();
                }
                return true;
            };
            if let Some(own_name) = &field.own_name {
                (*key, renamed) = (own_name.clone().into(), true);
            }
            !(field.null_is_absent && matches!(value, Node::Null))
        });
        imply(object, members);
        if renamed { drop_repeats(members) } else { Ok(()) }
    }

    fn record<'a>(&mut self, object: &Object, pairs: &mut [Node<'a>], steps: usize) -> Result<Node<'a>> {
        let mut members = Vec::with_capacity(pairs.len());
        for pair in pairs {
            if let Node::Object(fields) = pair
                && let [(name, first), (_, second)] = &mut fields[..]
                && let (Node::String(key), value) = if name == PAIR[0] { (first, second) } else { (second, first) }
            {
                self.decode(object.others.as_ref().unwrap_or(&Shape::Any), value, steps)?;
                members.push((mem::take(key), mem::replace(value, Node::Null)));
            }
        }
        drop_repeats(&mut members)?;
        Ok(Node::Object(members))
    }

    fn tuple<'a>(
        &mut self,
        array: &Array,
        order: &[usize],
        members: &mut Members<'a>,
        steps: usize,
    ) -> Result<Node<'a>> {
        let mut items = Vec::with_capacity(order.len());
        for (position, index) in order.iter().enumerate() {
            match (array.positions.get(position), members.get_mut(*index)) {
                (Some(shape), Some((_, item))) => {
                    self.decode(shape, item, steps)?;
                    items.push(mem::replace(item, Node::Null));
                }
                (None, Some((_, Node::Array(rest)))) => {
                    for item in rest.iter_mut() {
                        self.decode(&array.rest, item, steps)?;
                    }
                    items.append(rest);
                }
                _ => {}
            }
        }
        Ok(Node::Array(items))
    }
}

fn step(steps: usize) -> Result<usize> {
    if steps < MAX_STEPS {
        return Ok(steps + 1);
    }
    Err(Error::limit("The arguments nest too deeply", "the limit on nested schemas", MAX_STEPS))
}

fn pair_value<'n, 'a>(pair: &'n Node<'a>) -> Option<&'n Node<'a>> {
    let Node::Object(members) = pair else { return None };
    match &members[..] {
        [(a, Node::String(_)), (b, value)] | [(b, value), (a, Node::String(_))] if [&**a, &**b] == PAIR => Some(value),
        _ => None,
    }
}

fn is_pair_list(object: &Object, items: &[Node<'_>]) -> bool {
    object.as_pairs && items.iter().all(|item| pair_value(item).is_some())
}

/// If the object is a tuple as it was exported, which of its members holds each position.
fn positions(array: &Array, members: &Members<'_>) -> Option<Vec<usize>> {
    if array.as_object.is_empty() || !(array.positions.len()..=array.as_object.len()).contains(&members.len()) {
        return None;
    }
    let found: HashMap<&str, _> =
        members.iter().enumerate().map(|(index, (key, value))| (&**key, (index, value))).collect();
    let find = |(position, key): (usize, &String)| {
        let (index, value) = found.get(key.as_str())?;
        (position < array.positions.len() || matches!(value, Node::Array(_))).then_some(*index)
    };
    array.as_object.iter().take(members.len()).enumerate().map(find).collect()
}

/// A key without a model's markup, in an object that takes only its own keys.
fn in_markup<'k>(object: &Object, key: &'k str) -> Option<&'k str> {
    object.others.is_none().then(|| markup::bare_key(key))?
}

fn imply(object: &Object, members: &mut Members<'_>) {
    for (name, empty) in &object.implied {
        if !members.iter().any(|(key, _)| key == name || in_markup(object, key) == Some(name)) {
            members.push((name.clone().into(), empty.clone()));
        }
    }
}

/// Decoding can make two keys one. With one value that is harmless; with two, there is no telling which was meant.
fn drop_repeats(members: &mut Members<'_>) -> Result<()> {
    json::drop_repeated_keys(members).map(drop).map_err(|position| {
        let key = clip(&members[position].0, 64);
        Error::new(Code::InvalidInput, format!("The key {key:?} was given twice, with different values. Give it once."))
    })
}
