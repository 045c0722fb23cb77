//! JSON Schemas on their own: `jsonSchema()`, and a factory's options.

use napi::bindgen_prelude::External;
use napi_derive::napi;
use toolbay::{
    Code, Error,
    schema::{Schema, Validator, describe_issues},
};

use crate::{from_json, thrown, to_json};

/// Compiles a schema, or throws what is wrong with it.
#[napi(catch_unwind)]
pub fn compile_schema(schema: String, formats: bool) -> napi::Result<External<Schema>> {
    from_json(&schema, Code::InvalidDefinition)
        .and_then(|document| Schema::new(document, Validator::Core { formats }))
        .map(External::new)
        .map_err(thrown)
}

/// What is wrong with a value, as JSON, if anything is.
#[napi(catch_unwind)]
pub fn check_value(schema: &External<Schema>, json: String) -> Option<String> {
    Some(schema.check(&json)).filter(|issues| !issues.is_empty()).map(|issues| to_json(&issues))
}

/// A valid value with its defaults filled in. Throws for an invalid one.
#[napi(catch_unwind)]
pub fn fill_defaults(schema: &External<Schema>, json: String) -> napi::Result<String> {
    schema.with_defaults(&json).map_err(|issues| thrown(Error::new(Code::InvalidDefinition, describe_issues(&issues))))
}
