//! JSON Schemas as TypeScript declarations, for a model that writes scripts and for `toolbay build`.
//!
//! What TypeScript can't express is `unknown`. The text grows in proportion to the schema, as each `$ref` becomes an alias.

mod constraints;
mod text;
mod types;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::text::doc_comment;
use self::{
    text::{indented, property_name},
    types::{EMPTY_OBJECT, TypeWriter},
};
use crate::tools::Listing;

/// Which values a type is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Usage {
    /// What a script gives a tool. Its comments have the constraints that a type can't.
    Input,
    /// What an app gives a factory.
    Options,
    /// What a tool gives.
    Output,
    /// What a schema library gives, which may hold the `Date`s and `BigInt`s that its schema calls strings.
    LibraryOutput,
}

/// The aliases that some types refer to. No two have the same name.
#[derive(Debug, Default, Serialize)]
pub struct Aliases(Vec<String>);

/// A schema's type. Its aliases are added to the others of its file.
pub fn type_of(schema: &Value, usage: Usage, aliases: &mut Aliases) -> String {
    TypeWriter::write(schema, usage, &mut aliases.0)
}

/// Declares a script's `tools`, or gives `None` as soon as that passes `max_bytes`.
pub fn declare_tools(tools: impl IntoIterator<Item = Listing>, max_bytes: usize) -> Option<String> {
    let (mut text, mut aliases) = (String::from("declare const tools: {\n"), Aliases::default());
    for tool in tools {
        text += &indented(&method(&tool, &mut aliases));
        if text.len() > max_bytes {
            return None;
        }
    }
    text += "};";
    text.extend(aliases.0.iter().flat_map(|alias| ["\n", alias]));
    (text.len() <= max_bytes).then_some(text)
}

fn method(tool: &Listing, aliases: &mut Aliases) -> String {
    let input = type_of(&tool.input_schema, Usage::Input, aliases);
    let is_object = input == EMPTY_OBJECT || input.starts_with('{');
    let is_optional = is_object && tool.input_schema["required"].as_array().is_none_or(Vec::is_empty);
    let parameter = format!("input{}: {input}", if is_optional { "?" } else { "" });
    let value = tool.output_schema.as_ref().map(|schema| type_of(schema, Usage::Output, aliases));
    let (comment, name) = (doc_comment(&tool.description), property_name(&tool.name));
    format!("{comment}{name}({parameter}): Promise<{}>;\n", value.as_deref().unwrap_or("unknown"))
}
