//! Seeded schemas, with values that fit them and values that a model has garbled.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Map, Value, json};

use crate::harness::{array, object, with};

const WORDS: [&str; 16] = [
    "",
    "oak",
    "12",
    "-0.5",
    "true",
    "null",
    "[1]",
    "{\"a\":1}",
    "a\n\"b\"\\",
    "🍂}```",
    "ELM",
    "True",
    "None",
    "{'a':1,}",
    "}<|call|>",
    "a'}</s>",
];
const KEYS: [&str; 7] = ["input", "alpha", "alpha</arg_key>", "arguments", "count", "delta", "__proto__"];

pub struct Generator {
    pub random: StdRng,
    definitions: Map<String, Value>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), definitions: Map::new() }
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.random.random_range(0..count)
    }

    /// An object schema, and a value that fits it unless a `oneOf` or a `not` objects.
    pub fn case(&mut self, has_unions: bool) -> (Value, Value) {
        let (schema, value) = self.object(3, has_unions);
        (with(schema, "$defs", std::mem::take(&mut self.definitions).into()), value)
    }

    fn object(&mut self, depth: usize, has_unions: bool) -> (Value, Value) {
        let (mut properties, mut members) = (Map::new(), Map::new());
        for key in KEYS {
            if self.below(2) == 0 {
                continue;
            }
            let (schema, value) = self.any(depth, has_unions);
            let is_optional = self.below(3) == 0;
            properties.insert(format!("{key}{}", if is_optional { "?" } else { "" }), schema);
            if !is_optional || self.below(2) == 0 {
                members.insert(key.to_owned(), value);
            }
        }
        let schema = object(properties.into());
        (if self.below(3) == 0 { with(schema, "additionalProperties", json!(false)) } else { schema }, members.into())
    }

    fn any(&mut self, depth: usize, has_unions: bool) -> (Value, Value) {
        let kinds = if depth == 0 {
            5
        } else if has_unions {
            14
        } else {
            10
        };
        let word = WORDS[self.below(WORDS.len())];
        let number = self.below(50);
        let kind = self.below(kinds);
        let mut inner = || self.any(depth - 1, has_unions);
        match kind {
            0 => (json!({ "type": "string", "maxLength": 9 }), json!(word)),
            1 => (json!({ "type": "integer", "minimum": number / 2 }), json!(number)),
            2 => (json!({ "type": "number" }), json!(number as f64 / -8.0 - 0.01)),
            3 => (json!({ "type": "boolean" }), json!(number < 25)),
            4 => (json!({ "enum": [word, "elm"] }), json!(word)),
            5 => self.object(depth - 1, has_unions),
            6 => {
                let (schema, value) = inner();
                (array(schema), json!(vec![value; number % 3]))
            }
            7 => {
                let (schema, value) = inner();
                (json!({ "type": "object", "additionalProperties": schema }), json!({ word: value }))
            }
            8 => {
                let (first, second) = (inner(), inner());
                (
                    json!({ "type": "array", "prefixItems": [first.0, second.0], "items": false }),
                    json!([first.1, second.1]),
                )
            }
            9 => {
                let (schema, value) = inner();
                let name = format!("D{}", self.definitions.len());
                self.definitions.insert(name.clone(), schema);
                (json!({ "$ref": format!("#/$defs/{name}") }), value)
            }
            _ => {
                let (other, (schema, value)) = (inner().0, inner());
                let combined = match kind {
                    10 => json!({ "anyOf": [other, schema, { "type": "null" }] }),
                    11 => json!({ "oneOf": [schema, other] }),
                    12 => json!({ "allOf": [schema, { "not": other }] }),
                    _ => json!({ "if": other, "then": other, "else": schema }),
                };
                (combined, value)
            }
        }
    }

    /// Writes some numbers, booleans and containers inside a value as strings.
    pub fn stringify(&mut self, value: &Value, layers: usize) -> Value {
        let garble = |generator: &mut Self, child: &Value| {
            let is_quoted = !child.is_string() && !child.is_null() && layers > 0 && generator.below(3) == 0;
            let child = generator.stringify(child, layers - usize::from(is_quoted));
            if is_quoted { child.to_string().into() } else { child }
        };
        match value {
            Value::Array(items) => items.iter().map(|item| garble(self, item)).collect(),
            Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), garble(self, member))).collect(),
            scalar => scalar.clone(),
        }
    }

    /// Writes a value as Python or JavaScript might.
    pub fn literal(&mut self, value: &Value) -> String {
        let is_loose = self.below(2) == 0;
        let listed = |parts: Vec<String>| parts.join(", ") + if is_loose && !parts.is_empty() { "," } else { "" };
        match value {
            Value::Null if is_loose => "None".into(),
            Value::Bool(value) if is_loose => if *value { "True" } else { "False" }.into(),
            Value::String(text) if is_loose => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
            Value::Array(items) => format!("[{}]", listed(items.iter().map(|item| self.literal(item)).collect())),
            Value::Object(members) => {
                let write = |(key, member): (&String, &Value)| {
                    let is_bare = !key.is_empty() && key.chars().all(char::is_alphabetic) && self.below(2) == 0;
                    let key = if is_bare { key.clone() } else { self.literal(&key.as_str().into()) };
                    format!("{key}: {}", self.literal(member))
                };
                format!("{{{}}}", listed(members.iter().map(write).collect()))
            }
            other => other.to_string(),
        }
    }

    /// Adds a key to one of the objects in a value that list properties, and says how many properties that one lists.
    /// The schema must have no unions.
    pub fn add_key(&mut self, root: &Value, schema: &Value, value: &mut Value, extra: &Value) -> Option<usize> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.add_key(root, root.pointer(&reference[1..])?, value, extra);
        }
        let position = self.below(3);
        let within = match value {
            Value::Array(items) => items
                .get_mut(position)
                .map(|item| (schema["prefixItems"].get(position).unwrap_or(&schema["items"]), item)),
            Value::Object(members) => members.iter_mut().nth(position).map(|(key, member)| {
                (schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]), member)
            }),
            _ => None,
        };
        within.and_then(|(schema, value)| self.add_key(root, schema, value, extra)).or_else(|| {
            let listed = schema["properties"].as_object().filter(|_| schema["additionalProperties"].is_null())?;
            value.as_object_mut()?.insert("dryRun".into(), extra.clone());
            Some(listed.len())
        })
    }

    /// Replaces and drops parts of a value, with no regard for its schema.
    pub fn damage(&mut self, value: &Value) -> Value {
        match (self.below(12), value) {
            (0, _) => Value::Null,
            (1, _) => self.any(1, false).1,
            (2, _) => value.to_string().into(),
            (4, Value::String(text)) => text.to_uppercase().into(),
            (4, Value::Array(items)) if !items.is_empty() => items[0].clone(),
            (4, Value::Object(_)) => json!({ "input": value }),
            (5, Value::Object(members)) => {
                members.iter().map(|(key, member)| (format!("<arg_key>{key}"), member.clone())).collect()
            }
            (_, Value::Array(items)) => items.iter().map(|item| self.damage(item)).collect(),
            (roll, Value::Object(members)) => members
                .iter()
                .skip(usize::from(roll == 3))
                .map(|(key, member)| (key.clone(), self.damage(member)))
                .collect(),
            _ => value.clone(),
        }
    }
}
