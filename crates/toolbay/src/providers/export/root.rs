//! Every provider wants an object at the top of a schema, and most want a plain one.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{
    Grammar, Keywords,
    changes::{Log, Refusal},
    descriptions::describe,
    merge::merge,
    objects::record_values,
    source::{ROOT, Source},
};
use crate::providers::shape::Types;

pub(super) const NOTHING_FITS: &str = "No value can fit the schema. Check its types and its allOf.";

pub(super) struct Root {
    pub schema: Rc<Value>,
    /// The one key that the arguments go under, where they can't be the top themselves.
    pub wrapper: Option<String>,
    /// Whether the top is still what `#` meant in the tool's schema.
    pub is_original: bool,
}

impl Root {
    pub fn of(source: &mut Source, grammar: Grammar, log: &mut Log) -> Result<Self, Refusal> {
        let original = source.schema(ROOT);
        let types = source.types(&original);
        if types == Types::NONE {
            return Err(log.refusal(NOTHING_FITS));
        }
        let mut top = original.as_object().cloned().unwrap_or_default();
        let mut fits = types == Types::ALL || types.difference(Types::NULL) == Types::OBJECT;
        let combines = ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|keyword| top.contains_key(*keyword));
        if fits && combines && grammar != Grammar::Mcp {
            // What merging reports holds only if its result is used.
            let mut trial = Log::default();
            let merged = merge(&original, source, &mut trial)?.ok_or_else(|| log.refusal(NOTHING_FITS))?;
            fits = merged.unions.is_empty() && is_plain(&merged.keywords, grammar);
            if fits {
                top = merged.keywords;
                log.reshaped("The parts of the root are merged into one object.");
                log.changes.extend(trial.changes);
            }
        }
        if !fits || !is_plain(&top, grammar) {
            let key = source.unused_key("input");
            log.reshaped(format!("The root must be a plain object, so the arguments go under the key \"{key}\"."));
            return Ok(Self { schema: original, wrapper: Some(key), is_original: false });
        }

        if top.get("type").is_none_or(|name| name != "object") {
            top.shift_insert(0, "type".into(), "object".into());
            log.reshaped("The root is given the type object.");
        }
        if grammar == Grammar::Openai {
            if let Some(rule) = top.shift_remove("not") {
                describe(&mut top, "not", &rule, log);
            }
            if !top.contains_key("properties") {
                top.insert("properties".into(), json!({}));
                log.reshaped("The root is given an empty list of properties.");
            }
        }
        let schema = Rc::new(top.into());
        Ok(Self { is_original: schema == original, schema, wrapper: None })
    }

    /// What a `$ref` to a definition is sent as.
    pub fn pointer(&self, source: &Source, number: usize) -> String {
        if self.is(number) { "#".to_owned() } else { format!("#/$defs/{}", source.name(number)) }
    }

    /// Whether a definition is the top of the exported schema.
    pub fn is(&self, number: usize) -> bool {
        number == ROOT && self.is_original
    }
}

fn is_plain(top: &Keywords, grammar: Grammar) -> bool {
    let lists_values = grammar != Grammar::Mcp && (top.contains_key("enum") || top.contains_key("const"));
    let becomes_list = grammar.is_strict() && record_values(top).is_some();
    !lists_values && !becomes_list
}
