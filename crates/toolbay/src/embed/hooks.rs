//! Hooks that are written as closures. One that panics has failed, which never lets a call run.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::catch_panic;
use crate::{
    Approval, Code, Error, Event, EventType, Failure, Observer, Opaque, Thrown,
    engine::{AmountFunction, Notice, Notifier, Quota},
    hooks::{Approver, CallHook, Consent, Predicate, Proposal, Verdict},
    model::{Answer, Model, Request},
};

pub(super) struct Closure<F>(pub F);

impl Approval {
    /// A call needs a yes if `rule` says so of its arguments.
    pub fn when(rule: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self::When(Arc::new(Closure(rule)))
    }
}

#[async_trait]
impl<F: Fn(&Value) -> bool + Send + Sync> Predicate for Closure<F> {
    async fn needs_approval(&self, call: &Proposal, _locals: &Opaque) -> Result<bool, Failure> {
        let arguments = call.arguments()?;
        Ok(catch_panic("The approval rule", async { self.0(&arguments) }).await?)
    }
}

impl Quota {
    /// Charges what `amount` says of a call. It may be asked more than once.
    pub fn amount_with(self, amount: impl Fn(&Proposal) -> f64 + Send + Sync + 'static) -> Self {
        self.amount_from(Arc::new(Closure(amount)))
    }
}

#[async_trait]
impl<F: Fn(&Proposal) -> f64 + Send + Sync> AmountFunction for Closure<F> {
    async fn amount(&self, call: &Proposal, _locals: &Opaque) -> Result<f64, Failure> {
        Ok(catch_panic("A quota's amount", async { self.0(call) }).await?)
    }
}

#[async_trait]
impl<F: Fn(Proposal) -> A + Send + Sync, A: Future<Output = Verdict> + Send> CallHook for Closure<F> {
    async fn verdict(&self, call: &Proposal, _locals: &Opaque) -> Result<Verdict, Failure> {
        let verdict = catch_panic("on_tool_call", async { self.0(call.clone()).await }).await;
        Ok(verdict.map_err(|panic| Error::new(Code::PolicyError, panic.message))?)
    }
}

#[async_trait]
impl<F: Fn(Proposal) -> A + Send + Sync, A: Future<Output = Consent> + Send> Approver for Closure<F> {
    async fn consent(&self, call: &Proposal, _locals: &Opaque) -> Result<Consent, Failure> {
        Ok(catch_panic("on_approval", async { self.0(call.clone()).await }).await?)
    }
}

#[async_trait]
impl<F: Fn(Request) -> A + Send + Sync, A: Future<Output = Result<Answer, String>> + Send> Model for Closure<F> {
    async fn generate(&self, request: &Request, _locals: &Opaque) -> Result<Answer, Failure> {
        let answer = catch_panic("The model", async { self.0(request.clone()).await }).await?;
        answer.map_err(|problem| Failure::new(Code::ModelError, Thrown::message(problem)))
    }
}

#[async_trait]
impl<F: Fn(Notice) -> A + Send + Sync, A: Future<Output = Result<(), String>> + Send> Notifier for Closure<F> {
    async fn notify(&self, notice: Notice) -> Result<(), String> {
        self.0(notice).await
    }
}

impl<F: Fn(&str, &str) + Send + Sync> Observer for Closure<F> {
    fn wants(&self, _event_type: EventType) -> bool {
        false
    }

    fn observe(&self, _event: Event) {}

    fn warn(&self, code: &'static str, message: String) {
        self.0(code, &message);
    }
}
