//! Building a runtime, and giving it tools.

use std::{collections::HashSet, path::Path, sync::Arc};

use napi::bindgen_prelude::{External, Function, Uint8ArraySlice};
use napi_derive::napi;
use serde::Deserialize;
use serde_json::json;
use toolbay::{
    Annotations, Approval, Code, Config, Contract, Definition, Engine, Error, Executor, Parts, Result, Trust,
    engine::builtin_tools, hooks::Hooks, results::Overrides,
};
use toolbay_store::Place;

use super::wasm::{self, WasmSpec};
use crate::{
    executor::{
        callbacks::{Handlers, Js},
        inbox::Inbox,
        runtime::{Runtime, RuntimeRef, ViewOwner},
        task::{Flags, Task},
    },
    from_json, thrown, to_json,
    wire::{incoming::Kept, outgoing::Hook},
};

/// The tenant of a call that names none.
#[napi]
pub const DEFAULT_TENANT: &str = toolbay::DEFAULT_TENANT;

/// How the mark around an untrusted tool's content starts.
#[napi]
pub const MARK_START: &str = toolbay::results::MARK_START;

/// The token of questions to `undo` and `effects` functions. No task has it.
#[napi]
pub const HANDLERS_TOKEN: u32 = u32::MAX;

/// Where a `store` option points.
#[napi(catch_unwind)]
pub fn locate_store(store: String) -> napi::Result<String> {
    let place = match toolbay_store::locate(&store).map_err(thrown)? {
        Place::File(path) => json!({ "kind": "file", "path": path.to_string_lossy() }),
        Place::Postgres { schema, ssl_mode, root_certificates } => {
            let roots = root_certificates.as_deref().map(Path::to_string_lossy);
            json!({ "kind": "postgres", "schema": schema, "sslMode": ssl_mode, "rootCertificates": roots })
        }
    };
    Ok(place.to_string())
}

/// A runtime's storage, and which hooks it has. The hooks themselves stay in JavaScript.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setup {
    store: Option<String>,
    artifacts: Option<String>,
    on_tool_call: bool,
    on_approval: bool,
    link: bool,
    undo: HashSet<String>,
    effects: HashSet<String>,
}

/// Builds a runtime, and gives its number and the object that keeps it.
/// `take_messages` is called whenever there are messages that JavaScript doesn't know of.
#[napi(catch_unwind)]
pub fn create_host(
    config: String,
    setup: String,
    take_messages: Function<'_, (), ()>,
) -> napi::Result<(u32, External<ViewOwner>)> {
    let inbox = Arc::new(Inbox::new(&take_messages)?);
    let handlers = Task::new(HANDLERS_TOKEN, &inbox, Flags::default());
    let engine = build(&config, &setup, &handlers).map_err(thrown)?;
    let owner = ViewOwner::new(Runtime::new(engine, inbox, handlers));
    Ok((owner.number, External::new(owner)))
}

fn build(config: &str, setup: &str, handlers: &Arc<Task>) -> Result<Engine> {
    let config: Config = from_json(config, Code::InvalidDefinition)?;
    let setup: Setup = from_json(setup, Code::InvalidDefinition)?;
    let toolbay_store::Storage { store, artifacts } =
        toolbay_store::at(setup.store.as_deref(), setup.artifacts.as_deref())?;
    let hooks = Hooks {
        on_tool_call: setup.on_tool_call.then(|| Arc::new(Js(Hook::OnToolCall)) as _),
        on_approval: setup.on_approval.then(|| Arc::new(Js(Hook::OnApproval)) as _),
        link: setup.link.then(|| Arc::new(Js(())) as _),
        model: Some(Arc::new(Js(()))),
    };
    let undoer = Arc::new(Handlers { names: setup.undo, task: handlers.clone() });
    let dispatcher = Arc::new(Handlers { names: setup.effects, task: handlers.clone() });
    let observer = Some(handlers.inbox.clone() as _);
    Engine::with_parts(
        config,
        Parts { store, artifacts, hooks, undoer: Some(undoer), dispatcher: Some(dispatcher), observer },
    )
}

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
    #[serde(default)]
    parallel: bool,
    timeout_ms: Option<u64>,
    #[serde(default)]
    results: Overrides,
    wasm: Option<WasmSpec>,
    builtin: Option<BuiltinSpec>,
}

#[derive(Deserialize)]
struct BuiltinSpec {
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
enum ApprovalSpec {
    Never,
    Always,
    Sometimes,
}

/// Adds a tool, and gives its time limit in milliseconds. JavaScript keeps its handler and validators under `kept`.
/// `component` is given for one whose wasm comes as bytes.
#[napi(catch_unwind)]
pub fn register(
    runtime: RuntimeRef,
    name: String,
    spec: String,
    kept: u32,
    component: Option<Uint8ArraySlice<'_>>,
) -> napi::Result<Option<f64>> {
    let parts = Kept::new(kept, &runtime.inbox);
    let definition = define(&runtime.engine, &name, &spec, parts, component.as_deref()).map_err(|mut error: Error| {
        error.message = format!("Tool {name:?}: {}", error.message);
        error
    });
    let timeout = definition.and_then(|definition| runtime.engine.register(definition)).map_err(thrown)?;
    Ok(timeout.map(|timeout| timeout.as_millis() as f64))
}

fn define(engine: &Engine, name: &str, spec: &str, parts: Kept, bytes: Option<&[u8]>) -> Result<Definition> {
    let spec: ToolSpec = from_json(spec, Code::InvalidDefinition)?;
    let js = Arc::new(Js(parts));
    let executor: Arc<dyn Executor> = match (spec.wasm, spec.builtin) {
        (Some(wasm), _) => Arc::new(wasm::tool(wasm, bytes, engine.limits())?),
        (None, Some(builtin)) => builtin_named(name, builtin)?.executor,
        (None, None) => js.clone(),
    };
    let mut definition = Definition::new(name, spec.description, executor);
    definition.input = spec.input.map(|input| input.contract("input", js.clone() as _)).transpose()?;
    definition.output = spec.output.map(|output| output.contract("output", js.clone() as _)).transpose()?;
    definition.annotations = spec.annotations;
    definition.approval = match spec.approval {
        ApprovalSpec::Never => Approval::Never,
        ApprovalSpec::Always => Approval::Always,
        ApprovalSpec::Sometimes => Approval::When(js),
    };
    definition.result_trust = spec.result_trust;
    definition.parallel = spec.parallel;
    definition.timeout_ms = spec.timeout_ms;
    definition.results = spec.results;
    Ok(definition)
}

fn builtin_named(name: &str, BuiltinSpec { root, shared }: BuiltinSpec) -> Result<Definition> {
    let workspace = root.map(builtin_tools::Workspace::new);
    let workspace = workspace.map(|workspace| shared.into_iter().fold(workspace, builtin_tools::Workspace::shared));
    let found = builtin_tools::definition(name, workspace.as_ref())?;
    found.ok_or_else(|| Error::new(Code::InvalidDefinition, "this version of Toolbay has no such built-in tool."))
}

/// A built-in tool's description, input schema and annotations, as JSON.
#[napi(catch_unwind)]
pub fn describe_builtin(name: String, root: Option<String>) -> napi::Result<String> {
    let Definition { description, input, annotations, .. } =
        builtin_named(&name, BuiltinSpec { root, shared: None }).map_err(thrown)?;
    let input = input.map(|input| input.schema);
    Ok(to_json(&json!({ "description": description, "input": input, "annotations": annotations })))
}

/// The registered tools, as JSON.
#[napi(catch_unwind)]
pub fn list_tools(runtime: RuntimeRef) -> String {
    to_json(&runtime.engine.tools())
}

/// Adds a skill.
#[napi(catch_unwind)]
pub fn register_skill(runtime: RuntimeRef, skill: String) -> napi::Result<()> {
    let skill = from_json(&skill, Code::InvalidDefinition).map_err(|mut error| {
        error.message = format!("A skill: {}", error.message);
        error
    });
    skill.and_then(|skill| runtime.engine.register_skill(skill)).map_err(thrown)
}

/// The registered skills, as JSON.
#[napi(catch_unwind)]
pub fn list_skills(runtime: RuntimeRef) -> String {
    to_json(&runtime.engine.skills())
}

/// Makes a view with these skills active. Gives its number, the object that keeps it, and the JSON of its guidance.
#[napi(catch_unwind)]
pub fn create_view(
    runtime: RuntimeRef,
    skills: Vec<String>,
    also: Vec<String>,
) -> napi::Result<(u32, External<ViewOwner>, String)> {
    let engine = runtime.engine.view(&skills, also).map_err(thrown)?;
    let guidance = to_json(&engine.guidance());
    let owner = ViewOwner::of_view(&runtime, engine);
    Ok((owner.number, External::new(owner), guidance))
}
