//! How results are shown to a model, for callers that write the model's messages themselves.

use napi_derive::napi;
use toolbay::{CallResult, Code, providers, results};

use crate::{
    executor::RuntimeRef,
    from_json, to_json,
    wire::{Throws, throws},
};

/// The size that a result shrinks to.
#[napi]
pub const NOTICE_BYTES: u32 = toolbay::engine::NOTICE_BYTES as u32;

/// The text and files of `[result, provider, form]`, as JSON.
#[napi(catch_unwind, namespace = "results")]
pub fn present(request: String) -> Throws<String> {
    throws(|| {
        let (result, provider, form): (CallResult, _, _) = from_json(&request, Code::InvalidArgument)?;
        Ok(providers::present(&result, provider, form).to_string())
    })
}

/// The engine's notices in a text from a history, as JSON.
#[napi(catch_unwind, namespace = "results")]
pub fn recognize(text: String) -> String {
    to_json(&results::recognize(&text))
}

/// How many bytes each of a turn's results may take.
#[napi(catch_unwind, namespace = "results")]
pub fn allocate(runtime: RuntimeRef, sizes: Vec<u32>, spent: f64) -> Vec<u32> {
    let sizes: Vec<usize> = sizes.into_iter().map(|size| size as usize).collect();
    runtime.engine.pipeline.allocate(&sizes, spent as usize).into_iter().map(|budget| budget as u32).collect()
}

/// Begins to store `[content, trust, budget, owner]`. It answers with the notice.
#[napi(catch_unwind, namespace = "results")]
pub fn begin_shrink(runtime: RuntimeRef, token: u32, request: String) {
    let engine = runtime.engine.clone();
    runtime.operate(token, async move {
        let (content, trust, budget, owner) = from_json(&request, Code::InvalidArgument)?;
        Ok(to_json(&engine.pipeline.shrink_text(content, trust, &owner, budget).await))
    });
}
