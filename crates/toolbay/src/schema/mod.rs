//! JSON Schemas, compiled to validate values and to guide repair.
//!
//! A schema is compiled twice. The `jsonschema` crate says whether a value is valid. A graph of subschemas (`shape.rs`)
//! lets the analyzer walk the value beside the schema, and note what is wrong, repairable or absent. Error messages,
//! repairs, defaults and revivals all come from that one analysis.

pub(crate) mod analysis;
pub(crate) mod analyzer;
mod compile;
pub(crate) mod declared;
mod defaults;
pub(crate) mod document;
mod explain;
pub(crate) mod extensions;
pub(crate) mod findings;
mod foreign;
pub(crate) mod issue;
mod link;
mod lookup;
mod misplaced;
mod patterns;
pub(crate) mod references;
pub(crate) mod revive;
mod shape;
mod spelling;
pub(crate) mod subschemas;
mod types;
mod validator;
mod word_boundaries;
pub(crate) mod wording;
mod wrapper;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use serde_json::Value;

pub use issue::{Issue, Segment, describe_issues};

use crate::{
    Limits, Result,
    json::{self, Node},
    limits::MAX_DEPTH,
};
use analyzer::Purpose;
pub(crate) use explain::Wanted;
use findings::Findings;
use misplaced::KeyPaths;
use patterns::SlowPatterns;
use shape::Shapes;
pub(crate) use shape::Values;
pub(crate) use types::Types;
use validator::{Compiled, Dialect};

/// What decides whether a tool's arguments are valid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Validator {
    /// The core, by the JSON Schema.
    Core {
        /// Whether known values of `format` are asserted.
        formats: bool,
    },
    /// The schema library that exported it. The core still repairs by the schema, and checks keys and JSON types.
    Library,
}

/// A compiled JSON Schema.
pub struct Schema {
    document: Arc<Value>,
    validator: Validator,
    shapes: Shapes,
    /// Compiled at once where the core validates. `None` for a library's export that doesn't compile.
    compiled: OnceLock<Option<Compiled>>,
    /// Whether undeclared keys are passed to the tool, as they are for a remote server's.
    passes_undeclared: bool,
    is_foreign: bool,
    key_paths: OnceLock<KeyPaths>,
    slow_patterns: OnceLock<SlowPatterns>,
}

impl Schema {
    /// Compiles a document. No `$ref` is ever fetched.
    ///
    /// Fails with `invalid_definition`, or with `limit_exceeded` for a schema that is too deep, too large or expands
    /// without end. The message says what is wrong and where, but not which tool it belongs to.
    pub fn new(mut document: Value, validator: Validator) -> Result<Self> {
        let is_foreign = document[extensions::FOREIGN] == true;
        if is_foreign {
            foreign::read(&mut document)?;
        }
        let survey = document::survey(&document)?;
        let formats = !is_foreign && validator != Validator::Core { formats: false };
        let dialect = Dialect { draft: survey.draft, formats };
        let shapes = compile::compile(&document, &survey, dialect, validator)?;
        let passes_undeclared = validator != Validator::Library && document[extensions::PASS_UNDECLARED] == true;
        if survey.has_extensions {
            extensions::strip(&mut document);
        }
        let compiled = match validator {
            Validator::Core { .. } => OnceLock::from(Some(dialect.compile(&document)?)),
            Validator::Library => OnceLock::new(),
        };
        let (document, key_paths, slow_patterns) = (Arc::new(document), OnceLock::new(), OnceLock::new());
        Ok(Self { document, validator, shapes, compiled, passes_undeclared, is_foreign, key_paths, slow_patterns })
    }

    pub fn validator(&self) -> Validator {
        self.validator
    }

    /// Whether someone else wrote it, so that the app can't mend it.
    pub(crate) fn is_foreign(&self) -> bool {
        self.is_foreign
    }

    /// What the model is sent.
    pub fn document(&self) -> &Arc<Value> {
        &self.document
    }

    /// Validates JSON text, with no repair and no defaults. Gives the first issues, or none if it is valid.
    pub fn check(&self, json: &str) -> Vec<Issue> {
        match self.parse(json) {
            // A packaged tool's export, whose library runs elsewhere and may accept anything for a preprocess.
            Ok(node) if self.shapes.has_preprocess => match self.analyze(&node, Purpose::ExplainWithoutLibrary) {
                analysis if analysis.faults == 0 => Vec::new(),
                analysis => self.findings(&node, &analysis, Wanted::Faults).to_issues(),
            },
            Ok(node) if self.is_valid(&node) => Vec::new(),
            Ok(node) => self.explain(&node, Wanted::Faults).to_issues(),
            Err(issues) => issues,
        }
    }

    /// Fails with `limit_exceeded` if matching the strings in this JSON text would take too long.
    pub fn check_pattern_cost(&self, json: &str) -> Result<()> {
        let parsed = self.has_slow_patterns().then(|| json::parse(json, self.max_depth(MAX_DEPTH)));
        parsed.and_then(Result::ok).map_or(Ok(()), |node| self.limit_backtracking(&node))
    }

    /// Validates JSON text and fills in defaults, with no repair.
    pub fn with_defaults(&self, json: &str) -> Result<String, Vec<Issue>> {
        let node = self.parse(json)?;
        let is_valid = self.is_valid(&node);
        let analysis = self.analyze(&node, Purpose::Complete);
        let filled = self.fill(&node, &analysis, &Limits::default()).map_err(|error| vec![Issue::at_root(error)])?;
        match filled {
            Some(filled) if self.is_valid(&filled) => Ok(filled.to_json()),
            _ if is_valid => Ok(json.to_owned()),
            filled => Err(self.explain(filled.as_ref().unwrap_or(&node), Wanted::Faults).to_issues()),
        }
    }

    fn parse<'a>(&self, json: &'a str) -> Result<Node<'a>, Vec<Issue>> {
        let depth = self.max_depth(MAX_DEPTH);
        let node = json::parse(json, depth).map_err(|error| match error.fault {
            json::Fault::TooDeep => vec![Issue::at_root(format_args!("nested more than {depth} levels deep"))],
            _ => vec![Issue::at_root(format_args!("not valid JSON: {error}"))],
        })?;
        self.limit_backtracking(&node).map_err(|error| vec![Issue::at_root(error.message)])?;
        Ok(node)
    }

    /// How deep a value may nest: `wanted`, or less where each level leads through a long chain of `$ref`s.
    pub(crate) fn max_depth(&self, wanted: usize) -> usize {
        wanted.min(self.shapes.max_depth)
    }

    /// Whether the schema could accept a value of this one's type.
    pub(crate) fn takes_type_of(&self, node: &Node<'_>) -> bool {
        self.shapes[Shapes::ROOT].takes.intersects(Types::of(node))
    }

    /// Whether any of its objects has a property of this name.
    pub(crate) fn has_property(&self, key: &str) -> bool {
        self.shapes.list.iter().filter_map(|shape| shape.object.as_deref()).any(|object| object.property(key).is_some())
    }

    /// Whether a valid value may still have a default to fill in, or an undeclared key.
    pub(crate) fn needs_analysis(&self) -> bool {
        self.shapes.needs_analysis
    }

    fn compiled(&self) -> Option<&Compiled> {
        self.compiled.get_or_init(|| self.shapes.dialect.compile(&self.document).ok()).as_ref()
    }

    pub(crate) fn is_valid(&self, node: &Node<'_>) -> bool {
        match self.compiled() {
            Some(compiled) => compiled.is_valid(node),
            None => self.analyze(node, Purpose::Explain).faults == 0,
        }
    }

    /// Says why a value is not valid. There is always at least one finding.
    pub(crate) fn explain(&self, node: &Node<'_>, wanted: Wanted) -> Findings {
        let findings = self.findings(node, &self.analyze(node, Purpose::Explain), wanted);
        if !findings.is_empty() {
            return findings;
        }
        let issue = self.compiled().and_then(|compiled| compiled.first_issue(node));
        issue.unwrap_or_else(|| Issue::at_root("does not fit the schema")).into()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema")
            .field("validator", &self.validator)
            .field("document", &self.document)
            .finish_non_exhaustive()
    }
}
