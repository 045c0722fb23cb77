//! The bounds on what a call may cost.

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result, clock::DAY_MS};

const MIB: usize = 1024 * 1024;

/// The deepest nesting that can be allowed: values are walked recursively, and the stack must hold.
pub(crate) const MAX_DEPTH: usize = 500;

/// Every limit of an engine. Past one, the refusal is quick and names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// How long a tool may run, unless it sets its own time. [`Limits::NONE`] for no deadline.
    pub timeout_ms: u64,
    /// How long a step of a transaction may run, and an undo, and the delivery of an effect.
    pub step_timeout_ms: u64,
    /// How long a transaction may be left idle before it is rolled back.
    pub idle_ms: u64,
    /// How long a claim on an approved call or a transaction lasts without being renewed.
    pub lease_ms: u64,
    /// How long a gated call may wait before it is denied.
    pub approval_ms: u64,
    /// How many finished calls memory keeps, within [`Limits::KEEP_BYTES`].
    pub keep_calls: usize,
    /// How long a durable store keeps a finished call.
    pub keep_records_ms: u64,
    /// The size of a call's argument text.
    pub argument_bytes: usize,
    /// How deeply arguments may nest.
    pub depth: usize,
    /// The size of all that one call emits.
    pub event_bytes: usize,
    /// The size of all that one transaction writes, stages and registers.
    pub transaction_bytes: usize,
    /// How many requests one call may make of the model.
    pub model_calls: usize,
    /// The size of a wasm component.
    pub component_bytes: usize,
    /// The memory of a wasm guest, unless its environment sets its own.
    pub memory_bytes: usize,
    /// How long a wasm component may take to compile.
    pub compile_ms: u64,
    /// How much longer one call of a wasm guest may make files, in all.
    pub disk_bytes: u64,
    /// How many files, folders and links one call of a wasm guest may make.
    pub disk_files: u64,
    /// The size of a result that is still stored.
    pub result_bytes: usize,
    /// The size of a script's code.
    pub script_bytes: usize,
    /// How many calls one script may make.
    pub script_calls: usize,
    /// The size of the inputs and results of all of one script's calls.
    pub script_journal_bytes: usize,
}

impl Limits {
    /// No limit: JavaScript's largest exact integer, which is what `Infinity` crosses as.
    pub const NONE: u64 = (1 << 53) - 1;
    /// The memory that finished calls may hold between them.
    pub const KEEP_BYTES: usize = 64 * MIB;

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |problem: String| Err(Error::new(Code::InvalidDefinition, problem));
        let times = [
            ("timeoutMs", self.timeout_ms),
            ("stepTimeoutMs", self.step_timeout_ms),
            ("idleMs", self.idle_ms),
            ("leaseMs", self.lease_ms),
            ("approvalMs", self.approval_ms),
            ("compileMs", self.compile_ms),
        ];
        if let Some((name, _)) = times.iter().find(|(_, value)| *value == 0) {
            return refuse(format!("limits.{name} must be above 0. Use Infinity for no limit."));
        }
        if !(1..=MAX_DEPTH).contains(&self.depth) {
            return refuse(format!("limits.depth must be from 1 to {MAX_DEPTH}."));
        }
        Ok(())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout_ms: 120_000,
            step_timeout_ms: 30_000,
            idle_ms: 15 * 60 * 1000,
            lease_ms: 30_000,
            approval_ms: 7 * DAY_MS,
            keep_calls: 1000,
            keep_records_ms: 30 * DAY_MS,
            argument_bytes: 16 * MIB,
            depth: 100,
            event_bytes: 16 * MIB,
            transaction_bytes: 64 * MIB,
            model_calls: 16,
            component_bytes: 256 * MIB,
            memory_bytes: 256 * MIB,
            compile_ms: 60_000,
            disk_bytes: 256 * MIB as u64,
            disk_files: 10_000,
            result_bytes: 256 * MIB,
            script_bytes: 256 * 1024,
            script_calls: 1000,
            script_journal_bytes: 64 * MIB,
        }
    }
}
