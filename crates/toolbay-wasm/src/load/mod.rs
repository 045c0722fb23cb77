//! From a source to code that is ready to instantiate: read, compile or take from the cache, link.

mod cache;
mod code;
mod compile;
mod deadline;
mod estimate;
mod features;
mod link;
mod source;
mod split;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    thread,
};

use futures_util::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};
use toolbay::{Limits, Result};

use crate::environment_error;
pub(crate) use cache::folder as cache_folder;
pub(crate) use compile::Compiled;
pub(crate) use link::Linked;
use source::CheckedSource;
pub use source::Source;

/// A cheap handle on a component, which is loaded on first use.
///
/// Compiled code is shared by every handle in the process that has the same bytes, and kept on disk for later
/// processes. A load that fails is tried again by the next use.
#[derive(Clone)]
pub struct Component(Arc<Inner>);

type Loading = Shared<BoxFuture<'static, Result<Arc<Compiled>>>>;

struct Inner {
    source: CheckedSource,
    memory_bytes: usize,
    compile_ms: u64,
    loading: Mutex<Option<Loading>>,
    compiled: OnceLock<Arc<Compiled>>,
}

impl Component {
    /// Checks the source's form, and does no I/O.
    pub fn new(source: Source, limits: &Limits) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            source: CheckedSource::new(source, limits.component_bytes)?,
            memory_bytes: limits.memory_bytes,
            compile_ms: limits.compile_ms,
            loading: Mutex::default(),
            compiled: OnceLock::new(),
        })))
    }

    /// How messages name the component, at the start of a sentence.
    pub(crate) fn label(&self) -> impl fmt::Display {
        &self.0.source
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.0.memory_bytes
    }

    pub(crate) async fn compiled(&self) -> Result<&Compiled> {
        if let Some(compiled) = self.0.compiled.get() {
            return Ok(compiled);
        }
        let loading = self.join_loading()?;
        let compiled = loading.await?;
        Ok(self.0.compiled.get_or_init(|| compiled))
    }

    /// Whether it is loaded, and can do nothing that keeps a thread from yielding for long.
    pub(crate) fn yields_promptly(&self) -> bool {
        self.0
            .compiled
            .get()
            .is_some_and(|compiled| compiled.linked.as_ref().is_ok_and(|linked| !linked.may_stall_host))
    }

    pub(crate) fn linked<'a>(&self, compiled: &'a Compiled) -> Result<&'a Linked> {
        compiled.linked.as_ref().map_err(|why| environment_error(format!("{} {why}", self.label())))
    }

    /// Loading has a thread of its own: it goes on when its first caller gives up, and never delays a shutdown.
    fn join_loading(&self) -> Result<Loading> {
        let mut current = self.0.loading.lock();
        if let Some(loading) = &*current {
            return Ok(loading.clone());
        }
        let (sender, receiver) = oneshot::channel();
        let (inner, runtime) = (Arc::clone(&self.0), Handle::current());
        let load = move || {
            let loaded = compile::load(&inner.source, inner.compile_ms, &runtime);
            if loaded.is_err() {
                *inner.loading.lock() = None;
            }
            let _ = sender.send(loaded);
        };
        let thread = thread::Builder::new().name("toolbay-compile".into()).stack_size(8 << 20);
        thread.spawn(load).map_err(|error| environment_error(format!("{} can't be loaded: {error}.", self.label())))?;
        let crashed = environment_error(format!("{} made the compiler fail.", self.label()));
        Ok(current.insert(receiver.map(|loaded| loaded.unwrap_or(Err(crashed))).boxed().shared()).clone())
    }
}

impl fmt::Debug for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Component").field(&self.label().to_string()).finish()
    }
}
