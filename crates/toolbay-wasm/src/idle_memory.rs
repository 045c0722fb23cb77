//! Gives the memory of the pool's unused slots back to the system.
//!
//! A slot keeps the pages that its last guest touched, which makes the next call quick. wasmtime never lets go of them, so
//! a burst of guests would leave its memory resident for good.

use std::{io, thread, time::Duration};

use wasm_encoder::{ExportKind, ExportSection, MemorySection, MemoryType};
use wasmtime::{Instance, Module, Store};

use crate::shared_engine::SharedEngine;

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// What unused slots may keep: enough for the few that steady work needs.
const KEPT_BYTES: usize = 32 * 1024 * 1024;
const EXPORT: &str = "memory";

/// Starts the thread that does it.
pub(crate) fn release_from_now_on() -> io::Result<()> {
    let keep_releasing = || {
        loop {
            thread::sleep(CHECK_EVERY);
            let _or_next_time = SharedEngine::get().map(release);
        }
    };
    thread::Builder::new().name("toolbay-memory".into()).spawn(keep_releasing).map(drop)
}

/// The only way to a slot is to put an instance in it. Each is held to the end, so that the next gets another slot.
fn release(shared: &SharedEngine) -> wasmtime::Result<()> {
    let Some(pool) = shared.engine.pooling_allocator_metrics() else { return Ok(()) };
    if pool.unused_memory_bytes_resident() <= KEPT_BYTES {
        return Ok(());
    }
    let module = Module::new(&shared.engine, empty_memory())?;
    let reserved = usize::try_from(shared.engine.get_memory_reservation())?;
    // The store is declared last, as it must go before its slots do.
    let (mut slots, mut store) = (Vec::new(), Store::new(&shared.engine, ()));
    while pool.unused_memory_bytes_resident() > 0
        && let Ok(slot) = shared.slots.try_acquire()
    {
        slots.push(slot);
        let Some(memory) = Instance::new(&mut store, &module, &[])?.get_memory(&mut store, EXPORT) else { break };
        #[allow(unsafe_code, reason = "wasmtime has no way to decommit a slot")]
        // SAFETY: the range is this memory's reservation, which nothing else uses while the store has it. The slot has been
        // wiped and has no image, so its pages are zeros, as they will be when they are next touched.
        unsafe {
            libc::madvise(memory.data_ptr(&store).cast(), reserved, libc::MADV_DONTNEED)
        };
    }
    Ok(())
}

/// A module that only exports a memory of no pages.
fn empty_memory() -> Vec<u8> {
    let memory = MemoryType { minimum: 0, maximum: None, memory64: false, shared: false, page_size_log2: None };
    let mut module = wasm_encoder::Module::new();
    module.section(MemorySection::new().memory(memory));
    module.section(ExportSection::new().export(EXPORT, ExportKind::Memory, 0));
    module.finish()
}
