//! One call, top to bottom: wait for a slot, mount, instantiate, run under the deadline, report, clean up.

mod abi;
mod guest;
mod inline_budget;
mod memory;
mod module;
mod output;
mod reporter;
mod script;
mod snapshot;
mod transaction;
mod trap;
mod ungranted;

use std::{
    future::{pending, poll_fn},
    pin::{Pin, pin},
    sync::{Arc, OnceLock},
    task::Poll,
    time::Duration,
};

use async_trait::async_trait;
use tokio::sync::{Semaphore, SemaphorePermit};
use toolbay::{Executor, Limits, Outcome, Result, Run, Text, engine::Reach, mask::Cut};
use wasmtime::Store;
use wasmtime_wasi::WasiCtxBuilder;

use crate::{Component, Sandbox, environment_error, load::Linked, sandbox::files::Quota, shared_engine::SharedEngine};
use abi::Invocation;
pub(crate) use abi::ToolPre;
pub(crate) use guest::{Guest, linker};
use inline_budget::ShortCallStreak;
pub use inline_budget::set_inline_budget;
use memory::MemoryLimit;
use module::ModuleCalls;
pub use module::{Module, ModuleExport, ModuleLoader, ModuleTool};
use reporter::Reporter;
pub use script::ScriptGuests;
pub use snapshot::snapshot;
use transaction::TransactionAccess;
pub(crate) use ungranted::describe;

/// How long a guest may go on after it has called `finish`.
const GRACE: Duration = Duration::from_millis(100);

/// A component in a sandbox, as something that an engine can call.
pub struct WasmTool(Arc<ToolInner>);

struct ToolInner {
    component: Component,
    sandbox: Sandbox,
    invoked: Invoked,
    memory: MemoryLimit,
    limits: Limits,
    /// This tool's share of the engine's slots.
    share: OnceLock<Semaphore>,
    streak: ShortCallStreak,
}

/// What a guest gets as its `configuration-json`.
enum Invoked {
    WithOptions(Text),
    AsModule(Arc<ModuleCalls>),
}

/// A call that has all it needs to start. The store is declared first, as it must go before its slots do.
struct Prepared<'a> {
    store: Store<Guest>,
    linked: &'a Linked,
    _slots: [SemaphorePermit<'a>; 2],
}

/// Why work was abandoned.
enum Stop {
    Deadline,
    Over,
}

impl WasmTool {
    /// `options_json` reaches the guest as its `configuration-json`.
    pub fn new(component: Component, sandbox: Sandbox, options_json: Text, limits: &Limits) -> Self {
        Self::with(component, sandbox, Invoked::WithOptions(options_json), limits)
    }

    fn with(component: Component, sandbox: Sandbox, invoked: Invoked, limits: &Limits) -> Self {
        let memory = match sandbox.memory_bytes {
            Some(bytes) => MemoryLimit { bytes, name: "memoryBytes" },
            None => MemoryLimit::of_runtime(limits.memory_bytes),
        };
        Self(Arc::new(ToolInner {
            component,
            sandbox,
            invoked,
            memory,
            limits: *limits,
            share: OnceLock::new(),
            streak: ShortCallStreak::default(),
        }))
    }
}

#[async_trait]
impl Executor for WasmTool {
    fn start(&self, run: Run) {
        let may_start_inline = self.0.streak.begin() && self.0.component.yields_promptly();
        let tool = Arc::clone(&self.0);
        let mut call = Box::pin(async move { tool.streak.count(pin!(tool.call(run))).await });
        if !(may_start_inline && inline_budget::finishes_inline(call.as_mut())) {
            tokio::spawn(call);
        }
    }

    fn reach(&self) -> Option<Reach> {
        Some(self.0.sandbox.reach)
    }

    async fn ready(&self) -> Result<()> {
        self.0.linked().await?;
        check_workspace(&self.0.sandbox).await
    }
}

impl ToolInner {
    async fn call(&self, run: Run) {
        run.mask_credentials(&self.sandbox.credentials);
        let reporter = Arc::new(Reporter::new(Some(run.clone()), &self.sandbox));
        let mut prepared = match supervise(&run, &reporter, pin!(self.prepare(&reporter))).await {
            Ok(Ok(prepared)) => prepared,
            Ok(Err(error)) => return reporter.conclude(error.into()),
            Err(Stop::Deadline) => return reporter.conclude(Outcome::Timeout),
            Err(Stop::Over) => return,
        };
        let Prepared { store, linked, .. } = &mut prepared;
        let ended = supervise(&run, &reporter, ticking(linked.shared, pin!(self.invoke(linked, store, &run)))).await;
        let outcome = match ended {
            Ok(Ok(outcome)) => Some(outcome),
            Ok(Err(crash)) => Some(trap::explain(crash, &reporter.last_stderr()).into()),
            Err(Stop::Deadline) => {
                reporter.conclude(Outcome::Timeout);
                None
            }
            Err(Stop::Over) => None,
        };
        store.data_mut().folders.remove().await;
        if let Some(scope) = store.data_mut().transaction.scope.take() {
            // The guest's requests end with its instance, and must not outlast its undos.
            drop(prepared);
            drop(scope.tool_stopped());
        }
        // Otherwise the caller gets the result before the instance is wiped, which it needn't wait for.
        if let Some(outcome) = outcome {
            reporter.conclude(outcome);
        }
    }

    async fn linked(&self) -> Result<&Linked> {
        self.component.linked(self.component.compiled().await?)
    }

    async fn prepare(&self, reporter: &Arc<Reporter>) -> Result<Prepared<'_>> {
        let linked = self.linked().await?;
        let share = self.share.get_or_init(|| Semaphore::new(linked.shared.slots_per_tool));
        let slots = [take(share, linked.slots).await?, take(&linked.shared.slots, linked.slots).await?];
        let mut guest = Guest::new(linked.shared, Arc::clone(reporter), &self.sandbox, self.memory);
        guest.transaction = TransactionAccess::new(self.sandbox.transaction.clone(), self.limits.argument_bytes);
        if let Some(mounts) = self.sandbox.mounts.clone() {
            let quota = Quota::new(&self.limits);
            guest = blocking(move || guest.mount(&mounts, quota).map(|()| guest)).await?;
        }
        Ok(Prepared { store: guest.into_store(linked), linked, _slots: slots })
    }

    async fn invoke(&self, linked: &Linked, store: &mut Store<Guest>, run: &Run) -> wasmtime::Result<Outcome> {
        // A call may have ended while it waited for a slot.
        if run.is_over() {
            return Ok(Outcome::Cancelled);
        }
        let tool = linked.tool.instantiate_async(&mut *store).await?;
        let configuration_json = match &self.invoked {
            Invoked::WithOptions(options) => options.to_string(),
            Invoked::AsModule(calls) => {
                store.data_mut().module = Some(Arc::clone(calls));
                calls.configuration_for(run)
            }
        };
        let invocation = Invocation {
            input_json: run.input().to_string(),
            configuration_json,
            deadline_at_ms: run.deadline_ms().unwrap_or(0),
        };
        Ok(match tool.call_run(&mut *store, &invocation).await? {
            Ok(json) => Outcome::from_value_json(json).unwrap_or_else(Outcome::from),
            Err(mut error) => {
                error.message = store.data().reporter.masked(&error.message, Cut::Neither);
                error.into()
            }
        })
    }
}

/// Fails as a call would if the workspace can't be mounted.
async fn check_workspace(sandbox: &Sandbox) -> Result<()> {
    let Some(mounts) = sandbox.mounts.clone() else { return Ok(()) };
    blocking(move || mounts.mount_workspace(&mut WasiCtxBuilder::new()).map(drop)).await
}

/// Does the work until the deadline passes or the call is over. A running guest yields at every tick and a blocked
/// one is pending, so dropping the work stops either.
async fn supervise<T>(run: &Run, reporter: &Reporter, mut work: impl Future<Output = T> + Unpin) -> Result<T, Stop> {
    // Most work is done at once, and never needs a timer.
    if let Poll::Ready(done) = inline_budget::poll_once(&mut work).await {
        return Ok(done);
    }
    tokio::task::yield_now().await;
    let deadline = async {
        match run.deadline() {
            Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
            None => pending().await,
        }
    };
    let over = async {
        run.over().await;
        if reporter.has_finished() {
            tokio::time::sleep(GRACE).await;
        }
    };
    tokio::select! {
        biased;
        () = over => Err(Stop::Over),
        () = deadline => Err(Stop::Deadline),
        done = work => Ok(done),
    }
}

/// Keeps the ticker going while the guest is on a thread, and not while it waits.
fn ticking<T>(shared: &SharedEngine, mut guest: Pin<&mut impl Future<Output = T>>) -> impl Future<Output = T> + Unpin {
    poll_fn(move |context| {
        let _ticking = shared.ticker.keep_ticking();
        guest.as_mut().poll(context)
    })
}

async fn take(slots: &Semaphore, count: u32) -> Result<SemaphorePermit<'_>> {
    slots.acquire_many(count).await.map_err(|_| environment_error("The wasm engine has stopped."))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| environment_error(format!("The sandbox can't be prepared: {error}.")))?
}
