//! Compiles each distinct component once in a process.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use toolbay::Result;
use wasmtime::component::types::ComponentItem;

use super::{
    cache::Entry,
    deadline,
    link::Linked,
    source::{CheckedSource, Digest},
};
use crate::{environment_error, shared_engine::SharedEngine};

pub(crate) struct Compiled {
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
    pub(crate) imports_model: bool,
    /// The error is the rest of a sentence that starts with the component's name.
    pub(crate) linked: Result<Linked, String>,
}

/// Locked while its component loads, so that others with the same bytes wait instead of compiling too.
type CacheSlot = Arc<Mutex<Weak<Compiled>>>;

/// Blocks until the component is compiled.
pub(super) fn load(source: &CheckedSource, limit_ms: u64, runtime: &Handle) -> Result<Arc<Compiled>> {
    let key = source.key()?;
    let slot = slot_for(&key);
    // Whoever is compiling the same bytes may have a longer limit.
    let waited = slot.try_lock_for(Duration::from_millis(limit_ms));
    let mut cached = waited.ok_or_else(|| deadline::too_slow(source, limit_ms))?;
    if let Some(compiled) = cached.upgrade() {
        return Ok(compiled);
    }
    let shared = SharedEngine::get()?;
    let entry = Entry::locate(&shared.engine, &key);
    let code = match entry.as_ref().and_then(|entry| entry.load(&shared.engine)) {
        Some(code) => code,
        None => {
            deadline::check_backoff(source, &key, limit_ms)?;
            let bytes = source.read(&key, runtime)?;
            let unusable = |why: &str| environment_error(format!("{source} {why}"));
            check_header(&bytes).map_err(unusable)?;
            let compiled = deadline::compile(&shared.engine, source, &key, bytes, limit_ms)?;
            let code = compiled.map_err(|error| unusable(&explain(&error)))?;
            // A cache that can't be written only makes the next start slower.
            let _ = entry.map(|entry| entry.store(&code));
            code
        }
    };
    let kind = code.component_type();
    let compiled = Arc::new(Compiled {
        imports: kind.imports(&shared.engine).map(|(name, _)| name.to_owned()).collect(),
        exports: kind.exports(&shared.engine).map(|(name, _)| name.to_owned()).collect(),
        imports_model: kind.imports(&shared.engine).any(|(name, import)| match import.ty {
            ComponentItem::ComponentInstance(host) if name.starts_with("brain:tool/host@") => {
                host.get_export(&shared.engine, "model").is_some()
            }
            _ => false,
        }),
        linked: Linked::new(shared, &code),
    });
    *cached = Arc::downgrade(&compiled);
    keep_recent(Arc::clone(&compiled));
    Ok(compiled)
}

/// The latest components outlive their handles, so that one which was just described, or whose runtime is made
/// anew for each request, isn't loaded again.
fn keep_recent(compiled: Arc<Compiled>) {
    const KEPT: usize = 8;
    static LATEST: Mutex<VecDeque<Arc<Compiled>>> = Mutex::new(VecDeque::new());
    let mut latest = LATEST.lock();
    latest.push_front(compiled);
    latest.truncate(KEPT);
}

fn slot_for(key: &Digest) -> CacheSlot {
    static SLOTS: Mutex<BTreeMap<Digest, CacheSlot>> = Mutex::new(BTreeMap::new());
    let mut slots = SLOTS.lock();
    slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
    Arc::clone(slots.entry(key.clone()).or_default())
}

const CUT_OFF: &str = "is cut off. Copy, download or build it again.";

fn check_header(bytes: &[u8]) -> Result<(), &'static str> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err("is a core WebAssembly module, not a component. Build it for \
             wasm32-wasip2, or wrap it with `wasm-tools component new`."),
        [0, b'a', b's', b'm', _, _, _, _, ..] => Ok(()),
        [] => Err("is empty. Copy, download or build it again."),
        _ if bytes.iter().zip(b"\0asm").all(|(byte, magic)| byte == magic) => Err(CUT_OFF),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            Err("is a Git LFS pointer, not WebAssembly. Run `git lfs pull`.")
        }
        _ => Err("is not WebAssembly. Give the .wasm file that the guest's build made."),
    }
}

fn explain(error: &wasmtime::Error) -> String {
    match format!("{error:#}") {
        cause if cause.contains("unexpected end") || cause.contains("section range") => CUT_OFF.into(),
        cause => format!("can't be compiled: {cause}. If the file is damaged, copy or build it again."),
    }
}
