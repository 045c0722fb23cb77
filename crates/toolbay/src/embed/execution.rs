//! Running a Rust tool to its end, whatever it does.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use serde_json::json;

use super::{Tool, ToolContext, UndoAction, read_value};
use crate::{Code, Definition, Error, Executor, Failure, Limits, Outcome, Output, Result, Run};

impl Definition {
    /// The definition of a Rust tool, to change [`with`](Definition::with) an override before it is registered.
    pub fn of(tool: impl Tool) -> Self {
        let tool = Arc::new(tool);
        let any_object = || json!({ "type": "object", "additionalProperties": true });
        let in_ms = |nanos: u128| u64::try_from(nanos.div_ceil(1_000_000)).unwrap_or(Limits::NONE);
        Self {
            input: Some(tool.input_schema().unwrap_or_else(any_object).into()),
            output: tool.output_schema().map(Into::into),
            annotations: tool.annotations(),
            approval: tool.approval(),
            result_trust: tool.result_trust(),
            parallel: tool.parallel(),
            timeout_ms: tool.timeout().map(|timeout| in_ms(timeout.as_nanos())),
            retry: tool.retry(),
            concurrency: tool.concurrency(),
            ..Self::new(tool.name(), tool.description(), Arc::new(InProcess(tool.clone())))
        }
    }
}

struct InProcess(Arc<dyn Tool>);

impl Executor for InProcess {
    /// Nothing aborts the task: a future that is dropped half way could leave an effect to happen after its undo.
    fn start(&self, run: Run) {
        let tool = self.0.clone();
        tokio::spawn(async move {
            if !run.is_over() {
                let outcome = execute(&*tool, &run).await.map_or_else(Outcome::Error, Outcome::Ok);
                run.finish(Some(outcome));
            }
        });
    }
}

async fn execute(tool: &dyn Tool, run: &Run) -> Result<Output, Failure> {
    let arguments = read_value(run.input())?;
    let context = ToolContext::new(run.clone());
    let returned = catch_panic("The tool", async { tool.execute(&context, arguments).await }).await;
    if let Some((mut failure, refused)) = context.take_failure() {
        failure.message.push_str(&run_refused(&refused).await);
        return Err(failure.into());
    }
    Ok(Output::json(returned??.to_string()))
}

/// Runs the undos that the transaction refused, newest first. Gives a sentence on each that failed.
async fn run_refused(actions: &[Arc<dyn UndoAction>]) -> String {
    let mut problems = String::new();
    for action in actions.iter().rev() {
        let undone = catch_panic("It", async { action.undo().await }).await;
        if let Err(problem) = undone.unwrap_or_else(|panic| Err(panic.message)) {
            problems.push_str(&format!(" The undo {:?} was run all the same, and failed: {problem}", action.kind()));
        }
    }
    problems
}

/// Turns a panic into an `internal` error that says whose it was.
pub(crate) async fn catch_panic<T>(who: &str, work: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::new(Code::Internal, format!("{who} panicked: {}", message.unwrap_or("it gave no message")))
    })
}
