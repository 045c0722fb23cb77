//! Compiles each distinct component once in a process.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use toolbay::{Error, Result};
use wasmtime::{
    Module,
    component::{Component, types::ComponentItem},
};

use super::{
    cache::Entry,
    code::Code,
    deadline, features,
    link::Linked,
    source::{CheckedSource, Digest},
    split::{IMPORT_PREFIX, Split, split},
};
use crate::{environment_error, shared_engine::SharedEngine};

pub(crate) struct Compiled {
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
    pub(crate) imports_model: bool,
    /// The error is the rest of a sentence that starts with the component's name.
    pub(crate) linked: Result<Linked, String>,
    /// Held so that other components find it.
    _shared_code: Option<Arc<SharedCode>>,
}

/// Locked while its code loads, so that others with the same bytes wait instead of compiling too.
type CacheSlot<T> = Arc<Mutex<Weak<T>>>;
type CacheSlots<T> = Mutex<BTreeMap<Digest, CacheSlot<T>>>;

/// Code that was split from a component, with the name that the rest imports it by.
pub(super) struct SharedCode {
    pub(super) import: String,
    pub(super) module: Module,
}

struct Loader<'a> {
    shared: &'static SharedEngine,
    source: &'a CheckedSource,
    key: Digest,
    limit_ms: u64,
}

/// Blocks until the component is compiled.
pub(super) fn load(source: &CheckedSource, limit_ms: u64, runtime: &Handle) -> Result<Arc<Compiled>> {
    static SLOTS: CacheSlots<Compiled> = Mutex::new(BTreeMap::new());
    let loader = Loader { key: source.key()?, shared: SharedEngine::get()?, source, limit_ms };
    loader.once(&SLOTS, &loader.key, || {
        let (code, shared_code) = loader.cached().map_or_else(|| loader.read_and_compile(runtime), Ok)?;
        let compiled = Arc::new(link(loader.shared, &code, shared_code));
        keep_recent(Arc::clone(&compiled));
        Ok(compiled)
    })
}

impl Loader<'_> {
    fn cached(&self) -> Option<(Component, Option<Arc<SharedCode>>)> {
        let engine = &self.shared.engine;
        let code: Component = Entry::locate(engine, &self.key)?.load(engine)?;
        let kind = code.component_type();
        let digest = kind.imports(engine).find_map(|(name, _)| name.strip_prefix(IMPORT_PREFIX));
        let Some(digest) = digest.filter(|digest| digest.bytes().all(|digit| digit.is_ascii_hexdigit())) else {
            return Some((code, None));
        };
        let shared_code = self.shared_code(digest, || Err(environment_error("Its code is no longer cached."))).ok()?;
        Some((code, Some(shared_code)))
    }

    fn read_and_compile(&self, runtime: &Handle) -> Result<(Component, Option<Arc<SharedCode>>)> {
        deadline::check_backoff(self.source, &self.key, self.limit_ms)?;
        let bytes = self.source.read(&self.key, runtime)?;
        check_header(&bytes).map_err(|why| self.unusable(why))?;
        let started = Instant::now();
        let Some(Split { code, digest, rest }) = split(&bytes) else {
            return Ok((self.compile(&self.key, bytes, started)?, None));
        };
        let shared_code = self.shared_code(&digest, || self.compile(&digest, code.into(), started))?;
        Ok((self.compile(&self.key, rest.into(), started)?, Some(shared_code)))
    }

    fn shared_code(&self, digest: &str, compile: impl FnOnce() -> Result<Module>) -> Result<Arc<SharedCode>> {
        static SLOTS: CacheSlots<SharedCode> = Mutex::new(BTreeMap::new());
        let engine = &self.shared.engine;
        self.once(&SLOTS, digest, || {
            let module = Entry::locate(engine, digest).and_then(|entry| entry.load(engine)).map_or_else(compile, Ok)?;
            Ok(Arc::new(SharedCode { import: format!("{IMPORT_PREFIX}{digest}"), module }))
        })
    }

    /// Also puts it in the cache, under `name`.
    fn compile<T: Code>(&self, name: &str, bytes: Bytes, started: Instant) -> Result<T> {
        let compiled =
            deadline::compile(&self.shared.engine, self.source, &self.key, bytes.clone(), self.limit_ms, started)?;
        let code = compiled.map_err(|error| self.unusable(&explain(&error, &bytes)))?;
        // A cache that can't be written only makes the next start slower.
        let _ = Entry::locate(&self.shared.engine, name).map(|entry| entry.store(&code));
        Ok(code)
    }

    /// Gives what the process has under this key, or else makes it.
    fn once<T>(&self, slots: &CacheSlots<T>, key: &str, make: impl FnOnce() -> Result<Arc<T>>) -> Result<Arc<T>> {
        let slot = slot_for(slots, key);
        // Whoever is compiling the same bytes may have a longer limit.
        let waited = slot.try_lock_for(Duration::from_millis(self.limit_ms));
        let mut cached = waited.ok_or_else(|| deadline::too_slow(self.source, self.limit_ms))?;
        let made = cached.upgrade().map_or_else(make, Ok)?;
        *cached = Arc::downgrade(&made);
        Ok(made)
    }

    fn unusable(&self, why: &str) -> Error {
        environment_error(format!("{} {why}", self.source))
    }
}

fn link(shared: &'static SharedEngine, code: &Component, shared_code: Option<Arc<SharedCode>>) -> Compiled {
    let kind = code.component_type();
    let imports = kind.imports(&shared.engine).map(|(name, _)| name.to_owned());
    Compiled {
        imports: imports.filter(|name| shared_code.as_ref().is_none_or(|code| code.import != *name)).collect(),
        exports: kind.exports(&shared.engine).map(|(name, _)| name.to_owned()).collect(),
        imports_model: kind.imports(&shared.engine).any(|(name, import)| match import.ty {
            ComponentItem::ComponentInstance(host) if name.starts_with("brain:tool/host@") => {
                host.get_export(&shared.engine, "model").is_some()
            }
            _ => false,
        }),
        linked: Linked::new(shared, code, shared_code.as_deref()),
        _shared_code: shared_code,
    }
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

fn slot_for<T>(slots: &CacheSlots<T>, key: &str) -> CacheSlot<T> {
    let mut slots = slots.lock();
    slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
    Arc::clone(slots.entry(key.to_owned()).or_default())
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

fn explain(error: &wasmtime::Error, bytes: &[u8]) -> String {
    if let Some(feature) = features::unsupported(bytes) {
        return format!("uses {feature}, which Toolbay's WebAssembly engine doesn't have. Build it without that.");
    }
    match format!("{error:#}") {
        cause if cause.contains("unexpected end") || cause.contains("section range") => CUT_OFF.into(),
        cause => format!("can't be compiled: {cause}. If the file is damaged, copy or build it again."),
    }
}
