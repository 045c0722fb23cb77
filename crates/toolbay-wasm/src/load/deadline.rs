//! Holds a compilation to `limits.compileMs`.
//!
//! Each has threads of its own, so that none waits for another. Cranelift has no way to cancel, but it tells a thread's
//! profiler as each pass over a function starts, and unwinding from there ends the work.

use std::{
    any::Any,
    collections::BTreeMap,
    panic,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use cranelift_codegen::timing::{self, Pass, Profiler};
use parking_lot::Mutex;
use toolbay::{Error, Limits, Result};
use wasmtime::Engine;

use super::{
    code::Code,
    estimate,
    source::{CheckedSource, Digest},
};
use crate::environment_error;

/// A component that ran out of time isn't tried again for this many times the limit, or every call would start it anew.
const BACKOFF: u32 = 10;

static TIMED_OUT: Mutex<BTreeMap<Digest, TimedOut>> = Mutex::new(BTreeMap::new());

struct TimedOut {
    limit: Duration,
    at: Instant,
    /// Alive until its last thread has ended.
    stop: Weak<AtomicBool>,
}

struct Stopper(Arc<AtomicBool>);

impl Profiler for Stopper {
    fn start_pass(&self, _: Pass) -> Box<dyn Any> {
        if self.0.load(Ordering::Relaxed) && !std::thread::panicking() {
            // Unlike `panic!`, this prints nothing.
            panic::resume_unwind(Box::new(()));
        }
        Box::new(())
    }
}

pub(super) fn too_slow(source: &CheckedSource, limit_ms: u64) -> Error {
    Error::limit(format_args!("{source} takes too long to compile"), "limits.compileMs", limit_ms)
}

/// Fails if the component has lately used up this much time or more.
pub(super) fn check_backoff(source: &CheckedSource, key: &Digest, limit_ms: u64) -> Result<()> {
    let mut timed_out = TIMED_OUT.lock();
    timed_out.retain(|_, last| last.stop.strong_count() > 0 || last.at.elapsed() < last.limit * BACKOFF);
    match timed_out.get(key) {
        Some(last) if last.limit >= Duration::from_millis(limit_ms) => Err(too_slow(source, limit_ms)),
        _ => Ok(()),
    }
}

/// Blocks. The limit runs from `started`, so a component's parts share it. The inner error is the compiler's own.
pub(super) fn compile<T: Code>(
    engine: &Engine,
    source: &CheckedSource,
    key: &Digest,
    bytes: Bytes,
    limit_ms: u64,
    started: Instant,
) -> Result<wasmtime::Result<T>> {
    let stop = Arc::new(AtomicBool::new(false));
    let for_threads = Arc::clone(&stop);
    let threads = rayon::ThreadPoolBuilder::new()
        .thread_name(|_| "toolbay-compile".into())
        .stack_size(8 << 20)
        .start_handler(move |_| drop(timing::set_thread_profiler(Box::new(Stopper(Arc::clone(&for_threads))))))
        // Without one, a panic would abort the process.
        .panic_handler(drop)
        .build()
        .map_err(|error| environment_error(format!("{source} can't be compiled: {error}.")))?;

    let (sender, receiver) = mpsc::channel();
    let (engine, stopped) = (engine.clone(), Arc::clone(&stop));
    threads.spawn(move || {
        let costly = (limit_ms < Limits::NONE).then(|| estimate::too_costly(&bytes, limit_ms, &stopped)).flatten();
        // An estimate that was stopped early hasn't shown that compiling is safe.
        if !stopped.load(Ordering::Relaxed) {
            let _ = sender.send(costly.map_or_else(|| Ok(T::compile(&engine, &bytes)), Err));
        }
    });

    let limit = Duration::from_millis(limit_ms);
    match receiver.recv_timeout(limit.saturating_sub(started.elapsed())) {
        Ok(Ok(compiled)) => Ok(compiled),
        Ok(Err(cause)) => Err(Error::limit(
            format_args!("{source} would take too long to compile, as it has {cause}"),
            "limits.compileMs",
            limit_ms,
        )),
        Err(RecvTimeoutError::Disconnected) => Err(environment_error(format!("{source} made the compiler fail."))),
        Err(RecvTimeoutError::Timeout) => {
            stop.store(true, Ordering::Relaxed);
            TIMED_OUT.lock().insert(key.clone(), TimedOut { limit, at: Instant::now(), stop: Arc::downgrade(&stop) });
            Err(too_slow(source, limit_ms))
        }
    }
}
