//! Polls the engine's futures on the JavaScript thread.

pub mod callbacks;
pub mod children;
mod inbox;
pub mod overrides;
pub mod runtime;
pub mod task;

pub use callbacks::{Handlers, Js, ToolParts};
pub use children::TurnTask;
pub use inbox::{Inbox, Token};
pub use overrides::{FixedKey, Layer};
pub use runtime::{Runtime, RuntimeRef, ViewOwner, enter_tokio};
pub use task::{Answer, Flags, Task};
