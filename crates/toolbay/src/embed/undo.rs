//! Undos that are written in Rust.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::RwLock;
use serde_json::Value;

use crate::{
    Code, Error, Opaque, Result,
    engine::{Owner, Undoer},
    json,
    limits::MAX_DEPTH,
    store::Undo,
    transaction::check_unreserved,
};

/// How to undo one effect.
///
/// Undos run newest first and at least once, so one must be safe to repeat, and to run for an effect that never happened.
///
/// ```
/// use std::sync::Arc;
///
/// use serde_json::{Value, json};
/// use toolbay::engine::{UndoAction, UndoRegistry, async_trait};
///
/// struct ReleaseSeat(String);
///
/// #[async_trait]
/// impl UndoAction for ReleaseSeat {
///     fn kind(&self) -> &str {
///         "seat.release"
///     }
///
///     fn describe(&self) -> String {
///         format!("release seat {}", self.0)
///     }
///
///     fn payload(&self) -> Value {
///         json!({ "seat": self.0 })
///     }
///
///     async fn undo(&self) -> Result<(), String> {
///         println!("Seat {} is free again.", self.0);
///         Ok(())
///     }
/// }
///
/// let undo = UndoRegistry::new();
/// undo.register("seat.release", |payload| {
///     let seat = payload["seat"].as_str().ok_or("it names no seat")?;
///     Ok(Arc::new(ReleaseSeat(seat.to_owned())))
/// })?;
/// # Ok::<(), toolbay::Error>(())
/// ```
#[async_trait]
pub trait UndoAction: Send + Sync + 'static {
    /// Which factory of the [`UndoRegistry`] rebuilds it after a crash.
    fn kind(&self) -> &str;

    /// What it does, in a few words, for the report of a failure.
    fn describe(&self) -> String;

    /// All that the factory needs. It is stored, so it should hold no secret.
    fn payload(&self) -> Value;

    /// Undoes the effect. The future is dropped after `limits.step_timeout_ms`. An undo that keeps failing is
    /// reported, and tried again in the background.
    async fn undo(&self) -> Result<(), String>;
}

type Rebuilt = Result<Arc<dyn UndoAction>, Box<dyn std::error::Error + Send + Sync>>;
type Factory = Arc<dyn Fn(&Value) -> Rebuilt + Send + Sync>;

/// A factory for each kind of [`UndoAction`]. Clones share it, also with the engines that were built on it.
#[derive(Clone, Default)]
pub struct UndoRegistry(Arc<RwLock<HashMap<String, Factory>>>);

impl UndoRegistry {
    /// A registry with no kinds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says how to rebuild an action of this kind from its payload.
    ///
    /// # Errors
    /// For a kind that has a factory already, or that starts with `toolbay.`, as the built-in tools' own do.
    pub fn register(
        &self,
        kind: impl Into<String>,
        factory: impl Fn(&Value) -> Rebuilt + Send + Sync + 'static,
    ) -> Result<()> {
        let kind = kind.into();
        check_unreserved(&kind)?;
        let factories = &mut *self.0.write();
        if factories.contains_key(&kind) {
            return Err(Error::new(Code::InvalidDefinition, format!("The undo kind {kind:?} has a factory already.")));
        }
        factories.insert(kind, Arc::new(factory));
        Ok(())
    }

    pub(crate) fn register_reserved(&self, kind: &str, factory: impl Fn(&Value) -> Rebuilt + Send + Sync + 'static) {
        self.0.write().insert(kind.to_owned(), Arc::new(factory));
    }

    fn rebuild(&self, undo: &Undo) -> Rebuilt {
        let factory = self.0.read().get(&undo.kind).cloned().ok_or("its kind has no factory")?;
        factory(&json::parse(&undo.payload, MAX_DEPTH).map_err(|error| error.to_string())?.to_value())
    }
}

#[async_trait]
impl Undoer for UndoRegistry {
    fn knows(&self, kind: &str) -> bool {
        self.0.read().contains_key(kind)
    }

    async fn undo(&self, undo: &Undo, _owner: &Owner, action: &Opaque) -> Result<(), String> {
        let action = match action.get::<Arc<dyn UndoAction>>() {
            Some(live) => live.clone(),
            None => self.rebuild(undo).map_err(|error| format!("It can't be rebuilt from its payload: {error}"))?,
        };
        action.undo().await.map_err(|problem| format!("{}: {problem}", action.describe()))
    }
}
