//! A tool that a JavaScript module exports. The module is a component, whose side of this is in
//! `js/environments/javascript/runner/`.
//!
//! One component holds many tools, and each has a schema library that only the guest can run. So a call's
//! `configuration-json` says more than the options, and its outcomes are [reports](report).

mod library;
mod report;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use toolbay::{
    Definition, Executor, Failure, Id, Limits, Opaque, Outcome, Result, Run, Text, Trust, arguments::Revival,
    engine::Reach,
};

use super::{Invoked, WasmTool, check_workspace};
use crate::{Component, Sandbox, environment_error, invalid_definition};
use library::{ExportedInput, ExportedOutput, InputLibrary};

/// A module's component, which all of its tools share. It may be built after they have been registered.
#[derive(Clone, Default)]
pub struct Module(Arc<OnceLock<Component>>);

impl Module {
    /// Compiles the component, and keeps it if the module has none yet.
    pub async fn load(&self, component: Component) -> Result<()> {
        component.linked(component.compiled().await?)?;
        self.0.get_or_init(|| component);
        Ok(())
    }
}

/// Builds a module that a call needs.
#[async_trait]
pub trait ModuleLoader: Send + Sync {
    /// Returns once [`Module::load`] has. `locals` are the call's.
    async fn load(&self, locals: &Opaque) -> Result<(), Failure>;
}

/// Which of a module's tools is meant, and what the module says of it that a definition has no place for.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModuleExport {
    name: String,
    has_input_library: bool,
    /// Present where a library parses the value: what the host checks of it then.
    output_shape: Option<Value>,
    /// Whether the library may add to the arguments.
    has_defaults: bool,
    /// It counts only where it is shorter than the runtime's.
    timeout_ms: Option<u64>,
}

/// A module's tool in a sandbox.
pub struct ModuleTool {
    /// The module.
    pub module: Module,
    /// Is asked for a module that has no component yet.
    pub loader: Arc<dyn ModuleLoader>,
    /// Which tool.
    pub export: ModuleExport,
    /// What it may reach.
    pub sandbox: Sandbox,
    /// The factory's options, as JSON.
    pub options: Text,
}

impl ModuleTool {
    /// Makes this the definition's executor, and the validator of each schema that a library exported.
    pub fn bind(self, definition: &mut Definition, limits: &Limits) -> Result<()> {
        let Self { module, loader, export, sandbox, options } = self;
        let input = definition.input.as_mut().filter(|_| export.has_input_library);
        let exported = input.as_ref().map(|input| ExportedInput::new(&input.schema, limits)).transpose()?;
        let options = RawValue::from_string(options.to_string())
            .map_err(|error| invalid_definition(format!("options: they must be JSON ({error}).")))?;
        let calls = Arc::new(ModuleCalls { export, options, input: exported });
        let bound = Arc::new(Bound { module, loader, sandbox, limits: *limits, calls, tool: OnceLock::new() });
        let export = &bound.calls.export;

        if let Some(input) = input {
            input.validator = Some(Arc::new(InputLibrary(Arc::clone(&bound))));
        }
        if let Some((output, shape)) = definition.output.as_mut().zip(export.output_shape.as_ref()) {
            output.validator = Some(Arc::new(ExportedOutput::new(shape)?));
        }
        definition.timeout_ms = definition.timeout_ms.or(export.timeout_ms.filter(|own| *own < limits.timeout_ms));
        definition.executor = Arc::new(ModuleExecutor(bound));
        Ok(())
    }
}

/// What a tool's executor and its validator share.
struct Bound {
    module: Module,
    loader: Arc<dyn ModuleLoader>,
    sandbox: Sandbox,
    limits: Limits,
    calls: Arc<ModuleCalls>,
    tool: OnceLock<WasmTool>,
}

impl Bound {
    fn if_loaded(&self) -> Option<&WasmTool> {
        let component = self.module.0.get()?;
        let invoked = || Invoked::AsModule(Arc::clone(&self.calls));
        Some(self.tool.get_or_init(|| WasmTool::with(component.clone(), self.sandbox.clone(), invoked(), &self.limits)))
    }

    async fn loaded(&self, locals: &Opaque) -> Result<&WasmTool, Failure> {
        if self.if_loaded().is_none() {
            self.loader.load(locals).await?;
        }
        Ok(self.if_loaded().ok_or_else(|| environment_error("The tool's module has not been built."))?)
    }
}

struct ModuleExecutor(Arc<Bound>);

#[async_trait]
impl Executor for ModuleExecutor {
    fn start(&self, run: Run) {
        if let Some(tool) = self.0.if_loaded() {
            return tool.start(run);
        }
        let bound = Arc::clone(&self.0);
        tokio::spawn(async move {
            let loaded = tokio::select! {
                () = run.over() => return,
                loaded = bound.loaded(run.locals()) => loaded,
            };
            match loaded {
                Ok(tool) => tool.start(run),
                Err(failure) => _ = run.finish(Some(Outcome::Error(failure))),
            }
        });
    }

    fn reach(&self) -> Option<Reach> {
        Some(self.0.sandbox.reach)
    }

    /// Loading a module compiles it, so only the sandbox is left.
    async fn ready(&self) -> Result<()> {
        check_workspace(&self.0.sandbox).await
    }
}

/// How one tool's calls are put to its module, and their reports read.
pub(super) struct ModuleCalls {
    export: ModuleExport,
    options: Box<RawValue>,
    input: Option<ExportedInput>,
}

#[derive(Serialize)]
struct Configuration<'a> {
    export: &'a str,
    options: &'a RawValue,
    revivals: &'a [Revival],
    /// With none, the guest only validates the arguments, and gives what it made of them.
    caller: Option<Caller<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Caller<'a> {
    id: Id,
    trust: Trust,
    tenant_id: &'a str,
    user_id: Option<&'a str>,
    session_id: Option<&'a str>,
    run_id: Option<&'a str>,
}

impl ModuleCalls {
    pub(super) fn configuration_for(&self, run: &Run) -> String {
        let identity = run.identity();
        let caller = Caller {
            id: run.id(),
            trust: run.trust(),
            tenant_id: identity.tenant(),
            user_id: identity.user_id.as_deref(),
            session_id: identity.session_id.as_deref(),
            run_id: identity.run_id.as_deref(),
        };
        let revivals = self.input.as_ref().map(|input| input.revivals(run.input())).unwrap_or_default();
        self.configuration(&revivals, Some(caller))
    }

    fn configuration(&self, revivals: &[Revival], caller: Option<Caller<'_>>) -> String {
        let configuration = Configuration { export: &self.export.name, options: &self.options, revivals, caller };
        serde_json::to_string(&configuration).unwrap_or_default()
    }
}
