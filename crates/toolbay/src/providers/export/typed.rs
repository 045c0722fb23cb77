//! Lowers a schema that states its own types and rules, as opposed to combining others.

use serde_json::{Value, json};

use super::{
    Keywords,
    changes::Refusal,
    descriptions::describe,
    keywords::{holds_schemas, list, subject},
    lower::{Lowered, Lowering, Piece, Place},
    merge::Merged,
};
use crate::{
    providers::shape::{Array, Object, Shape, Typed, Types},
    schema::Values,
};

impl Lowering<'_> {
    /// The keywords that the grammar takes, with the others in their description.
    pub fn keep_supported<'k>(&mut self, keywords: impl Iterator<Item = (&'k String, &'k Value)>) -> Keywords {
        let (supported, moved): (Vec<_>, Vec<_>) =
            keywords.partition(|(keyword, value)| !holds_schemas(keyword) && self.grammar.supports(keyword, value));
        let mut sent = supported.into_iter().map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
        for (keyword, value) in moved {
            if keyword == "const" && self.grammar.supports("enum", &json!([value])) {
                Keywords::insert(&mut sent, "enum".into(), json!([value]));
                self.log.reshaped("const is sent as an enum of one value.");
            } else {
                describe(&mut sent, keyword, value, &mut self.log);
            }
        }
        sent
    }

    pub fn typed(&mut self, keywords: &Keywords, place: Place) -> Lowered {
        let choices =
            keywords.get("const").map(std::slice::from_ref).or(keywords.get("enum").map(|_| list(keywords, "enum")));
        let types = self.declared_types(keywords, choices)?;
        if types == Types::NONE {
            return Ok(None);
        }
        let is_container = types.intersects(Types::OBJECT | Types::ARRAY);
        if self.grammar.is_strict() && is_container && types.difference(Types::NULL).names().len() > 1 {
            let branches = types.names().into_iter().map(|name| json!({ "type": name })).collect();
            self.log.reshaped("The list of types is sent as anyOf.");
            return self
                .merged(Merged { keywords: keywords.clone(), unions: vec![branches], has_inlined: false }, place);
        }

        let applies = |keyword: &str| match keyword {
            "format" if self.grammar.is_strict() => types.contains(Types::STRING),
            _ => subject(keyword).is_none_or(|subject| types.intersects(subject)),
        };
        let is_structure = |keyword: &str| {
            matches!(
                keyword,
                "properties" | "required" | "additionalProperties" | "unevaluatedProperties" | "items" | "prefixItems"
            )
        };
        let (rules, idle): (Vec<_>, Vec<_>) = keywords.iter().partition(|(keyword, _)| applies(keyword));
        for (keyword, _) in idle {
            self.log.reshaped(format!("{keyword} is left out, as it says nothing of this type."));
        }
        let mut sent = self.keep_supported(rules.into_iter().filter(|(keyword, _)| !is_structure(keyword)));
        if !sent.contains_key("type")
            && types != Types::ALL
            && (self.grammar.is_strict() || keywords.contains_key("const"))
        {
            sent.shift_insert(0, "type".into(), types.keyword());
            self.log.reshaped("The type is spelled out.");
        }
        let mut typed = Box::new(Typed {
            types,
            choices: choices.map(|choices| Values::new(choices.to_vec())),
            object: Object::default(),
            array: Array::default(),
        });
        if types.contains(Types::OBJECT) {
            let Some(object) = self.object(keywords, &mut sent, types, place)? else { return Ok(None) };
            typed.object = object;
        }
        if types.contains(Types::ARRAY) {
            typed.array = self.array(keywords, &mut sent, types, place)?;
        }
        Ok(Some(Piece { sent, shape: Shape::Typed(typed) }))
    }

    /// Strict mode needs a type everywhere, so there it is taken from the other keywords if none is given.
    fn declared_types(&self, keywords: &Keywords, choices: Option<&[Value]>) -> Result<Types, Refusal> {
        let named = keywords.get("type").map(Types::named);
        let chosen: Option<Types> = choices.map(|choices| choices.iter().map(Types::of_value).collect());
        let types = named.unwrap_or(Types::ALL) & chosen.unwrap_or(Types::ALL);
        if !self.grammar.is_strict() {
            return Ok(types);
        }
        if chosen.is_some_and(|chosen| chosen.intersects(Types::OBJECT | Types::ARRAY)) {
            return Err(self.log.refusal("Strict mode takes no object or array in an enum or a const."));
        }
        if named.is_some() || chosen.is_some() {
            return Ok(types);
        }
        match keywords.keys().filter_map(|keyword| subject(keyword)).collect() {
            Types::NONE => Err(self.log.refusal("Strict mode can't allow a value of any type. Give it a type.")),
            implied => Ok(implied),
        }
    }
}

/// Gives a container another type, keeping whether it may be null.
pub(super) fn retype(sent: &mut Keywords, declared: Types, to: Types) {
    sent.insert("type".into(), (to | (declared & Types::NULL)).keyword());
}

/// Makes a schema that of an object with just these keys, all required.
pub(super) fn close(sent: &mut Keywords, properties: Keywords) {
    let required: Value = properties.keys().cloned().collect();
    sent.insert("properties".into(), properties.into());
    sent.insert("required".into(), required);
    sent.insert("additionalProperties".into(), false.into());
}
