//! TypeScript declarations, for `toolbay build`.

use napi_derive::napi;
use serde_json::{Value, json};
use toolbay::{
    Code,
    declarations::{self, Aliases, Usage, type_of},
};

use crate::{from_json, to_json, wire::Throws};

/// The types of one file's schemas, each given with its usage, and the aliases that they refer to.
#[napi(catch_unwind, namespace = "declarations")]
pub fn types(schemas: String) -> Throws<String> {
    Throws(from_json(&schemas, Code::InvalidDefinition).map(|schemas: Vec<(Value, Usage)>| {
        let mut aliases = Aliases::default();
        let types: Vec<_> = schemas.iter().map(|(schema, usage)| type_of(schema, *usage, &mut aliases)).collect();
        to_json(&json!({ "types": types, "aliases": aliases }))
    }))
}

/// A doc comment and its line break, or nothing where there is no text.
#[napi(catch_unwind, namespace = "declarations")]
pub fn doc_comment(text: String) -> String {
    declarations::doc_comment(&text)
}
