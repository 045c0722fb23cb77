//! Fixed arguments and result hooks that are written as closures. One that panics has failed.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{catch_panic, hooks::Closure, read_value};
use crate::{
    Code, Error, Failure, Opaque, Outcome, Output, Result, Text, Thrown,
    engine::{Fixed, ResultHook, Review, Shown, Supply},
    hooks::Proposal,
    mask::{Pattern, Redactor},
};

impl Fixed {
    /// The same value for every call.
    pub fn value(value: impl Into<Value>) -> Self {
        let value = value.into();
        Self::from_call(move |_| Some(value.clone()))
    }

    /// A value that is computed once for each call, which has only the model's arguments so far. `None` is `policy_error`.
    pub fn from_call(compute: impl Fn(&Proposal) -> Option<Value> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Closure(compute)))
    }
}

#[async_trait]
impl<F: Fn(&Proposal) -> Option<Value> + Send + Sync> Supply for Closure<F> {
    async fn value(&self, call: &Proposal, _locals: &Opaque) -> Result<Option<Text>, Failure> {
        Ok(catch_panic("A fixed argument", async { self.0(call) }).await?.map(|value| value.to_string().into()))
    }
}

/// What a tool gave: its result, a partial result or an event's data.
#[derive(Debug, Clone)]
pub enum ToolOutcome {
    /// A value.
    Ok {
        /// `Null` if there is none.
        value: Value,
        /// What the model gets in place of the value.
        content: Option<String>,
    },
    /// A failure, in its original wording.
    Error(Error),
}

impl ResultHook {
    /// A hook that gives the outcome to use, or `None` to keep the tool's. If it panics, the result is withheld.
    pub fn new<A>(hook: impl Fn(Proposal, ToolOutcome) -> A + Send + Sync + 'static) -> Self
    where
        A: Future<Output = Option<ToolOutcome>> + Send,
    {
        Self(Arc::new(Closure(hook)))
    }

    /// Masks well-known credentials, whatever matches one of the regular expressions, and the values of these keys.
    ///
    /// # Errors
    /// `invalid_definition` for a pattern that can't be compiled.
    pub fn redact(patterns: &[&str], keys: &[&str]) -> Result<Self> {
        let patterns = patterns.iter().map(|source| Pattern { source: (*source).to_owned(), flags: String::new() });
        let keys: Vec<_> = keys.iter().map(|key| (*key).to_owned()).collect();
        Ok(Self(Arc::new(Redactor::new(&patterns.collect::<Vec<_>>(), &keys)?)))
    }
}

#[async_trait]
impl<F, A> Review for Closure<F>
where
    F: Fn(Proposal, ToolOutcome) -> A + Send + Sync,
    A: Future<Output = Option<ToolOutcome>> + Send,
{
    async fn review(&self, shown: Shown<'_>, _locals: &Opaque) -> Result<Option<Outcome>, Failure> {
        let failed = |how| Failure::new(Code::PolicyError, Thrown::message(how));
        let outcome = match (shown.outcome, shown.error) {
            (_, Some(error)) => ToolOutcome::Error(error),
            (Outcome::Ok(Output { body, content, .. }), None) => {
                let value = read_value(body.json().map_or("null", |json| json)).map_err(|_| failed("can't read it"))?;
                ToolOutcome::Ok { value, content: content.clone() }
            }
            _ => return Ok(None),
        };
        let answer = catch_panic("on_tool_result", async { self.0(shown.call.clone(), outcome).await }).await;
        Ok(answer.map_err(|_| failed("panicked"))?.map(|outcome| match outcome {
            ToolOutcome::Ok { value, content } => Outcome::Ok(Output { content, ..Output::json(value.to_string()) }),
            ToolOutcome::Error(error) => error.into(),
        }))
    }
}
