//! Arguments that the app supplies, and the schema without them that the model is offered.
//! `pipeline/fixed.rs` puts them into a call.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use crate::{
    Code, Error, Failure, Opaque, Result, Text, blame,
    hooks::Proposal,
    json::pointer,
    schema::{Schema, Validator},
};

/// How far references and branches are followed from the root, which also ends a cycle.
const MAX_NESTING: usize = 8;

/// The value of an argument that the app supplies.
#[derive(Clone)]
pub struct Fixed(#[doc(hidden)] pub Arc<dyn Supply>);

/// Computes a fixed argument, once for each call.
#[async_trait]
pub trait Supply: Send + Sync {
    /// Its JSON. `call` has only the model's arguments. No value, or a failure, is `policy_error`.
    async fn value(&self, call: &Proposal, locals: &Opaque) -> Result<Option<Text>, Failure>;
}

/// A tool's fixed arguments.
pub(crate) struct FixedArguments {
    pub values: Vec<(String, Fixed)>,
    /// The tool's input schema without them.
    pub offered: Schema,
}

impl FixedArguments {
    /// `schema` must have been compiled, so that it is known to be sound.
    pub fn new(tool: &str, values: Vec<(String, Fixed)>, schema: Value, validator: Validator) -> Result<Self> {
        let mut offered = schema;
        for (key, _) in &values {
            let document = &offered.clone();
            let mut removal = Removal { key, document, found: false, inlined: Vec::new(), unfollowed: None };
            removal.apply(&mut offered, 0);
            removal.inlined.iter().for_each(|reference| drop_if_unused(&mut offered, reference));
            let refuse = |why: String| blame(tool, &format!("fixed.{key}"))(Error::new(Code::InvalidDefinition, why));
            if let Some(reference) = removal.unfollowed.filter(|_| mentions(&offered, key)) {
                let advice = r##"Write it as a JSON pointer, as in "#/$defs/Name"."##;
                return Err(refuse(format!("it can't be taken out from behind the $ref {reference:?}. {advice}")));
            }
            if !removal.found && !takes_any_key(&offered) {
                return Err(refuse("the tool's input has no such key.".into()));
            }
        }
        Ok(Self { offered: Schema::new(offered, validator).map_err(blame(tool, "fixed"))?, values })
    }
}

fn mentions(schema: &Value, key: &str) -> bool {
    schema.to_string().contains(&Value::from(key).to_string())
}

fn takes_any_key(schema: &Value) -> bool {
    schema.get("properties").is_none() && schema.get("additionalProperties").is_some_and(|others| others != false)
}

/// Takes one key out of the subschemas that describe the root object. A rule that depends on the key's value is dropped,
/// as the whole schema checks the call afterwards.
struct Removal<'a> {
    key: &'a str,
    document: &'a Value,
    found: bool,
    /// The references that were replaced by a copy of their target.
    inlined: Vec<String>,
    /// A reference by `$anchor` or `$id`, whose target can't be copied without changing what its own references mean.
    unfollowed: Option<String>,
}

impl Removal<'_> {
    fn apply(&mut self, schema: &mut Value, depth: usize) {
        let Some(keywords) = schema.as_object_mut().filter(|_| depth < MAX_NESTING) else { return };
        self.follow_reference(keywords, depth);
        let key = self.key;
        if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
            self.found |= properties.shift_remove(key).is_some();
        }
        if let Some(Value::Array(required)) = keywords.get_mut("required") {
            self.found |= required.iter().any(|name| name == key);
            required.retain(|name| name != key);
        }
        if let Some(Value::Array(examples)) = keywords.get_mut("examples") {
            examples.iter_mut().filter_map(Value::as_object_mut).for_each(|example| drop(example.shift_remove(key)));
        }
        for bound in ["minProperties", "maxProperties"] {
            if let Some(count) = keywords.get(bound).and_then(Value::as_u64) {
                keywords.insert(bound.into(), count.saturating_sub(1).into());
            }
        }

        let is_conditional =
            |word: &str| word.starts_with("dependen") || matches!(word, "if" | "then" | "else" | "not");
        if keywords.iter().any(|(word, rule)| is_conditional(word) && mentions(rule, key)) {
            keywords.retain(|word, _| !is_conditional(word));
        }

        for word in ["allOf", "anyOf", "oneOf"] {
            let Some(Value::Array(branches)) = keywords.get_mut(word) else { continue };
            let before = branches.clone();
            branches.iter_mut().for_each(|branch| self.apply(branch, depth + 1));
            // The key may be all that told the branches apart.
            if word == "oneOf" && *branches != before {
                let branches = keywords.shift_remove(word).unwrap_or_default();
                keywords.entry("anyOf").or_insert(branches);
            }
        }
    }

    /// The target may describe nested objects too, which keep the key. So the root gets a copy.
    fn follow_reference(&mut self, keywords: &mut Map<String, Value>, depth: usize) {
        let Some(reference) = keywords.get("$ref").and_then(Value::as_str).map(str::to_owned) else { return };
        if reference == "#" {
            return;
        }
        let Some(target) = pointer::in_reference(&reference).and_then(|pointer| self.document.pointer(&pointer)) else {
            self.unfollowed = Some(reference);
            return;
        };
        let mut copy = target.clone();
        self.apply(&mut copy, depth + 1);
        if copy == *target {
            return;
        }
        keywords.shift_remove("$ref");
        match copy {
            Value::Object(copy) if copy.keys().all(|word| !keywords.contains_key(word)) => keywords.extend(copy),
            copy => {
                if let Value::Array(parts) = keywords.entry("allOf").or_insert(json!([])) {
                    parts.push(copy);
                }
            }
        }
        self.inlined.push(reference);
    }
}

fn drop_if_unused(document: &mut Value, reference: &str) {
    let path = pointer::in_reference(reference).unwrap_or_default();
    let Some(((folder, _), name)) = path.rsplit_once('/').zip(pointer::steps(&path).last()) else { return };
    if !document.to_string().contains(reference)
        && let Some(Value::Object(definitions)) = document.pointer_mut(folder)
    {
        definitions.shift_remove(&name);
    }
}
