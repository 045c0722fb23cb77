//! The few changes needed by providers that otherwise take all of JSON Schema.

use std::{collections::HashSet, convert::Infallible};

use serde_json::{Value, json};

use super::{
    Grammar, Keywords,
    changes::{Log, Step},
    descriptions::describe,
    keywords::{children, map_children},
    root::Root,
    source::Source,
};
use crate::providers::shape::Types;

/// The schema and its `$defs`.
pub(super) fn run(source: &Source, root: &Root, grammar: Grammar, log: &mut Log) -> (Value, Keywords) {
    let mut walk = Adjuster { source, root, grammar, log, used: Vec::new(), seen: HashSet::new() };
    let mut body = walk.schema(&root.schema);
    if grammar == Grammar::Mcp {
        spell_out_booleans(&mut body, walk.log);
    }
    let mut definitions = Keywords::new();
    while let Some(&number) = walk.used.get(definitions.len()) {
        source.begin(number, walk.log);
        definitions.insert(source.name(number).to_owned(), walk.schema(&source.schema(number)));
    }
    (body, definitions)
}

/// Whether a schema can go as it was written. A provider also reads the definitions that nothing refers to.
pub(super) fn is_clean(written: &Value, grammar: Grammar) -> bool {
    let Some(keywords) = written.as_object() else { return true };
    let is_allowed = |step: Step<'_>| match (step, grammar.property_names()) {
        (Step::Property(name), Some(rule)) => rule.allows(name),
        _ => true,
    };
    let is_clean_keyword = |(keyword, value): (&String, &Value)| {
        let mut below = children(keyword, value).into_iter();
        (grammar != Grammar::Openai || grammar.supports(keyword, value))
            && !(keyword == "items" && value.is_array())
            && below.all(|(step, child)| (keyword != "properties" || is_allowed(step)) && is_clean(child, grammar))
    };
    !lacks_items(keywords, grammar) && keywords.iter().all(is_clean_keyword)
}

fn lacks_items(keywords: &Keywords, grammar: Grammar) -> bool {
    let is_array = keywords.get("type").is_some_and(|names| Types::named(names).contains(Types::ARRAY));
    grammar == Grammar::Openai && is_array && !keywords.contains_key("items")
}

/// Clients refuse the whole list of tools if a top-level property's schema is not an object.
fn spell_out_booleans(body: &mut Value, log: &mut Log) {
    let properties = body.get_mut("properties").and_then(Value::as_object_mut);
    for schema in properties.into_iter().flat_map(Keywords::values_mut) {
        if let Value::Bool(allowed) = *schema {
            *schema = if allowed { json!({}) } else { json!({ "not": {} }) };
            log.reshaped("A property whose schema is true or false is sent with an object that means the same.");
        }
    }
}

struct Adjuster<'a> {
    source: &'a Source,
    root: &'a Root,
    grammar: Grammar,
    log: &'a mut Log,
    used: Vec<usize>,
    seen: HashSet<usize>,
}

impl Adjuster<'_> {
    fn schema(&mut self, schema: &Value) -> Value {
        let Some(keywords) = schema.as_object() else { return schema.clone() };
        let is_openai = self.grammar == Grammar::Openai;
        let mut sent = Keywords::new();
        let (supported, moved): (Vec<_>, Vec<_>) =
            keywords.iter().partition(|(keyword, value)| !is_openai || self.grammar.supports(keyword, value));
        for (keyword, value) in supported {
            let Ok(value) = map_children(keyword, value, |step, child| {
                let before = self.log.enter(step);
                let child = self.schema(child);
                self.log.leave(before);
                Ok::<_, Infallible>(child)
            });
            sent.insert(keyword.clone(), value);
        }
        if let Some(number) = self.source.target(keywords) {
            sent.insert("$ref".into(), self.root.pointer(self.source, number).into());
            self.used.extend((!self.root.is(number) && self.seen.insert(number)).then_some(number));
        }
        for (keyword, value) in moved {
            describe(&mut sent, keyword, value, self.log);
        }
        if lacks_items(&sent, self.grammar) {
            sent.insert("items".into(), json!({}));
            self.log.reshaped("The array is given items that allow anything, as one without items is refused.");
        }
        sent.into()
    }
}
