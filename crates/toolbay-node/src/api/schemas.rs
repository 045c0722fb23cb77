//! JSON Schemas on their own: `jsonSchema()`, and a factory's options.

use napi::bindgen_prelude::External;
use napi_derive::napi;
use toolbay::{
    Code, Error,
    schema::{Schema, Validator, describe_issues},
};

use crate::{
    from_json, to_json,
    wire::{Throws, about},
};

/// Compiles a schema, or throws what is wrong with it. `subject` starts the message.
#[napi(catch_unwind, namespace = "schemas")]
pub fn compile(schema: String, formats: bool, subject: String) -> Throws<External<Schema>> {
    let document = from_json(&schema, Code::InvalidDefinition);
    let schema = document.and_then(|document| Schema::new(document, Validator::Core { formats }));
    Throws(schema.map(External::new).map_err(about(subject)))
}

/// What is wrong with a value, as JSON, if anything is.
#[napi(catch_unwind, namespace = "schemas")]
pub fn check(schema: &External<Schema>, json: String) -> Option<String> {
    Some(schema.check(&json)).filter(|issues| !issues.is_empty()).map(|issues| to_json(&issues))
}

/// A valid value with its defaults filled in. Throws for an invalid one.
#[napi(catch_unwind, namespace = "schemas")]
pub fn fill_defaults(schema: &External<Schema>, json: String, subject: String) -> Throws<String> {
    let invalid = |issues: Vec<_>| Error::new(Code::InvalidDefinition, describe_issues(&issues));
    Throws(schema.with_defaults(&json).map_err(invalid).map_err(about(subject)))
}
