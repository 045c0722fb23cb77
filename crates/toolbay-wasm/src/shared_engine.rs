//! The process's one wasm engine, and the slots that limit how many instances it runs.

use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::sync::OnceCell;
use tokio::sync::Semaphore;
use toolbay::Result;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, component::Linker};

use crate::{
    call::{self, Guest},
    environment_error,
    epoch_ticker::EpochTicker,
};

const MIB: usize = 1024 * 1024;

/// A slot is room for one memory, [`TABLES_PER_SLOT`] tables and a stack, which is what most components need.
const POOLED_SLOTS: u32 = 1000;
const ON_DEMAND_SLOTS: u32 = 32;
pub(crate) const TABLES_PER_SLOT: u32 = 4;
/// Without a pool, guests share this much memory, so that they can't use up the address space of the host.
pub(crate) const ON_DEMAND_MEMORY_BYTES: usize = 1024 * MIB;

pub(crate) const MAX_SLOTS_PER_CALL: u32 = 8;
pub(crate) const MAX_CORE_INSTANCES: u32 = 256;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 100_000;

pub(crate) struct SharedEngine {
    pub(crate) engine: Engine,
    pub(crate) linker: Linker<Guest>,
    pub(crate) ticker: EpochTicker,
    /// A full pool fails instead of waiting, so calls queue here.
    pub(crate) slots: Semaphore,
    /// How many slots one tool may hold: half, so that a tool whose calls hang doesn't shut out the others.
    pub(crate) slots_per_tool: usize,
    /// Counted only where address space is too short for a pool, which reserves terabytes, as under `ulimit -v`.
    /// Memories are then mapped at their size, and bounds are checked.
    memory_in_use: Option<AtomicUsize>,
}

impl SharedEngine {
    /// The first use takes milliseconds, so it belongs on the thread that loads a component.
    pub(crate) fn get() -> Result<&'static Self> {
        static SHARED: OnceCell<SharedEngine> = OnceCell::new();
        SHARED
            .get_or_try_init(Self::start)
            .map_err(|error| environment_error(format!("The wasm engine can't start: {error:#}.")))
    }

    fn start() -> wasmtime::Result<Self> {
        let (engine, memory_in_use, slots) = match Engine::new(&pooled_config()) {
            Ok(engine) => (engine, None, POOLED_SLOTS),
            Err(_) => (Engine::new(&on_demand_config())?, Some(0.into()), ON_DEMAND_SLOTS),
        };
        #[cfg(target_os = "linux")]
        crate::idle_memory::release_from_now_on()?;
        Ok(Self {
            linker: call::linker(&engine)?,
            ticker: EpochTicker::start(engine.clone())?,
            slots: Semaphore::new(slots as usize),
            slots_per_tool: slots as usize / 2,
            engine,
            memory_in_use,
        })
    }

    /// Whether guests may have this much more memory between them. If so, it counts until it is released.
    pub(crate) fn claim_memory(&self, bytes: usize) -> bool {
        let Some(memory_in_use) = &self.memory_in_use else { return true };
        let add = |used: usize| used.checked_add(bytes).filter(|total| *total <= ON_DEMAND_MEMORY_BYTES);
        memory_in_use.try_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    pub(crate) fn release_memory(&self, bytes: usize) {
        if let Some(memory_in_use) = &self.memory_in_use {
            memory_in_use.fetch_sub(bytes, Ordering::Relaxed);
        }
    }
}

pub(crate) fn slots_needed(memories: u32, tables: u32) -> u32 {
    memories.max(tables.div_ceil(TABLES_PER_SLOT)).max(1)
}

fn common_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(MIB).async_stack_size(2 * MIB);
    // Traps are explained by their kind and the guest's stderr. Without these tables, cached code is smaller.
    config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(cfg!(windows));
    config
}

fn pooled_config() -> Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(POOLED_SLOTS)
        .total_memories(POOLED_SLOTS)
        .total_stacks(POOLED_SLOTS)
        .total_tables(POOLED_SLOTS * TABLES_PER_SLOT)
        .total_core_instances(POOLED_SLOTS * MAX_CORE_INSTANCES)
        .max_memories_per_module(MAX_SLOTS_PER_CALL)
        .max_tables_per_module(MAX_SLOTS_PER_CALL * TABLES_PER_SLOT)
        .max_core_instance_size(8 * MIB)
        .max_component_instance_size(16 * MIB)
        .table_elements(MAX_TABLE_ELEMENTS)
        // Wiping the few pages that a call touched is much quicker than faulting them in again.
        .linear_memory_keep_resident(2 * MIB)
        .table_keep_resident(64 * 1024)
        .pagemap_scan(Enabled::Auto)
        .max_unused_warm_slots(16);
    let mut config = common_config();
    config.allocation_strategy(pool);
    config
}

fn on_demand_config() -> Config {
    let mut config = common_config();
    // A memory that outgrows its spare room is copied, so the room is as large as all the slots can afford.
    config.memory_reservation(0).memory_guard_size(64 * 1024).memory_reservation_for_growth(32 * MIB as u64);
    config
}
