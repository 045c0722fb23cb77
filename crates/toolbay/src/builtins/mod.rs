//! Tools for state, records, files and effects. All that they change is rolled back with their transaction.
//!
//! | Tool | Arguments |
//! |---|---|
//! | `kv.get`, `kv.delete` | `key` |
//! | `kv.put` | `key`, `value` |
//! | `record.insert` | `table`, `id`, `fields?`, `references?` |
//! | `record.get` | `table`, `id` |
//! | `fs.read` | `path` |
//! | `fs.write` | `path`, `contents`, `encoding?` |
//! | `effect.stage` | `channel`, `payload?`, `idempotency_key?` |
//!
//! To offer only some, or to ask for approval, pick from [`definitions`]:
//!
//! ```
//! use toolbay::engine::{Approval, ToolRegistry, builtin_tools};
//!
//! let tools = ToolRegistry::new();
//! for mut tool in builtin_tools::definitions("workspace")? {
//!     if tool.name == "fs.write" {
//!         tool.approval = Approval::Always;
//!     }
//!     tools.register_definition(tool)?;
//! }
//! # Ok::<(), toolbay::Error>(())
//! ```

mod builtin;
mod effect;
mod files;
mod kv;
mod record;

use crate::{
    Definition, Result,
    engine::{ToolRegistry, UndoRegistry},
};
pub(crate) use files::register_undo_factory;
pub use files::{Workspace, tenant_folder};

/// The largest file that `fs.read` reads and that `fs.write` writes or replaces: 16 MiB.
pub const MAX_FILE_BYTES: usize = 16 * 1024 * 1024;

/// Registers every built-in tool. The `fs` tools are confined to `root`, which the first write makes if it is absent.
///
/// Each tenant but the default one gets a folder of its own beside `root`, unless that is a [`Workspace::shared`].
///
/// # Errors
/// `invalid_definition` if `root` is empty, or one of their names is taken.
pub fn register_builtin_tools(tools: &ToolRegistry, root: impl Into<Workspace>) -> Result<()> {
    definitions(root)?.into_iter().try_for_each(|definition| tools.register_definition(definition))
}

/// Registers the factories of the built-in tools' undos.
///
/// Every engine has them besides its own, so that any can recover what another has left. Leaving this out loses nothing.
pub fn register_builtin_undo_factories(undo: &UndoRegistry) {
    register_undo_factory(undo, None);
}

/// The built-in tools, for [`ToolRegistry::register_definition`]. It fails if `root` is empty.
pub fn definitions(root: impl Into<Workspace>) -> Result<Vec<Definition>> {
    Ok(all(Some(&root.into()))?.collect())
}

/// One built-in tool. With no `root`, there are no `fs` tools.
#[doc(hidden)]
pub fn definition(name: &str, root: Option<&Workspace>) -> Result<Option<Definition>> {
    Ok(all(root)?.find(|definition| definition.name == name))
}

fn all(root: Option<&Workspace>) -> Result<impl Iterator<Item = Definition> + use<>> {
    let files = root.map(files::tools).transpose()?.into_iter().flatten();
    Ok(kv::tools().into_iter().chain(record::tools()).chain(files).chain([effect::tool()]))
}
