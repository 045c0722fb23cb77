//! The runtime that an AI agent's tools run in.
//!
//! An [`Engine`] takes the tool calls that a model made, and gives one safe, small, well-formed [`CallResult`] for
//! each. It is the core of the `toolbay` npm package, and has no Node in it. That package is the supported interface:
//! this crate's own API may change between releases.

mod call_result;
mod definition;
mod error;
mod event;
mod executor;
mod identity;
mod limits;
mod nearest;
mod outcome;
mod recent;
mod text;

pub mod artifacts;
pub mod engine;
pub mod model;
pub mod policy;
pub mod store;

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

pub use call_result::{ArtifactRef, CallResult, Decision, Repair, Status};
pub use definition::{Annotations, Approval, Contract, Definition, InputJudge, OutputJudge, blame};
pub use engine::{CallOptions, CallRequest, Config, Engine, Parts};
pub use error::{Code, Error, Result};
pub use event::{Emission, Event, EventType, Observer};
pub use executor::{Executor, Run};
pub use identity::{Access, DEFAULT_TENANT, Id, Identity, TransactionId, Trust};
pub use limits::Limits;
pub use outcome::{Body, Envelope, Failure, Media, Opaque, Outcome, Output, Thrown};
pub use text::Text;
