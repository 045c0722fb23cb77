//! JSON Schemas, compiled to judge values and to guide repair.
