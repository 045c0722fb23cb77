//! Tools: their definitions, and which of them are offered.

pub(crate) mod definition;
pub(crate) mod skills;
pub(crate) mod tool;
pub(crate) mod view;
