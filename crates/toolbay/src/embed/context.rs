//! What a Rust tool is given.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;

use super::{UndoAction, blocking::ToolRuntime};
use crate::{
    Code, Error, Id, Identity, Opaque, Result, Run, Text, Trust, engine::UndoHandle, model,
    transaction::check_unreserved,
};

/// A call in progress. It is cheap to clone, and the tool counts as working while any clone lives.
///
/// State, undos and effects belong to the call's transaction. A call outside a transaction gets its own, which is
/// committed if it ends `ok`. Their methods are synchronous, so that a forgotten `.await` can't drop a write, and work
/// on any thread. **If a write fails, the call fails**, whatever the tool does with the error.
#[derive(Clone)]
pub struct ToolContext(Arc<Call>);

struct Call {
    run: Run,
    runtime: ToolRuntime,
    writes: Mutex<Writes>,
}

#[derive(Default)]
struct Writes {
    /// The first that failed.
    failure: Option<Error>,
    undos: Vec<(Arc<dyn UndoAction>, UndoHandle)>,
    /// Undos that the transaction refused. The tool may have had their effects all the same.
    refused: Vec<Arc<dyn UndoAction>>,
}

impl ToolContext {
    pub(super) fn new(run: Run) -> Self {
        Self(Arc::new(Call { run, runtime: ToolRuntime::current(), writes: Mutex::default() }))
    }

    /// The first write that failed, and the undos that were refused, oldest first.
    pub(super) fn take_failure(&self) -> Option<(Error, Vec<Arc<dyn UndoAction>>)> {
        let writes = &mut *self.0.writes.lock();
        Some((writes.failure.take()?, std::mem::take(&mut writes.refused)))
    }

    /// The call's id. It stays the same across approval and restarts, so it serves as an idempotency key.
    pub fn id(&self) -> Id {
        self.0.run.id()
    }

    /// On whose behalf the call was made. It comes from the caller, never from the arguments.
    pub fn identity(&self) -> &Identity {
        self.0.run.identity()
    }

    /// Whether the session had read untrusted content before this call.
    pub fn trust(&self) -> Trust {
        self.0.run.trust()
    }

    /// The caller's own object, if it gave one of this type.
    pub fn locals<T: 'static>(&self) -> Option<&T> {
        self.0.run.locals().get()
    }

    /// When the call times out.
    pub fn deadline(&self) -> Option<Instant> {
        self.0.run.deadline()
    }

    /// Whether the call is over, so that the tool should stop.
    pub fn is_cancelled(&self) -> bool {
        self.0.run.is_over()
    }

    /// Resolves when the call times out, is cancelled or has otherwise ended.
    pub async fn cancelled(&self) {
        self.0.run.over().await;
    }

    /// Reports progress. Gives the event's sequence number, or `None` once the call is over.
    pub fn emit(&self, kind: &str, data: impl Serialize) -> Result<Option<u64>> {
        Ok(self.0.run.emit(kind, to_json(&data)?))
    }

    /// Makes a request of the engine's model, as in `json!({ "messages": [{ "role": "user", "content": "…" }] })`.
    pub async fn model(&self, request: serde_json::Value) -> Result<model::Answer> {
        self.0.run.model(&request.to_string()).await
    }

    /// The tenant's key-value state.
    pub fn store(&self) -> State<'_> {
        State(self)
    }

    /// Has an effect delivered once the transaction commits, and gives its key. Within a tenant and a channel, one key
    /// is sent once, and using it for another payload is a `conflict`. With `None`, the effect gets a key of its own.
    pub fn stage_effect(
        &self,
        channel: impl AsRef<str>,
        payload: impl Serialize,
        key: impl EffectKey,
    ) -> Result<String> {
        self.write(|| {
            let scope = self.0.run.scope()?;
            let key = key.into_key().unwrap_or_else(|| scope.new_effect_key());
            let write = scope.stage_effect(channel.as_ref(), to_json(&payload)?, Some(key.clone()))?;
            Ok(async { write.await.map(|()| key) })
        })
    }

    /// Says how to undo an effect. Call it before the effect: the undo is in the store when this returns.
    ///
    /// `action` itself runs, unless the process dies first; its kind's factory then rebuilds it. A kind with no factory
    /// is refused. An action that is refused still runs, once, when the tool returns.
    pub fn register_undo(&self, action: Arc<dyn UndoAction>) -> Result<()> {
        let handle = self.write(|| {
            let register = || {
                check_unreserved(action.kind())?;
                let live = Opaque::new(Arc::new(action.clone()));
                self.0.run.scope()?.register_action(action.kind(), to_json(&action.payload())?, live)
            };
            register().inspect_err(|_| self.0.writes.lock().refused.push(action.clone()))
        })?;
        self.0.writes.lock().undos.push((action, handle));
        Ok(())
    }

    /// Stores a registered action's payload again, once it has learnt more, such as the id of what was made.
    pub fn amend_undo(&self, action: &dyn UndoAction) -> Result<()> {
        self.write(|| {
            let is_it = |(known, _): &&(Arc<dyn UndoAction>, _)| std::ptr::addr_eq(Arc::as_ptr(known), action);
            let handle = self.0.writes.lock().undos.iter().rfind(is_it).map(|(_, handle)| handle.clone());
            let unknown =
                || Error::new(Code::InvalidArgument, "Only an undo that this call registered can be amended.");
            handle.ok_or_else(unknown)?.amend(&to_json(&action.payload())?)
        })
    }

    fn write<T, F: Future<Output = Result<T>>>(&self, begin: impl FnOnce() -> Result<F>) -> Result<T> {
        self.0.runtime.wait(begin).inspect_err(|error| {
            self.0.writes.lock().failure.get_or_insert_with(|| error.clone());
        })
    }
}

/// A tenant's key-value state. A transaction sees its own writes, and others see them once it commits.
///
/// A key is 1 to 1,024 bytes. JavaScript tools and the built-in `kv` tools keep JSON text under the same keys.
#[derive(Clone, Copy)]
pub struct State<'a>(&'a ToolContext);

impl State<'_> {
    /// A key's value, if it has one.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let Call { run, runtime, .. } = &*self.0.0;
        Ok(runtime.wait(|| run.scope()?.get(key))?.map(Vec::from))
    }

    /// Gives a key a value.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.set(key, Some(Bytes::copy_from_slice(value)))
    }

    /// Deletes a key, whether or not it has a value.
    pub fn delete(&self, key: &str) -> Result<()> {
        self.set(key, None)
    }

    fn set(&self, key: &str, value: Option<Bytes>) -> Result<()> {
        self.0.write(|| self.0.0.run.scope()?.set(key, value))
    }
}

/// What [`ToolContext::stage_effect`] takes for a key: a string, or an `Option<String>`.
pub trait EffectKey {
    /// The key, if there is one.
    fn into_key(self) -> Option<String>;
}

// With a second kind of `Option`, a bare `None` would need a type annotation.
impl EffectKey for Option<String> {
    fn into_key(self) -> Option<String> {
        self
    }
}

impl EffectKey for String {
    fn into_key(self) -> Option<String> {
        Some(self)
    }
}

impl<T: AsRef<str> + ?Sized> EffectKey for &T {
    fn into_key(self) -> Option<String> {
        Some(self.as_ref().to_owned())
    }
}

fn to_json(value: &impl Serialize) -> Result<Text> {
    let unwritable = |error| Error::new(Code::InvalidArgument, format!("The value can't be written as JSON: {error}."));
    serde_json::to_string(value).map(Text::from).map_err(unwritable)
}
