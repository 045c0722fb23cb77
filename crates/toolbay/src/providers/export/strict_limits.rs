//! How large a strict schema may be. OpenAI counts each schema alone, and Anthropic all of a request's together.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    Grammar,
    changes::{Log, Refusal},
    keywords::{children, list},
    source::MAX_DEPTH,
};

/// What the strict tools of a request have used so far.
#[derive(Default)]
pub(crate) struct StrictUsage {
    tools: usize,
    optionals: usize,
    unions: usize,
}

impl StrictUsage {
    /// Counts an exported schema, unless it would pass a limit.
    pub fn add(&mut self, grammar: Grammar, schema: &Value) -> Result<(), Refusal> {
        let reach = Reach::of(schema, schema, &mut HashMap::from([("#", Reach::default())]), 0);
        if grammar == Grammar::AnthropicStrict {
            let after = Self {
                tools: self.tools + 1,
                optionals: self.optionals.saturating_add(reach.optionals),
                unions: self.unions.saturating_add(reach.unions),
            };
            within(after.tools, 20, "strict tools in a request")?;
            within(after.optionals, 24, "optional parameters in a request")?;
            within(after.unions, 16, "parameters with a union type in a request")?;
            *self = after;
            return Ok(());
        }
        let size = Size::of(schema);
        within(reach.levels, 10, "levels of nesting")?;
        within(size.properties, 5000, "properties")?;
        within(size.choices, 1000, "enum values")?;
        within(size.characters, 120_000, "characters in names and enum values")?;
        within(size.longest_large_enum, 15_000, "characters in an enum of over 250 values")
    }
}

fn within(count: usize, most: usize, what: &str) -> Result<(), Refusal> {
    if count <= most {
        return Ok(());
    }
    Err(Log::default().over_limit(format!("It would pass strict mode's limit of {most} {what}.")))
}

/// What a schema amounts to with its references followed.
#[derive(Clone, Copy, Default)]
struct Reach {
    levels: usize,
    optionals: usize,
    unions: usize,
}

impl Reach {
    const ENDLESS: Self = Self { levels: usize::MAX, optionals: usize::MAX, unions: usize::MAX };

    fn of<'a>(schema: &'a Value, document: &'a Value, known: &mut HashMap<&'a str, Self>, depth: usize) -> Self {
        let Some(keywords) = schema.as_object() else { return Self::default() };
        if depth > 2 * MAX_DEPTH {
            return Self::ENDLESS;
        }
        if let Some(pointer) = keywords.get("$ref").and_then(Value::as_str) {
            if let Some(reach) = known.get(pointer) {
                return *reach;
            }
            // Going round a cycle adds nothing.
            known.insert(pointer, Self::default());
            let target = document.pointer(pointer.trim_start_matches('#')).unwrap_or(&Value::Null);
            let reach = Self::of(target, document, known, depth + 1);
            known.insert(pointer, reach);
            return reach;
        }
        let properties = keywords.get("properties").and_then(Value::as_object).map_or(0, |listed| listed.len());
        let mut reach = Self {
            levels: 0,
            optionals: properties.saturating_sub(list(keywords, "required").len()),
            unions: (keywords.contains_key("anyOf") || list(keywords, "type").len() > 1).into(),
        };
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| *keyword != "$defs") {
            for (_, child) in children(keyword, value) {
                let below = Self::of(child, document, known, depth + 1);
                reach.levels = reach.levels.max(below.levels);
                reach.optionals = reach.optionals.saturating_add(below.optionals);
                reach.unions = reach.unions.saturating_add(below.unions);
            }
        }
        let is_level = keywords.contains_key("properties") || keywords.contains_key("items");
        Self { levels: reach.levels.saturating_add(is_level.into()), ..reach }
    }
}

/// What a schema amounts to as it is written.
#[derive(Default)]
struct Size {
    properties: usize,
    choices: usize,
    characters: usize,
    longest_large_enum: usize,
}

impl Size {
    fn of(schema: &Value) -> Self {
        let length =
            |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), |text| text.chars().count());
        let (mut size, mut stack) = (Self::default(), vec![schema]);
        while let Some(schema) = stack.pop() {
            for (keyword, value) in schema.as_object().into_iter().flatten() {
                match (keyword.as_str(), value) {
                    ("properties" | "$defs", Value::Object(named)) => {
                        size.properties += if keyword == "properties" { named.len() } else { 0 };
                        size.characters += named.keys().map(|name| name.chars().count()).sum::<usize>();
                    }
                    ("enum", Value::Array(choices)) => {
                        let characters: usize = choices.iter().map(length).sum();
                        size.choices += choices.len();
                        size.characters += characters;
                        if choices.len() > 250 {
                            size.longest_large_enum = size.longest_large_enum.max(characters);
                        }
                    }
                    ("const", constant) => size.characters += length(constant),
                    _ => {}
                }
                stack.extend(children(keyword, value).into_iter().map(|(_, child)| child));
            }
        }
        size
    }
}
