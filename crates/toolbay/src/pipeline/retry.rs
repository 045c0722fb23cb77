//! When a call that failed is tried again. [`Run`](crate::Run) starts each attempt.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use crate::{Annotations, Code, Error, Failure, Result, hints::Hints};

const DEFAULT_BACKOFF_MS: u64 = 200;
/// The wait stops doubling here, unless the first one is longer.
const LONGEST_BACKOFF_MS: u64 = 30_000;

/// How a tool's calls are repeated after a retryable error. All attempts share one id and one deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Retry {
    /// How many times the tool may run, the first included.
    pub attempts: u32,
    /// The wait before the second attempt, which then doubles.
    #[serde(default = "default_backoff_ms")]
    pub backoff_ms: u64,
}

fn default_backoff_ms() -> u64 {
    DEFAULT_BACKOFF_MS
}

impl Retry {
    pub(crate) fn check(self, annotations: Annotations) -> Result<()> {
        let problem = match self.attempts {
            0 => "attempts must be above 0.",
            _ if annotations.may_repeat() => return Ok(()),
            _ => "only a tool whose annotations say readOnly or idempotent can be run again safely.",
        };
        Err(Error::new(Code::InvalidDefinition, problem))
    }

    /// The wait after attempt number `failed`, from 1. `None` if there is no attempt left, or no time for one.
    pub(crate) fn backoff(self, failed: u32, deadline: Option<Instant>) -> Option<Duration> {
        let doubled = self.backoff_ms.saturating_mul(2_u64.saturating_pow(failed - 1));
        let wait = Duration::from_millis(doubled.min(LONGEST_BACKOFF_MS.max(self.backoff_ms)));
        let has_time = deadline.is_none_or(|deadline| wait < deadline.saturating_duration_since(Instant::now()));
        (failed < self.attempts && has_time).then_some(wait)
    }
}

/// What the failure's result would have as `error.retryable`.
pub(crate) fn is_retryable(failure: &Failure, hints: &Hints) -> bool {
    let has_hint = matches!(failure.code, Code::ToolError | Code::Other(_));
    let stated = failure.thrown.properties.get("retryable").and_then(Value::as_bool);
    stated.or_else(|| has_hint.then(|| hints.explain(&failure.thrown).retryable)?) == Some(true)
}
