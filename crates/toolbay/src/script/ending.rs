//! What follows when a run stops: the script is suspended, or its open calls are closed and it ends.

use std::mem::take;

use futures_util::{FutureExt, StreamExt};

use super::{
    ScriptEngine, ScriptRun,
    journal::{Entry, Fault},
    report::Report,
    run::Stop,
};
use crate::{
    Error, Failure, Id, Output, Status,
    store::{Record, Stage},
};

/// What the pipeline is to make of a run.
pub(crate) enum Conclusion {
    Returned(Output),
    /// With its status, which may be `timeout` or `cancelled`.
    Failed(Status, Failure),
    /// With the calls that must be resolved before it can go on.
    Unknown(Error, Vec<Id>),
    /// It is suspended, or another process has it.
    Stored(Box<Record>),
    Repeats(Box<Record>),
}

impl ScriptRun<'_> {
    /// Takes the script as far as it goes. With no `engine`, it is cancelled instead.
    pub async fn conclude(&mut self, engine: Option<&dyn ScriptEngine>, input: &str) -> Conclusion {
        let mut stop = match self.load().await {
            Err(stop) => stop,
            Ok(history) if history.is_committing => return self.commit_in_doubt(),
            Ok(mut history) => match (self.find_transaction().await, history.fault.take(), engine) {
                (_, _, None) => self.cancelled(),
                (_, Some(fault), _) => Stop::Failed(fault),
                (Err(lost), ..) => lost.into(),
                (Ok(()), None, Some(engine)) => self.run(engine, input, history).await.err().unwrap_or(Stop::Returned),
            },
        };
        loop {
            let concluded = match stop {
                Stop::Repeats(original) => return Conclusion::Repeats(original),
                Stop::Returned => self.succeed().await,
                Stop::Waiting => Box::pin(self.suspend()).await,
                Stop::Failed(fault) => Box::pin(self.fail(fault)).await,
                Stop::Unknown if self.terms.atomic => Err(Stop::Failed(Fault::rolled_back_in_doubt())),
                Stop::Unknown => Box::pin(self.await_resolution()).await,
                Stop::Interrupted(error) => return Box::pin(self.give_up(error)).await,
            };
            match concluded {
                Ok(conclusion) => return conclusion,
                Err(next) => stop = next,
            }
        }
    }

    async fn succeed(&mut self) -> Result<Conclusion, Stop> {
        if self.parent.transaction.get().is_some() && !Box::pin(self.commit()).await? {
            return Ok(self.commit_in_doubt());
        }
        let body = self.returned.take().unwrap_or_default();
        Ok(Conclusion::Returned(self.report().returned(body)))
    }

    async fn suspend(&mut self) -> Result<Conclusion, Stop> {
        self.save().await?;
        self.keep_transaction().await.map_err(Stop::Interrupted)?;
        let (id, pipeline) = (self.parent.id, self.guard.pipeline());
        if !self.terms.view_tools.is_empty() {
            pipeline.scripts.views.lock().insert(id, pipeline.tools.clone(), 0, drop);
        }
        let waiting_for = self.waiting.iter().map(|number| id.child(*number)).collect();
        let wake_at = self.wake_at.filter(|_| self.returned.is_none());
        let Some(claim) = self.guard.claim() else { return Err(self.cancelled()) };
        let record = claim.writer().suspend(waiting_for, wake_at).await.map_err(Stop::Interrupted)?;
        match record.stage {
            Stage::Running { claim: held, cancel_requested: true, .. } if claim.is(held) => Err(self.cancelled()),
            _ => Ok(Conclusion::Stored(Box::new(record))),
        }
    }

    /// Its waiting calls stay as they are, since it can go on.
    async fn await_resolution(&mut self) -> Result<Conclusion, Stop> {
        self.finish_running().await?;
        self.guard.check_live().map_err(|_| self.cancelled())?;
        self.save().await?;
        Ok(self.report().unknown())
    }

    async fn fail(&mut self, fault: Fault) -> Result<Conclusion, Stop> {
        self.parent.failed.cancel();
        if fault.status != Status::Error {
            self.parent.interrupted.cancel();
        }
        // Otherwise, after a crash, a replay could go on with the calls that are about to be cancelled. If it can't be
        // saved, they must not be left for someone to approve.
        let mut saved = Ok(());
        if self.guard.claim().is_some() && self.calls.iter().any(|call| call.ended.is_none() || call.may_exist) {
            self.parent.journal.push(Entry::Failed(fault.clone()));
            saved = self.parent.journal.save().await;
        }
        self.finish_running().await?;
        if let Some(claim) = self.parent.claim.get() {
            claim.confirm().await.map_err(Stop::Interrupted)?;
        }
        self.waiting.clear();
        for (number, _) in self.calls.iter().enumerate().filter(|(_, call)| call.ended.is_none() && call.may_exist) {
            self.running.push(self.parent.clone().close(number).map(move |progress| (number, progress)).boxed());
        }
        self.finish_running().await?;
        let undo_errors = self.roll_back().await;
        if fault.status == Status::Cancelled || self.report().unknown_calls().is_empty() {
            return Ok(Conclusion::Failed(fault.status, self.report().failed(fault, &undo_errors)));
        }
        saved.map_err(Stop::Interrupted)?;
        self.save().await?;
        Ok(self.report().unknown())
    }

    async fn give_up(&mut self, error: Error) -> Conclusion {
        self.parent.failed.cancel();
        let _store_is_failing = self.finish_running().await;
        // Where no call is recorded, only the journal keeps a later run from repeating one.
        let _store_is_failing = self.parent.journal.save().await;
        self.roll_back().await;
        self.report().interrupted(error)
    }

    /// Waits for the calls under way. They are cancelled once the script is, or its time is up.
    async fn finish_running(&mut self) -> Result<(), Stop> {
        let (parent, mut failure) = (self.parent.clone(), Ok(()));
        let mut running = take(&mut self.running);
        loop {
            let is_interrupted = parent.interrupted.is_cancelled();
            tokio::select! {
                biased;
                next = running.next() => {
                    let Some((number, progress)) = next else { return failure };
                    if let Err(stop @ Stop::Interrupted(_)) = self.note_progress(number, progress) {
                        failure = Err(stop);
                    }
                }
                () = self.guard.until_over_or(|_| false), if !is_interrupted => parent.interrupted.cancel(),
                () = parent.time_limit.until_up(), if !is_interrupted => parent.interrupted.cancel(),
            }
        }
    }

    async fn save(&mut self) -> Result<(), Stop> {
        self.parent.journal.push(Entry::Spent(self.parent.time_limit.spent().as_millis() as u64));
        self.parent.journal.save().await.map_err(Stop::Interrupted)
    }

    pub(super) fn report(&self) -> Report<'_> {
        Report {
            script: self.parent.id,
            calls: &self.calls,
            logs: &self.logs,
            media: &self.media,
            is_atomic: self.terms.atomic,
        }
    }
}
