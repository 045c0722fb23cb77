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
    source::{Digest, Supply},
};
use crate::{environment_error, shared_engine::Machine};

pub(crate) struct Compiled {
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
    pub(crate) imports_model: bool,
    /// The error is the rest of a sentence that starts with the component's name.
    pub(crate) linked: Result<Linked, String>,
}

/// Locked while its component loads, so that others with the same bytes wait instead of compiling too.
type Shelf = Arc<Mutex<Weak<Compiled>>>;

/// Blocks until the component is compiled.
pub(super) fn load(supply: &Supply, limit_ms: u64, runtime: &Handle) -> Result<Arc<Compiled>> {
    let key = supply.key()?;
    let shelf = shelf_for(&key);
    // Whoever is compiling the same bytes may have a longer limit.
    let waited = shelf.try_lock_for(Duration::from_millis(limit_ms));
    let mut shelved = waited.ok_or_else(|| deadline::too_slow(supply, limit_ms))?;
    if let Some(compiled) = shelved.upgrade() {
        return Ok(compiled);
    }
    let machine = Machine::get()?;
    let entry = Entry::locate(&machine.engine, &key);
    let code = match entry.as_ref().and_then(|entry| entry.load(&machine.engine)) {
        Some(code) => code,
        None => {
            deadline::check_backoff(supply, &key, limit_ms)?;
            let bytes = supply.read(&key, runtime)?;
            let unusable = |why: &str| environment_error(format!("{supply} {why}"));
            check_header(&bytes).map_err(unusable)?;
            let compiled = deadline::compile(&machine.engine, supply, &key, bytes, limit_ms)?;
            let code = compiled.map_err(|error| unusable(&explain(&error)))?;
            // A cache that can't be written only makes the next start slower.
            let _ = entry.map(|entry| entry.store(&code));
            code
        }
    };
    let kind = code.component_type();
    let compiled = Arc::new(Compiled {
        imports: kind.imports(&machine.engine).map(|(name, _)| name.to_owned()).collect(),
        exports: kind.exports(&machine.engine).map(|(name, _)| name.to_owned()).collect(),
        imports_model: kind.imports(&machine.engine).any(|(name, import)| match import.ty {
            ComponentItem::ComponentInstance(host) if name.starts_with("brain:tool/host@") => {
                host.get_export(&machine.engine, "model").is_some()
            }
            _ => false,
        }),
        linked: Linked::new(machine, &code),
    });
    *shelved = Arc::downgrade(&compiled);
    keep_for_now(Arc::clone(&compiled));
    Ok(compiled)
}

/// The latest components outlive their handles, so that one which was just described, or whose runtime is made
/// anew for each request, isn't loaded again.
fn keep_for_now(compiled: Arc<Compiled>) {
    const KEPT: usize = 8;
    static LATEST: Mutex<VecDeque<Arc<Compiled>>> = Mutex::new(VecDeque::new());
    let mut latest = LATEST.lock();
    latest.push_front(compiled);
    latest.truncate(KEPT);
}

fn shelf_for(key: &Digest) -> Shelf {
    static SHELVES: Mutex<BTreeMap<Digest, Shelf>> = Mutex::new(BTreeMap::new());
    let mut shelves = SHELVES.lock();
    shelves.retain(|_, shelf| Arc::strong_count(shelf) > 1 || shelf.lock().strong_count() > 0);
    Arc::clone(shelves.entry(key.clone()).or_default())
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
