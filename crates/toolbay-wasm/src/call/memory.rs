//! The bound on a guest's memories and tables, taken together.

use async_trait::async_trait;
use toolbay::Error;
use wasmtime::ResourceLimiterAsync;

use crate::shared_engine::{
    MAX_CORE_INSTANCES, MAX_TABLE_ELEMENTS, ON_DEMAND_MEMORY_BYTES, SharedEngine, TABLES_PER_SLOT,
};

const OUT_OF_MEMORY: &str = "The tool ran out of memory";
/// One instruction can fill all of a memory, and can't be interrupted. Past this, a guest stops running inline.
const MAX_INLINE_BYTES: usize = 4 * 1024 * 1024;

/// A number of bytes, and the option that set it.
#[derive(Clone, Copy)]
pub(super) struct MemoryLimit {
    pub(super) bytes: usize,
    pub(super) name: &'static str,
}

impl MemoryLimit {
    pub(super) fn of_runtime(bytes: usize) -> Self {
        Self { bytes, name: "limits.memoryBytes" }
    }
}

/// Growth past the limit traps. Merely refused, it would end as an `unreachable` that explains nothing.
pub(super) struct Memory {
    shared: &'static SharedEngine,
    pub(super) limit: MemoryLimit,
    used: usize,
    /// How many of the engine's slots the guest holds.
    pub(super) slots: u32,
}

impl Memory {
    pub(super) fn new(shared: &'static SharedEngine, limit: MemoryLimit) -> Self {
        Self { shared, limit, used: 0, slots: 0 }
    }

    async fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        if bytes > self.limit.bytes - self.used {
            return Err(Error::limit(OUT_OF_MEMORY, self.limit.name, self.limit.bytes).into());
        }
        if !self.shared.claim_memory(bytes) {
            let shared = "the memory that all guests share while address space is limited";
            return Err(Error::limit(OUT_OF_MEMORY, shared, ON_DEMAND_MEMORY_BYTES).with_retryable(true).into());
        }
        let was_small = self.used <= MAX_INLINE_BYTES;
        self.used += bytes;
        if was_small && self.used > MAX_INLINE_BYTES {
            tokio::task::yield_now().await;
        }
        Ok(true)
    }
}

#[async_trait]
impl ResourceLimiterAsync for Memory {
    async fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current)).await
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(Error::new(toolbay::Code::LimitExceeded, format!("{OUT_OF_MEMORY}: {error:#}.")).into())
    }

    async fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return Err(Error::limit("The tool's table is too large", "the most elements", MAX_TABLE_ELEMENTS).into());
        }
        self.grow(desired.saturating_sub(current) * size_of::<usize>()).await
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn memories(&self) -> usize {
        self.slots as usize
    }

    fn tables(&self) -> usize {
        (self.slots * TABLES_PER_SLOT) as usize
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.shared.release_memory(self.used);
    }
}
