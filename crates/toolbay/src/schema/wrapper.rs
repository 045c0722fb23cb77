//! Arguments that a model has put inside another object, as in `{"arguments": {…}}`.

use std::{borrow::Cow, collections::HashSet};

use super::{
    Schema,
    analysis::{Guesses, Level, Note, Problem},
    analyzer::{Purpose, looks_like_container},
    declared::{DeclaredKeys, meant_by},
    shape::{Applicator, ObjectShape, Property, Shapes},
};
use crate::{
    Result,
    json::{self, Member, Node},
    limits::MAX_DEPTH,
    markup,
};

/// What providers and frameworks call a call's arguments.
const WRAPPERS: [&str; 12] = [
    "arguments",
    "args",
    "kwargs",
    "input",
    "inputs",
    "parameters",
    "params",
    "properties",
    "tool_input",
    "tool_args",
    "action_input",
    "function",
];
/// A wrapper, the tool's name and a `type`.
const MAX_MEMBERS: usize = 3;
/// How many of the keys in a wrapper are looked for in the schema.
const MAX_COMPARED: usize = 64;
const MAX_SEARCHED_LEVELS: usize = 4;

pub(super) fn is_wrapper_key(key: &str) -> bool {
    WRAPPERS.iter().any(|wrapper| wrapper.eq_ignore_ascii_case(key))
}

/// An object, or the object in a string of JSON text.
fn object_in<'n>(value: &'n Node<'n>, max_depth: usize) -> Option<Cow<'n, Node<'n>>> {
    match value {
        Node::Object(_) => Some(Cow::Borrowed(value)),
        Node::String(text) if may_be_object(value) => json::parse_leniently(text, max_depth).map(Cow::Owned),
        _ => None,
    }
}

fn may_be_object(value: &Node<'_>) -> bool {
    value.as_object().is_some() || value.as_str().is_some_and(|text| text.trim_ascii_start().starts_with('{'))
}

/// Whether a wrapper's value may be the arguments in any form: in a list, in further wrappers, or as `key=value`.
pub(super) fn may_hold_arguments(value: &Node<'_>, is_declared: &impl Fn(&str) -> bool) -> bool {
    fn search(value: &Node<'_>, is_declared: &impl Fn(&str) -> bool, levels: usize) -> bool {
        let below = |inner: &Node<'_>| levels > 0 && search(inner, is_declared, levels - 1);
        match value {
            Node::Object(members) => {
                members.iter().any(|(key, inner)| is_declared(key) || (is_wrapper_key(key) && below(inner)))
            }
            Node::Array(items) => items.iter().any(below),
            Node::String(text) if looks_like_container(text) => match json::parse_leniently(text, MAX_DEPTH) {
                Some(parsed) => below(&parsed),
                // It may be the arguments, cut off.
                None => may_be_object(value),
            },
            Node::String(text) => text.split_once(['=', ':']).is_some_and(|(key, _)| is_declared(key.trim_ascii())),
            _ => false,
        }
    }
    search(value, is_declared, MAX_SEARCHED_LEVELS)
}

/// Providers are sent a name with `_` for the marks that they refuse.
fn names_tool(text: &str, tool: &str) -> bool {
    let is_same = |(a, b): (u8, u8)| a == b || (a == b'_' && !b.is_ascii_alphanumeric());
    markup::tool_names(text).any(|name| name.len() == tool.len() && name.bytes().zip(tool.bytes()).all(is_same))
}

/// Whether a member says only what the call does already, as `"name": "find_book"` does.
fn is_label((key, value): &Member<'_>, tool: &str) -> bool {
    match (&**key, value.as_str()) {
        ("type", Some(kind)) => matches!(kind, "function" | "object" | "tool_use"),
        ("name" | "tool" | "tool_name" | "function" | "action", Some(name)) => names_tool(name, tool),
        _ => false,
    }
}

/// The member that may hold a call's arguments, if any others are labels.
fn wrapper_of<'n>(node: &'n Node<'n>, tool: &str) -> Option<&'n Member<'n>> {
    let members = node.as_object().filter(|members| members.len() <= MAX_MEMBERS)?;
    let wrapper = members.iter().find(|(_, value)| may_be_object(value))?;
    let is_alone = members.iter().filter(|member| !is_label(member, tool)).count() == 1;
    (is_alone && (is_wrapper_key(&wrapper.0) || names_tool(&wrapper.0, tool))).then_some(wrapper)
}

impl Schema {
    /// What is in a wrapper, if the arguments are one and can be read in no other way. `is_alias` tells the keys that
    /// a provider's export made up.
    pub(crate) fn unwrapped(
        &self,
        node: &Node<'_>,
        tool: &str,
        is_alias: impl Fn(&str) -> bool,
        max_depth: usize,
    ) -> Result<Option<Node<'static>>> {
        let Some((key, value)) = wrapper_of(node, tool) else { return Ok(None) };
        let objects = self.root_objects();
        let declares = |key: &str| is_alias(key) || objects.iter().any(|object| object.declares(key));
        if declares(key) {
            return Ok(None);
        }
        let Some(inner) = object_in(value, max_depth) else { return Ok(None) };
        let properties: Vec<&Property> = objects.iter().flat_map(|object| &object.properties).collect();
        let is_known = |(key, _): &Member<'_>| {
            let key = markup::bare_key(key).unwrap_or(key);
            is_alias(key) || self.has_property(key) || meant_by(key, &properties).is_some()
        };
        let members = inner.as_object().unwrap_or_default();
        let holds_arguments =
            members.is_empty() || members.iter().take(MAX_COMPARED).any(is_known) || wrapper_of(&inner, tool).is_some();
        // A tool may have a `name` of its own.
        let is_argument = |(key, _): &Member<'_>| declares(key) && inner.get(key).is_none();
        if !holds_arguments || node.as_object().unwrap_or_default().iter().any(is_argument) {
            return Ok(None);
        }
        self.limit_backtracking(node)?;
        if self.takes_as_written(node, key) || self.may_be_misnamed(key, &inner, &properties)? {
            return Ok(None);
        }
        Ok(Some(inner.into_owned().into_owned()))
    }

    /// The keywords for objects that may apply to the arguments as a whole.
    fn root_objects(&self) -> Vec<&ObjectShape> {
        let (mut pending, mut seen, mut objects) = (vec![Shapes::ROOT], HashSet::new(), Vec::new());
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                objects.extend(self.shapes[id].object.as_deref());
                pending.extend(self.shapes[id].applicators.iter().flat_map(Applicator::targets));
            }
        }
        objects
    }

    /// Whether the schema welcomes a key that it doesn't declare, and lacks nothing beside it.
    fn takes_as_written(&self, node: &Node<'_>, key: &str) -> bool {
        let analysis = self.analyze(node, Purpose::Precheck { bounds: false });
        let level = Level::new([&analysis], Guesses::Follow);
        let keys = DeclaredKeys::of(&level);
        let is_lack = |note: &&Note<'_>| match note {
            Note::Fault(Problem::Missing(property)) => property.default.is_none(),
            note => matches!(note, Note::Fault(Problem::Tag(_))),
        };
        let mut undeclared = keys.undeclared(node.as_object().unwrap_or_default());
        let is_refused = keys.is_closed && undeclared.any(|(_, (other, _))| other == key);
        level.is_preprocessed() || !(is_refused || level.notes.iter().any(is_lack))
    }

    /// Whether the call would be valid with a like name for the key, as `params` is for `parameters`.
    fn may_be_misnamed(&self, key: &str, inner: &Node<'_>, properties: &[&Property]) -> Result<bool> {
        let is_like = |property: &&&Property| is_wrapper_key(&property.key) || meant_by(key, &[property]).is_some();
        for property in properties.iter().filter(is_like).filter(|property| inner.get(&property.key).is_none()) {
            let renamed = Node::Object(vec![(property.key.as_str().into(), inner.clone())]);
            self.limit_backtracking(&renamed)?;
            let analysis = self.analyze(&renamed, Purpose::Explain);
            if analysis.faults == 0 && analysis.undeclared == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
