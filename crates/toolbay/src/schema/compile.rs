//! Compiles a document into shapes. A malformed keyword is skipped here, and refused by the `jsonschema` crate.

use std::{collections::HashMap, ptr};

use jsonschema::Draft;
use serde_json::Value;

use super::{
    Validator,
    document::Survey,
    extensions,
    link::link,
    references::{Base, References},
    revive::Kind,
    shape::{
        Applicator, ArrayShape, Bound, Contains, Measure, ObjectShape, Others, Shape, ShapeId, Shapes, Union, Values,
    },
    types::Types,
    validator::{Dialect, LoneKeyword, TextRule},
};
use crate::{Result, json::Node};

pub(super) fn compile(document: &Value, survey: &Survey<'_>, dialect: Dialect, validator: Validator) -> Result<Shapes> {
    let references = References::new(document, survey);
    let mut compiler = Compiler {
        references: &references,
        dialect,
        validator,
        fills_defaults: document[extensions::FOREIGN] != true,
        base: references.outer_base(),
        sources: Vec::new(),
        ids: survey.has_references.then(HashMap::new),
    };
    compiler.child(document);
    // A queue, not recursion: a chain of references can be as long as the document.
    let mut shapes = Vec::new();
    while let Some(source) = compiler.sources.get(shapes.len()) {
        compiler.base.clone_from(&source.base);
        shapes.push(compiler.shape(source.schema));
    }
    for (shape, source) in shapes.iter_mut().zip(&compiler.sources) {
        shape.reference = source.reference.map(str::to_owned);
        let defined_as = || Some(source.reference?.rsplit_once('/')?.1.to_owned());
        shape.name = shape.name.take().or_else(defined_as);
    }
    link(shapes, dialect)
}

/// Where a shape comes from.
struct Source<'d> {
    schema: &'d Value,
    base: Base,
    /// A `$ref` that leads to it.
    reference: Option<&'d str>,
}

struct Compiler<'d> {
    references: &'d References<'d>,
    dialect: Dialect,
    validator: Validator,
    fills_defaults: bool,
    /// The base URI of the subschema being compiled.
    base: Base,
    sources: Vec<Source<'d>>,
    /// Shapes by the address of their source. Without references, none is met twice.
    ids: Option<HashMap<*const Value, ShapeId>>,
}

impl<'d> Compiler<'d> {
    fn enqueue(&mut self, schema: &'d Value, base: Base) -> ShapeId {
        let next = ShapeId(self.sources.len());
        let id = self.ids.as_mut().map_or(next, |ids| *ids.entry(ptr::from_ref(schema)).or_insert(next));
        if id == next {
            self.sources.push(Source { schema, base, reference: None });
        }
        id
    }

    fn child(&mut self, schema: &'d Value) -> ShapeId {
        self.enqueue(schema, self.references.base_of(schema, &self.base))
    }

    fn children(&mut self, schemas: &'d [Value]) -> Vec<ShapeId> {
        schemas.iter().map(|schema| self.child(schema)).collect()
    }

    fn follow(&mut self, reference: &'d str) -> Option<Applicator> {
        let (target, base) = self.references.resolve(reference, &self.base)?;
        let id = self.enqueue(target, base);
        self.sources.get_mut(id.0)?.reference = Some(reference);
        Some(Applicator::Also(id))
    }

    fn shape(&mut self, schema: &'d Value) -> Shape {
        let mut shape = Shape::default();
        let Value::Object(keywords) = schema else {
            return Shape { takes: if *schema == false { Types::NONE } else { Types::ALL }, ..shape };
        };
        let only_reference = self.dialect.draft <= Draft::Draft7
            && self.validator != Validator::Library
            && keywords.contains_key("$ref");
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => shape.applicators.extend(self.follow(reference)),
                ("title", Value::String(title)) => shape.name = Some(title.clone()),
                ("default", _) if self.fills_defaults => shape.default = Some(value.clone()),
                (extensions::REVIVE, Value::String(kind)) if self.validator == Validator::Library => {
                    shape.revive = Kind::named(kind)
                }
                (extensions::REGEXP, Value::String(literal)) if self.validator == Validator::Library => {
                    shape.regexp = Some(literal.clone())
                }
                (extensions::PREPROCESS, Value::Bool(true)) => shape.is_preprocessed = true,
                _ if only_reference => {}
                // A library's export may name a type that JSON doesn't have, which says nothing.
                ("type", names) if Types::named(names) != Types::NONE => shape.takes &= Types::named(names),
                ("enum", Value::Array(values)) => allow_only(&mut shape, values),
                ("const", _) => allow_only(&mut shape, std::slice::from_ref(value)),
                (keyword, _) => {
                    shape.bounds.extend(self.bound(keyword, value, schema));
                    self.add_applicators(&mut shape, keyword, value, schema);
                    self.add_to_object(&mut shape, keyword, value);
                    self.add_to_array(&mut shape, keyword, value, schema);
                }
            }
        }
        if !only_reference {
            self.finish(&mut shape, schema);
        }
        shape
    }

    fn bound(&self, keyword: &str, value: &Value, schema: &Value) -> Option<Bound> {
        // Draft 4 makes a limit exclusive with a flag beside it.
        let flagged = |flag| schema.get(flag) == Some(&Value::Bool(true));
        Some(match keyword {
            "minimum" if flagged("exclusiveMinimum") => Bound::Above(value.as_f64()?),
            "maximum" if flagged("exclusiveMaximum") => Bound::Below(value.as_f64()?),
            "exclusiveMinimum" => Bound::Above(value.as_f64()?),
            "exclusiveMaximum" => Bound::Below(value.as_f64()?),
            "minimum" => Bound::AtLeast(Measure::Value, value.as_f64()?),
            "maximum" => Bound::AtMost(Measure::Value, value.as_f64()?),
            "minLength" => Bound::AtLeast(Measure::Characters, value.as_f64()?),
            "maxLength" => Bound::AtMost(Measure::Characters, value.as_f64()?),
            "minItems" => Bound::AtLeast(Measure::Items, value.as_f64()?),
            "maxItems" => Bound::AtMost(Measure::Items, value.as_f64()?),
            "minProperties" => Bound::AtLeast(Measure::Keys, value.as_f64()?),
            "maxProperties" => Bound::AtMost(Measure::Keys, value.as_f64()?),
            "multipleOf" => Bound::MultipleOf(value.as_f64()?, LoneKeyword::new(keyword, value).into()),
            "pattern" => Bound::Pattern(TextRule::new(keyword, value.as_str()?).into()),
            "format" if self.dialect.formats => Bound::Format(TextRule::new(keyword, value.as_str()?).into()),
            "uniqueItems" if *value == true => Bound::Unique,
            _ => return None,
        })
    }

    fn add_applicators(&mut self, shape: &mut Shape, keyword: &str, value: &'d Value, schema: &'d Value) {
        match (keyword, value) {
            ("$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                shape.applicators.extend(self.follow(reference))
            }
            ("allOf", Value::Array(schemas)) => {
                shape.applicators.extend(self.children(schemas).into_iter().map(Applicator::Also))
            }
            ("anyOf" | "oneOf", Value::Array(schemas)) => {
                let is_exclusive = keyword == "oneOf" && self.validator != Validator::Library;
                let takes_first = self.validator == Validator::Library && schema[extensions::FIRST_MATCH] == true;
                let branches = self.children(schemas);
                shape.applicators.push(Applicator::Union(Union { branches, is_exclusive, takes_first, tag: None }));
            }
            ("not", Value::Object(keywords)) if keywords.is_empty() => shape.takes = Types::NONE,
            ("not", _) => shape.applicators.push(Applicator::Not(self.child(value))),
            ("if", _) => {
                let [then, otherwise] = ["then", "else"].map(|arm| schema.get(arm).map(|arm| self.child(arm)));
                shape.applicators.push(Applicator::If { condition: self.child(value), then, otherwise });
            }
            ("dependentSchemas" | "dependentRequired" | "dependencies", Value::Object(dependents)) => {
                for (key, dependent) in dependents {
                    if let Value::Array(others) = dependent {
                        let pairs =
                            others.iter().filter_map(Value::as_str).map(|other| (key.clone(), other.to_owned()));
                        shape.object.get_or_insert_default().dependencies.extend(pairs);
                    } else {
                        shape.applicators.push(Applicator::With { key: key.clone(), then: self.child(dependent) });
                    }
                }
            }
            _ => {}
        }
    }

    fn add_to_object(&mut self, shape: &mut Shape, keyword: &str, value: &'d Value) {
        match (keyword, value) {
            ("properties", Value::Object(schemas)) => {
                let object = shape.object.get_or_insert_default();
                object.lists_properties = true;
                for (key, schema) in schemas {
                    object.declare(key, Some(self.child(schema)));
                }
            }
            ("patternProperties", Value::Object(schemas)) => {
                let rules =
                    schemas.iter().map(|(pattern, schema)| (TextRule::new("pattern", pattern), self.child(schema)));
                shape.object.get_or_insert_default().patterns = rules.collect();
            }
            ("additionalProperties", _) => shape.object.get_or_insert_default().others = self.others(value),
            ("propertyNames", _) => shape.object.get_or_insert_default().names = Some(self.child(value)),
            _ => {}
        }
    }

    fn others(&mut self, schema: &'d Value) -> Others {
        if *schema == false { Others::Forbidden } else { Others::Allowed(self.child(schema)) }
    }

    fn add_to_array(&mut self, shape: &mut Shape, keyword: &str, value: &'d Value, schema: &Value) {
        let array = &mut shape.array;
        match (keyword, value) {
            ("prefixItems" | "items", Value::Array(schemas)) => {
                array.get_or_insert_default().first = self.children(schemas)
            }
            ("items", _) => array.get_or_insert_default().rest = Some(self.child(value)),
            ("additionalItems", _) if schema["items"].is_array() => {
                array.get_or_insert_default().rest = Some(self.child(value));
            }
            ("contains", _) => {
                let count = |keyword| schema.get(keyword)?.as_u64()?.try_into().ok();
                let (min, max) = (count("minContains").unwrap_or(1), count("maxContains").unwrap_or(usize::MAX));
                array.get_or_insert_default().contains = Some(Contains { shape: self.child(value), min, max });
            }
            _ => {}
        }
    }

    /// Adds the keywords whose meaning depends on the others.
    fn finish(&mut self, shape: &mut Shape, schema: &'d Value) {
        if let Some(Value::Array(keys)) = schema.get("required") {
            let object = shape.object.get_or_insert_default();
            keys.iter().filter_map(Value::as_str).for_each(|key| object.declare(key, None).is_required = true);
        }
        if self.dialect.draft >= Draft::Draft201909 {
            self.add_unevaluated(shape, schema);
        }
        declare_dependencies(shape);
    }

    fn add_unevaluated(&mut self, shape: &mut Shape, schema: &'d Value) {
        let stands_alone = shape.applicators.is_empty();
        if let Some(rest) = schema.get("unevaluatedProperties") {
            let object: &mut ObjectShape = shape.object.get_or_insert_default();
            if object.others == Others::Unmentioned {
                object.others = match rest {
                    _ if stands_alone => self.others(rest),
                    Value::Bool(false) => Others::Unevaluated,
                    // Which keys it covers depends on the other subschemas, so their values are left to the validator.
                    _ => {
                        shape.unevaluated.push(self.child(rest));
                        self.others(&Value::Bool(true))
                    }
                };
            }
        }
        if let Some(rest) = schema.get("unevaluatedItems") {
            let array: &mut ArrayShape = shape.array.get_or_insert_default();
            if stands_alone && array.rest.is_none() && array.contains.is_none() {
                array.rest = Some(self.child(rest));
            } else {
                shape.unevaluated.push(self.child(rest));
            }
        }
    }
}

/// A key that `dependentRequired` or `dependentSchemas` names is declared, as one that `required` names is.
fn declare_dependencies(shape: &mut Shape) {
    let pairs = shape.object.iter().flat_map(|object| &object.dependencies);
    let mut keys: Vec<String> = pairs.flat_map(|(key, dependency)| [key.clone(), dependency.clone()]).collect();
    for applicator in &shape.applicators {
        if let Applicator::With { key, .. } = applicator {
            keys.push(key.clone());
        }
    }
    for key in keys {
        let object = shape.object.get_or_insert_default();
        if object.others == Others::Unmentioned {
            object.declare(&key, None);
        }
    }
}

fn allow_only(shape: &mut Shape, values: &[Value]) {
    let earlier = shape.values.take();
    let is_allowed = |value: &&Value| earlier.as_ref().is_none_or(|earlier| earlier.has(&Node::from(*value)));
    let values: Vec<Value> = values.iter().filter(is_allowed).cloned().collect();
    shape.takes &= values.iter().map(|value| Types::of(&value.into())).collect();
    shape.values = Some(Values::new(values));
}
