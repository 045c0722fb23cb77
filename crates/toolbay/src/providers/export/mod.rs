//! Rewrites one schema for one provider, as little as it can.
//!
//! `source` first reads the schema into one dialect, and `root` makes its top an object. A provider that knows all of
//! JSON Schema then needs only `adjust`. For the others, `lower` builds the schema anew from the keywords they know.

mod adjust;
mod arrays;
mod changes;
mod descriptions;
mod grammar;
mod graph;
mod keywords;
mod lower;
mod merge;
mod objects;
mod root;
mod source;
mod strict_limits;
mod typed;

use std::{collections::HashSet, sync::Arc};

use serde_json::{Map, Value, json};

use self::{changes::Log, lower::Lowering, root::Root, source::Source};
pub(super) use self::{
    changes::{Change, Refusal},
    descriptions::undescribed,
    grammar::Grammar,
    keywords::constrains,
    strict_limits::StrictUsage,
};
use super::{decode::Decoder, shape::Shape};

type Keywords = Map<String, Value>;

/// A schema that a provider takes.
pub(super) struct Export {
    pub schema: Value,
    /// Absent where calls already have the tool's shape.
    pub decoder: Option<Arc<Decoder>>,
    pub changes: Vec<Change>,
}

impl Export {
    /// The path of a property for which the tool gets `null`, where the model would have left it out.
    pub fn forced_null(&self) -> Option<&str> {
        self.changes.iter().find(|change| change.message == objects::FORCES_NULL).map(|change| &*change.path)
    }
}

/// In a strict grammar, a refusal means only that the tool must go without strict mode.
pub(super) fn export(grammar: Grammar, original: &Value) -> Result<Export, Refusal> {
    let mut log = Log::default();
    let mut source = Source::read(original, &mut log)?;
    let root = Root::of(&mut source, grammar, &mut log)?;
    let aliases = grammar.property_names().map(|rule| rule.aliases(source.property_names())).unwrap_or_default();
    let keeps_label = !source.upgraded;

    let (body, definitions, mut decoder) = if grammar.is_subset() || !aliases.is_empty() {
        if source.has_unusual_refs {
            log.reshaped("Each $ref is sent as a pointer into $defs.");
        }
        Lowering::run(&mut source, &root, grammar, &aliases, &mut log)?
    } else {
        let (body, definitions) = adjust::run(&source, &root, grammar, &mut log);
        if log.changes.is_empty() && root.is_original {
            if adjust::is_clean(original, grammar) {
                return Ok(Export { schema: original.clone(), decoder: None, changes: Vec::new() });
            }
            log.begin(None);
            log.reshaped("What the schema holds but never uses is left out.");
        }
        (body, definitions, None)
    };

    let mut schema = Keywords::new();
    if let Some(label) =
        original.get("$schema").filter(|label| keeps_label && (log.changes.is_empty() || is_2020(label)))
    {
        schema.insert("$schema".into(), label.clone());
    }
    schema.extend(original.get("$id").filter(|_| log.changes.is_empty()).map(|id| ("$id".to_owned(), id.clone())));
    match (root.wrapper, body) {
        (Some(key), body) => {
            schema.insert("type".into(), "object".into());
            schema.insert("properties".into(), Keywords::from_iter([(key.clone(), body)]).into());
            schema.insert("required".into(), json!([key]));
            schema.insert("additionalProperties".into(), false.into());
            let plain = || Decoder { wrapper: None, root: Shape::Any, definitions: Default::default() };
            decoder.get_or_insert_with(plain).wrapper = Some(key);
        }
        (None, Value::Object(body)) => schema.extend(body),
        (None, _) => {}
    }
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    let (mut changes, mut seen) = (log.changes, HashSet::new());
    changes.retain(|change| seen.insert(change.clone()));
    Ok(Export { schema: schema.into(), decoder: decoder.map(Arc::new), changes })
}

fn is_2020(label: &Value) -> bool {
    label.as_str().is_some_and(|label| label.contains("2020-12"))
}
