//! From a model's argument text to a tool's input, under both kinds of validator.

mod defaults;
mod errors;
mod generated;
mod harness;
mod keys;
mod library;
mod limits;
mod patterns;
mod properties;
mod repair;
mod screen;
mod text;
mod undeclared;
