//! Lowers arrays and tuples.

use serde_json::{Value, json};

use super::{
    Keywords,
    changes::{Refusal, Step},
    descriptions::{append, describe},
    keywords::{is_nothing, list},
    lower::{Lowering, Piece, Place},
    typed::{close, retype},
};
use crate::providers::shape::{Array, Types};

impl Lowering<'_> {
    /// Adds the array's structure to `sent`.
    pub(super) fn array(
        &mut self,
        keywords: &Keywords,
        sent: &mut Keywords,
        types: Types,
        place: Place,
    ) -> Result<Array, Refusal> {
        let positions = list(keywords, "prefixItems");
        if self.grammar.is_strict() && !positions.is_empty() {
            return self.strict_tuple(keywords, positions, sent, types, place);
        }
        let mut array = Array::default();
        let mut sent_positions = Vec::new();
        for (index, schema) in positions.iter().enumerate() {
            let Some(piece) = self.child(Step::Position(index), schema, place)? else { break };
            sent_positions.push(Value::from(piece.sent));
            array.positions.push(piece.shape);
        }
        let (length, is_cut_short) = (sent_positions.len(), sent_positions.len() < positions.len());
        sent.extend((length > 0).then(|| ("prefixItems".to_owned(), sent_positions.into())));
        if self.grammar.is_strict() {
            let piece = self.needed(Step::Items, keywords.get("items").unwrap_or(&Value::Bool(true)), place)?;
            sent.insert("items".into(), piece.sent.into());
            array.rest = piece.shape;
        } else if let Some(items) = keywords.get("items").filter(|_| !is_cut_short)
            && let Some(piece) = self.child(Step::Items, items, place)?
        {
            sent.insert("items".into(), piece.sent.into());
            array.rest = piece.shape;
        } else if is_cut_short || keywords.contains_key("items") {
            sent.insert("maxItems".into(), count(keywords, "maxItems").map_or(length, |most| most.min(length)).into());
            self.log.reshaped("That no more items may follow is sent as maxItems.");
        }
        Ok(array)
    }

    /// Strict mode has no tuples, but it can hold a model to the keys of an object.
    fn strict_tuple(
        &mut self,
        keywords: &Keywords,
        positions: &[Value],
        sent: &mut Keywords,
        types: Types,
        place: Place,
    ) -> Result<Array, Refusal> {
        let length = positions.len();
        let (least, most) = (count(keywords, "minItems"), count(keywords, "maxItems"));
        let rest = keywords.get("items").filter(|rest| !is_nothing(rest) && most.is_none_or(|most| most > length));
        if let [first, others @ ..] = positions
            && others.iter().chain(rest).all(|other| other == first)
        {
            let piece = self.needed(Step::Items, first, place)?;
            sent.insert("items".into(), piece.sent.into());
            let least = least.is_none().then_some(("minItems", length));
            let most = (most.is_none() && rest.is_none()).then_some(("maxItems", length));
            for (keyword, bound) in least.into_iter().chain(most) {
                if self.grammar.supports(keyword, &bound.into()) {
                    sent.insert(keyword.into(), bound.into());
                } else {
                    describe(sent, keyword, &bound.into(), &mut self.log);
                }
            }
            self.log.reshaped("The tuple is sent as an array, as its items are all alike.");
            return Ok(Array { rest: piece.shape, ..Array::default() });
        }
        if [least, most].into_iter().flatten().any(|bound| bound < length) {
            return Err(self.log.refusal("Strict mode can't express a tuple whose last items are optional."));
        }

        let (mut array, mut properties) = (Array::default(), Keywords::new());
        for (index, schema) in positions.iter().enumerate() {
            let piece = self.needed(Step::Position(index), schema, place)?;
            properties.insert(self.source.unused_key(&format!("item{index}")), piece.sent.into());
            array.positions.push(piece.shape);
        }
        if let Some(rest) = rest {
            let piece = self.needed(Step::Items, rest, place)?;
            properties.insert(self.source.unused_key("rest"), json!({ "type": "array", "items": piece.sent }));
            array.rest = piece.shape;
        }
        for keyword in ["minItems", "maxItems", "default"] {
            if let Some(value) = sent.shift_remove(keyword).filter(|value| *value != length) {
                describe(sent, keyword, &value, &mut self.log);
            }
        }
        array.as_object = properties.keys().cloned().collect();
        retype(sent, types, Types::OBJECT);
        close(sent, properties);
        append(sent, "The items of a list, in order.");
        self.log.reshaped("The tuple is sent as an object with a key for each item.");
        self.needs_decoding = true;
        Ok(array)
    }

    fn needed(&mut self, step: Step<'_>, schema: &Value, place: Place) -> Result<Piece, Refusal> {
        let piece = self.child(step, schema, place)?;
        piece.ok_or_else(|| self.log.refusal("Strict mode can't express an item that no value fits."))
    }
}

fn count(keywords: &Keywords, keyword: &str) -> Option<usize> {
    keywords.get(keyword)?.as_u64()?.try_into().ok()
}
