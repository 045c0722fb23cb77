//! A script as a transaction. A transaction lives in one engine, so only that one can continue the script, and any other
//! can only find it rolled back.

use super::{Conclusion, ScriptRun, journal::Entry, run::Stop};
use crate::{
    Access, Code, Error, Result,
    documents::DocumentLease,
    pipeline::Pipeline,
    store::{Address, Record, Revision, Stage},
    transaction::{OnFailure, References, Transaction, TransactionStatus, UndoError},
};

/// Has a lease for each suspended script whose transaction is open in some engine.
const LEASES: &str = "toolbay.script-transactions";

impl ScriptRun<'_> {
    pub(super) async fn begin_transaction(&mut self) -> Result<()> {
        let (pipeline, identity) = (&self.parent.pipeline, self.parent.options.identity.clone());
        let live = pipeline.transactions.begin(identity, OnFailure::Step, References::Ignore).await?;
        self.parent.transaction.get_or_init(|| Transaction::new(pipeline, live));
        Ok(())
    }

    /// Takes up the transaction of an earlier run. It fails if that was another engine's, or is over.
    pub(super) async fn find_transaction(&mut self) -> Result<()> {
        if !self.terms.atomic || self.calls.is_empty() {
            return Ok(());
        }
        let pipeline = &self.parent.pipeline;
        let kept = pipeline.scripts.transactions.lock().get(&self.parent.id).cloned();
        let Some(kept) = kept else {
            pipeline.recover_tenant(self.parent.options.identity.tenant()).await;
            let message = "The script was stopped, because the process that held its transaction has gone.";
            return Err(Error::new(Code::Conflict, message));
        };
        let summary = self.parent.transaction.get_or_init(|| kept).summary();
        if summary.status == TransactionStatus::Open {
            return Ok(());
        }
        let reason = summary.reason.as_deref().unwrap_or("its transaction was rolled back");
        Err(Error::new(Code::Conflict, format!("The script was stopped, because {reason}.")))
    }

    /// Keeps the transaction for a later run, until the script ends. If another engine ends it, it is rolled back.
    pub(super) async fn keep_transaction(&mut self) -> Result<()> {
        let (id, pipeline) = (self.parent.id, self.parent.pipeline.clone());
        let Some(transaction) = self.parent.transaction.get().cloned() else { return Ok(()) };
        if pipeline.scripts.transactions.lock().contains_key(&id) {
            return Ok(());
        }
        let marker = Revision::put(Address::new(LEASES, transaction.identity().tenant(), id), "{}", None);
        let lease = DocumentLease::take(&pipeline, marker, pipeline.services.limits.lease_ms).await?;
        pipeline.scripts.transactions.lock().insert(id, transaction.clone());
        tokio::spawn(async move {
            let halted = &pipeline.services.shutdown.halted;
            let ended = || pipeline.calls.wait(id, &Access::Operator);
            let _ended_or_closed = crate::lease::retry_while_unavailable(halted, ended).await;
            pipeline.scripts.transactions.lock().remove(&id);
            let _may_be_committed = transaction.rollback().await;
            drop(lease);
        });
        Ok(())
    }

    /// `false` if nobody knows whether it committed.
    pub(super) async fn commit(&mut self) -> Result<bool, Stop> {
        let Some(transaction) = self.parent.transaction.get() else { return Ok(true) };
        self.parent.journal.push(Entry::Committing);
        self.parent.journal.save().await.map_err(Stop::Interrupted)?;
        match transaction.commit().await {
            Ok(_) => Ok(true),
            Err(_) if transaction.summary().status == TransactionStatus::Unknown => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn commit_in_doubt(&self) -> Conclusion {
        let message = "The script returned, but it isn't known whether its transaction was committed or undone. \
                       Check before repeating it.";
        Conclusion::Unknown(Error::new(Code::Unknown, message).with_retryable(false), Vec::new())
    }

    pub(super) async fn roll_back(&mut self) -> Vec<UndoError> {
        let Some(transaction) = self.parent.transaction.get() else { return Vec::new() };
        transaction.rollback().await.map(|rewound| rewound.undo_errors).unwrap_or_default()
    }
}

impl Pipeline {
    /// For an atomic script that another engine has suspended: whether that engine has gone. `None` for any other script.
    pub(crate) async fn has_lost_transaction(&self, record: &Record) -> Result<Option<bool>> {
        let (id, tenant) = (record.id(), record.call.identity.tenant());
        let Stage::Suspended { waiting_for, .. } = &record.stage else { return Ok(None) };
        if !record.script.as_ref().is_some_and(|terms| terms.atomic)
            || self.scripts.transactions.lock().contains_key(&id)
        {
            return Ok(None);
        }
        // An engine that closes cancels the step, and leaves the lease to run out.
        for call in waiting_for {
            if self.calls.records.find(*call).await?.is_none_or(|step| matches!(step.stage, Stage::Cancelled)) {
                return Ok(Some(true));
            }
        }
        Ok(Some(self.services.store.load(Address::new(LEASES, tenant, id)).await?.is_none()))
    }

    async fn recover_tenant(&self, tenant: &str) {
        // What this misses, the recovery in the background gets.
        let _recovered = self.transactions.sweep(&Access::Tenant(tenant.to_owned()), false).await;
    }
}
