//! The tools of an embedded engine.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Tool;
use crate::{
    Code, Contract, Definition, Engine, Error, Limits, Result, blame,
    results::{Overrides, Policy, READ_RESULT},
    tools::{self, Tools},
};

/// A set of tools. Clones share it, and a tool that is registered later reaches the engines that were built on it.
#[derive(Clone, Default)]
pub struct ToolRegistry(Arc<Mutex<Registered>>);

#[derive(Default)]
struct Registered {
    definitions: Vec<Definition>,
    names: rustc_hash::FxHashSet<String>,
    engines: Vec<Weak<Tools>>,
}

impl ToolRegistry {
    /// A registry with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a [`Tool`] or a [`TypedTool`](super::TypedTool), bare or in an `Arc`.
    ///
    /// # Errors
    /// `invalid_definition`, naming the tool and the field, for a bad name or schema, or a name that is taken.
    pub fn register(&self, tool: impl Tool) -> Result<()> {
        self.register_definition(Definition::of(tool))
    }

    /// Adds a tool that runs elsewhere, such as a `toolbay_wasm::WasmTool`, or a built-in one whose settings have been
    /// changed. It fails as [`ToolRegistry::register`] does.
    pub fn register_definition(&self, definition: Definition) -> Result<()> {
        // A size policy can only be checked on top of an engine's.
        let alone = Definition { results: Overrides::default(), ..copy(&definition) };
        tools::Tool::new(alone, Policy::default(), &Limits::default())?;

        let Registered { definitions, names, engines } = &mut *self.0.lock();
        let name = &definition.name;
        if name == READ_RESULT || names.contains(name) {
            let taken = Error::new(Code::InvalidDefinition, "duplicate name: another tool already has it.");
            return Err(blame(name, "name")(taken));
        }
        engines.retain(|engine| engine.strong_count() > 0);
        for tools in engines.iter().filter_map(Weak::upgrade) {
            tools.register(copy(&definition))?;
        }
        names.insert(name.clone());
        definitions.push(definition);
        Ok(())
    }

    /// The names of the tools, in the order of registration.
    pub fn names(&self) -> Vec<String> {
        self.0.lock().definitions.iter().map(|definition| definition.name.clone()).collect()
    }

    /// Gives an engine these tools, and all that follow.
    pub(super) fn attach(&self, engine: &Engine) -> Result<()> {
        let Registered { definitions, engines, .. } = &mut *self.0.lock();
        definitions.iter().try_for_each(|definition| engine.pipeline.tools.register(copy(definition)).map(drop))?;
        engines.push(Arc::downgrade(&engine.pipeline.tools));
        Ok(())
    }
}

fn copy(definition: &Definition) -> Definition {
    fn contract<J: ?Sized>(contract: &Contract<J>) -> Contract<J> {
        Contract { schema: contract.schema.clone(), validator: contract.validator.clone() }
    }
    Definition {
        name: definition.name.clone(),
        description: definition.description.clone(),
        input: definition.input.as_ref().map(contract),
        output: definition.output.as_ref().map(contract),
        approval: definition.approval.clone(),
        executor: definition.executor.clone(),
        overridden: definition.overridden.clone(),
        ..*definition
    }
}
