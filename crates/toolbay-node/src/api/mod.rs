//! The functions that JavaScript calls, by what they act on. Each file is one namespace of the addon.

mod calls;
mod declarations;
mod documents;
mod engine;
pub mod fast_path;
mod framework;
mod json;
mod leases;
mod mask;
mod metrics;
mod operations;
mod overrides;
mod provider;
mod quotas;
mod results;
mod schemas;
pub mod scopes;
mod search;
mod tasks;
mod tools;
mod transactions;
mod turns;
mod wasm;
