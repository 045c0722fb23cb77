//! Adapts the `jsonschema` crate to our JSON tree, so that arguments are parsed only once.

use std::{
    borrow::Cow,
    iter, ptr, slice,
    sync::{LazyLock, OnceLock},
};

use jsonschema::{
    Draft, JsonType, PatternOptions, ReferencingError, ValidationError,
    error::ValidationErrorKind,
    json::{self as foreign, Json, JsonNumber, NodeIdentity},
};
use serde_json::{Number, Value, json};

use super::{
    Issue,
    issue::{Place, SHOWN_MESSAGE},
    word_boundaries::{BACKTRACK_LIMIT, spell_out},
    wording::{clip, quote},
};
use crate::{
    Code, Error, Result,
    json::{Member, Node, number, pointer},
};

/// The crate explains a failed union by explaining every branch, at a cost that is exponential in the nesting.
const MAX_EXPLAINED_DEPTH: usize = 6;

/// How a document's keywords are to be read.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub draft: Draft,
    pub formats: bool,
}

impl Dialect {
    pub(super) fn compile(self, document: &Value) -> Result<Compiled> {
        // Schemas in the older drafts use these two formats freely, though only later drafts define them.
        static UUID: LazyLock<TextRule> = LazyLock::new(|| TextRule::new("format", "uuid"));
        static DURATION: LazyLock<TextRule> = LazyLock::new(|| TextRule::new("format", "duration"));
        let mut options =
            jsonschema::options_for::<Tree>().offline().with_draft(self.draft).should_validate_formats(self.formats);
        if self.draft < Draft::Draft201909 {
            options = options
                .with_format("uuid", |text: &str| UUID.allows(text))
                .with_format("duration", |text: &str| DURATION.allows(text));
        }
        // An error quotes the document as it was written.
        let as_written = options.build(document).map_err(|error| bad_definition(&error))?;
        let options = options.with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT));
        Ok(Compiled(spell_out(document).and_then(|document| options.build(&document).ok()).unwrap_or(as_written)))
    }
}

fn bad_definition(error: &ValidationError<'_>) -> Error {
    let message = match error.kind() {
        ValidationErrorKind::Referencing(ReferencingError::Unretrievable { uri, .. }) => {
            format!("The schema's $ref to {} is never fetched. Copy that schema into $defs.", quote(uri, 200))
        }
        ValidationErrorKind::Referencing(error) => format!("A $ref in the schema leads nowhere: {error}."),
        kind => {
            let place = clip(error.instance_path().as_str(), 200);
            let problem = match kind {
                ValidationErrorKind::AnyOf { .. } if place.ends_with("/type") => format!(
                    "{} is not a type. Use object, array, string, number, integer, boolean or null",
                    error.instance()
                ),
                _ => error.to_string(),
            };
            format!("The schema is not valid at #{place}: {}.", clip(&problem, SHOWN_MESSAGE))
        }
    };
    Error::new(Code::InvalidDefinition, message)
}

/// A schema as the `jsonschema` crate compiled it.
pub(super) struct Compiled(jsonschema::Validator<Tree>);

impl Compiled {
    pub(super) fn is_valid(&self, node: &Node<'_>) -> bool {
        self.0.is_valid(node)
    }

    /// The crate's own error, for the few keywords that the analyzer doesn't handle.
    pub(super) fn first_issue(&self, node: &Node<'_>) -> Option<Issue> {
        if node.is_deeper_than(MAX_EXPLAINED_DEPTH) {
            return None;
        }
        let error = self.0.validate(node).err()?;
        let keys: Vec<String> = pointer::steps(error.instance_path().as_str()).skip(1).collect();
        let path = keys.iter().map(|key| key.parse().map_or(Place::Key(key), Place::Index));
        Some(Issue::new(path, clip(&error.masked_with("the value").to_string(), SHOWN_MESSAGE).into_owned()))
    }
}

/// A keyword on its own, compiled when first needed. One that doesn't compile allows everything.
pub(crate) struct LoneKeyword {
    schema: Value,
    compiled: OnceLock<Option<Compiled>>,
}

impl LoneKeyword {
    pub(super) fn new(keyword: &str, value: &Value) -> Self {
        Self { schema: json!({ keyword: value }), compiled: OnceLock::new() }
    }

    pub(super) fn allows(&self, node: &Node<'_>) -> bool {
        let compile = || Dialect { draft: Draft::Draft202012, formats: true }.compile(&self.schema).ok();
        self.compiled.get_or_init(compile).as_ref().is_none_or(|compiled| compiled.is_valid(node))
    }
}

/// Whether the validator can compile this as a `pattern`.
pub(super) fn is_pattern(source: &str) -> bool {
    Dialect { draft: Draft::Draft202012, formats: false }.compile(&json!({ "pattern": source })).is_ok()
}

/// A `pattern` or a `format`.
pub(crate) struct TextRule {
    pub source: String,
    keyword: LoneKeyword,
}

impl TextRule {
    pub(super) fn new(keyword: &str, source: &str) -> Self {
        Self { source: source.to_owned(), keyword: LoneKeyword::new(keyword, &source.into()) }
    }

    pub(super) fn allows(&self, text: &str) -> bool {
        self.keyword.allows(&Node::String(text.into()))
    }
}

struct Tree;

impl Json for Tree {
    type Node<'a> = &'a Node<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup scans the members, so one pass over them never costs more than the lookups that it replaces.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), text: &str, read: impl FnOnce(Self::Node<'_>) -> T) -> T {
        read(&Node::String(text.into()))
    }
}

impl<'a> foreign::Node<'a, Tree> for &'a Node<'a> {
    type Object = &'a [Member<'a>];
    type Array = &'a [Node<'a>];
    type Number = Digits<'a>;

    fn as_object(&self) -> Option<Self::Object> {
        Node::as_object(self)
    }

    fn as_array(&self) -> Option<Self::Array> {
        Node::as_array(self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Node::as_str(self).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Digits<'a>> {
        if let Node::Number(digits) = self { Some(Digits(digits)) } else { None }
    }

    fn as_boolean(&self) -> Option<bool> {
        Node::as_bool(self)
    }

    fn is_null(&self) -> bool {
        Node::is_null(self)
    }

    fn json_type(&self) -> JsonType {
        match self {
            Node::Null => JsonType::Null,
            Node::Bool(_) => JsonType::Boolean,
            Node::Number(_) => JsonType::Number,
            Node::String(_) => JsonType::String,
            Node::Array(_) => JsonType::Array,
            Node::Object(_) => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        self.equals(expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Node::to_value(self))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(ptr::from_ref(*self).addr()))
    }
}

impl<'a> foreign::Object<'a, Tree> for &'a [Member<'a>] {
    type Node = &'a Node<'a>;
    type MemberName = &'a str;
    type MembersIter = iter::Map<slice::Iter<'a, Member<'a>>, fn(&'a Member<'a>) -> (&'a str, &'a Node<'a>)>;

    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    fn get(&self, key: &Box<str>) -> Option<Self::Node> {
        self.iter().rfind(|(name, _)| **name == **key).map(|(_, value)| value)
    }

    fn members(&self) -> Self::MembersIter {
        self.iter().map(|(key, value)| (key, value))
    }
}

impl<'a> foreign::Array<'a, Tree> for &'a [Node<'a>] {
    type Node = &'a Node<'a>;
    type ElementsIter = slice::Iter<'a, Node<'a>>;

    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.iter()
    }

    fn is_unique(&self) -> bool {
        Node::first_repeat(self).is_none()
    }
}

struct Digits<'a>(&'a str);

impl JsonNumber for Digits<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// Always finite, as the crate assumes.
    fn as_f64(&self) -> Option<f64> {
        self.0.parse().ok().map(|value: f64| value.clamp(f64::MIN, f64::MAX))
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(self.0.parse().ok().or_else(|| Number::from_f64(self.as_f64()?)).unwrap_or_else(|| 0.into()))
    }

    fn is_integer(&self) -> bool {
        number::is_integer(self.0)
    }
}
