//! Calling with Rust values in place of JSON text.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    CallOptions, CallRequest, CallResult, Code, Engine, Error, Identity, Result, Status, engine::Transaction,
    hooks::Proposal, limits::MAX_DEPTH,
};

/// Reads JSON text as the validator did. Serde's own reader stops short of `limits.depth`, and gives one key a meaning
/// of its own, so a tool could get other arguments than those that were validated.
pub(crate) fn read_value(text: &str) -> Result<Value> {
    let unreadable = |error| Error::new(Code::InvalidInput, format!("The JSON can't be read: {error}."));
    let mut value = crate::json::parse(text, MAX_DEPTH).map_err(unreadable)?.to_value();
    make_integers(&mut value);
    Ok(value)
}

/// To a schema `12.0` is an integer, so it must be one to an approval rule and to a typed tool too.
fn make_integers(value: &mut Value) {
    const EXACT: f64 = (1u64 << 53) as f64;
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT) {
                *number = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_integers),
        Value::Object(members) => members.values_mut().for_each(make_integers),
        _ => {}
    }
}

impl Engine {
    /// Calls a tool for the default tenant, and gives its value as [`CallResult::parse`] does.
    /// For a model's call use [`Engine::call`], whose result has the text to answer it with.
    pub async fn invoke(&self, name: &str, arguments: Value) -> Result<Value> {
        self.call(CallRequest::json(name, &arguments), CallOptions::default()).await.parse()
    }
}

impl Transaction {
    /// Runs the next step, and gives its value as [`CallResult::parse`] does.
    /// For a model's call use [`Transaction::call`], which also says where to go on.
    pub async fn invoke(&self, name: &str, arguments: Value) -> Result<Value> {
        self.call(CallRequest::json(name, &arguments), CallOptions::default()).await.result.parse()
    }
}

impl CallRequest {
    /// A call to the tool `name`, with arguments that have been parsed.
    pub fn json(name: impl Into<String>, arguments: &Value) -> Self {
        Self::new(name, arguments.to_string(), None)
    }
}

impl CallResult {
    /// The value of a call that ended `ok`, as a [`Value`] or any other type that fits it.
    ///
    /// # Errors
    /// The call's own error. For a call that is not over, `conflict`, with its `id` and `status` in the details.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        if self.status != Status::Ok {
            let details = json!({ "id": self.id, "status": self.status });
            let not_over = || Error::new(Code::Conflict, &*self.content).with_details(details);
            return Err(self.error.clone().unwrap_or_else(not_over));
        }
        let misfit = |error| Error::new(Code::InvalidOutput, format!("The value doesn't fit the type: {error}."));
        serde_json::from_str(self.value.as_deref().unwrap_or("null")).map_err(misfit)
    }
}

impl Proposal {
    /// The arguments, parsed.
    pub fn arguments(&self) -> Result<Value> {
        read_value(&self.input)
    }
}

impl Identity {
    /// A tenant, with no user, session or run.
    pub fn of_tenant(tenant: impl Into<String>) -> Self {
        Self { tenant_id: Some(tenant.into()), ..Self::default() }
    }
}

impl From<Identity> for CallOptions {
    fn from(identity: Identity) -> Self {
        Self { identity, ..Self::default() }
    }
}
