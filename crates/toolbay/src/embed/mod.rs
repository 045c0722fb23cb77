//! The engine for a Rust program, with no Node around it.
//!
//! | File | Job |
//! |---|---|
//! | `tool.rs`, `typed.rs`, `settings.rs` | What a tool's author implements |
//! | `context.rs`, `blocking.rs` | What a tool is given, and how its synchronous methods wait for the store |
//! | `execution.rs` | Running a tool to its end, whatever it does |
//! | `registry.rs`, `undo.rs`, `channels.rs` | The tools, undos and effect channels of an engine |
//! | `builder.rs`, `hooks.rs` | Putting an engine together |
//! | `overrides.rs` | Fixed arguments and result hooks, as closures |
//! | `values.rs` | Calling with Rust values in place of JSON text |

mod blocking;
mod builder;
mod channels;
mod context;
mod execution;
mod hooks;
mod overrides;
mod registry;
mod settings;
mod tool;
mod typed;
mod undo;
mod values;

pub use builder::{EngineBuilder, IntoShared};
pub use channels::{Channels, Outgoing};
pub use context::{EffectKey, State, ToolContext};
pub(crate) use execution::catch_panic;
pub use overrides::ToolOutcome;
pub use registry::ToolRegistry;
pub use tool::{Tool, ToolError};
pub use typed::TypedTool;
pub use undo::{UndoAction, UndoRegistry};
pub(crate) use values::read_value;
