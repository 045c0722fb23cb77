//! The host's state for one instance, and all that the instance can import.

use std::sync::Arc;

use serde_json::json;
use toolbay::Result;
use wasmtime::{
    Engine, Store, UpdateDeadline,
    component::{HasSelf, Linker, ResourceTable},
};
use wasmtime_wasi::{
    WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView,
    filesystem::{Descriptor, Dir, WasiFilesystemCtxView, WasiFilesystemView},
    p2::bindings::filesystem::preopens,
};
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use super::{
    abi::Tool,
    memory::{Memory, MemoryLimit},
    module::ModuleCalls,
    output::{Channel, Pipe},
    reporter::Reporter,
    transaction::{TransactionAccess, Transactional},
};
use crate::{
    Sandbox, environment_error,
    load::Linked,
    sandbox::{
        CallFolders, Mounts, WORKSPACE,
        files::{self, Files, Quota, Workspace},
        network::{Network, Unsent},
    },
    shared_engine::SharedEngine,
};

/// Files, streams and requests that a guest may have open. Each costs the host a descriptor or a buffer.
pub(super) const MAX_HANDLES: usize = 512;
/// The host can't be interrupted while it makes random bytes.
const MAX_RANDOM_BYTES: u64 = 1024 * 1024;
/// The next tick may be a moment away. With two, a short call is never sent to the back of the queue.
pub(super) const TICKS_BEFORE_YIELDING: u64 = 2;

pub(crate) struct Guest {
    pub(super) reporter: Arc<Reporter>,
    memory: Memory,
    handles: ResourceTable,
    /// Built on first use, so a pure computation never pays for it.
    wasi: Option<Box<WasiCtx>>,
    http: WasiHttpCtx,
    outgoing: Outgoing,
    pub(super) folders: CallFolders,
    pub(crate) files: Files,
    pub(super) transaction: TransactionAccess,
    pub(super) may_ask_model: bool,
    /// Present for a call to a JavaScript module.
    pub(super) module: Option<Arc<ModuleCalls>>,
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    Tool::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Transactional::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    files::add_to_linker(&mut linker)?;
    Ok(linker)
}

impl Guest {
    pub(super) fn new(
        shared: &'static SharedEngine,
        reporter: Arc<Reporter>,
        sandbox: &Sandbox,
        limit: MemoryLimit,
    ) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        Self {
            outgoing: Outgoing { network: Arc::clone(&sandbox.network), reporter: Arc::clone(&reporter) },
            reporter,
            memory: Memory::new(shared, limit),
            handles,
            wasi: None,
            http: WasiHttpCtx::new(),
            folders: CallFolders::default(),
            files: Files::default(),
            transaction: TransactionAccess::default(),
            may_ask_model: sandbox.model,
            module: None,
        }
    }

    /// Blocks.
    pub(super) fn mount(&mut self, mounts: &Mounts, quota: Quota) -> Result<()> {
        let mut wasi = bare_wasi(&self.reporter);
        let workspace = mounts.mount_workspace(&mut wasi)?;
        self.folders = mounts.mount_call_folders(&mut wasi)?;
        self.wasi = Some(Box::new(wasi.build()));
        self.files.quota = Arc::new(quota);
        if let Some(path) = workspace {
            let root = self.preopened(WORKSPACE).ok_or_else(|| environment_error("/workspace can't be opened."))?;
            self.files.workspace = Some(Workspace::new(&root, path));
        }
        Ok(())
    }

    fn preopened(&mut self, name: &str) -> Option<Dir> {
        let (mut table, ctx) = (ResourceTable::new(), self.filesystem().ctx);
        let opened = preopens::Host::get_directories(&mut WasiFilesystemCtxView { ctx, table: &mut table }).ok()?;
        match table.delete(opened.into_iter().find(|(_, mount)| mount == name)?.0).ok()? {
            Descriptor::Dir(dir) => Some(dir),
            Descriptor::File(_) => None,
        }
    }

    pub(super) fn into_store(mut self, linked: &Linked) -> Store<Self> {
        self.memory.slots = linked.slots;
        let memory_bytes = self.memory.limit.bytes;
        let mut store = Store::new(&linked.shared.engine, self);
        store.limiter_async(|guest| &mut guest.memory);
        // Lists can overlap in the guest's memory, so what the host copies from it needs a bound of its own.
        store.set_hostcall_fuel(memory_bytes);
        store.set_epoch_deadline(TICKS_BEFORE_YIELDING);
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        store
    }
}

/// Clocks, randomness and captured output. No variables, arguments, input, folders or sockets.
fn bare_wasi(reporter: &Arc<Reporter>) -> WasiCtxBuilder {
    let mut wasi = WasiCtxBuilder::new();
    wasi.stdin(tokio::io::empty())
        .stdout(Pipe { channel: Channel::Stdout, reporter: Arc::clone(reporter) })
        .stderr(Pipe { channel: Channel::Stderr, reporter: Arc::clone(reporter) })
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .socket_addr_check(|_, _| Box::pin(async { false }))
        .allow_blocking_current_thread(false)
        .max_random_size(MAX_RANDOM_BYTES);
    wasi
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx = self.wasi.get_or_insert_with(|| Box::new(bare_wasi(&self.reporter).build()));
        WasiCtxView { ctx, table: &mut self.handles }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.handles, hooks: &mut self.outgoing }
    }
}

#[derive(Clone)]
struct Outgoing {
    network: Arc<Network>,
    reporter: Arc<Reporter>,
}

type Pending<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

impl WasiHttpHooks for Outgoing {
    /// The client writes it, from the URL that was checked.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let Self { network, reporter } = self.clone();
        Box::new(async move {
            let uri = request.uri().clone();
            match network.send(request, options.unwrap_or_default()).await {
                Ok(response) => Ok((response, Box::new(async { Ok(()) }) as Pending<()>)),
                Err(Unsent::Failed(error)) => Err(error),
                Err(Unsent::Denied(error, reason)) => {
                    let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
                    let origin = format!("{}://{}{port}", uri.scheme_str().unwrap_or(""), uri.host().unwrap_or(""));
                    let event = json!({ "origin": origin, "reason": reason }).to_string();
                    reporter.report(|run| run.emit("network_denied", event.into()));
                    Err(error)
                }
            }
        })
    }
}
