//! Once a script has ended, its journal is deleted and the records of its calls are released for pruning.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    ScriptRun,
    journal::{Entry, INDEX, Journal},
};
use crate::{
    Code, Id, Limits, Result,
    clock::now_ms,
    engine::Busy,
    pipeline::Pipeline,
    store::{Change, Selection},
};

const WRITES_AT_ONCE: usize = 64;

/// How many calls to look for, where the journal can't say.
pub(super) fn most_calls(limits: &Limits) -> usize {
    limits.script_calls.clamp(Limits::default().script_calls, 100_000)
}

/// What a run leaves in the store.
pub(crate) struct Leftovers {
    pipeline: Arc<Pipeline>,
    script: Id,
    journal: Arc<Journal>,
    recorded_calls: Vec<usize>,
}

impl ScriptRun<'_> {
    /// `None` for a script that was never recorded.
    pub fn into_leftovers(self) -> Option<Leftovers> {
        self.guard.claim()?;
        let recorded_calls = self.calls.iter().enumerate().filter(|(_, call)| call.may_exist).map(|it| it.0).collect();
        let (pipeline, journal) = (self.guard.pipeline().clone(), self.parent.journal.clone());
        Some(Leftovers { pipeline, script: self.parent.id, journal, recorded_calls })
    }
}

impl Leftovers {
    /// Removes them in the background, if the store confirms that the script has ended. What that misses, a sweep gets.
    pub fn remove(self) {
        let busy = Busy::new(&self.pipeline.services);
        tokio::spawn(async move {
            self.pipeline.scripts.views.lock().remove(&self.script);
            if self.journal.is_stored().await && self.pipeline.has_script_ended(self.script).await == Ok(true) {
                let _left_for_a_sweep = self.release_and_delete().await;
            }
            drop(busy);
            let _tried_again_later = self.pipeline.sweep_scripts_if_due().await;
        });
    }

    async fn release_and_delete(&self) -> Result<()> {
        let store = &self.pipeline.services.store;
        let release = |number| store.update(self.script.child(number), Change::Release, Vec::new());
        let released = stream::iter(self.recorded_calls.clone()).map(release).buffer_unordered(WRITES_AT_ONCE);
        released.try_for_each(|_| std::future::ready(Ok(()))).await?;
        self.journal.delete().await
    }
}

impl Pipeline {
    async fn has_script_ended(&self, script: Id) -> Result<bool> {
        Ok(self.calls.records.find(script).await?.is_none_or(|record| record.has_ended()))
    }

    /// Clears up after a script that has ended with no run to do so, as when an operator resolves it.
    pub(crate) async fn clean_up_script(self: &Arc<Self>, script: Id, tenant: &str) -> Result<()> {
        if !self.has_script_ended(script).await? {
            return Ok(());
        }
        let journal = Journal::new(&self.services, script, tenant);
        let made = |entry: &Entry| if let Entry::Step { made, .. } = entry { made.len() } else { 0 };
        let count = journal.load().await?.map_or(most_calls(&self.services.limits), |it| it.iter().map(made).sum());
        let mut recorded_calls = Vec::new();
        for number in 0..count {
            match self.calls.records.change(script.child(number), Change::CancelIfWaiting).await {
                Ok(_) => recorded_calls.push(number),
                Err(error) if error.code == Code::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Leftovers { pipeline: self.clone(), script, journal, recorded_calls }.release_and_delete().await
    }

    /// Clears up after the processes that died between ending a script and deleting its journal.
    async fn sweep_scripts_if_due(self: &Arc<Self>) -> Result<()> {
        let now = now_ms();
        let due = |last: u64| (now.abs_diff(last) >= self.services.prune_interval_ms()).then_some(now);
        if !self.services.store.is_durable() || self.scripts.swept_at.try_update(Relaxed, Relaxed, due).is_err() {
            return Ok(());
        }
        for document in self.services.store.select(Selection::all(INDEX, None)).await? {
            self.services.shutdown.check_open()?;
            if let Ok(script) = document.address.id.parse() {
                let _others_may_work = self.clean_up_script(script, &document.address.tenant_id).await;
            }
        }
        Ok(())
    }
}
