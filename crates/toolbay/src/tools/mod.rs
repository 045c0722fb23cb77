//! Tools: their definitions, and which of them are offered.

pub(crate) mod catalog;
pub(crate) mod definition;
pub(crate) mod skills;
pub(crate) mod view;
