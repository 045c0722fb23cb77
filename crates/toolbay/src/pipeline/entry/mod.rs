//! The ways into the pipeline besides a single call. They add no stage: each calls those of [`Pipeline`](super::Pipeline).

pub(crate) mod fast_path;
pub(crate) mod prepared;
mod resolve;
mod resume;
mod script;
mod turn;
