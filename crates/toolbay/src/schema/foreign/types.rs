//! What `type` was meant to say: other languages' names for types, `nullable`, and an `enum` of another type.

use serde_json::{Value, json};

use super::{
    Keywords,
    keywords::{deduplicate, describe},
};
use crate::schema::Types;

/// Rewrites `type` in JSON Schema's names, and gives the number that aren't known, such as a class's. With one of
/// those any value is taken, and the model is told the name.
pub(super) fn read_names(schema: &mut Keywords) -> usize {
    let written = match schema.get("type") {
        Some(Value::Array(names)) => names.clone(),
        Some(name) => vec![name.clone()],
        None => return 0,
    };
    let (mut names, mut takes_anything, mut unknown) = (Vec::new(), written.is_empty(), 0);
    for name in &written {
        let types = if name.is_null() { Some(Types::NULL) } else { name.as_str().and_then(|name| parse(name, 0)) };
        takes_anything |= types == Some(Types::ALL);
        match types {
            Some(types) => names.extend(types.names().into_iter().map(Value::from)),
            None if name.is_string() => unknown += 1,
            None => names.push(name.clone()),
        }
    }
    deduplicate(&mut names);
    if unknown > 0 {
        let listed: Vec<_> = written.iter().map(|name| name.as_str().unwrap_or("null")).collect();
        describe(schema, &format!("Type: {}.", listed.join(" or ")));
    }
    if takes_anything || unknown > 0 || schema["type"].is_null() {
        schema.shift_remove("type");
    } else if names.len() == 1 && !schema["type"].is_array() {
        schema["type"] = names.remove(0);
    } else {
        schema["type"] = names.into();
    }
    unknown
}

/// Reads a type as a programmer writes one, such as `STRING`, `List[int]`, `string[]` or `Optional[str]`.
fn parse(written: &str, depth: usize) -> Option<Types> {
    const MAX_DEPTH: usize = 8;
    let written = written.trim().to_ascii_lowercase();
    let mut open = 0;
    let is_separator = |character: char| {
        open += i64::from("[<(".contains(character)) - i64::from("]>)".contains(character));
        open == 0 && "|,".contains(character)
    };
    let one = |name: &str| {
        let name = name.trim();
        let (outer, inner) = name.split_once(['[', '<', '(']).unwrap_or((name, ""));
        let inner = || parse(inner.strip_suffix([']', '>']).filter(|_| depth < MAX_DEPTH)?, depth + 1);
        match outer.rsplit('.').next()?.trim() {
            _ if name.ends_with("[]") || name.starts_with("[]") => Some(Types::ARRAY),
            // As in a docstring's `str, optional`.
            "optional" if name == outer && name != written => Some(Types::NONE),
            "optional" | "option" => Some(inner()? | Types::NULL),
            "union" => inner(),
            outer => named(outer),
        }
    };
    written.split(is_separator).map(one).collect::<Option<Types>>().filter(|types| !types.is_empty())
}

fn named(name: &str) -> Option<Types> {
    Some(match name.trim_end_matches(|character: char| character.is_ascii_digit()) {
        "string" | "str" | "text" | "char" | "character" | "bytes" | "binary" | "file" | "path" => Types::STRING,
        "date" | "datetime" | "date-time" | "time" | "uuid" | "url" | "uri" | "email" => Types::STRING,
        "integer" | "int" | "uint" | "long" | "short" | "byte" | "bigint" | "biginteger" => Types::INTEGER,
        "i" | "u" | "isize" | "usize" => Types::INTEGER,
        "number" | "float" | "double" | "decimal" | "bigdecimal" | "numeric" | "real" | "f" => Types::NUMBER,
        "boolean" | "bool" => Types::BOOLEAN,
        "array" | "list" | "tuple" | "set" | "sequence" | "slice" | "vec" | "arraylist" | "hashset" => Types::ARRAY,
        "object" | "dict" | "dictionary" | "map" | "mapping" | "hashmap" | "hash" | "record" | "struct" => {
            Types::OBJECT
        }
        "null" | "none" | "nonetype" | "nil" | "undefined" => Types::NULL,
        "" | "any" | "unknown" | "mixed" | "json" | "interface{}" | "type_unspecified" | "enum" => Types::ALL,
        _ => return None,
    })
}

/// A listed value is one that the author takes, whatever `type` says.
pub(super) fn agree_with_enum(schema: &mut Keywords) {
    let Some(declared) = schema.get("type").map(Types::named).filter(|types| !types.is_empty()) else { return };
    let listed: Types = match (schema.get("enum"), schema.get("const")) {
        (Some(Value::Array(values)), _) => values.iter().map(Types::of_value).collect(),
        (_, Some(value)) => Types::of_value(value),
        _ => return,
    };
    let lists_items = declared.difference(Types::NULL) == Types::ARRAY && !listed.contains(Types::ARRAY);
    if lists_items && let Some(values) = schema.shift_remove("enum") {
        if let Value::Object(items) = schema.entry("items").or_insert(json!({})) {
            items.entry("enum").or_insert(values);
        }
        return;
    }
    if !declared.contains(listed) {
        // JSON Schema has no name for fractions alone.
        let whole = if listed.contains(Types::FRACTION) { Types::NUMBER } else { Types::NONE };
        schema["type"] = (listed | whole | (declared & Types::NULL)).keyword();
    }
    if declared.contains(Types::NULL) {
        add(schema, "enum", Value::Null);
    }
}

pub(super) fn allow_null(schema: &mut Keywords) {
    if ["$ref", "allOf", "oneOf", "const", "not", "if"].iter().any(|keyword| schema.contains_key(*keyword)) {
        let mut inner = std::mem::take(schema);
        for keyword in ["title", "description", "default", "$defs", "definitions"] {
            schema.extend(inner.shift_remove_entry(keyword));
        }
        schema.insert("anyOf".into(), json!([inner, { "type": "null" }]));
        return;
    }
    if let Some(name) = schema.get_mut("type").filter(|name| name.is_string()) {
        *name = json!([name.take()]);
    }
    add(schema, "type", "null".into());
    add(schema, "enum", Value::Null);
    add(schema, "anyOf", json!({ "type": "null" }));
}

/// Adds to a keyword's list, if it has one.
fn add(schema: &mut Keywords, keyword: &str, value: Value) {
    if let Some(list) = schema.get_mut(keyword).and_then(Value::as_array_mut).filter(|list| !list.contains(&value)) {
        list.push(value);
    }
}
