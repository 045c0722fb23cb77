//! The host's side of `toolbay:tool/transaction`.

use std::sync::Arc;

use futures_util::FutureExt;
use toolbay::{
    Code, Error, Result, Text,
    engine::{Scope, StoreFuture, UndoHandle},
};

use super::Guest;
use crate::{Permission, TransactionGrant};
pub(super) use bindings::Transactional;
use bindings::toolbay::tool::transaction::{Host, Refusal};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "toolbay:tool/transactional",
        imports: { default: async },
    });
}

/// One instance's use of its call's transaction. The default allows none.
#[derive(Default)]
pub(super) struct TransactionAccess {
    grant: Option<Arc<TransactionGrant>>,
    /// The host parses a payload, and can't be interrupted while it does.
    payload_bytes: usize,
    /// Opened on first use, so that a lone call that has none gets no transaction.
    pub(super) scope: Option<Scope>,
    /// The guest knows each by its index here.
    undos: Vec<UndoHandle>,
}

impl TransactionAccess {
    pub(super) fn new(grant: Option<Arc<TransactionGrant>>, payload_bytes: usize) -> Self {
        Self { grant, payload_bytes, ..Self::default() }
    }

    fn payload(&self, json: String) -> Result<Text> {
        if json.len() > self.payload_bytes {
            return Err(Error::limit("The payload is too large", "limits.argumentBytes", self.payload_bytes));
        }
        Ok(json.into())
    }
}

impl Guest {
    /// Checks the grant, and opens the scope. Every host function goes through here.
    fn scope(&mut self, allow: impl FnOnce(&TransactionGrant) -> Result<()>) -> Result<Scope> {
        allow(self.transaction.grant.as_deref().unwrap_or(&TransactionGrant::Whole(false)))?;
        let scope = self.reporter.run()?.scope()?;
        Ok(self.transaction.scope.insert(scope).clone())
    }
}

impl Host for Guest {
    async fn get(&mut self, key: String) -> Result<Option<Vec<u8>>, Refusal> {
        let reading = self.scope(|grant| grant.allow_state(Permission::Read))?.get(&key)?;
        Ok(reading.await?.map(Vec::from))
    }

    async fn put(&mut self, key: String, value: Vec<u8>) -> Result<(), Refusal> {
        await_write(self.scope(|grant| grant.allow_state(Permission::Write))?.set(&key, Some(value.into()))?).await
    }

    async fn delete(&mut self, key: String) -> Result<(), Refusal> {
        await_write(self.scope(|grant| grant.allow_state(Permission::Write))?.set(&key, None)?).await
    }

    async fn register_undo(&mut self, kind: String, payload_json: String) -> Result<u32, Refusal> {
        let scope = self.scope(|grant| grant.allow_undo(&kind))?;
        let number = u32::try_from(self.transaction.undos.len())
            .map_err(|_| Error::new(Code::LimitExceeded, "The call has registered too many undos."))?;
        let undo = await_write(scope.register_undo(&kind, self.transaction.payload(payload_json)?)?).await?;
        self.transaction.undos.push(undo);
        Ok(number)
    }

    async fn amend(&mut self, undo: u32, payload_json: String) -> Result<(), Refusal> {
        let unknown = || Error::new(Code::InvalidArgument, "This call has no such undo. Give what register-undo gave.");
        let undo = self.transaction.undos.get(undo as usize).ok_or_else(unknown)?;
        await_write(undo.amend(&self.transaction.payload(payload_json)?)?).await
    }

    async fn stage_effect(
        &mut self,
        channel: String,
        payload_json: String,
        key: Option<String>,
    ) -> Result<(), Refusal> {
        let scope = self.scope(|grant| grant.allow_effect(&channel))?;
        await_write(scope.stage_effect(&channel, self.transaction.payload(payload_json)?, key)?).await
    }
}

/// A write that has to wait goes on in a task of its own. The guest can be stopped at any moment, and its rollback
/// must know whether the write reached the store.
async fn await_write<T: Send + 'static>(mut write: StoreFuture<T>) -> Result<T, Refusal> {
    let written = match (&mut write).now_or_never() {
        Some(written) => written,
        None => tokio::spawn(write).await.map_err(|error| Error::new(Code::Internal, error.to_string()))?,
    };
    Ok(written?)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { code: error.code.to_string(), message: error.message }
    }
}
