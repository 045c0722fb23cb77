//! The few changes needed by providers that otherwise take all of JSON Schema.

use std::{collections::HashSet, convert::Infallible};

use serde_json::{Value, json};

use super::{
    Grammar, Keywords, changes::Log, descriptions::describe, keywords::map_children, root::Root, source::Source,
};
use crate::dialect::shape::Types;

/// The schema and its `$defs`.
pub(super) fn run(source: &Source, root: &Root, grammar: Grammar, log: &mut Log) -> (Value, Keywords) {
    let mut walk = TouchUp { source, root, grammar, log, used: Vec::new(), seen: HashSet::new() };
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

struct TouchUp<'a> {
    source: &'a Source,
    root: &'a Root,
    grammar: Grammar,
    log: &'a mut Log,
    used: Vec<usize>,
    seen: HashSet<usize>,
}

impl TouchUp<'_> {
    fn schema(&mut self, schema: &Value) -> Value {
        let Some(keywords) = schema.as_object() else { return schema.clone() };
        let is_openai = self.grammar == Grammar::Openai;
        let mut sent = Keywords::new();
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| !is_openai || *keyword != "propertyNames") {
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
        if is_openai {
            if let Some(rule) = keywords.get("propertyNames") {
                describe(&mut sent, "propertyNames", rule, self.log);
            }
            if sent.get("type").is_some_and(|name| Types::named(name).has(Types::ARRAY)) && !sent.contains_key("items")
            {
                sent.insert("items".into(), json!({}));
                self.log.reshaped("The array is given items that allow anything, as one without items is refused.");
            }
        }
        sent.into()
    }
}
