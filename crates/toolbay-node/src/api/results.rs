//! How results are shown to a model, for callers that write the model's messages themselves.

use napi::bindgen_prelude::Array;
use napi_derive::napi;
use toolbay::{
    CallResult, Code,
    providers::{self, MediaBudget},
    results,
};

use crate::{
    executor::RuntimeRef,
    from_json, to_json,
    wire::{Throws, throws},
};

/// The size that a result shrinks to.
#[napi]
pub const NOTICE_BYTES: u32 = toolbay::engine::NOTICE_BYTES as u32;

/// The text and files of `[result, provider, form, sends_media]`, as JSON.
#[napi(catch_unwind, namespace = "results")]
pub fn present(request: String) -> Throws<String> {
    throws(|| {
        let (result, provider, form, sends_media): (CallResult, _, _, bool) =
            from_json(&request, Code::InvalidArgument)?;
        Ok(providers::present(&result, sends_media.then(|| MediaBudget::new(provider)).as_mut(), form).to_string())
    })
}

/// For each part of a request, the line that takes its place, if any. The first `reserved` are sent in any case.
/// `data` has the base64 of each, which is copied only if the core asks for it.
#[napi(catch_unwind, namespace = "results")]
pub fn fit_media(
    provider: Option<String>,
    types: Vec<String>,
    data: Array,
    reserved: u32,
) -> Throws<Vec<Option<String>>> {
    throws(|| {
        let mut budget = MediaBudget::new(provider.map(|name| name.parse()).transpose()?);
        let fit = |(media_type, index): (&String, u32)| {
            let base64 = || data.get::<String>(index).ok().flatten().unwrap_or_default();
            if index >= reserved {
                return budget.stand_in(media_type, base64);
            }
            budget.reserve(media_type, &base64());
            None
        };
        Ok(types.iter().zip(0..).map(fit).collect())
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
