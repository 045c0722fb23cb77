//! Polls the engine's futures on the JavaScript thread.

pub mod callbacks;
pub mod inbox;
pub mod runtime;
pub mod task;
