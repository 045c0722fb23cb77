//! Writes one schema as a type.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    Usage,
    constraints::constraints,
    text::{doc_comment, indented, inline_comment, literal, property_name},
};
use crate::schema::{
    document::survey,
    extensions::REVIVE,
    references::{Base, References},
};

pub(super) const EMPTY_OBJECT: &str = "Record<never, never>";
const UNKNOWN: &str = "unknown";
const MAX_DEPTH: usize = 64;
const MAX_NAME_CHARS: usize = 40;

pub(super) struct TypeWriter<'w> {
    references: &'w References<'w>,
    usage: Usage,
    /// The file's aliases. Each has its place here from when it is named.
    written: &'w mut Vec<String>,
    aliases: HashMap<*const Value, Alias>,
    /// Schemas that have been named inside an object or an array, and may not have been written yet.
    named: Vec<(&'w Value, Base)>,
}

struct Alias {
    name: String,
    index: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Named,
    BeingWritten,
    Written,
}

/// Where a subschema is.
#[derive(Clone)]
struct Place {
    base: Base,
    depth: usize,
    /// Whether it is inside an object or an array. Only there may an alias lead back to itself.
    is_nested: bool,
}

impl Place {
    fn nested(&self) -> Self {
        Self { is_nested: true, ..self.clone() }
    }
}

impl TypeWriter<'_> {
    pub fn write(schema: &Value, usage: Usage, written: &mut Vec<String>) -> String {
        let Ok(survey) = survey(schema) else { return UNKNOWN.into() };
        let references = References::new(schema, &survey);
        let mut writer = TypeWriter { references: &references, usage, written, aliases: HashMap::new(), named: vec![] };
        let text = writer.commented(schema, &Place { base: references.outer_base(), depth: 0, is_nested: false });
        while let Some((target, base)) = writer.named.pop() {
            writer.write_alias(target, base, 0);
        }
        text
    }

    fn type_of(&mut self, schema: &Value, outer: &Place) -> String {
        if *schema == false {
            return "never".into();
        }
        if !schema.is_object() || outer.depth > MAX_DEPTH {
            return UNKNOWN.into();
        }
        let place = Place { base: self.references.base_of(schema, &outer.base), depth: outer.depth + 1, ..*outer };

        let mut parts = Vec::from_iter(schema["$ref"].as_str().and_then(|reference| self.reference(reference, &place)));
        parts.push(self.own(schema, &place));
        for branches in ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()) {
            parts.push(union(branches.iter().map(|branch| self.commented(branch, &place))));
        }
        parts.extend(items(&schema["allOf"]).map(|part| self.commented(part, &place)));
        parts.retain(|part| part != UNKNOWN);
        match parts.len() {
            0 | 1 => parts.pop().unwrap_or_else(|| UNKNOWN.into()),
            _ => format!("({})", parts.join(") & (")),
        }
    }

    /// The type of a schema that is no property's, and so has no other place for its description.
    fn commented(&mut self, schema: &Value, place: &Place) -> String {
        match self.type_of(schema, place) {
            text if text == UNKNOWN => text,
            text => inline_comment(&self.description(schema)) + &text,
        }
    }

    fn description(&self, schema: &Value) -> String {
        let description = schema["description"].as_str().unwrap_or_default().trim();
        match if self.usage == Usage::Input { constraints(schema) } else { String::new() } {
            constraints if constraints.is_empty() => description.into(),
            constraints if description.is_empty() => constraints,
            constraints => format!("{description} ({constraints})"),
        }
    }

    fn reference(&mut self, reference: &str, place: &Place) -> Option<String> {
        let (target, base) = self.references.resolve(reference, &place.base)?;
        let Alias { name, state, .. } = self.aliases.entry(target).or_insert_with(|| {
            let index = self.written.len();
            self.written.push(String::new());
            self.named.push((target, base.clone()));
            Alias { name: alias_name(reference, index), index, state: State::Named }
        });
        let name = name.clone();
        if !place.is_nested {
            if *state == State::BeingWritten {
                return None;
            }
            self.write_alias(target, base, place.depth);
        }
        Some(name)
    }

    fn write_alias(&mut self, target: &Value, base: Base, depth: usize) {
        let key = std::ptr::from_ref(target);
        let Some(alias) = self.aliases.get_mut(&key).filter(|alias| alias.state == State::Named) else { return };
        alias.state = State::BeingWritten;
        let (name, index) = (alias.name.clone(), alias.index);
        let text = self.type_of(target, &Place { base, depth, is_nested: false });
        self.written[index] = format!("{}type {name} = {text};", doc_comment(&self.description(target)));
        self.aliases.insert(key, Alias { name, index, state: State::Written });
    }

    /// What the schema says without its references and branches.
    fn own(&mut self, schema: &Value, place: &Place) -> String {
        match schema[REVIVE].as_str() {
            Some("date") => return "Date".into(),
            Some("bigint") => return "bigint".into(),
            _ => {}
        }
        let choices = schema.get("const").map(std::slice::from_ref).or_else(|| Some(schema["enum"].as_array()?));
        if let Some(choices) = choices.filter(|_| self.date_or_bigint(schema).is_none()) {
            let is_literal = |choice: &Value| !choice.is_object() && !choice.is_array();
            return union(
                choices.iter().map(|choice| if is_literal(choice) { literal(choice) } else { UNKNOWN.into() }),
            );
        }
        let mut names: Vec<_> = match &schema["type"] {
            Value::String(name) => vec![name.as_str()],
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            _ if schema["properties"].is_object() => vec!["object"],
            _ => return UNKNOWN.into(),
        };
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(*name));
        union(names.into_iter().map(|name| match name {
            "string" => self.date_or_bigint(schema).unwrap_or("string").into(),
            "integer" => "number".into(),
            "number" | "boolean" | "null" => name.into(),
            "array" => self.array(schema, &place.nested()),
            "object" => self.object(schema, &place.nested()),
            _ => UNKNOWN.into(),
        }))
    }

    /// In the app's process such a value arrives as itself, and from anywhere else as its text.
    fn date_or_bigint(&self, schema: &Value) -> Option<&'static str> {
        match (self.usage, schema["format"].as_str(), schema["pattern"].as_str()) {
            (Usage::LibraryOutput, Some("date-time"), None) => Some("Date | string"),
            (Usage::LibraryOutput, _, Some("^-?[0-9]+$")) => Some("bigint | string"),
            _ => None,
        }
    }

    fn array(&mut self, schema: &Value, place: &Place) -> String {
        let (tuple, rest) = match &schema["items"] {
            Value::Array(tuple) => (Some(tuple), &schema["additionalItems"]),
            rest => (schema["prefixItems"].as_array(), rest),
        };
        let item = self.commented(rest, place);
        let Some(tuple) = tuple else {
            return format!("{}Array<{item}>", if self.usage == Usage::Options { "Readonly" } else { "" });
        };
        let mut elements: Vec<_> = tuple.iter().map(|element| self.commented(element, place)).collect();
        // Only this spelling of a rest element may refer to the tuple's own alias.
        elements.extend(rest.is_object().then(|| format!("...({item})[]")));
        format!("[{}]", elements.join(", "))
    }

    fn object(&mut self, schema: &Value, place: &Place) -> String {
        let required: HashSet<_> = items(&schema["required"]).filter_map(Value::as_str).collect();
        let (is_options, is_given) =
            (self.usage == Usage::Options, matches!(self.usage, Usage::Options | Usage::Input));
        let mut members = String::new();
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_optional = !required.contains(key.as_str()) || (is_given && property.get("default").is_some());
            let mut text = self.type_of(property, place);
            if is_optional && is_options {
                text = union([text, "undefined".into()]);
            }
            let (comment, mark) = (doc_comment(&self.description(property)), if is_optional { "?" } else { "" });
            members += &format!("{comment}{}{mark}: {text};\n", property_name(key));
        }

        // An object has only the keys that it lists unless it says otherwise, so that a misspelt key doesn't compile.
        let mut others: Vec<_> =
            schema["patternProperties"].as_object().into_iter().flat_map(|map| map.values()).collect();
        match schema.get("additionalProperties") {
            Some(additional) => others.extend((*additional != false).then_some(additional)),
            None if others.is_empty() && !schema["properties"].is_object() => others.push(&Value::Bool(true)),
            None => {}
        }
        if !others.is_empty() {
            // An index signature must cover the listed keys too. At the root of the options, `env` is one of them.
            let is_uniform = members.is_empty() && !(is_options && place.depth == 1);
            let text = is_uniform.then(|| union(others.into_iter().map(|other| self.commented(other, place))));
            members += &format!("[key: string]: {};\n", text.as_deref().unwrap_or(UNKNOWN));
        }
        if members.is_empty() { EMPTY_OBJECT.into() } else { format!("{{\n{}}}", indented(&members)) }
    }
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn union(types: impl IntoIterator<Item = String>) -> String {
    let types: Vec<_> = types.into_iter().collect();
    let mut seen = HashSet::new();
    let distinct: Vec<_> = types.iter().map(String::as_str).filter(|text| seen.insert(*text)).collect();
    match distinct.as_slice() {
        [] => "never".into(),
        _ if seen.contains(UNKNOWN) => UNKNOWN.into(),
        _ => distinct.join(" | "),
    }
}

/// The letters of the reference's last step, and a number that keeps it apart from every other name.
fn alias_name(reference: &str, index: usize) -> String {
    let last_step = reference.rsplit(['/', '#']).next().unwrap_or_default();
    let mut name: String = last_step.chars().filter(char::is_ascii_alphabetic).take(MAX_NAME_CHARS).collect();
    match name.get_mut(..1) {
        Some(first) => first.make_ascii_uppercase(),
        None => name.push_str("Schema"),
    }
    format!("{name}{}", index + 1)
}
