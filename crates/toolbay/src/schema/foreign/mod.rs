//! Reads a schema that someone else wrote, and the app can't mend, as its author meant it.
//!
//! Such schemas mix drafts, OpenAPI 3.0 and the habits of their author's language. Each is rewritten once as standard
//! JSON Schema, which is then what validates, guides repair and is sent to the model. What has no clear reading, such as
//! a `$ref` to nothing, is left for compiling to refuse. The tool's own side validates too, so a rule that can't be
//! checked here is left to it.

mod keywords;
mod pattern;
mod references;
mod types;

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::{
    document::survey,
    subschemas::{Holds, holds},
};
use crate::{Code, Error, Result};

type Keywords = Map<String, Value>;

const DRAFT_07: &str = "http://json-schema.org/draft-07/schema#";

/// Rewrites the schema of a tool's arguments. One that is standard already hardly changes.
pub(super) fn read(document: &mut Value) -> Result<()> {
    let label = document.as_object_mut().and_then(|root| root.shift_remove("$schema"));
    // Its size is checked first, as reading recurses.
    survey(document)?;
    let Value::Object(root) = document else { return Ok(()) };
    keywords::gather_definitions(root);
    // Arguments are never null.
    keywords::take_nullable(root);
    types::read_names(root);
    let takes_object =
        |names: &Value| names == "object" || names.as_array().is_some_and(|n| n.contains(&json!("object")));
    if !root.get("type").is_none_or(takes_object) {
        return Err(Error::new(Code::InvalidDefinition, "The schema is not that of an object."));
    }
    root.insert("type".into(), "object".into());

    let mut reader = Reader::default();
    reader.visit(document);
    if let (Some(label), Value::Object(root)) = (reader.label(label), &mut *document) {
        root.shift_insert(0, "$schema".into(), label);
    }
    references::resolve(document)
}

#[derive(Default)]
struct Reader {
    /// How many types, formats and patterns have been met that won't be asserted.
    unasserted: usize,
    /// Whether it has `items: [...]`, which only the older drafts allow.
    has_old_tuples: bool,
    /// Whether it has a keyword that draft-07 would ignore.
    has_new_keywords: bool,
}

impl Reader {
    /// The `$schema` to go by. A label is often copied from elsewhere, so the keywords count for more.
    fn label(&self, given: Option<Value>) -> Option<Value> {
        let draft = given.as_ref().and_then(Value::as_str).map(Draft::from_schema_uri);
        match draft {
            Some(Draft::Draft7) if !self.has_new_keywords => given,
            Some(Draft::Draft201909) if self.has_old_tuples => given,
            _ if self.has_old_tuples => Some(DRAFT_07.into()),
            Some(Draft::Draft202012) => given,
            _ => None,
        }
    }

    fn visit(&mut self, schema: &mut Value) {
        keywords::expand_shorthand(schema);
        let Value::Object(schema) = schema else { return };
        keywords::tidy(schema);
        keywords::gather_required(schema);
        keywords::read_exclusive_bounds(schema);
        self.unasserted += types::read_names(schema);
        types::agree_with_enum(schema);
        self.unasserted += usize::from(schema.contains_key("format")) + pattern::read(schema);
        self.has_old_tuples |= schema.get("items").is_some_and(Value::is_array);
        self.has_new_keywords |= schema.keys().any(|keyword| keywords::is_newer_than_draft_07(keyword));

        let mut may_overlap = branches_may_overlap(schema);
        let mut undecidable = Vec::new();
        for (keyword, value) in schema.iter_mut() {
            let before = self.unasserted;
            match (holds(keyword), value) {
                (Some(Holds::Named), Value::Object(named)) => {
                    // Under `dependencies`, a list is of keys.
                    let is_schema = |value: &&mut Value| keyword != "dependencies" || !value.is_array();
                    named.values_mut().filter(is_schema).for_each(|inner| self.visit(inner));
                }
                (Some(Holds::List | Holds::One), Value::Array(listed)) => {
                    listed.iter_mut().for_each(|inner| self.visit(inner));
                }
                (Some(Holds::One), inner) => self.visit(inner),
                _ => {}
            }
            // A subschema that takes more than it should would make these take less.
            match keyword.as_str() {
                _ if self.unasserted == before => {}
                "oneOf" => may_overlap = true,
                "not" => undecidable.push("not"),
                "if" => undecidable.extend(["if", "then", "else"]),
                _ => {}
            }
        }
        schema.retain(|keyword, _| !undecidable.contains(&keyword.as_str()));
        if may_overlap
            && !schema.contains_key("anyOf")
            && let Some(branches) = schema.shift_remove("oneOf")
        {
            schema.insert("anyOf".into(), branches);
        }
        if keywords::take_nullable(schema) {
            types::allow_null(schema);
        }
    }
}

/// OpenAPI's authors write `oneOf` for any union, though a value may fit two of its models, and `null` each nullable one.
fn branches_may_overlap(schema: &Keywords) -> bool {
    let mut branches = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    branches.any(|branch| branch.get("$ref").is_some() || branch.get("nullable").is_some())
}
