//! State, undos and staged effects. A component imports them only if it uses them, and then needs a grant:
//! `wasmEnv({ transaction })`. Without it, the error's code is `denied`.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Context, Error, Result, bindings::toolbay::tool::transaction as host};

/// The tenant's key-value state, as the call's transaction sees it.
#[derive(Debug, Clone, Copy)]
pub struct Store(());

/// An undo that is on disk.
#[derive(Debug, Clone, Copy)]
pub struct Undo(host::Undo);

impl<Options> Context<Options> {
    /// The state that JavaScript tools know as `ctx.store`.
    pub fn store(&self) -> Store {
        Store(())
    }

    /// Says how to take back an effect. Call it before the effect: the app's handler for `kind` gets the payload.
    pub fn register_undo(&self, kind: &str, payload: &impl Serialize) -> Result<Undo> {
        host::register_undo(kind, &serde_json::to_string(payload)?).map(Undo).map_err(refused)
    }

    /// Stages an effect, to leave on commit. One key is sent once; with none, the effect gets a key of its own.
    pub fn stage_effect(&self, channel: &str, payload: &impl Serialize, key: Option<&str>) -> Result<()> {
        host::stage_effect(channel, &serde_json::to_string(payload)?, key).map_err(refused)
    }
}

impl Store {
    /// A key's value, read as JSON.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.get_bytes(key)?.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    /// Gives a key a value, written as JSON.
    pub fn put(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.put_bytes(key, &serde_json::to_vec(value)?)
    }

    /// A key's value, as it is stored.
    pub fn get_bytes(&self, key: &str) -> Result<Option<Vec<u8>>> {
        host::get(key).map_err(refused)
    }

    /// Gives a key any bytes.
    pub fn put_bytes(&self, key: &str, value: &[u8]) -> Result<()> {
        host::put(key, value).map_err(refused)
    }

    /// Removes a key, if it is there.
    pub fn delete(&self, key: &str) -> Result<()> {
        host::delete(key).map_err(refused)
    }
}

impl Undo {
    /// Adds what was learnt after the effect. An object's fields are merged in; any other payload replaces the old.
    pub fn amend(&self, payload: &impl Serialize) -> Result<()> {
        host::amend(self.0, &serde_json::to_string(payload)?).map_err(refused)
    }
}

fn refused(refusal: host::Refusal) -> Error {
    Error::new(refusal.code, refusal.message)
}
