//! Registering and listing tools and skills.

use std::sync::Arc;

use napi::bindgen_prelude::{External, Uint8ArraySlice};
use napi_derive::napi;
use serde::Deserialize;
use serde_json::json;
use toolbay::{
    Annotations, Approval, Code, Contract, Definition, Engine, Error, Executor, Result, Trust,
    engine::{Reach, Retry, builtin_tools},
    results::Overrides,
};
use toolbay_wasm::Module;

use super::{
    overrides::OverrideSpec,
    wasm::{self, WasmSpec},
};
use crate::{
    executor::{Js, RuntimeRef},
    from_json, to_json,
    wire::{Kept, Throws, about, throws},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolSpec {
    description: String,
    input: Option<SchemaSpec>,
    output: Option<SchemaSpec>,
    #[serde(default)]
    annotations: Annotations,
    approval: ApprovalSpec,
    #[serde(default)]
    result_trust: Trust,
    reads_trust: bool,
    #[serde(default)]
    parallel: bool,
    timeout_ms: Option<u64>,
    #[serde(default)]
    results: Overrides,
    retry: Option<Retry>,
    concurrency: Option<u32>,
    /// What the app says of the tool, innermost first. The fields above are what it says of itself.
    overrides: Vec<OverrideSpec>,
    /// Whether it runs in a sandbox that another environment keeps.
    sandboxed_elsewhere: bool,
    wasm: Option<WasmSpec>,
    builtin: Option<BuiltinSpec>,
}

#[derive(Deserialize)]
struct BuiltinSpec {
    /// An override may have given the tool another.
    name: String,
    /// Only the `fs` tools have one.
    root: Option<String>,
    shared: Option<bool>,
}

#[derive(Deserialize)]
struct SchemaSpec {
    json: String,
    /// Whether a schema library's validator also checks values.
    library: bool,
}

impl SchemaSpec {
    fn contract<J: ?Sized>(self, side: &str, validator: Arc<J>) -> Result<Contract<J>> {
        let schema = serde_json::from_str(&self.json).map_err(|error| {
            Error::new(Code::InvalidDefinition, format!("{side}: the schema can't be read: {error}."))
        })?;
        Ok(Contract { schema, validator: self.library.then_some(validator) })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ApprovalSpec {
    Never,
    Always,
    Sometimes,
}

/// Adds a tool, and gives its time limit in milliseconds. JavaScript keeps its handler and validators under `kept`.
/// `component` is given for one whose wasm comes as bytes, and `module` for one that a JavaScript module exports.
#[napi(catch_unwind, namespace = "tools")]
pub fn register(
    runtime: RuntimeRef,
    name: String,
    spec: String,
    kept: u32,
    component: Option<Uint8ArraySlice<'_>>,
    module: Option<&External<Module>>,
    replace: Option<bool>,
) -> Throws<Option<f64>> {
    let parts = Kept::new(kept, &runtime.inbox);
    let definition = define(&runtime.engine, &name, &spec, parts, component.as_deref(), module.map(|module| &**module));
    let definition = definition.map_err(about(format_args!("Tool {name:?}")));
    let tools = &runtime.engine.pipeline.tools;
    let timeout = definition.and_then(|it| if replace == Some(true) { tools.replace(it) } else { tools.register(it) });
    Throws(timeout.map(|timeout| timeout.map(|timeout| timeout.as_millis() as f64)))
}

/// Removes a tool, and says whether there was one.
#[napi(catch_unwind, namespace = "tools")]
pub fn unregister(runtime: RuntimeRef, name: String) -> bool {
    runtime.engine.pipeline.tools.unregister(&name)
}

fn define(
    engine: &Engine,
    name: &str,
    spec: &str,
    parts: Kept,
    bytes: Option<&[u8]>,
    module: Option<&Module>,
) -> Result<Definition> {
    let spec: ToolSpec = from_json(spec, Code::InvalidDefinition)?;
    let js = Arc::new(Js(parts));
    let mut module_tool = None;
    let executor: Arc<dyn Executor> = match (spec.wasm, spec.builtin) {
        (Some(wasm), _) if let Some(module) = module => {
            module_tool = Some(wasm::module_tool(wasm, module, js.clone())?);
            js.clone()
        }
        (Some(wasm), _) => Arc::new(wasm::tool(wasm, bytes, engine.limits())?),
        (None, Some(builtin)) => builtin_named(builtin)?.executor,
        (None, None) => js.clone(),
    };
    let mut definition = Definition::new(name, spec.description, executor);
    definition.input = spec.input.map(|input| input.contract("input", js.clone() as _)).transpose()?;
    definition.output = spec.output.map(|output| output.contract("output", js.clone() as _)).transpose()?;
    definition.annotations = spec.annotations;
    definition.approval = match spec.approval {
        ApprovalSpec::Never => Approval::Never,
        ApprovalSpec::Always => Approval::Always,
        ApprovalSpec::Sometimes => Approval::When(js.clone()),
    };
    definition.result_trust = spec.result_trust;
    definition.reads_trust = spec.reads_trust;
    definition.parallel = spec.parallel;
    definition.timeout_ms = spec.timeout_ms;
    definition.results = spec.results;
    definition.retry = spec.retry;
    definition.concurrency = spec.concurrency;
    if let Some(tool) = module_tool {
        tool.bind(&mut definition, engine.limits())?;
    }
    definition =
        if spec.sandboxed_elsewhere { definition.limit_to(Reach::UNKNOWN) } else { definition.limit_to_grants() };
    let mut overrides = spec.overrides.into_iter().enumerate();
    overrides.try_fold(definition, |definition, (index, spec)| Ok(definition.with(spec.changes(&js, index)?)))
}

fn builtin_named(BuiltinSpec { name, root, shared }: BuiltinSpec) -> Result<Definition> {
    let workspace = root.map(builtin_tools::Workspace::new);
    let workspace = workspace.map(|workspace| shared.into_iter().fold(workspace, builtin_tools::Workspace::shared));
    let found = builtin_tools::definition(&name, workspace.as_ref())?;
    found.ok_or_else(|| Error::new(Code::InvalidDefinition, "this version of Toolbay has no such built-in tool."))
}

/// A built-in tool's description, input schema and annotations, as JSON.
#[napi(catch_unwind, namespace = "tools")]
pub fn describe_builtin(name: String, root: Option<String>) -> Throws<String> {
    throws(|| {
        let Definition { description, input, annotations, .. } =
            builtin_named(BuiltinSpec { name, root, shared: None })?;
        let input = input.map(|input| input.schema);
        Ok(to_json(&json!({ "description": description, "input": input, "annotations": annotations })))
    })
}

/// The registered tools, as JSON.
#[napi(catch_unwind, namespace = "tools")]
pub fn list(runtime: RuntimeRef) -> String {
    to_json(&runtime.engine.tools())
}

#[napi(catch_unwind, namespace = "tools")]
pub fn register_skill(runtime: RuntimeRef, skill: String) -> Throws<()> {
    let skill = from_json(&skill, Code::InvalidDefinition).map_err(about("A skill"));
    Throws(skill.and_then(|skill| runtime.engine.register_skill(skill)))
}

/// The registered skills, as JSON.
#[napi(catch_unwind, namespace = "tools")]
pub fn list_skills(runtime: RuntimeRef) -> String {
    to_json(&runtime.engine.skills())
}

/// Whether a call to this tool could be parked.
#[napi(catch_unwind, namespace = "tools")]
pub fn may_park(runtime: RuntimeRef, name: String) -> bool {
    runtime.engine.pipeline.may_park(&name)
}

/// Whether a queue runs this tool's calls beside their neighbours.
#[napi(catch_unwind, namespace = "tools")]
pub fn is_parallel(runtime: RuntimeRef, name: String) -> bool {
    runtime.engine.pipeline.tools.is_parallel(&name)
}
