//! Loads a bundle into the JavaScript engine, and makes a component that starts from the state that it left.
//!
//! The engine is in `guests/javascript`. Between calls all of its state is in its memory, so a snapshot is the engine
//! with other data segments.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use toolbay::{Code, Error, Limits, Result};
use wasm_encoder::{
    ComponentSectionId, ConstExpr, DataSection, MemorySection, MemoryType, Module, ModuleSection, SectionId,
};
use wasmtime::component::{ComponentType, Lift, Lower};

use super::{abi::ToolError, memory::MemoryLimit, take, ticking, trap, ungranted};
use crate::{Component, Source, environment_error, sections::sections};

const LOAD_TIME: Duration = Duration::from_secs(10);
const WASM_PAGE_BYTES: usize = 64 * 1024;
/// Runs of zeros this long are left out.
const BLOCK_BYTES: usize = 4096;

/// As in `engine.wit`.
#[derive(ComponentType, Lift, Lower)]
#[component(record)]
struct Program {
    globals: Vec<u8>,
    bundle: Vec<u8>,
}

/// Evaluates `globals` and then `bundle`, with nothing granted. It keeps its thread busy, in time slices.
pub async fn snapshot(engine: Bytes, globals: String, bundle: String, limits: Limits) -> Result<Vec<u8>> {
    let component = Component::new(Source::Bytes(engine.clone()), &limits)?;
    let memory = load(&component, Program { globals: globals.into(), bundle: bundle.into() }).await?;
    let snapshot =
        with_memory(&engine, &memory).ok_or_else(|| environment_error("The JavaScript engine is damaged."))?;
    if snapshot.len() > limits.component_bytes {
        return Err(Error::limit("The loaded module is too large", "limits.componentBytes", limits.component_bytes));
    }
    Ok(snapshot)
}

/// Gives the engine's memory afterwards.
async fn load(engine: &Component, source: Program) -> Result<Vec<u8>> {
    let (linked, memory) = (engine.linked(engine.compiled().await?)?, MemoryLimit::of_runtime(engine.memory_bytes()));
    let _slots = take(&linked.shared.slots, linked.slots).await?;
    let mut store = ungranted::store(linked, memory);
    let work = async {
        let instance = linked.tool.instance_pre().instantiate_async(&mut store).await?;
        let compile = instance.get_typed_func::<_, (Result<Program, ToolError>,)>(&mut store, "compile")?;
        let bytecode = compile.call_async(&mut store, (source,)).await?.0.map_err(Error::from)?;

        store = ungranted::store(linked, memory);
        let instance = linked.tool.instance_pre().instantiate_async(&mut store).await?;
        let load = instance.get_typed_func::<_, (Result<(), ToolError>,)>(&mut store, "load")?;
        load.call_async(&mut store, (bytecode,)).await?.0.map_err(Error::from)?;
        let image = instance.get_typed_func::<(), (Vec<u8>,)>(&mut store, "image")?;
        Ok(image.call_async(&mut store, ()).await?.0)
    };
    let done = tokio::time::timeout(LOAD_TIME, ticking(linked.shared, pin!(work))).await;
    match done {
        Ok(done) => done.map_err(|crash| match trap::explain(crash, &store.data().reporter.last_stderr()) {
            error if error.code == Code::LimitExceeded => error,
            error => environment_error(error.message),
        }),
        Err(_) => Err(Error::limit("The module takes too long to load", "the most ms", LOAD_TIME.as_millis())),
    }
}

/// The component, with this in the memory of its first core module.
fn with_memory(component: &[u8], memory: &[u8]) -> Option<Vec<u8>> {
    let sections_found = sections(component)?;
    let first_module = sections_found.iter().position(|section| section.id == ComponentSectionId::CoreModule as u8);
    let mut rewritten = wasm_encoder::Component::new();
    for (index, section) in sections_found.iter().enumerate() {
        if Some(index) != first_module {
            rewritten.section(section);
            continue;
        }
        let mut module = Module::new();
        for section in sections(section.data)? {
            match section.id {
                id if id == SectionId::Memory as u8 => module.section(&memory_section(memory)),
                id if id == SectionId::Data as u8 => module.section(&data_section(memory)),
                _ => module.section(&section),
            };
        }
        rewritten.section(&ModuleSection(&module));
    }
    Some(rewritten.finish())
}

fn memory_section(memory: &[u8]) -> MemorySection {
    let minimum = (memory.len() / WASM_PAGE_BYTES) as u64;
    let mut section = MemorySection::new();
    section.memory(MemoryType { minimum, maximum: None, memory64: false, shared: false, page_size_log2: None });
    section
}

fn data_section(memory: &[u8]) -> DataSection {
    let is_used: Vec<bool> = memory.chunks(BLOCK_BYTES).map(|block| block != [0; BLOCK_BYTES]).collect();
    let (mut section, mut start) = (DataSection::new(), 0);
    for run in is_used.chunk_by(|a, b| a == b) {
        let end = start + run.len() * BLOCK_BYTES;
        if run[0] {
            section.active(0, &ConstExpr::i32_const(start as i32), memory[start..end].iter().copied());
        }
        start = end;
    }
    section
}
