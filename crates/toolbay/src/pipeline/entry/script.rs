//! A stored script's way back into the pipeline. One process at a time has its claim, and the others wait for that one.

use std::sync::Arc;

use super::resume::Race;
use crate::{
    Access, CallResult, Code, Error, Id, Result, Status,
    approval::edit::edit_note,
    clock::now_ms,
    engine::Busy,
    pipeline::{CallOptions, Pipeline},
    script::Child,
    store::{Query, Record, Stage},
    tools::{Tool, Work},
};

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Continue,
    Cancel,
}

impl Pipeline {
    /// Continues a script if it can go on, and otherwise gives its current result.
    pub(super) async fn continue_script(
        self: &Arc<Self>,
        mut record: Record,
        options: &CallOptions,
    ) -> Result<Arc<CallResult>> {
        let id = record.id();
        loop {
            // Whoever has it may suspend it without having seen the decision that this caller came for.
            if matches!(record.stage, Stage::Running { .. }) {
                self.follow(id, options).await?;
                record = self.calls.records.load(id).await?;
            }
            if self.has_given_up(options) {
                return Ok(self.results.for_record(&record));
            }
            if matches!(record.stage, Stage::Running { .. }) {
                continue;
            }
            let pipeline = self.for_script_of(&record);
            if !pipeline.as_ref().unwrap_or(self).can_go_on(&record, options.hook_for_inner_calls().is_some()).await? {
                return Ok(self.results.for_record(&record));
            }
            let pipeline = pipeline?;
            pipeline.script_tool(&record)?;
            let race = match record.stage {
                Stage::Approved => pipeline.claim_and_run(&record, options).await?,
                _ => pipeline.claim_script(&record, Purpose::Continue, options).await?,
            };
            match race {
                Race::Won(result) => return Ok(result),
                Race::Lost(changed) => record = *changed,
            }
        }
    }

    /// Continues the script of a call that has been resumed. The call's own result stands, whatever becomes of that.
    pub(super) async fn continue_parent(self: &Arc<Self>, script: Id, options: &CallOptions) {
        let continued = async {
            let Some(record) = self.calls.records.find(script).await? else { return Ok(()) };
            let mut child = Child::of(options, &record.call.identity, true);
            child.result = Some(self.continue_script(record, &child.options).await?);
            Ok::<_, Error>(())
        };
        if let Err(error) = continued.await {
            self.services.listeners.warn("TOOLBAY_SCRIPT", format!("Script {script} was not continued: {error}"));
        }
    }

    /// Cancels a call. A script that no process is running is claimed, so that its calls are closed and listed.
    pub(crate) async fn cancel(
        self: &Arc<Self>,
        id: Id,
        access: &Access,
        options: &CallOptions,
    ) -> Result<Arc<CallResult>> {
        let _busy = Busy::new(&self.services);
        loop {
            let result = self.calls.cancel(id, access).await?;
            if !matches!(result.status, Status::Pending | Status::Unknown) {
                return Ok(result);
            }
            let Some(record) = self.calls.records.find(id).await?.filter(|record| record.call.is_script) else {
                return Ok(result);
            };
            if record.may_be_claimed() {
                if let Race::Won(result) = self.claim_script(&record, Purpose::Cancel, options).await? {
                    return Ok(result);
                }
            } else if record.stage.status().is_final() {
                return Ok(self.results.for_record(&record));
            }
        }
    }

    /// The scripts that have stopped and not ended: those that are suspended, or `unknown`.
    pub(crate) async fn stopped_scripts(&self, access: &Access) -> Result<Vec<Record>> {
        let mut scripts = Vec::new();
        for status in [Status::Pending, Status::Unknown] {
            let query = Query { status: Some(status), brief: true, ..Query::default() };
            let records = self.calls.records.list(access, query).await?.into_iter();
            scripts.extend(records.filter(|record| record.call.is_script && record.may_be_claimed()));
        }
        Ok(scripts)
    }

    /// Whether `resume` would now move a stopped script on here, with no hook of its own. `None` if it lacks only a tool.
    pub(crate) async fn is_continuable(self: &Arc<Self>, record: &Record) -> Result<Option<bool>> {
        match self.can_go_on(record, false).await {
            Ok(true) if self.script_tool(record).is_err() || self.for_script_of(record).is_err() => Ok(None),
            Err(error) if error.code == Code::UnknownTool => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Whether a run would get further than the last one did. It takes no replay.
    async fn can_go_on(&self, record: &Record, has_call_hook: bool) -> Result<bool> {
        if let Some(is_lost) = self.has_lost_transaction(record).await? {
            return Ok(is_lost);
        }
        if !record.may_be_claimed() || record.script.as_ref().is_some_and(|it| it.has_call_hook && !has_call_hook) {
            return Ok(false);
        }
        let records = &self.calls.records;
        Ok(match &record.stage {
            Stage::Suspended { wake_at: Some(wake_at), .. } if *wake_at <= now_ms() => true,
            Stage::Suspended { waiting_for, .. } => {
                let decided = records.decided(waiting_for.clone()).await?;
                for call in decided.iter().flat_map(|(_, call)| call).filter(|call| call.may_be_claimed()) {
                    self.tool_to_resume(call)?;
                }
                !decided.is_empty()
            }
            // A store in memory has no record of the calls that the lost run may have made.
            Stage::Lost { .. } => self.services.store.is_durable(),
            Stage::Done { result } => {
                for call in &result.waiting_for {
                    if records.find(*call).await?.is_some_and(|call| call.stage.status() == Status::Unknown) {
                        return Ok(false);
                    }
                }
                result.error.as_ref().is_some_and(|error| error.retryable != Some(false))
            }
            _ => true,
        })
    }

    fn script_tool(&self, record: &Record) -> Result<Arc<Tool>> {
        self.tools.get(&record.call.name).filter(|tool| tool.is_script()).ok_or_else(|| {
            let message = format!("Call {} is a script. Resume it in a runtime that has `scripts`.", record.id());
            Error::new(Code::UnknownTool, message)
        })
    }

    /// The pipeline that has the tools of the script's view.
    fn for_script_of(self: &Arc<Self>, record: &Record) -> Result<Arc<Self>> {
        let mut needed = record.script.iter().flat_map(|terms| &terms.view_tools);
        let Some(name) = needed.find(|name| self.tools.get(name).is_none()) else { return Ok(self.clone()) };
        let view = self.scripts.views.lock().get(&record.id()).cloned();
        view.map(|view| self.with_tools(view)).ok_or_else(|| {
            let message = format!(
                "Script {} began with a tool named {name:?}, which this runtime lacks. Resume it in one that has it.",
                record.id()
            );
            Error::new(Code::UnknownTool, message)
        })
    }

    /// Runs a script again, or cancels it, if the claim is won. Any engine can cancel one.
    async fn claim_script(self: &Arc<Self>, record: &Record, purpose: Purpose, options: &CallOptions) -> Result<Race> {
        let trust = record.call.trust.max(self.calls.trust.stored(&record.call.identity).await?);
        let tool = self.script_tool(record).ok();
        let (record, guard) = self.claim(record, tool.clone(), trust, options).await?;
        let Some(mut guard) = guard else { return Ok(Race::Lost(Box::new(record))) };
        guard.note_started();
        guard.metadata.notes.extend(edit_note(&record, record.input()));
        let engine = tool.as_ref().and_then(|tool| if let Work::Script(it) = &tool.work { Some(&**it) } else { None });
        let engine = engine.filter(|_| purpose == Purpose::Continue);
        Ok(Race::Won(self.run_script(guard, engine, record.input().clone(), options).await))
    }
}
