//! How values cross between Rust and JavaScript.

pub mod incoming;
pub mod outgoing;
pub mod text;
