//! What the built-in tools share: how one is declared and run, and how it reports a failure.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Annotations, Code, Definition, Error, Executor, Outcome, Output, Result, Run, embed::catch_panic};

pub const READS: Annotations =
    Annotations { read_only: Some(true), destructive: Some(false), idempotent: Some(true), open_world: Some(false) };
pub const ADDS: Annotations =
    Annotations { read_only: Some(false), destructive: Some(false), idempotent: Some(false), open_world: Some(false) };
pub const REPLACES: Annotations =
    Annotations { read_only: Some(false), destructive: Some(true), idempotent: Some(true), open_world: Some(false) };

const SHOWN_BYTES: usize = 80;

/// What a model and hooks are told of a tool.
pub struct Builtin {
    pub name: &'static str,
    pub description: &'static str,
    pub annotations: Annotations,
    pub properties: Value,
    pub required: &'static [&'static str],
}

impl Builtin {
    /// The tool, given what does its work.
    pub fn with_handler<A, F>(self, work: impl Fn(Run, A) -> F + Clone + Send + Sync + 'static) -> Definition
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let Self { name, description, annotations, properties, required } = self;
        let schema =
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        let executor = Arc::new(Handler(Box::new(move |run| {
            let unreadable = |error| bad_input(format!("The arguments can't be read: {error}."));
            let work = work.clone();
            async move { work(run.clone(), serde_json::from_str(run.input()).map_err(unreadable)?).await }.boxed()
        })));
        Definition {
            input: Some(schema.into()),
            annotations,
            reads_trust: false,
            ..Definition::new(name, description, executor)
        }
    }
}

struct Handler(Box<dyn Fn(Run) -> BoxFuture<'static, Result<Output>> + Send + Sync>);

impl Executor for Handler {
    fn start(&self, run: Run) {
        let working = self.0(run.clone());
        tokio::spawn(async move {
            let outcome = match catch_panic("The tool", working).await.flatten() {
                Ok(output) => Outcome::Ok(output),
                // The model chose the key or channel that the transaction refused, so it is told to mend its input.
                Err(error) if error.code == Code::InvalidArgument => bad_input(error.message).into(),
                Err(error) => error.into(),
            };
            run.finish(Some(outcome));
        });
    }
}

pub fn output(value: &impl Serialize) -> Result<Output> {
    serde_json::to_string(value).map(Output::json).map_err(Error::internal)
}

/// A failure that only other arguments can mend, so that no earlier step is undone for it.
pub fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
}

/// A failure that the argument `key` is to blame for. A rewind goes back to the step that produced its value.
pub fn argument_error(category: &str, key: &str, message: String) -> Error {
    Error::new(Code::ToolError, message).with_retryable(false).with_details(json!({ "category": category, "key": key }))
}

/// A model's text in quotes, short enough to leave room for the advice that follows it.
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
