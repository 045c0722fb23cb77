//! What an app gives the engine to make a tool of.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fixed::Fixed;
use crate::{
    Code, Error, Executor, Failure, Opaque, Output, Result, Text, Trust,
    arguments::Candidate,
    hooks::Predicate,
    pipeline::{ResultHook, Retry},
    results::Overrides,
    schema::Issue,
};

const MAX_NAME_CHARS: usize = 128;

/// What a tool's author says of its effects. Hooks read these; nothing enforces them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Annotations {
    /// It changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    /// It may destroy something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    /// Calling it twice does no more than calling it once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// Its arguments can reach outsiders, as a URL does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
}

impl Annotations {
    /// Those of a built-in tool that only reads what the engine has.
    pub(crate) const HARMLESS: Self =
        Self { read_only: Some(true), destructive: None, idempotent: Some(true), open_world: Some(false) };

    /// Whether a call may be made again, though it may have taken effect.
    pub(crate) fn may_repeat(self) -> bool {
        self.read_only == Some(true) || self.idempotent == Some(true)
    }
}

/// When a tool's calls need a yes.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Approval {
    /// Only when a hook defers the call.
    #[default]
    Never,
    /// Every time.
    Always,
    /// When the predicate says so.
    When(Arc<dyn Predicate>),
}

/// A schema library's own validator, for input.
#[async_trait]
pub trait InputValidator: Send + Sync {
    /// Accepts the arguments, or says what is wrong with them. If `with_output`, it gives the JSON of what it made of
    /// them. The outer `Err` means that the validator itself failed.
    async fn validate(
        &self,
        candidate: &Candidate,
        with_output: bool,
        locals: &Opaque,
    ) -> Result<Result<Option<Text>, Vec<Issue>>, Failure>;
}

/// A schema library's own validator, for output.
#[async_trait]
pub trait OutputValidator: Send + Sync {
    /// The output as the library parsed it, or what is wrong with it.
    async fn validate(&self, output: Output, locals: &Opaque) -> Result<Result<Output, Vec<Issue>>, Failure>;
}

/// A JSON Schema, and the library that validates against it. With no library, the core validates.
pub struct Contract<J: ?Sized> {
    /// The schema that providers are sent.
    pub schema: Value,
    /// The library's validator. Only the binding has any.
    #[doc(hidden)]
    pub validator: Option<Arc<J>>,
}

impl<J: ?Sized> From<Value> for Contract<J> {
    fn from(schema: Value) -> Self {
        Self { schema, validator: None }
    }
}

/// All that makes up a tool.
#[non_exhaustive]
pub struct Definition {
    /// Letters, digits and `_ . : -`, 128 at most.
    pub name: String,
    /// What the model is told of it.
    pub description: String,
    /// Its arguments. With none, it takes no arguments.
    pub input: Option<Contract<dyn InputValidator>>,
    /// Its value.
    pub output: Option<Contract<dyn OutputValidator>>,
    /// What its author says of its effects.
    pub annotations: Annotations,
    /// When it needs a yes.
    pub approval: Approval,
    /// Whether its results may have been written by an outsider.
    pub result_trust: Trust,
    /// Whether it may look at [`Run::trust`](crate::Run::trust), for which each call then reads a durable store.
    pub reads_trust: bool,
    /// Whether its calls may run beside their neighbours in a turn, as those of a read-only tool do.
    pub parallel: bool,
    /// Its own deadline, in place of `limits.timeoutMs`.
    pub timeout_ms: Option<u64>,
    /// Its own size policy.
    pub results: Overrides,
    /// Repeats a call that fails with a retryable error. The tool must be read-only or idempotent.
    pub retry: Option<Retry>,
    /// How many of its calls may run at once in one engine. The others wait.
    pub concurrency: Option<u32>,
    /// What runs it.
    pub executor: Arc<dyn Executor>,
    pub(crate) overridden: Overridden,
}

/// What only an [`Override`](super::overrides::Override) can say of a tool.
#[derive(Clone, Default)]
pub(crate) struct Overridden {
    pub fixed: Vec<(String, Fixed)>,
    /// Innermost first.
    pub result_hooks: Vec<ResultHook>,
    /// Whether its calls run one at a time in a turn, even if it is read-only.
    pub is_sequential: bool,
    /// Whether the app has waived its own gate, which a remote runner would otherwise enforce.
    pub is_gate_waived: bool,
}

impl Definition {
    /// A tool that takes no arguments and needs no approval. If it runs in a sandbox that has the network, it is
    /// open-world and its results are untrusted.
    pub fn new(name: impl Into<String>, description: impl Into<String>, executor: Arc<dyn Executor>) -> Self {
        let definition = Self {
            name: name.into(),
            description: description.into(),
            input: None,
            output: None,
            annotations: Annotations::default(),
            approval: Approval::Never,
            result_trust: Trust::Trusted,
            reads_trust: true,
            parallel: false,
            timeout_ms: None,
            results: Overrides::default(),
            retry: None,
            concurrency: None,
            executor,
            overridden: Overridden::default(),
        };
        definition.limit_to_grants()
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte);
    if (1..=MAX_NAME_CHARS).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(Error::new(Code::InvalidDefinition, format!("use 1 to {MAX_NAME_CHARS} letters, digits and _ . : -")))
}

/// Names the tool and the field in an error about a definition.
pub fn blame(tool: &str, field: &str) -> impl FnOnce(Error) -> Error {
    move |mut error| {
        error.message = format!("Tool {tool:?}: {field}: {}", error.message);
        error
    }
}
