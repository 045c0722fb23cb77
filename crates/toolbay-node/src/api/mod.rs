//! The functions that JavaScript calls, one file for each thing that they act on.

mod calls;
mod documents;
mod engine;
mod fast_path;
mod framework;
mod mask;
mod operations;
mod provider;
mod schemas;
pub mod scopes;
mod transactions;
mod wasm;
