//! The engine's methods for transactions. The work is in `transaction/`.

use std::sync::Weak;

use futures_util::FutureExt;

use super::{Delivery, Engine, OnFailure, Recovery, References, Shared, Transaction, Undelivered, closed};
use crate::{Access, Identity, Result, TransactionId, store::Change, transaction::CancelCall};

impl Engine {
    /// Opens a transaction for one tenant. It is in the store when this returns.
    pub async fn begin(
        &self,
        identity: Identity,
        on_failure: OnFailure,
        references: References,
    ) -> Result<Transaction> {
        self.check_caller(&identity)?;
        Ok(Transaction::new(self, self.0.transactions.begin(identity, on_failure, references).await?))
    }

    /// A transaction of this engine that is open, or has lately ended.
    pub fn transaction(&self, id: TransactionId, access: &Access) -> Result<Transaction> {
        Ok(Transaction::new(self, self.0.transactions.find(id, access)?))
    }

    /// Rolls back the transactions whose lease has run out, runs the undos that are owed, and delivers committed
    /// effects. It leaves live transactions alone, so any number of engines may call it at any time.
    ///
    /// The engine does the same in the background. This does it now, and also sends effects that are older than
    /// `limits.keep_records_ms`.
    pub async fn recover(&self, access: &Access) -> Result<Recovery> {
        Ok(self.0.transactions.sweep(access, false).await?.0)
    }

    /// The committed effects that have not been delivered, oldest first.
    pub async fn outbox(&self, access: &Access) -> Result<Vec<Undelivered>> {
        self.0.transactions.outbox(access).await
    }

    /// Tries again to deliver the effects in the outbox, but for those that an engine is delivering now.
    pub async fn retry_outbox(&self, access: &Access) -> Result<Delivery> {
        Ok(self.0.transactions.sweep(access, true).await?.1)
    }

    /// Takes an effect out of the outbox for good, without sending it. Its key may then be staged anew.
    ///
    /// # Errors
    /// `not_found` unless [`Engine::outbox`] lists it, and `conflict` while an engine is at work on its transaction.
    pub async fn discard_effect(
        &self,
        transaction: TransactionId,
        channel: &str,
        key: &str,
        access: &Access,
    ) -> Result<()> {
        self.0.transactions.discard_effect(transaction, channel, key, access).await
    }
}

/// The engine owns its transactions, so their way back to it is weak.
pub(super) fn cancel_call_through(engine: Weak<Shared>) -> CancelCall {
    Box::new(move |id| {
        let engine = engine.upgrade().map(|shared| Engine(shared, None));
        async move { engine.ok_or_else(closed)?.change(id, Change::Cancel).await.map(drop) }.boxed()
    })
}
