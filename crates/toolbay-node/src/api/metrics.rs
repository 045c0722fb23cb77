//! What the app's OpenTelemetry metrics are made from.

use std::sync::atomic::Ordering;

use napi_derive::napi;

use crate::{executor::RuntimeRef, to_json};

/// Says whether the runtime is to post its measurements.
#[napi(catch_unwind, namespace = "metrics")]
pub fn enable(runtime: RuntimeRef, enabled: bool) {
    runtime.inbox.has_metrics.store(enabled, Ordering::Relaxed);
}

/// Begins to count the store's undecided calls, and its approved ones.
#[napi(catch_unwind, namespace = "metrics")]
pub fn count_waiting(runtime: RuntimeRef, token: u32) {
    let engine = runtime.engine.clone();
    runtime.operate(token, async move { Ok(to_json(&engine.pipeline.calls.records.count_waiting().await?)) });
}
