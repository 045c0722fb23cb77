//! What `override` and `onToolResult` say, as the core takes it.

use std::sync::Arc;

use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    Annotations, Approval, Code, Result, Trust,
    engine::{Fixed, Override, ResultHook, Retry, Verdict},
    hooks::judge_untrusted,
    results::Overrides,
};

use super::{mask::RedactSpec, tools::ApprovalSpec};
use crate::{
    executor::{FixedKey, Js, Layer, ToolParts},
    from_json,
    wire::{Throws, throws},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OverrideSpec {
    annotations: Annotations,
    approval: Option<ApprovalSpec>,
    result_trust: Option<Trust>,
    parallel: Option<bool>,
    timeout_ms: Option<u64>,
    results: Overrides,
    retry: Option<Retry>,
    concurrency: Option<u32>,
    fixed: Vec<String>,
    on_tool_result: Option<ResultHookSpec>,
}

/// A function of the app's, or one from `redact`, which needn't cross to JavaScript.
#[derive(Deserialize)]
pub struct ResultHookSpec {
    redact: Option<RedactSpec>,
}

impl ResultHookSpec {
    /// With no `layer`, it is the runtime's.
    pub fn hook(self, layer: Option<Layer>) -> Result<ResultHook> {
        Ok(ResultHook(match self.redact {
            Some(spec) => Arc::new(spec.redactor()?),
            None => Arc::new(Js(layer)),
        }))
    }
}

impl OverrideSpec {
    /// `index` is its place among the tool's overrides, by which JavaScript finds its functions.
    pub fn changes(self, tool: &Arc<ToolParts>, index: usize) -> Result<Override> {
        let layer = Layer { tool: tool.clone(), index };
        let fixed = |key: String| (key.clone(), Fixed(Arc::new(FixedKey { layer: layer.clone(), key })));
        Ok(Override {
            annotations: self.annotations,
            approval: self.approval.map(|approval| match approval {
                ApprovalSpec::Never => Approval::Never,
                ApprovalSpec::Always => Approval::Always,
                ApprovalSpec::Sometimes => Approval::When(Arc::new(layer.clone())),
            }),
            result_trust: self.result_trust,
            parallel: self.parallel,
            timeout_ms: self.timeout_ms,
            results: self.results,
            retry: self.retry,
            concurrency: self.concurrency,
            fixed: self.fixed.into_iter().map(fixed).collect(),
            on_tool_result: self.on_tool_result.map(|spec| spec.hook(Some(layer.clone()))).transpose()?,
            ..Override::default()
        })
    }
}

/// Why `guardUntrusted` defers a call, if it does. It is given the JSON of the call's trust and annotations.
#[napi(catch_unwind, namespace = "calls")]
pub fn guard_untrusted(call: String) -> Throws<Option<String>> {
    throws(|| {
        let (trust, annotations, is_script) = from_json(&call, Code::InvalidArgument)?;
        Ok(if let Verdict::DeferBecause(reason) = judge_untrusted(trust, annotations, is_script) {
            Some(reason)
        } else {
            None
        })
    })
}
