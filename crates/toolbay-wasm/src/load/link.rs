//! Checks that a component is a tool, and binds its imports.

use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use super::compile::SharedCode;
use crate::{
    call::{Guest, ToolPre},
    shared_engine::{self, MAX_SLOTS_PER_CALL, SharedEngine},
};

const REBUILD: &str =
    "Build it for the world `tool` of brain:tool@0.2.0, which is in the toolbay package's wit folder.";

/// A component with all the work done that its calls can share.
pub(crate) struct Linked {
    pub(crate) shared: &'static SharedEngine,
    pub(crate) tool: ToolPre<Guest>,
    pub(crate) describe: Option<ComponentExportIndex>,
    pub(crate) slots: u32,
    /// Headers are lists within a list, which can overlap. So with `wasi:http`, even a small guest that has no grant
    /// can have the host copy hundreds of megabytes in one step.
    pub(crate) may_stall_host: bool,
}

impl Linked {
    /// The error is the rest of a sentence that starts with the component's name.
    pub(super) fn new(
        shared: &'static SharedEngine,
        code: &Component,
        shared_code: Option<&SharedCode>,
    ) -> Result<Self, String> {
        if code.get_export_index(None, "run").is_none() {
            let kind = code.component_type();
            let exports: Vec<_> = kind.exports(&shared.engine).map(|(name, _)| name).take(8).collect();
            let exports = if exports.is_empty() { "nothing, unless it is cut off".into() } else { exports.join(", ") };
            return Err(format!(
                "is built for another world: it has no `run` export, and exports {exports}. {REBUILD}"
            ));
        }
        let instance = bind(shared, code, shared_code).map_err(|error| {
            format!(
                "has an import that Toolbay doesn't provide: {error:#}. A tool may import brain:tool@0.2, \
                 toolbay:tool@0.1 and WASI 0.2. Remove the import, or compose the component with one that exports it."
            )
        })?;
        let tool = ToolPre::new(instance)
            .map_err(|error| format!("has a `run` export of the wrong type: {error:#}. {REBUILD}"))?;

        let needs = code.resources_required();
        let slots = needs.map(|needs| shared_engine::slots_needed(needs.num_memories, needs.num_tables));
        // wasmtime can't say what an imported module needs. Its store holds it to what it is given here.
        let slots = slots.or(shared_code.map(|_| 1));
        let slots = slots.filter(|slots| *slots <= MAX_SLOTS_PER_CALL).ok_or_else(|| {
            format!("has too many memories or tables. Build it from at most {MAX_SLOTS_PER_CALL} components.")
        })?;
        let interface = code.get_export_index(None, "toolbay:tool/describe@0.1.0");
        let describe = interface.and_then(|interface| code.get_export_index(Some(&interface), "describe"));
        let may_stall_host =
            code.component_type().imports(&shared.engine).any(|(name, _)| name.starts_with("wasi:http/"));
        Ok(Self { shared, tool, describe, slots, may_stall_host })
    }
}

fn bind(
    shared: &SharedEngine,
    code: &Component,
    shared_code: Option<&SharedCode>,
) -> wasmtime::Result<InstancePre<Guest>> {
    let Some(SharedCode { import, module }) = shared_code else { return shared.linker.instantiate_pre(code) };
    let mut linker = shared.linker.clone();
    linker.root().module(import, module)?;
    linker.instantiate_pre(code)
}
