//! How values cross between Rust and JavaScript.

pub mod error;
pub mod incoming;
pub mod outgoing;
pub mod text;

pub use error::{Throws, about, throws};
pub use incoming::{Kept, MediaBytes};
pub use outgoing::{Encoded, Message, Object, kind, list};
pub use text::Utf8;
