//! Lowers objects: their keys, which of them are optional, and records.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Grammar, Keywords,
    changes::{Refusal, Step},
    descriptions::{append, describe},
    keywords::{children, is_anything, is_nothing, list},
    lower::{Lowering, Piece, Place},
    typed::{close, retype},
};
use crate::{
    json::Node,
    providers::{
        clip,
        shape::{Field, Object, PAIR, Presence, Shape, Types},
    },
};

const FREE_KEYS: &str = "Strict mode can't allow keys beyond those listed";
pub(super) const FORCES_NULL: &str =
    "The property is optional and nullable. The model can send null, but can't leave it out.";

fn other_keys(keywords: &Keywords) -> Option<&Value> {
    keywords.get("additionalProperties").or(keywords.get("unevaluatedProperties"))
}

/// The schema of the values, if this is an object with no listed keys and values of one kind.
fn uniform_values(keywords: &Keywords) -> Option<&Value> {
    let lists_keys = keywords.get("properties").and_then(Value::as_object).is_some_and(|listed| !listed.is_empty());
    other_keys(keywords).filter(|values| !lists_keys && !is_anything(values) && !is_nothing(values))
}

/// The same, if a list of pairs can stand for the object. A list can't demand a key.
pub(super) fn record_values(keywords: &Keywords) -> Option<&Value> {
    uniform_values(keywords).filter(|_| list(keywords, "required").is_empty())
}

impl Lowering<'_> {
    /// Adds the object's structure to `sent`. `None` if no object can fit.
    pub(super) fn object(
        &mut self,
        keywords: &Keywords,
        sent: &mut Keywords,
        types: Types,
        place: Place,
    ) -> Result<Option<Object>, Refusal> {
        if self.grammar.is_strict() {
            if let Some(values) = record_values(keywords).filter(|_| !keywords.contains_key("patternProperties")) {
                return self.record(keywords, values, sent, types, place);
            }
            if let Some(listed) = self.list_known_keys(keywords)? {
                return self.object(&listed, sent, types, place);
            }
            self.check_closable(keywords, place)?;
        }
        let required: HashSet<&str> = list(keywords, "required").iter().filter_map(Value::as_str).collect();
        let (mut object, mut properties, mut loosened) = (Object::default(), Keywords::new(), HashSet::new());
        for (name, schema) in keywords.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let is_required = required.contains(name.as_str());
            let place = Place { in_property: true, in_optional: place.in_optional || !is_required, ..place };
            let (piece, closes_cycle) = self.watching_cycles(|this| this.child(Step::Property(name), schema, place))?;
            let Some(mut piece) = piece else {
                if is_required {
                    return Ok(None);
                }
                self.log.reshaped(format!("The property {:?} is left out, as no value fits it.", clip(name, 100)));
                continue;
            };
            let before = self.log.enter(Step::Property(name));
            if closes_cycle {
                loosened.insert(name.as_str());
                object.implied.extend(self.loosen(schema, &mut piece.sent).map(|empty| (name.clone(), empty)));
            }
            let (key, field, schema) = self.field(name, schema, piece, is_required && !closes_cycle);
            self.log.leave(before);
            properties.insert(key.clone(), schema.into());
            object.fields.insert(key, field);
        }
        let count = |presence| object.fields.values().filter(|field| field.presence == presence).count();
        (object.required, object.padded) = (count(Presence::Required), count(Presence::Padded));
        self.list_properties(keywords, sent, properties, &loosened);
        object.others = self.other_values(keywords, sent, place)?;
        Ok(Some(object))
    }

    /// A record that requires every key of an enum, as the object that it amounts to.
    fn list_known_keys(&mut self, keywords: &Keywords) -> Result<Option<Keywords>, Refusal> {
        let names = keywords.get("propertyNames").and_then(|rule| rule.get("enum")?.as_array());
        let (Some(values), Some(names)) = (uniform_values(keywords), names) else { return Ok(None) };
        let required: HashSet<&Value> = list(keywords, "required").iter().collect();
        if !names.iter().all(|name| required.contains(name)) {
            return Ok(None);
        }
        let mut properties = Keywords::new();
        for name in names.iter().filter_map(Value::as_str) {
            self.source.spend(values, &self.log)?;
            properties.insert(name.to_owned(), values.clone());
        }
        self.log.reshaped("The record is sent as an object with a property for each key.");
        let mut listed = keywords.clone();
        listed.insert("properties".into(), properties.into());
        listed.insert("additionalProperties".into(), false.into());
        Ok(Some(listed))
    }

    fn list_properties(
        &self,
        keywords: &Keywords,
        sent: &mut Keywords,
        properties: Keywords,
        loosened: &HashSet<&str>,
    ) {
        if self.grammar == Grammar::OpenaiStrict && list(keywords, "required").len() != properties.len() {
            return close(sent, properties);
        }
        if keywords.contains_key("properties") || self.grammar.is_strict() {
            sent.insert("properties".into(), properties.into());
        }
        if keywords.contains_key("required") || self.grammar == Grammar::OpenaiStrict {
            let names = list(keywords, "required").iter().filter_map(Value::as_str);
            let names = names.filter(|name| !loosened.contains(name));
            let keys = names.map(|name| self.aliases.get(name).map_or(name, String::as_str));
            sent.insert("required".into(), keys.collect());
        }
    }

    fn field(&mut self, name: &str, schema: &Value, piece: Piece, is_required: bool) -> (String, Field, Keywords) {
        let Piece { mut sent, shape } = piece;
        let presence = if is_required { Presence::Required } else { Presence::Optional };
        let mut field = Field { shape, own_name: None, presence, null_is_absent: false };
        if !is_required && self.grammar == Grammar::OpenaiStrict {
            field.presence = Presence::Padded;
            field.null_is_absent = !self.source.types(schema).contains(Types::NULL);
            allow_null(&mut sent);
            if field.null_is_absent {
                self.needs_decoding = true;
                self.log.reshaped("The optional property is sent as required and nullable. Null means absent.");
            } else {
                field.shape = Shape::Union(vec![field.shape, Shape::null()]);
                self.log.lost(FORCES_NULL);
            }
        }
        let Some(key) = self.aliases.get(name) else { return (name.to_owned(), field, sent) };
        self.needs_decoding = true;
        self.log.reshaped(format!("The property is sent under the name \"{key}\"."));
        field.own_name = Some(name.to_owned());
        (key.clone(), field, sent)
    }

    /// For a required property that must be sent as optional: the value that leaving it out can stand for.
    fn loosen(&mut self, schema: &Value, sent: &mut Keywords) -> Option<Node<'static>> {
        let types = self.source.types(schema);
        let lacks = |keyword: &str| schema.get(keyword).is_none_or(|value| value == 0);
        let is = |name: &str| schema.get("type").is_some_and(|declared| declared == name);
        let empty = match () {
            () if types.contains(Types::NULL) => Some(Node::Null),
            () if is("array") && lacks("minItems") => Some(Node::Array(Vec::new())),
            () if is("object") && lacks("required") && lacks("minProperties") => Some(Node::Object(Vec::new())),
            () => None,
        };
        const WHY: &str = "A cycle must pass through an optional property, so this one is sent as optional.";
        if empty.is_some() {
            self.needs_decoding = true;
            self.log.reshaped(format!("{WHY} Absent means empty."));
        } else {
            if let Some(pointer) = sent.shift_remove("$ref") {
                sent.insert("anyOf".into(), json!([{ "$ref": pointer }]));
            }
            append(sent, "Required.");
            self.log.lost(WHY);
        }
        empty
    }

    /// Closing an object must not take away a key that the tool was written to get.
    fn check_closable(&self, keywords: &Keywords, place: Place) -> Result<(), Refusal> {
        let listed = keywords.get("properties").and_then(Value::as_object);
        let is_closed = other_keys(keywords).is_some_and(is_nothing);
        // At the top, an empty list is how a tool says that it takes no arguments.
        let lists_keys = listed.is_some_and(|listed| !listed.is_empty() || place.depth == 0);
        if keywords.contains_key("patternProperties") || (!is_closed && (other_keys(keywords).is_some() || !lists_keys))
        {
            return Err(self.log.refusal(format!("{FREE_KEYS}, and this object takes them.")));
        }
        let conditional = ["then", "else", "dependentSchemas"].into_iter();
        let conditional = conditional.filter_map(|keyword| Some(children(keyword, keywords.get(keyword)?))).flatten();
        let mut needed: Vec<&str> = list(keywords, "required").iter().filter_map(Value::as_str).collect();
        for rule in conditional.filter_map(|(_, rule)| rule.as_object()) {
            needed.extend(list(rule, "required").iter().filter_map(Value::as_str));
            needed.extend(rule.get("properties").and_then(Value::as_object).into_iter().flatten().map(|(k, _)| &**k));
        }
        match needed.into_iter().find(|name| !listed.is_some_and(|listed| listed.contains_key(*name))) {
            Some(name) => Err(self.log.refusal(format!("{FREE_KEYS}. Add {:?} to properties.", clip(name, 100)))),
            None => Ok(()),
        }
    }

    /// The shape of the values under keys that are not listed, where there may be any.
    fn other_values(
        &mut self,
        keywords: &Keywords,
        sent: &mut Keywords,
        place: Place,
    ) -> Result<Option<Shape>, Refusal> {
        let (value, shape) = match other_keys(keywords) {
            None if self.grammar.is_strict() => {
                self.log.reshaped("The object is closed to other keys.");
                (false.into(), None)
            }
            None => return Ok(Some(Shape::Any)),
            // The patterns went into the description, so their keys must stay possible.
            Some(rule) if keywords.contains_key("patternProperties") => {
                describe(sent, "additionalProperties", rule, &mut self.log);
                return Ok(Some(Shape::Any));
            }
            Some(Value::Bool(true)) => (true.into(), Some(Shape::Any)),
            Some(values) => match self.child(Step::OtherKeys, values, place)? {
                Some(piece) => (piece.sent.into(), Some(piece.shape)),
                None => (false.into(), None),
            },
        };
        sent.insert("additionalProperties".into(), value);
        Ok(shape)
    }

    fn record(
        &mut self,
        keywords: &Keywords,
        values: &Value,
        sent: &mut Keywords,
        types: Types,
        place: Place,
    ) -> Result<Option<Object>, Refusal> {
        let value = self.child(Step::OtherKeys, values, place)?;
        let value = value.ok_or_else(|| self.log.refusal("No value fits under the keys of this object."))?;
        let mut key = keywords.get("propertyNames").and_then(Value::as_object).cloned().unwrap_or_default();
        key.retain(|keyword, value| {
            matches!(keyword.as_str(), "enum" | "pattern") && self.grammar.supports(keyword, value)
        });
        key.shift_insert(0, "type".into(), "string".into());

        let mut pair = Keywords::from_iter([("type".to_owned(), "object".into())]);
        close(&mut pair, PAIR.map(str::to_owned).into_iter().zip([key.into(), value.sent.into()]).collect());
        retype(sent, types, Types::ARRAY);
        sent.insert("items".into(), pair.into());
        if let Some(default) = sent.shift_remove("default") {
            describe(sent, "default", &default, &mut self.log);
        }
        append(sent, "One entry for each key.");
        self.log.reshaped("The record is sent as a list of { key, value } pairs.");
        (self.needs_decoding, self.has_pair_list) = (true, true);
        Ok(Some(Object { others: Some(value.shape), as_pairs: true, ..Object::default() }))
    }
}

fn allow_null(sent: &mut Keywords) {
    let null = json!({ "type": "null" });
    if let Some(constant) = sent.shift_remove("const") {
        sent.insert("enum".into(), json!([constant]));
    }
    if let Some(pointer) = sent.shift_remove("$ref") {
        sent.insert("anyOf".into(), json!([{ "$ref": pointer }]));
    }
    for (keyword, value) in sent {
        match (keyword.as_str(), value) {
            ("type", names) => *names = (Types::named(names) | Types::NULL).keyword(),
            ("enum", Value::Array(choices)) if !choices.contains(&Value::Null) => choices.push(Value::Null),
            ("anyOf", Value::Array(branches)) if !branches.contains(&null) => branches.push(null.clone()),
            _ => {}
        }
    }
}
