//! A runtime's quotas.

use napi_derive::napi;
use toolbay::Code;

use crate::{executor::RuntimeRef, from_json, to_json, wire::Throws};

/// Throws if a quota names a tool that hasn't been registered.
#[napi(catch_unwind, namespace = "quotas")]
pub fn check_tools(runtime: RuntimeRef) -> Throws<()> {
    Throws(runtime.engine.check_quotas())
}

/// The JSON of the quotas' settings.
#[napi(catch_unwind, namespace = "quotas")]
pub fn settings(runtime: RuntimeRef) -> String {
    to_json(&runtime.engine.quotas())
}

/// Begins to read how much of an allowance has been used.
#[napi(catch_unwind, namespace = "quotas")]
pub fn usage(runtime: RuntimeRef, token: u32, name: String, identity: String) {
    let engine = runtime.engine.clone();
    runtime.operate(token, async move {
        let identity = from_json(&identity, Code::InvalidArgument)?;
        Ok(to_json(&engine.quota_usage(&name, &identity).await?))
    });
}
