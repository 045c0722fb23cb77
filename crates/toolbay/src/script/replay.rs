//! Reading a script's journal, and bringing a new guest to where the last one stopped.

use std::time::Duration;

use super::{
    ScriptInstance, ScriptRun,
    guest::{self, Answer, Request, Setup},
    journal::{Entry, Fault, Made},
    run::Stop,
};
use crate::{Code, Error, Status};

/// What the journal says besides its steps and calls.
#[derive(Default)]
pub(super) struct History {
    pub setup: Option<Setup>,
    /// Each with its time, the call whose result it gave, and how many calls it made.
    pub steps: Vec<(u64, Option<usize>, usize)>,
    pub spent: Duration,
    pub fault: Option<Fault>,
    pub is_committing: bool,
}

impl ScriptRun<'_> {
    /// Reads what earlier runs did. That is enough to end the script, with no guest.
    pub(super) async fn load(&mut self) -> Result<History, Stop> {
        let mut history = History::default();
        if self.guard.claim().is_none() {
            return Ok(history);
        }
        let entries = match self.parent.journal.load().await.map_err(Stop::Interrupted)? {
            Ok(entries) => entries,
            Err(why) => return Err(self.without_journal(why).await),
        };
        for entry in entries {
            self.journal_bytes += entry.weight();
            match entry {
                Entry::Began(setup) => history.setup = Some(setup),
                Entry::Step { now, call, made } => {
                    history.steps.push((now, call, made.len()));
                    made.into_iter().for_each(|made| self.add_call(made, None));
                }
                Entry::Ended(ended) if ended.call < self.calls.len() => self.keep(ended),
                Entry::Ended(_) => return Err(self.without_journal("its journal is damaged").await),
                Entry::Spent(ms) => history.spent = Duration::from_millis(ms),
                Entry::Failed(fault) => history.fault = Some(fault),
                Entry::Committing => history.is_committing = true,
            }
        }
        self.queued.retain(|number| self.calls[*number].ended.is_none());
        Ok(history)
    }

    /// Finds the calls of a script whose journal can't be read by their records, so that its failure can list them.
    async fn without_journal(&mut self, why: &str) -> Stop {
        (self.calls, self.queued) = Default::default();
        let parent = self.parent.clone();
        for number in 0..super::cleanup::most_calls(self.limits()) {
            let (name, input) = match parent.pipeline.calls.records.find(parent.id.child(number)).await {
                Ok(record) => record.map(|it| (it.call.name.to_string(), it.input().clone())).unwrap_or_default(),
                Err(error) => return Stop::Interrupted(error),
            };
            let exists = !name.is_empty();
            self.add_call(Made::of(&Request { name, input, line: None }), None);
            if !exists {
                self.queued.pop_back();
                self.calls[number].may_exist = false;
            }
        }
        let found = self.queued.back().map_or(0, |last| last + 1);
        self.calls.truncate(found);
        Error::new(Code::Conflict, format!("The script can't be continued, because {why}.")).into()
    }

    pub(super) async fn replay(
        &mut self,
        guest: &mut dyn ScriptInstance,
        setup: &Setup,
        code: &str,
        steps: &[(u64, Option<usize>, usize)],
    ) -> Result<(), Stop> {
        let mut made = 0;
        for (index, &(now, call, count)) in steps.iter().enumerate() {
            self.now = now;
            let step = match call {
                _ if index == 0 => setup.first_step(now, code),
                Some(number) => self.take_result(number).ok_or_else(|| diverged(None))?,
                None => guest::timer_step(now),
            };
            let Answer { calls, end, .. } = self.ask(guest, step).await?;
            // A step that fails is never journalled.
            if calls.len() != count || end.as_ref().is_some_and(|end| end.error.is_some()) {
                return Err(diverged(calls.first().and_then(|call| call.line)));
            }
            for (request, call) in calls.into_iter().zip(&mut self.calls[made..]) {
                if !Made::of(&request).is_same(&call.made) {
                    return Err(diverged(request.line));
                }
                call.request = call.ended.is_none().then_some((request.name, request.input));
            }
            made += count;
            self.note_end(end)?;
        }
        self.undelivered.retain(|number| !self.calls[*number].is_delivered);
        Ok(())
    }
}

pub(super) fn diverged(line: Option<u32>) -> Stop {
    let message = "The script can't be continued, because its replay didn't make the calls that its journal records. \
                   It may have been begun by another version of Toolbay.";
    Stop::Failed(Fault { status: Status::Error, error: Error::new(Code::Conflict, message), line })
}
