//! The engine's methods for transactions. The work is in `transaction/`.

use super::{Delivery, Engine, OnFailure, Recovery, References, Transaction, Undelivered};
use crate::{Access, Identity, Result, TransactionId};

impl Engine {
    /// Opens a transaction for one tenant. It is in the store when this returns.
    pub async fn begin(
        &self,
        identity: Identity,
        on_failure: OnFailure,
        references: References,
    ) -> Result<Transaction> {
        self.pipeline.check_caller(&identity)?;
        Ok(Transaction::new(&self.pipeline, self.pipeline.transactions.begin(identity, on_failure, references).await?))
    }

    /// A transaction of this engine that is open, or has lately ended.
    pub fn transaction(&self, id: TransactionId, access: &Access) -> Result<Transaction> {
        Ok(Transaction::new(&self.pipeline, self.pipeline.transactions.find(id, access)?))
    }

    /// Rolls back the transactions whose lease has run out, runs the undos that are owed, and delivers committed
    /// effects. It leaves live transactions alone, so any number of engines may call it at any time.
    ///
    /// The engine does the same in the background. This does it now, and also sends effects that are older than
    /// `limits.keep_records_ms`.
    pub async fn recover(&self, access: &Access) -> Result<Recovery> {
        Ok(self.pipeline.transactions.sweep(access, false).await?.0)
    }

    /// The committed effects that have not been delivered, oldest first.
    pub async fn outbox(&self, access: &Access) -> Result<Vec<Undelivered>> {
        self.pipeline.transactions.outbox(access).await
    }

    /// Tries again to deliver the effects in the outbox, but for those that an engine is delivering now.
    pub async fn retry_outbox(&self, access: &Access) -> Result<Delivery> {
        Ok(self.pipeline.transactions.sweep(access, true).await?.1)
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
        self.pipeline.transactions.discard_effect(transaction, channel, key, access).await
    }
}
