//! Runs tools as sandboxed WebAssembly components.
//!
//! A [`Component`] is the code, a [`Sandbox`] is what the code may reach, and a [`WasmTool`] joins the two as an
//! executor. Every call gets a fresh instance, and can be stopped whatever it is doing.

mod call;
mod epoch_ticker;
// Only on Linux does a slot keep its pages.
#[cfg(target_os = "linux")]
mod idle_memory;
mod inspect;
mod load;
mod owner;
mod sandbox;
mod sections;
mod shared_engine;

pub use call::WasmTool;
pub use inspect::{Description, Inspection, Need};
pub use load::{Component, Source};
pub use sandbox::{Filesystem, Grants, NetworkGrant, Permission, Sandbox, TransactionGrant, TransactionParts};

// Shared with the Node binding. It is not part of the stable API.
#[doc(hidden)]
pub use call::{Module, ModuleExport, ModuleLoader, ModuleTool, ScriptGuests, set_inline_budget, snapshot};

/// The component or its sandbox can't be used.
fn environment_error(message: impl Into<String>) -> toolbay::Error {
    toolbay::Error::new(toolbay::Code::EnvironmentError, message)
}

/// The app's own code asks for something that can never work.
fn invalid_definition(message: impl Into<String>) -> toolbay::Error {
    toolbay::Error::new(toolbay::Code::InvalidDefinition, message)
}
