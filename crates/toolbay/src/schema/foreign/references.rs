//! Finds what a `$ref` was meant to lead to.
//!
//! Servers put one generated schema inside another, so that its pointers start from the wrong root, and move definitions
//! between `components/schemas`, `definitions` and `$defs` without changing the references to them.

use std::{collections::HashMap, iter, ptr};

use jsonschema::uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use crate::{
    Error, Result,
    json::pointer,
    schema::{
        document::survey,
        references::{Base, References},
        subschemas::{Holds, holds},
    },
};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'~').remove(b'$').remove(b'_').remove(b'-').remove(b'.');
/// Each pointer repeats the keys above it, so together they could be many times the size of the document.
const MAX_POINTER_BYTES: usize = 16 * 1024 * 1024;
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// If any reference or `$id` is at fault, makes every reference a pointer from the root, and drops the `$id`s.
pub(super) fn resolve(document: &mut Value) -> Result<()> {
    for (pointer, reference) in edits(document)? {
        let Some(Value::Object(schema)) = document.pointer_mut(&pointer) else { continue };
        schema.shift_remove("$id");
        schema.extend(reference.map(|reference| ("$ref".to_owned(), reference.into())));
    }
    Ok(())
}

/// The pointer of each subschema to change, and its new `$ref`.
fn edits(document: &Value) -> Result<Vec<(String, Option<String>)>> {
    let survey = survey(document)?;
    if !survey.has_references && survey.ids.is_empty() {
        return Ok(Vec::new());
    }
    let references = References::new(document, &survey);
    let index = Index::new(document, &references);
    let standard = |place: &Place<'_>, reference: &str| {
        let is_uri = uri::from_str(reference).is_ok();
        references.resolve(reference, &place.base).filter(|_| is_uri).map(|(target, _)| target)
    };
    let is_sound = |place: &Place<'_>| {
        place.text("$ref").is_none_or(|reference| standard(place, reference).is_some())
            && place.text("$id").is_none_or(|id| !id.trim_end_matches('#').contains('#') && uri::from_str(id).is_ok())
    };
    if index.places.iter().all(is_sound) {
        return Ok(Vec::new());
    }
    let edit = |place: &Place<'_>| {
        let reference = place.text("$ref").and_then(|reference| {
            let by_id = || survey.ids.get(reference).copied();
            let target = standard(place, reference).or_else(by_id).or_else(|| index.meant(place, reference))?;
            let target = &index.places[*index.by_address.get(&ptr::from_ref(target))?];
            Some(format!("#{}", utf8_percent_encode(&index.pointer(target), ESCAPED)))
        });
        (reference.is_some() || place.text("$id").is_some()).then(|| (index.pointer(place), reference))
    };
    let mut bytes = 0;
    let within_limit = |(pointer, reference): (String, Option<String>)| {
        bytes += pointer.len() + reference.as_ref().map_or(0, String::len);
        if bytes > MAX_POINTER_BYTES {
            return Err(Error::limit("The schema's $refs are too long", "the reference size limit", MAX_POINTER_BYTES));
        }
        Ok((pointer, reference))
    };
    index.places.iter().filter_map(edit).map(within_limit).collect()
}

/// A subschema, and where it is.
struct Place<'d> {
    schema: &'d Value,
    parent: Option<usize>,
    /// The pointer from its parent.
    step: String,
    base: Base,
}

impl Place<'_> {
    fn text(&self, keyword: &str) -> Option<&str> {
        self.schema.get(keyword)?.as_str()
    }
}

#[derive(Default)]
struct Index<'d> {
    places: Vec<Place<'d>>,
    by_address: HashMap<*const Value, usize>,
    /// Definitions at any depth. `None` where two of one name differ.
    by_name: HashMap<&'d str, Option<&'d Value>>,
}

impl<'d> Index<'d> {
    fn new(document: &'d Value, references: &References<'_>) -> Self {
        let mut index = Self::default();
        let base = references.base_of(document, &references.outer_base());
        index.places.push(Place { schema: document, parent: None, step: String::new(), base });
        let mut parent = 0;
        while let Some((schema, base)) = index.places.get(parent).map(|place| (place.schema, place.base.clone())) {
            index.by_address.insert(ptr::from_ref(schema), parent);
            let mut add = |step, schema| {
                index.places.push(Place {
                    schema,
                    parent: Some(parent),
                    step,
                    base: references.base_of(schema, &base),
                });
            };
            for (keyword, value) in schema.as_object().into_iter().flatten() {
                match (holds(keyword), value) {
                    (Some(Holds::Named), Value::Object(named)) => {
                        for (name, inner) in named {
                            add(format!("/{keyword}/{}", pointer::escape(name)), inner);
                            if DEFINITIONS.contains(&keyword.as_str()) {
                                let known = index.by_name.entry(name).or_insert(Some(inner));
                                *known = known.filter(|known| ptr::eq(*known, inner) || *known == inner);
                            }
                        }
                    }
                    (Some(_), Value::Array(listed)) => {
                        listed.iter().enumerate().for_each(|(n, inner)| add(format!("/{keyword}/{n}"), inner));
                    }
                    (Some(_), inner) => add(format!("/{keyword}"), inner),
                    (None, _) => {}
                }
            }
            parent += 1;
        }
        index
    }

    /// A place and those around it, innermost first.
    fn outwards<'a>(&'a self, place: &'a Place<'d>) -> impl Iterator<Item = &'a Place<'d>> {
        iter::successors(Some(place), |place| self.places.get(place.parent?))
    }

    fn pointer(&self, place: &Place<'d>) -> String {
        let steps: Vec<&str> = self.outwards(place).map(|place| place.step.as_str()).collect();
        steps.into_iter().rev().collect()
    }

    /// Tries a pointer from each schema around the reference, and then looks for a definition of that name.
    fn meant(&self, place: &Place<'d>, reference: &str) -> Option<&'d Value> {
        let decoded = percent_decode_str(reference).decode_utf8_lossy();
        let steps: Vec<String> = pointer::steps(&decoded).collect();
        let steps: Vec<&str> = steps.iter().map(String::as_str).collect();
        let around = || self.outwards(place).map(|place| place.schema);
        if let ["#", pointer @ ..] = &steps[..]
            && let Some(target) = around().find_map(|root| follow(root, pointer))
        {
            return Some(target);
        }
        let (name, rest) = match &steps[..] {
            ["#", ""] => return Some(self.places.first()?.schema),
            ["#", "components", "schemas", name, rest @ ..] | ["#", "$defs" | "definitions", name, rest @ ..] => {
                (*name, rest)
            }
            [name] | ["#", name] => (*name, &[][..]),
            _ => return None,
        };
        let nearest = around().find_map(|schema| DEFINITIONS.iter().find_map(|keyword| schema[*keyword].get(name)));
        follow(nearest.or_else(|| *self.by_name.get(name)?)?, rest)
    }
}

/// Follows a pointer that was written before `oneOf` became `anyOf`, or a nullable schema the first branch of one.
fn follow<'d>(root: &'d Value, steps: &[&str]) -> Option<&'d Value> {
    steps.iter().try_fold(root, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => {
            let renamed = || value.get("anyOf").filter(|_| *step == "oneOf");
            value.get(step).or_else(|| value["anyOf"][0].get(step)).or_else(renamed)
        }
    })
}
