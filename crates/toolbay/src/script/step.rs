//! One step of a run: telling the guest something, and journalling what it does in answer.

use std::{mem::take, time::Duration};

use super::{
    ScriptInstance, ScriptRun,
    guest::{self, Answer, End, Request},
    journal::{Entry, Fault, Made},
    media::Placeholders,
    replay::diverged,
    report::Place,
    run::{Call, Stop},
};
use crate::{Body, Code, Error, Outcome, Status, Text, clock::now_ms};

/// How long a guest that is out of time has to say where it was.
const GRACE: Duration = Duration::from_millis(500);

impl ScriptRun<'_> {
    /// Gives the guest a call's result, unless the call is in doubt.
    pub(super) async fn deliver(&mut self, guest: &mut dyn ScriptInstance, number: usize) -> Result<(), Stop> {
        let call = &self.calls[number];
        let is_unknown = call.ended.as_ref().is_some_and(|ended| ended.status == Status::Unknown);
        match &call.ended {
            Some(ended) if ended.stops_script && is_unknown => return Err(Stop::Unknown),
            Some(ended) if ended.stops_script => return Err(Stop::Failed(Fault::in_doubt(&call.made, ended))),
            _ => {}
        }
        self.now = self.now.max(now_ms());
        let step = self.take_result(number).ok_or_else(|| diverged(None))?;
        match self.step(guest, step, Some(number)).await {
            // The script didn't catch it, and so can go on from here once the call is resolved.
            Err(Stop::Failed(Fault { error: Error { code: Code::Unknown, .. }, .. }))
                if is_unknown && self.calls[number].may_exist =>
            {
                self.calls[number].ended.iter_mut().for_each(|ended| ended.stops_script = true);
                Err(Stop::Unknown)
            }
            stepped => stepped,
        }
    }

    /// The step that gives a call's result, which is then no longer kept in memory.
    pub(super) fn take_result(&mut self, number: usize) -> Option<String> {
        let call = self.calls.get_mut(number).filter(|call| !call.is_delivered)?;
        let ended = call.ended.as_mut()?;
        if let Some(value) = ended.value.as_mut().filter(|_| !ended.media.is_empty()) {
            *value = self.media.take_from(&Placeholders::of(&ended.media), value).into();
        }
        let step = guest::result_step(self.now, ended);
        (ended.value, call.is_delivered) = (None, true);
        Some(step)
    }

    /// Takes a new step, journals it, and queues the calls that it makes.
    pub(super) async fn step(
        &mut self,
        guest: &mut dyn ScriptInstance,
        step: String,
        call: Option<usize>,
    ) -> Result<(), Stop> {
        let Answer { calls, end, .. } = self.ask(guest, step).await?;
        self.note_end(end)?;
        let limit = self.limits().script_calls;
        if !calls.is_empty() && self.calls.len() + calls.len() > limit {
            return Err(Error::limit("The script made too many calls", "limits.scriptCalls", limit).into());
        }
        let caught = call.and_then(|number| self.calls[number].ended.as_ref());
        if let Some(unknown) = caught.filter(|ended| ended.status == Status::Unknown) {
            self.parent.journal.push(Entry::Ended(unknown.clone()));
        }
        self.idle_timers = if call.is_none() && calls.is_empty() { self.idle_timers + 1 } else { 0 };
        let made: Vec<_> = calls.iter().map(Made::of).collect();
        self.journal(Entry::Step { now: self.now, call, made: made.clone() })?;
        for (made, Request { name, input, .. }) in made.into_iter().zip(calls) {
            self.add_call(made, Some((name, input)));
        }
        Ok(())
    }

    /// With no `request`, it is a call of an earlier run.
    pub(super) fn add_call(&mut self, made: Made, request: Option<(String, Text)>) {
        self.queued.push_back(self.calls.len());
        self.calls.push(Call { made, may_exist: request.is_none(), request, ended: None, is_delivered: false });
    }

    pub(super) async fn ask(&mut self, guest: &mut dyn ScriptInstance, step: String) -> Result<Answer, Stop> {
        let parent = self.parent.clone();
        let _working = parent.time_limit.working();
        let deadline_ms = parent.time_limit.left().map(|left| now_ms() + left.as_millis() as u64 + 1);
        let mut answer = Answer::read(&self.unless_stopped(guest.step(step, deadline_ms), GRACE).await??)?;
        (self.wake_at, self.timer_line) = (answer.wake_at.map(|at| at.ceil() as u64), answer.line);
        self.logs.add(take(&mut answer.logs), parent.pipeline.services.limits.event_bytes)?;
        if answer.is_out_of_time {
            let place = answer.line.map_or_else(|| self.place(), Place::Running);
            return Err(Stop::Failed(Fault::timed_out(parent.time_limit.limit, place)));
        }
        Ok(answer)
    }

    pub(super) fn note_end(&mut self, end: Option<End>) -> Result<(), Stop> {
        match end {
            Some(End { error: Some(uncaught), .. }) => return Err(Stop::Failed(uncaught.into())),
            Some(End { value, .. }) => {
                self.returned = Some(match value.map(Outcome::from_value_json).transpose()? {
                    Some(Outcome::Ok(output)) => output.body,
                    _ => Body::Absent,
                });
            }
            None => {}
        }
        Ok(())
    }

    pub(super) fn journal(&mut self, entry: Entry) -> Result<(), Stop> {
        let limit = self.limits().script_journal_bytes;
        self.journal_bytes += entry.weight();
        if self.journal_bytes > limit {
            let what = "The script's calls and their results are too large in all";
            return Err(Error::limit(what, "limits.scriptJournalBytes", limit).into());
        }
        self.parent.journal.push(entry);
        Ok(())
    }
}
