//! A tool's schema in one dialect: 2020-12, with each `$ref` holding the bare name of a definition in one table.

use std::{
    collections::{HashMap, HashSet},
    ptr,
    rc::Rc,
};

use jsonschema::Draft;
use serde_json::{Value, json};

use super::{
    Keywords,
    changes::{Log, Refusal, Step},
    graph::{self, Edge},
    keywords::{self, applies_in_place, constrains, is_nothing, list},
};
use crate::{
    providers::{clip, names::NameRule, shape::Types},
    schema::{
        document::survey,
        references::{Base, References},
    },
};

/// The number of the definition that is the whole schema.
pub(super) const ROOT: usize = 0;

/// How deeply schemas may nest, not counting references.
pub(super) const MAX_DEPTH: usize = 100;

/// Rewriting may copy a schema this many times over, or as far as [`FREE_WEIGHT`] if that is more.
const MAX_GROWTH: usize = 32;
const FREE_WEIGHT: usize = 100_000;

const DEFINITION_NAMES: NameRule = NameRule { length: 100, marks: "_-.", letter_first: false };

struct Definition {
    name: String,
    schema: Rc<Value>,
    types: Types,
}

#[derive(Default)]
pub(super) struct Source {
    definitions: Vec<Definition>,
    by_name: HashMap<String, usize>,
    property_names: HashSet<String>,
    /// How much more may be copied.
    fuel: usize,
    /// Whether a draft-07 keyword was replaced.
    pub upgraded: bool,
    /// Whether any reference was other than `#` or `#/$defs/NAME`.
    pub has_unusual_refs: bool,
}

impl Source {
    pub fn read(original: &Value, log: &mut Log) -> Result<Self, Refusal> {
        let weight = weigh(original).ok_or_else(|| too_deep(log))?;
        let survey = survey(original).map_err(|error| Refusal { code: error.code, ..log.refusal(error.message) })?;
        let references = References::new(original, &survey);
        let mut reader = Reader {
            source: Self { fuel: FREE_WEIGHT.max(weight.saturating_mul(MAX_GROWTH)), ..Self::default() },
            references: &references,
            ids: survey.ids,
            queue: vec![(original, references.base_of(original, &references.outer_base()))],
            numbers: HashMap::from([(ptr::from_ref(original), ROOT)]),
            in_place: Vec::new(),
            is_draft_07: original.get("$schema").is_some() && survey.draft <= Draft::Draft7,
            log,
        };
        reader.source.define("input", Value::Null);
        let mut number = ROOT;
        while let Some((schema, base)) = reader.queue.get(number).cloned() {
            reader.source.begin(number, reader.log);
            reader.source.spend(schema, reader.log)?;
            reader.source.definitions[number].schema = Rc::new(reader.read(schema, &base, Some(number), 0)?);
            number += 1;
        }

        let Reader { mut source, in_place, .. } = reader;
        let search = graph::search(&in_place);
        if let Some((from, _)) = search.closing.first() {
            source.begin(*from, log);
            return Err(log.over_limit(
                "Its $ref leads back to itself, so it expands without end. A cycle must pass through a property or an item.",
            ));
        }
        for number in search.order.into_iter().chain(0..source.definitions.len()) {
            source.definitions[number].types = source.types(&source.schema(number));
        }
        log.begin(None);
        Ok(source)
    }

    /// Adds a definition, under a name like the one given.
    pub fn define(&mut self, name: &str, schema: Value) -> usize {
        let number = self.definitions.len();
        let mut name = format!("{:.1$}", DEFINITION_NAMES.clean(name), DEFINITION_NAMES.length);
        while self.by_name.contains_key(&name) {
            name = format!("{name}_{number}");
        }
        self.by_name.insert(name.clone(), number);
        self.definitions.push(Definition { name, types: self.types(&schema), schema: Rc::new(schema) });
        number
    }

    pub fn name(&self, number: usize) -> &str {
        self.definitions.get(number).map_or("", |definition| &definition.name)
    }

    pub fn schema(&self, number: usize) -> Rc<Value> {
        self.definitions.get(number).map(|definition| definition.schema.clone()).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.definitions.len()
    }

    /// Points the log at a definition.
    pub fn begin(&self, number: usize, log: &mut Log) {
        log.begin((number != ROOT).then(|| self.name(number)));
    }

    /// The definition that a schema's `$ref` names.
    pub fn target(&self, keywords: &Keywords) -> Option<usize> {
        self.by_name.get(keywords.get("$ref")?.as_str()?).copied()
    }

    pub fn property_names(&self) -> impl Iterator<Item = &str> {
        self.property_names.iter().map(String::as_str)
    }

    /// A key that the tool uses nowhere, so that finding it in a call can mean only one thing.
    pub fn unused_key(&self, key: &str) -> String {
        let numbered = (2..).map(|number: usize| format!("{key}_{number}"));
        std::iter::once(key.to_owned())
            .chain(numbered)
            .find(|key| !self.property_names.contains(key))
            .unwrap_or_default()
    }

    /// Accounts for a copy of a value.
    pub fn spend(&mut self, copied: &Value, log: &Log) -> Result<(), Refusal> {
        let weight = weigh(copied).ok_or_else(|| too_deep(log))?;
        self.fuel = self.fuel.checked_sub(weight).ok_or_else(|| {
            log.over_limit(format!(
                "Written out, the schema grows past the limit of {MAX_GROWTH} times its size. Combine fewer unions and allOf."
            ))
        })?;
        Ok(())
    }

    /// The types that a valid value may have.
    pub fn types(&self, schema: &Value) -> Types {
        let Some(keywords) = schema.as_object().filter(|_| !is_nothing(schema)) else {
            return if is_nothing(schema) { Types::NONE } else { Types::ALL };
        };
        let bound = |(keyword, value): (&String, &Value)| match keyword.as_str() {
            "type" => Types::named(value),
            "const" => Types::of_value(value),
            "enum" => list(keywords, keyword).iter().map(Types::of_value).collect(),
            "anyOf" | "oneOf" => list(keywords, keyword).iter().map(|branch| self.types(branch)).collect(),
            "allOf" => list(keywords, keyword).iter().fold(Types::ALL, |types, part| types & self.types(part)),
            "$ref" => self.target(keywords).and_then(|n| self.definitions.get(n)).map_or(Types::ALL, |to| to.types),
            "not" if [json!({ "type": "null" }), json!({ "const": null })].contains(value) => {
                Types::ALL.difference(Types::NULL)
            }
            _ => Types::ALL,
        };
        keywords.iter().map(bound).fold(Types::ALL, |types, bound| types & bound)
    }
}

pub(super) fn too_deep(log: &Log) -> Refusal {
    log.over_limit(format!("The schema nests deeper than the limit of {MAX_DEPTH} levels. Flatten it, or use $ref."))
}

/// About what a copy costs. `None` for a value so deep that copying it could overflow the stack.
fn weigh(value: &Value) -> Option<usize> {
    let (mut weight, mut stack) = (0, vec![(value, 0)]);
    while let Some((value, depth)) = stack.pop() {
        weight += 1;
        match value {
            _ if depth > 3 * MAX_DEPTH => return None,
            Value::String(text) => weight += text.len() / 64,
            Value::Array(items) => stack.extend(items.iter().map(|item| (item, depth + 1))),
            Value::Object(members) => {
                weight += members.keys().map(|key| key.len() / 64).sum::<usize>();
                stack.extend(members.values().map(|member| (member, depth + 1)));
            }
            _ => {}
        }
    }
    Some(weight)
}

struct Reader<'a, 'l> {
    source: Source,
    references: &'a References<'a>,
    ids: HashMap<&'a str, &'a Value>,
    /// Each definition as it was written, with the base inside it.
    queue: Vec<(&'a Value, Base)>,
    numbers: HashMap<*const Value, usize>,
    /// References that apply to the same value as their definition.
    in_place: Vec<Edge>,
    is_draft_07: bool,
    log: &'l mut Log,
}

impl<'a> Reader<'a, '_> {
    /// `owner` is the definition that applies to the same value as this schema.
    fn read(&mut self, schema: &'a Value, base: &Base, owner: Option<usize>, depth: usize) -> Result<Value, Refusal> {
        let Some(written) = schema.as_object() else { return Ok(schema.clone()) };
        if depth > MAX_DEPTH {
            return Err(too_deep(self.log));
        }
        let ignores_siblings = self.is_draft_07 && written.contains_key("$ref");
        let mut read = Keywords::new();
        for (keyword, value) in written {
            match (keyword.as_str(), value) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                    let number = self.follow(reference, base)?;
                    self.in_place.extend(owner.map(|owner| (owner, number)));
                    read.insert("$ref".into(), self.source.name(number).into());
                }
                (
                    "$schema" | "$id" | "$anchor" | "$dynamicAnchor" | "$recursiveAnchor" | "$defs" | "definitions",
                    _,
                ) => {}
                _ if ignores_siblings && constrains(keyword) => {}
                _ => {
                    let owner = owner.filter(|_| applies_in_place(keyword));
                    let value = keywords::map_children(keyword, value, |step, child| {
                        if let Step::Property(name) = step {
                            self.source.property_names.insert(name.to_owned());
                        }
                        let before = self.log.enter(step);
                        let child = self.read(child, &self.references.base_of(child, base), owner, depth + 1)?;
                        self.log.leave(before);
                        Ok(child)
                    })?;
                    read.insert(keyword.clone(), value);
                }
            }
        }
        self.source.property_names.extend(list(&read, "required").iter().filter_map(Value::as_str).map(str::to_owned));
        self.source.upgraded |= upgrade(&mut read, self.log);
        Ok(read.into())
    }

    fn follow(&mut self, reference: &str, base: &Base) -> Result<usize, Refusal> {
        // The validator has the drafts' own meta-schemas built in, but they are not in the schema that is sent.
        let address = reference.split('#').next().unwrap_or_default();
        let is_built_in = address.contains("://json-schema.org/") && !self.ids.contains_key(address);
        // A library's export may have an `$id` that is no URI, and name it in full.
        let by_id = || Some((*self.ids.get(reference)?, base.clone()));
        let found = self.references.resolve(reference, base).filter(|_| !is_built_in).or_else(by_id);
        let (target, base) = found.ok_or_else(|| {
            let reference = clip(reference, 200);
            self.log
                .refusal(format!("The $ref {reference:?} is not in the schema, and none is fetched. Put it in $defs."))
        })?;
        let number = *self.numbers.entry(ptr::from_ref(target)).or_insert_with(|| {
            self.queue.push((target, base));
            self.source.define(reference.rsplit(['/', '#']).next().unwrap_or_default(), Value::Null)
        });
        let is_usual = reference == "#" || reference.strip_prefix("#/$defs/") == Some(self.source.name(number));
        self.source.has_unusual_refs |= !is_usual;
        Ok(number)
    }
}

/// Replaces the keywords of draft-07 that 2020-12 dropped, and says whether there were any.
fn upgrade(keywords: &mut Keywords, log: &mut Log) -> bool {
    let rest = keywords.shift_remove("additionalItems");
    let is_tuple = keywords.get("items").is_some_and(Value::is_array);
    if is_tuple && let Some(positions) = keywords.shift_remove("items") {
        keywords.insert("prefixItems".into(), positions);
        keywords.extend(rest.map(|rest| ("items".to_owned(), rest)));
        log.reshaped("The draft-07 tuple is read as prefixItems.");
    }
    let Some(Value::Object(dependencies)) = keywords.shift_remove("dependencies") else { return is_tuple };
    let (names, schemas): (Keywords, Keywords) = dependencies.into_iter().partition(|(_, needs)| needs.is_array());
    for (keyword, group) in [("dependentRequired", names), ("dependentSchemas", schemas)] {
        keywords.extend((!group.is_empty()).then(|| (keyword.to_owned(), group.into())));
    }
    log.reshaped("The draft-07 dependencies are read as dependentRequired and dependentSchemas.");
    true
}
