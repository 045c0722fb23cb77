//! The guests that run scripts: instances of one snapshot of the JavaScript engine, with nothing granted.

use std::{
    collections::HashMap,
    path::PathBuf,
    pin::pin,
    sync::{LazyLock, OnceLock},
};

use async_trait::async_trait;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use toolbay::{
    Code, Error, Limits, Result,
    script::{ScriptEngine, ScriptInstance},
};
use wasmtime::{Store, Trap};

use super::{
    Guest,
    abi::{Invocation, Tool},
    guest::TICKS_BEFORE_YIELDING,
    inline_budget::inline_or_spawned,
    memory::MemoryLimit,
    snapshot, take, ticking, trap, ungranted,
};
use crate::{Component, Source, environment_error, shared_engine::SharedEngine};

type Loading = Shared<BoxFuture<'static, Result<Component>>>;

/// The snapshots, by the folder that they were made from.
static SNAPSHOTS: LazyLock<Mutex<HashMap<PathBuf, Loading>>> = LazyLock::new(Mutex::default);
/// The share of the engine's slots that all scripts have between them, which leaves some for the tools that they call.
static SHARE: OnceLock<Semaphore> = OnceLock::new();

/// Makes the guests of one engine's scripts.
pub struct ScriptGuests {
    folder: PathBuf,
    memory: MemoryLimit,
    component: OnceLock<Component>,
}

impl ScriptGuests {
    /// `folder` has `engine.wasm`, `globals.js` and `script.js`, which are read on first use.
    pub fn new(folder: PathBuf, limits: &Limits) -> Self {
        Self { folder, memory: MemoryLimit::of_runtime(limits.memory_bytes), component: OnceLock::new() }
    }

    async fn component(&self) -> Result<&Component> {
        if let Some(component) = self.component.get() {
            return Ok(component);
        }
        let start = || tokio::spawn(load(self.folder.clone())).map(|loaded| loaded.map_err(crashed)?).boxed().shared();
        let loading = SNAPSHOTS.lock().entry(self.folder.clone()).or_insert_with(start).clone();
        let component = loading.await.inspect_err(|_| drop(SNAPSHOTS.lock().remove(&self.folder)))?;
        Ok(self.component.get_or_init(|| component))
    }
}

/// The code is Toolbay's own, so an app's limits for its components don't apply to it.
async fn load(folder: PathBuf) -> Result<Component> {
    let read = async |name: &'static str| {
        let path = folder.join(name);
        tokio::fs::read(&path)
            .await
            .map_err(|error| environment_error(format!("{} can't be read: {error}.", path.display())))
    };
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    let (engine, globals, bundle) = (read("engine.wasm").await?, read("globals.js").await?, read("script.js").await?);
    let bytes = snapshot(engine.into(), text(globals), text(bundle), Limits::default()).await?;
    let component = Component::new(Source::Bytes(bytes.into()), &Limits::default())?;
    component.linked(component.compiled().await?)?;
    Ok(component)
}

#[async_trait]
impl ScriptEngine for ScriptGuests {
    async fn ready(&self) -> Result<()> {
        self.component().await.map(drop)
    }

    async fn instantiate(&self) -> Result<Box<dyn ScriptInstance>> {
        let component = self.component().await?.clone();
        let linked = component.linked(component.compiled().await?)?;
        let (shared, tool) = (linked.shared, linked.tool.clone());
        let share = SHARE.get_or_init(|| Semaphore::new(shared.slots_per_tool));
        let slots = [take(share, linked.slots).await?, take(&shared.slots, linked.slots).await?];
        let mut store = ungranted::store(linked, self.memory);
        let instantiate = async move {
            let tool = ticking(shared, pin!(tool.instantiate_async(&mut store))).await;
            let tool = tool.map_err(|crash| trap::explain(crash, ""))?;
            Ok::<_, Error>(Box::new(Instantiated { store, tool, shared, _slots: slots }))
        };
        Ok(Box::new(Instance(Some(inline_or_spawned(instantiate).await.map_err(crashed)??))))
    }
}

/// The store is declared first, as it must go before its slots do.
struct Instantiated {
    store: Store<Guest>,
    tool: Tool,
    shared: &'static SharedEngine,
    _slots: [SemaphorePermit<'static>; 2],
}

/// Empty once a step has been abandoned.
struct Instance(Option<Box<Instantiated>>);

#[async_trait]
impl ScriptInstance for Instance {
    async fn step(&mut self, step: String, deadline_ms: Option<u64>) -> Result<String> {
        let mut instance = self.0.take().ok_or_else(|| Error::new(Code::Internal, "The script has been stopped."))?;
        let deadline_at_ms = deadline_ms.unwrap_or(0);
        let invocation = Invocation { input_json: step, configuration_json: String::new(), deadline_at_ms };
        let work = async move {
            let Instantiated { store, tool, shared, .. } = &mut *instance;
            store.set_epoch_deadline(TICKS_BEFORE_YIELDING);
            let answer = ticking(shared, pin!(tool.call_run(&mut *store, &invocation))).await;
            let answer = answer.map_err(|crash| explain(crash, &store.data().reporter.last_stderr()));
            (instance, answer)
        };
        let (instance, answer) = inline_or_spawned(work).await.map_err(crashed)?;
        self.0 = Some(instance);
        let answer = answer.and_then(|it| it.map_err(Error::from));
        answer.map_err(|mut error| {
            error.message = error.message.replacen("The tool", "The script", 1);
            error
        })
    }
}

/// The guest can't throw an error that a script can't catch, so it traps at a limit, and says which.
fn explain(crash: wasmtime::Error, stderr: &str) -> Error {
    if let Some(message) = stderr.trim().strip_prefix("limit_exceeded: ") {
        return Error::new(Code::LimitExceeded, message);
    }
    if let Some(Trap::StackOverflow) = crash.downcast_ref() {
        return Error::new(Code::LimitExceeded, "The script nests too deeply: over the size of its stack.");
    }
    trap::explain(crash, stderr)
}

fn crashed(error: tokio::task::JoinError) -> Error {
    environment_error(format!("The script's guest failed: {error}."))
}
