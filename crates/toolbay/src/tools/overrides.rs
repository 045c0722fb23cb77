//! What an app says of someone else's tool, which wins over what the tool says of itself.

use std::sync::Arc;

use async_trait::async_trait;

use super::fixed::Fixed;
use crate::{
    Annotations, Approval, Definition, Failure, Opaque, Trust,
    hooks::{Predicate, Proposal},
    pipeline::{ResultHook, Retry},
    results::Overrides,
};

/// Changes to a tool, for [`Definition::with`]. What is left out stays as it is. It may gain fields, so end a literal
/// with `..Default::default()`.
#[derive(Clone, Default)]
pub struct Override {
    /// Its new name.
    pub name: Option<String>,
    /// What the model is told of it.
    pub description: Option<String>,
    /// Each one that is given replaces the tool's.
    pub annotations: Annotations,
    /// Adds to the tool's own gate. Only [`Approval::Never`] waives that.
    pub approval: Option<Approval>,
    /// Whether its results may have been written by an outsider.
    pub result_trust: Option<Trust>,
    /// Whether its calls may run beside their neighbours in a turn. `false` holds for a read-only tool too.
    pub parallel: Option<bool>,
    /// Its deadline.
    pub timeout_ms: Option<u64>,
    /// Each field that is given replaces that of the tool's size policy.
    pub results: Overrides,
    /// Repeats a call that fails with a retryable error.
    pub retry: Option<Retry>,
    /// How many of its calls may run at once in one engine.
    pub concurrency: Option<u32>,
    /// Arguments that the app supplies. The model isn't told of them, and is refused if it sends one.
    pub fixed: Vec<(String, Fixed)>,
    /// Runs after those of earlier overrides, and before the engine's.
    pub on_tool_result: Option<ResultHook>,
}

impl Definition {
    /// The tool with these changes. Registering it fails if they make no sense, as for a fixed key that it lacks.
    #[must_use]
    pub fn with(mut self, changes: Override) -> Self {
        let (own, given) = (self.annotations, changes.annotations);
        self.annotations = Annotations {
            read_only: given.read_only.or(own.read_only),
            destructive: given.destructive.or(own.destructive),
            idempotent: given.idempotent.or(own.idempotent),
            open_world: given.open_world.or(own.open_world),
        };
        // Its own retries rest on a claim that the app may just have taken back.
        self.retry.take_if(|_| own.may_repeat() && !self.annotations.may_repeat());
        self.retry = changes.retry.or(self.retry);

        let (own, given) = (self.results, changes.results);
        self.results = Overrides {
            inline_bytes: given.inline_bytes.or(own.inline_bytes),
            spill_bytes: given.spill_bytes.or(own.spill_bytes),
            turn_bytes: given.turn_bytes.or(own.turn_bytes),
            keep_ms: given.keep_ms.or(own.keep_ms),
        };

        self.overridden.is_gate_waived |= matches!(changes.approval, Some(Approval::Never));
        self.approval = match (self.approval, changes.approval) {
            (own, None) | (own @ Approval::Always, Some(Approval::When(_))) => own,
            (Approval::When(own), Some(Approval::When(added))) => Approval::When(Arc::new(Either(own, added))),
            (_, Some(given)) => given,
        };

        if let Some(parallel) = changes.parallel {
            (self.parallel, self.overridden.is_sequential) = (parallel, !parallel);
        }
        self.name = changes.name.unwrap_or(self.name);
        self.description = changes.description.unwrap_or(self.description);
        self.result_trust = changes.result_trust.unwrap_or(self.result_trust);
        self.timeout_ms = changes.timeout_ms.or(self.timeout_ms);
        self.concurrency = changes.concurrency.or(self.concurrency);
        self.overridden.fixed.extend(changes.fixed);
        self.overridden.result_hooks.extend(changes.on_tool_result);
        self
    }
}

struct Either(Arc<dyn Predicate>, Arc<dyn Predicate>);

#[async_trait]
impl Predicate for Either {
    async fn needs_approval(&self, call: &Proposal, locals: &Opaque) -> Result<bool, Failure> {
        Ok(self.0.needs_approval(call, locals).await? || self.1.needs_approval(call, locals).await?)
    }
}
