//! The runtime that an AI agent's tools run in.

mod call_result;
mod error;
mod identity;
mod limits;
mod outcome;
mod text;

pub mod artifacts;

// Shared with Toolbay's other crates and its tests. These are not part of the stable API.
#[doc(hidden)]
pub mod arguments;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod dialect;
#[doc(hidden)]
pub mod hints;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod results;
#[doc(hidden)]
pub mod schema;

pub use call_result::{ArtifactRef, CallResult, Repair, Status};
pub use error::{Code, Error, Result};
pub use identity::{Access, DEFAULT_TENANT, Id, Identity, Trust};
pub use limits::Limits;
pub use outcome::{Body, Envelope, Failure, Media, Opaque, Outcome, Output, Thrown};
pub use text::Text;
