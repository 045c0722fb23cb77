//! Runs a guest outside any call, with nothing granted and under a short deadline.

use std::{pin::pin, sync::Arc, time::Duration};

use toolbay::{Code, Error, Result};
use wasmtime::{Store, component::ComponentExportIndex};

use super::{
    Guest,
    abi::{Invocation, ToolError},
    memory::MemoryLimit,
    reporter::Reporter,
    take, ticking, trap,
};
use crate::{Sandbox, load::Linked};

const TIME: Duration = Duration::from_secs(5);
const DESCRIPTION_BYTES: usize = 1024 * 1024;

/// Runs a component's `describe` export.
pub(crate) async fn describe(linked: &Linked, export: &ComponentExportIndex, memory_bytes: usize) -> Result<String> {
    with_store(linked, "describe", MemoryLimit::of_runtime(memory_bytes), async |store| {
        store.set_hostcall_fuel(DESCRIPTION_BYTES);
        let instance = linked.tool.instance_pre().instantiate_async(&mut *store).await?;
        Ok(instance.get_typed_func::<(), (String,)>(&mut *store, export)?.call_async(store, ()).await?.0)
    })
    .await
}

/// Runs a component's `run` export.
pub(super) async fn run(
    linked: &Linked,
    invocation: &Invocation,
    memory: MemoryLimit,
) -> Result<Result<String, ToolError>> {
    with_store(linked, "run", memory, async |store| {
        linked.tool.instantiate_async(&mut *store).await?.call_run(store, invocation).await
    })
    .await
}

/// The store of a guest that belongs to no call. It must be dropped before its slots are.
pub(super) fn store(linked: &Linked, memory: MemoryLimit) -> Store<Guest> {
    let sandbox = Sandbox::default();
    Guest::new(linked.shared, Arc::new(Reporter::new(None, &sandbox)), &sandbox, memory).into_store(linked)
}

async fn with_store<T>(
    linked: &Linked,
    export: &str,
    memory: MemoryLimit,
    work: impl AsyncFnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
) -> Result<T> {
    let _slots = take(&linked.shared.slots, linked.slots).await?;
    let mut store = store(linked, memory);
    let done = tokio::time::timeout(TIME, ticking(linked.shared, pin!(work(&mut store)))).await;
    match done {
        Ok(done) => done.map_err(|crash| trap::explain(crash, &store.data().reporter.last_stderr())),
        Err(_) => Err(Error::new(Code::Timeout, format!("`{export}` took more than {TIME:?}."))),
    }
}
