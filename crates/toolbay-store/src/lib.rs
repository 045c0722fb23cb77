//! Durable call stores and artifact storage.

pub mod artifacts;
