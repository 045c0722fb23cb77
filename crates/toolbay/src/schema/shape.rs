//! A schema as a graph, with its references resolved and its keywords sorted by what they apply to.

use std::{
    collections::{HashMap, HashSet},
    ops::Index,
    slice,
    sync::OnceLock,
};

use serde_json::Value;

use super::{
    revive::Kind,
    spelling::Spelling,
    types::Types,
    validator::{Dialect, LoneKeyword, TextRule},
};
use crate::json::{Member, Node};

/// Up to this many names, a scan is quicker than a hash.
const SCANNED: usize = 16;
/// A longer string is not looked for among listed values in another case.
const MAX_RECASED: usize = 256;

/// An index into [`Shapes`]. Only the compiler makes one, so it is never out of range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ShapeId(pub(super) usize);

/// Every subschema that the root can reach.
pub(super) struct Shapes {
    pub list: Vec<Shape>,
    pub dialect: Dialect,
    /// The nesting of values up to which following this schema is safe for the stack.
    pub max_depth: usize,
    pub has_revivals: bool,
    pub has_preprocess: bool,
    pub has_defaults: bool,
    pub needs_analysis: bool,
}

impl Shapes {
    pub const ROOT: ShapeId = ShapeId(0);
}

impl Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.list[id.0]
    }
}

/// One subschema.
#[derive(Default)]
pub(super) struct Shape {
    /// The types that it could accept, given its applicators too.
    pub takes: Types,
    /// The same, counting that a preprocess may accept any.
    pub takes_preprocessed: Types,
    pub values: Option<Values>,
    pub bounds: Vec<Bound>,
    pub object: Option<Box<ObjectShape>>,
    pub array: Option<Box<ArrayShape>>,
    /// Other subschemas that apply to the same value.
    pub applicators: Vec<Applicator>,
    /// `unevaluatedProperties` and `unevaluatedItems`, where only the validator knows what they cover.
    pub unevaluated: Vec<ShapeId>,
    pub revive: Option<Kind>,
    pub is_preprocessed: bool,
    /// A library's regular expression that has flags, as `/source/flags`.
    pub regexp: Option<String>,
    pub default: Option<Value>,
    /// Its `title`, or its name in `$defs`.
    pub name: Option<String>,
    /// A `$ref` that leads here. Only such a shape can be reached by several paths.
    pub reference: Option<String>,
}

impl Shape {
    /// The subschemas that always apply as well.
    pub fn bases(&self) -> impl Iterator<Item = ShapeId> {
        self.applicators
            .iter()
            .filter_map(|applicator| if let Applicator::Also(id) = applicator { Some(*id) } else { None })
    }

    /// Whether several of its keywords may visit the same child of a value.
    pub fn forks(&self) -> bool {
        self.applicators.len() + usize::from(self.object.is_some() || self.array.is_some()) > 1
            || matches!(self.applicators.first(), Some(Applicator::If { .. }))
    }

    /// Every subschema that it applies, to the value or to what is in it.
    pub fn subschemas(&self) -> impl Iterator<Item = ShapeId> {
        let of_object = self.object.iter().flat_map(|object| {
            let others = if let Others::Allowed(id) = object.others { Some(id) } else { None };
            let properties = object.properties.iter().filter_map(|property| property.shape);
            properties.chain(object.patterns.iter().map(|(_, id)| *id)).chain(others).chain(object.names)
        });
        let of_array = self.array.iter().flat_map(|array| {
            array.first.iter().copied().chain(array.rest).chain(array.contains.as_ref().map(|contains| contains.shape))
        });
        self.applicators
            .iter()
            .flat_map(Applicator::targets)
            .chain(of_object)
            .chain(of_array)
            .chain(self.unevaluated.clone())
    }
}

/// A keyword that applies subschemas to the value itself.
pub(super) enum Applicator {
    /// `$ref`, or a member of `allOf`.
    Also(ShapeId),
    Union(Union),
    Not(ShapeId),
    If {
        condition: ShapeId,
        then: Option<ShapeId>,
        otherwise: Option<ShapeId>,
    },
    /// Applies to an object that has the key.
    With {
        key: String,
        then: ShapeId,
    },
}

impl Applicator {
    pub fn as_union(&self) -> Option<&Union> {
        if let Self::Union(union) = self { Some(union) } else { None }
    }

    pub fn targets(&self) -> impl Iterator<Item = ShapeId> {
        let (listed, optional) = match self {
            Self::Also(id) | Self::Not(id) | Self::With { then: id, .. } => (slice::from_ref(id), [None; 2]),
            Self::Union(union) => (union.branches.as_slice(), [None; 2]),
            Self::If { condition, then, otherwise } => (slice::from_ref(condition), [*then, *otherwise]),
        };
        listed.iter().copied().chain(optional.into_iter().flatten())
    }
}

/// `anyOf` or `oneOf`.
pub(crate) struct Union {
    pub(super) branches: Vec<ShapeId>,
    pub(super) is_exclusive: bool,
    /// Whether the library takes the first branch that fits, however many keys it leaves undeclared.
    pub(super) takes_first: bool,
    pub(super) tag: Option<Tag>,
}

/// The key whose value tells a union's objects apart.
pub(crate) struct Tag {
    pub(super) key: String,
    /// For each branch, the shape that lists the key's values. `None` where the branch takes no object.
    pub(super) shapes: Vec<Option<ShapeId>>,
    pub(super) is_required: bool,
}

/// `enum` or `const`.
#[derive(Debug)]
pub(crate) struct Values {
    pub list: Vec<Value>,
    strings: Option<HashSet<String>>,
    /// The position of each string, by its lower case. `None` where several share that.
    by_lower_case: OnceLock<HashMap<String, Option<usize>>>,
}

impl Values {
    pub fn new(list: Vec<Value>) -> Self {
        let strings = || list.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        Self { strings: (list.len() > SCANNED).then(strings), by_lower_case: OnceLock::new(), list }
    }

    /// The one listed string that is the same as this value but for case.
    pub fn in_any_case(&self, node: &Node<'_>) -> Option<&str> {
        let text = node.as_str().filter(|text| text.len() <= MAX_RECASED)?;
        let by_lower_case = self.by_lower_case.get_or_init(|| {
            let mut positions = HashMap::new();
            for (position, value) in self.list.iter().enumerate() {
                let Some(listed) = value.as_str() else { continue };
                let first = positions.entry(listed.to_lowercase()).or_insert(Some(position));
                *first = first.filter(|first| self.list[*first] == *value);
            }
            positions
        });
        self.list[(*by_lower_case.get(&text.to_lowercase())?)?].as_str()
    }

    pub fn has(&self, node: &Node<'_>) -> bool {
        match (node, &self.strings) {
            (Node::String(text), Some(strings)) => strings.contains(&**text),
            _ => self.list.iter().any(|value| node.equals(value)),
        }
    }
}

/// A rule that a value of the right type may still break.
pub(crate) enum Bound {
    AtLeast(Measure, f64),
    AtMost(Measure, f64),
    Above(f64),
    Below(f64),
    MultipleOf(f64, Box<LoneKeyword>),
    Pattern(Box<TextRule>),
    Format(Box<TextRule>),
    Unique,
}

/// What a limit is on.
#[derive(Clone, Copy)]
pub(crate) enum Measure {
    Value,
    Characters,
    Items,
    Keys,
}

impl Measure {
    pub fn of(self, node: &Node<'_>) -> Option<f64> {
        match self {
            Self::Value => node.as_f64(),
            Self::Characters => node.as_str().map(|text| text.chars().count() as f64),
            Self::Items => node.as_array().map(|items| items.len() as f64),
            Self::Keys => node.as_object().map(|members| members.len() as f64),
        }
    }
}

impl Bound {
    pub(super) fn allows(&self, node: &Node<'_>) -> bool {
        match self {
            Self::AtLeast(measure, limit) => measure.of(node).is_none_or(|size| size >= *limit),
            Self::AtMost(measure, limit) => measure.of(node).is_none_or(|size| size <= *limit),
            Self::Above(limit) => node.as_f64().is_none_or(|value| value > *limit),
            Self::Below(limit) => node.as_f64().is_none_or(|value| value < *limit),
            Self::MultipleOf(_, keyword) => keyword.allows(node),
            Self::Pattern(rule) | Self::Format(rule) => node.as_str().is_none_or(|text| rule.allows(text)),
            Self::Unique => node.as_array().is_none_or(|items| Node::first_repeat(items).is_none()),
        }
    }
}

/// The keywords for objects.
#[derive(Default)]
pub(crate) struct ObjectShape {
    pub(super) properties: Vec<Property>,
    /// Whether it has the keyword `properties`, even an empty one.
    pub(super) lists_properties: bool,
    /// Positions in `properties`, where there are too many to scan.
    positions: HashMap<String, usize>,
    /// How many properties are required or have a default, and so matter when absent.
    pub(super) tracked: usize,
    pub(super) patterns: Vec<(TextRule, ShapeId)>,
    pub(super) others: Others,
    pub(super) names: Option<ShapeId>,
    /// A key, and another that must come with it.
    pub(super) dependencies: Vec<(String, String)>,
}

/// A declared key.
pub(crate) struct Property {
    pub(super) key: String,
    /// `None` for a key that only `required` or a dependency names.
    pub(super) shape: Option<ShapeId>,
    pub(super) is_required: bool,
    /// The shape that holds its default.
    pub(super) default: Option<ShapeId>,
    spelling: OnceLock<Option<Spelling>>,
}

impl Property {
    pub(super) fn spelling(&self) -> Option<&Spelling> {
        self.spelling.get_or_init(|| Spelling::new(&self.key)).as_ref()
    }

    pub(super) fn is_tracked(&self) -> bool {
        self.is_required || self.default.is_some()
    }
}

/// What an object's schema says of keys that it doesn't declare.
#[derive(Default, Clone, Copy, PartialEq)]
pub(super) enum Others {
    #[default]
    Unmentioned,
    Allowed(ShapeId),
    Forbidden,
    /// Forbidden, unless another subschema that applies to the object declares them.
    Unevaluated,
}

impl ObjectShape {
    /// Adds a property, unless it is there already.
    pub(super) fn declare(&mut self, key: &str, shape: Option<ShapeId>) -> &mut Property {
        let position = self.position(key, self.properties.len()).unwrap_or_else(|| {
            let (key, spelling) = (key.to_owned(), OnceLock::new());
            self.properties.push(Property { key, shape, is_required: false, default: None, spelling });
            if self.properties.len() > SCANNED {
                let unlisted = self.properties.iter().enumerate().skip(self.positions.len());
                self.positions.extend(unlisted.map(|(position, property)| (property.key.clone(), position)));
            }
            self.properties.len() - 1
        });
        &mut self.properties[position]
    }

    /// Where a key is in `properties`. Models mostly write keys in the schema's order, so `guess` is tried first.
    #[inline]
    pub(super) fn position(&self, key: &str, guess: usize) -> Option<usize> {
        if self.properties.get(guess).is_some_and(|property| property.key == key) {
            Some(guess)
        } else if self.positions.is_empty() {
            self.properties.iter().position(|property| property.key == key)
        } else {
            self.positions.get(key).copied()
        }
    }

    pub(super) fn property(&self, key: &str) -> Option<&Property> {
        self.properties.get(self.position(key, 0)?)
    }

    /// Whether it names a key, or has a pattern for it.
    pub(super) fn declares(&self, key: &str) -> bool {
        self.property(key).is_some() || self.patterns.iter().any(|(pattern, _)| pattern.allows(key))
    }

    /// Whether, in a tool's arguments, it takes only the keys that are declared.
    pub(super) fn is_closed(&self) -> bool {
        let is_record = self.names.is_some() || (self.properties.is_empty() && !self.patterns.is_empty());
        match self.others {
            Others::Unmentioned => self.lists_properties && !is_record,
            Others::Allowed(_) => false,
            Others::Forbidden | Others::Unevaluated => true,
        }
    }

    /// The declared properties that an object lacks.
    pub(super) fn absent<'s>(&'s self, members: &[Member<'_>]) -> impl Iterator<Item = &'s Property> + use<'s> {
        let mut is_present = vec![false; self.properties.len()];
        for (guess, (key, _)) in members.iter().enumerate() {
            if let Some(flag) = self.position(key, guess).and_then(|position| is_present.get_mut(position)) {
                *flag = true;
            }
        }
        self.properties.iter().zip(is_present).filter_map(|(property, is_present)| (!is_present).then_some(property))
    }
}

/// The keywords for arrays.
#[derive(Default)]
pub(super) struct ArrayShape {
    pub first: Vec<ShapeId>,
    pub rest: Option<ShapeId>,
    pub contains: Option<Contains>,
}

pub(crate) struct Contains {
    pub(super) shape: ShapeId,
    pub(super) min: usize,
    pub(super) max: usize,
}
