//! The runtime that an AI agent's tools run in.
//!
//! An [`Engine`] takes the tool calls that a model made, and gives one safe, small, well-formed [`CallResult`] for
//! each. It validates and repairs arguments, holds calls for approval, and undoes work that fails half way. It is the
//! core of the `toolbay` npm package, and has no Node in it.
//!
//! ```
//! use serde_json::{Value, json};
//! use toolbay::engine::{
//!     Channels, Config, Engine, Identity, MemoryStore, OnFailure, References, Tool, ToolContext, ToolError,
//!     ToolRegistry, UndoRegistry, async_trait, builtin_tools,
//! };
//!
//! struct Welcome;
//!
//! #[async_trait]
//! impl Tool for Welcome {
//!     fn name(&self) -> &str {
//!         "welcome"
//!     }
//!
//!     async fn execute(&self, ctx: &ToolContext, args: Value) -> Result<Value, ToolError> {
//!         ctx.stage_effect("email", json!({ "customer": args["customer"] }), None)?;
//!         Ok(json!("The mail leaves on commit."))
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> toolbay::Result<()> {
//! let (tools, undo) = (ToolRegistry::new(), UndoRegistry::new());
//! builtin_tools::register_builtin_tools(&tools, "workspace")?;
//! builtin_tools::register_builtin_undo_factories(&undo);
//! tools.register(Welcome)?;
//! let channels = Channels::none().with("email", |mail| async move {
//!     assert_eq!(mail.payload, json!({ "customer": 7 }));
//!     Ok(())
//! });
//! let engine = Engine::new(MemoryStore::default(), tools, undo, channels, Config::default())?;
//!
//! let tx = engine.begin(Identity::of_tenant("acme"), OnFailure::RollBack, References::Resolve).await?;
//! tx.invoke("record.insert", json!({ "table": "customers", "id": 7 })).await?;
//! tx.invoke("welcome", json!({ "customer": "${steps.1.id}" })).await?;
//! assert_eq!(tx.commit().await?.delivered, 1);
//! # Ok(())
//! # }
//! ```
//!
//! `toolbay-store` adds durable stores, `toolbay-wasm` sandboxed tools, and `toolbay-grpc` a server.
//!
//! # Stability
//!
//! What these pages show follows semantic versioning: start at [`engine`]. Items that are hidden from them serve
//! Toolbay's other crates, and may change in any release. So may the methods of [`engine::Store`] and
//! [`engine::Artifacts`], which only Toolbay's crates implement. [`Identity`], [`Annotations`] and [`CallOptions`] may
//! gain fields, so end a literal of one with `..Default::default()`.

mod approval;
mod call_result;
mod calls;
mod capped_map;
mod embed;
mod error;
mod event;
mod executor;
mod glob;
mod identity;
mod lease;
mod limits;
mod markup;
mod measurement;
mod nearest;
mod outcome;
mod pipeline;
mod quota;
mod text;
mod tools;
mod transaction;

pub mod engine;
pub mod model;

// Shared with Toolbay's other crates and its tests. These are not part of the stable API.
#[doc(hidden)]
pub mod arguments;
#[doc(hidden)]
pub mod artifacts;
#[doc(hidden)]
pub mod builtins;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod declarations;
#[doc(hidden)]
pub mod documents;
#[doc(hidden)]
pub mod hints;
#[doc(hidden)]
pub mod hooks;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod mask;
#[doc(hidden)]
pub mod own_files;
#[doc(hidden)]
pub mod providers;
#[doc(hidden)]
pub mod results;
#[doc(hidden)]
pub mod schema;
#[doc(hidden)]
pub mod script;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub use self::{
    engine::Dependencies,
    event::{EventType, Observer},
    executor::{Executor, OutcomeKind, Run},
    measurement::Measurement,
    nearest::nearest,
    outcome::{Body, Failure, Outcome, Output, Thrown},
    tools::definition::{InputValidator, OutputValidator, blame},
};

pub use call_result::{ArtifactRef, CallResult, Decision, Repair, Status};
pub use engine::{CallOptions, CallRequest, Config, Engine};
pub use error::{Code, Error, Result};
pub use event::{CallDetails, Emission, Event};
pub use identity::{Access, DEFAULT_TENANT, Id, Identity, StandingId, TransactionId, Trust};
pub use limits::Limits;
pub use outcome::{Media, Opaque};
pub use text::Text;
pub use tools::definition::{Annotations, Approval, Contract, Definition};
