//! Wasm components and their sandboxes.

use std::{path::PathBuf, sync::Arc, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use napi::bindgen_prelude::{External, Uint8ArraySlice};
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{Code, Error, Limits, Result, Text};
use toolbay_wasm::{Component, Grants, Module, ModuleExport, ModuleLoader, ModuleTool, Sandbox, Source, WasmTool};

use crate::{
    executor::RuntimeRef,
    from_json, to_json,
    wire::{Throws, about},
};

#[derive(Deserialize)]
#[serde(tag = "from", rename_all = "camelCase")]
enum SourceSpec {
    Path { path: PathBuf },
    Url { url: String, sha256: String },
    Bytes,
    Module { export: ModuleExport },
}

#[derive(Deserialize)]
pub struct WasmSpec {
    source: SourceSpec,
    #[serde(default)]
    grants: Grants,
    /// The factory's options, as JSON text.
    options: Text,
}

fn component(source: SourceSpec, bytes: Option<&[u8]>, limits: &Limits) -> Result<Component> {
    let source = match source {
        SourceSpec::Path { path } => Source::Path(path),
        SourceSpec::Url { url, sha256 } => Source::Url { url, sha256 },
        SourceSpec::Bytes => Source::Bytes(Bytes::copy_from_slice(bytes.unwrap_or_default())),
        SourceSpec::Module { .. } => return Err(not_a_component()),
    };
    Component::new(source, limits)
}

pub fn tool(spec: WasmSpec, bytes: Option<&[u8]>, limits: &Limits) -> Result<WasmTool> {
    let WasmSpec { source, grants, options } = spec;
    Ok(WasmTool::new(component(source, bytes, limits)?, Sandbox::new(grants)?, options, limits))
}

pub fn module_tool(spec: WasmSpec, module: &Module, loader: Arc<dyn ModuleLoader>) -> Result<ModuleTool> {
    let WasmSpec { source: SourceSpec::Module { export }, grants, options } = spec else {
        return Err(not_a_component());
    };
    Ok(ModuleTool { module: module.clone(), loader, export, sandbox: Sandbox::new(grants)?, options })
}

fn not_a_component() -> Error {
    Error::new(Code::InvalidDefinition, "its module was loaded by another copy of Toolbay.")
}

/// A JavaScript module that has no component yet.
#[napi(catch_unwind, namespace = "wasm")]
pub fn create_module() -> External<Module> {
    External::new(Module::default())
}

/// Begins compiling a module's component. With `describe`, the answer is the text that it describes itself with.
#[napi(catch_unwind, namespace = "wasm")]
pub fn load_module(
    runtime: RuntimeRef,
    token: u32,
    module: &External<Module>,
    source: String,
    bytes: Option<Uint8ArraySlice<'_>>,
    describe: bool,
) {
    let module = Module::clone(module);
    let component = from_json(&source, Code::InvalidDefinition)
        .and_then(|source| component(source, bytes.as_deref(), runtime.engine.limits()));
    runtime.operate(token, async move {
        let component = component?;
        let description = if describe { Some(component.describe_as_text().await?) } else { None };
        module.load(component).await?;
        Ok(to_json(&description))
    });
}

/// Lets short guests run on this thread, for so many milliseconds in all.
#[napi(catch_unwind, namespace = "wasm")]
pub fn set_inline_budget(ms: u32) {
    toolbay_wasm::set_inline_budget(Duration::from_millis(ms.into()));
}

/// Throws if `wasmEnv`'s options make no sense.
#[napi(catch_unwind, namespace = "wasm")]
pub fn check_grants(grants: String, subject: String) -> Throws<()> {
    Throws(from_json(&grants, Code::InvalidDefinition).and_then(Sandbox::new).map(drop).map_err(about(subject)))
}

/// Begins reading a component's description of itself. With `inspect`, also what it imports and needs.
#[napi(catch_unwind, namespace = "wasm")]
pub fn describe(runtime: RuntimeRef, token: u32, source: String, bytes: Option<Uint8ArraySlice<'_>>, inspect: bool) {
    let component = from_json(&source, Code::InvalidDefinition)
        .and_then(|source| component(source, bytes.as_deref(), runtime.engine.limits()));
    runtime.operate(token, async move {
        let component = component?;
        Ok(if inspect { to_json(&component.inspect().await?) } else { to_json(&component.describe().await?) })
    });
}

/// Begins loading a bundle into the JavaScript engine. The answer is a component, in base64.
#[napi(catch_unwind, namespace = "wasm")]
pub fn snapshot(runtime: RuntimeRef, token: u32, engine: Uint8ArraySlice<'_>, globals: String, bundle: String) {
    let loading = toolbay_wasm::snapshot(Bytes::copy_from_slice(&engine), globals, bundle, *runtime.engine.limits());
    let work = async { Ok(format!("\"{}\"", BASE64_STANDARD.encode(loading.await?))) };
    runtime.operate(token, async move {
        let crashed = |error| toolbay::Error::new(Code::EnvironmentError, format!("Loading was stopped: {error}."));
        tokio::spawn(work).await.map_err(crashed)?
    });
}
