//! How values cross between Rust and JavaScript.

pub mod direct;
pub mod error;
pub mod header;
pub mod incoming;
pub mod outgoing;
pub mod short;
pub mod text;

pub use error::{Throws, about, throws};
pub use header::{Header, HeaderRef};
pub use incoming::{Kept, MediaBytes};
pub use outgoing::{Encoded, Message, Object, Question, kind, list};
pub use short::{KnownCall, Short};
pub use text::{SharedText, Utf8, identity};
