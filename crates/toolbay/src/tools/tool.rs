//! The tools that an engine knows, by name.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::definition::check_name;
use crate::{
    Annotations, Approval, Code, Contract, Definition, Error, Executor, InputValidator, Limits, OutputValidator,
    Result, Text, Trust, blame,
    engine::Engine,
    nearest::nearest,
    providers::{self, Dialect, Provider, Report},
    results::{self, Policy},
    schema::{Schema, Validator},
};

/// A definition, checked and compiled.
pub(crate) struct Tool {
    pub name: Text,
    pub description: String,
    pub input: Compiled<dyn InputValidator>,
    pub output: Option<Compiled<dyn OutputValidator>>,
    pub annotations: Annotations,
    pub approval: Approval,
    pub result_trust: Trust,
    /// Whether its calls may run beside their neighbours in a turn.
    pub parallel: bool,
    pub timeout: Option<Duration>,
    pub policy: Policy,
    pub work: Work,
}

pub(crate) struct Compiled<J: ?Sized> {
    pub schema: Schema,
    pub validator: Option<Arc<J>>,
}

pub(crate) enum Work {
    Executor(Arc<dyn Executor>),
    /// The one tool that sets its own `content` and trust, as it hands on another tool's.
    ReadResult,
}

impl<J: ?Sized> Compiled<J> {
    fn new(Contract { schema, validator }: Contract<J>) -> Result<Self> {
        let validated_by = if validator.is_some() { Validator::Library } else { Validator::Core { formats: true } };
        Ok(Self { schema: Schema::new(schema, validated_by)?, validator })
    }
}

impl Tool {
    pub fn new(definition: Definition, policy: Policy, limits: &Limits) -> Result<Self> {
        let Definition { name, input, output, timeout_ms, .. } = definition;
        check_name(&name).map_err(blame(&name, "name"))?;
        if timeout_ms == Some(0) {
            let error = Error::new(Code::InvalidDefinition, "must be above 0. Use Infinity for no deadline.");
            return Err(blame(&name, "timeoutMs")(error));
        }
        let input = input.unwrap_or_else(|| json!({ "type": "object", "properties": {} }).into());
        Ok(Self {
            input: Compiled::new(input).map_err(blame(&name, "input"))?,
            output: output.map(Compiled::new).transpose().map_err(blame(&name, "output"))?,
            policy: policy.with(&definition.results).map_err(blame(&name, "results"))?,
            name: name.into(),
            description: definition.description,
            annotations: definition.annotations,
            approval: definition.approval,
            result_trust: definition.result_trust,
            parallel: definition.parallel || definition.annotations.read_only == Some(true),
            timeout: duration(timeout_ms.unwrap_or(limits.timeout_ms)),
            work: Work::Executor(definition.executor),
        })
    }

    fn read_result(policy: Policy, limits: &Limits) -> Result<Self> {
        Ok(Self {
            name: results::READ_RESULT.into(),
            description: results::READ_RESULT_DESCRIPTION.to_owned(),
            input: Compiled::new(results::read_result_schema().into())?,
            output: None,
            annotations: Annotations { read_only: Some(true), destructive: None, idempotent: Some(true) },
            approval: Approval::Never,
            result_trust: Trust::Trusted,
            parallel: true,
            timeout: duration(limits.timeout_ms),
            policy,
            work: Work::ReadResult,
        })
    }

    pub async fn ready(&self) -> Result<()> {
        match &self.work {
            Work::Executor(executor) => executor.ready().await.map_err(blame(&self.name, "implementation")),
            Work::ReadResult => Ok(()),
        }
    }

    pub fn may_write(&self) -> bool {
        self.annotations.read_only != Some(true)
    }

    pub fn name_is_taken(&self) -> Error {
        let owner = if matches!(self.work, Work::ReadResult) { "a built-in tool" } else { "another tool" };
        blame(&self.name, "name")(Error::new(
            Code::InvalidDefinition,
            format!("duplicate name: {owner} already has it."),
        ))
    }

    fn for_dialect(&self) -> providers::Definition<'_> {
        providers::Definition {
            name: &self.name,
            description: &self.description,
            input: self.input.schema.document(),
            output: self.output.as_ref().map(|output| output.schema.document()),
            read_only: self.annotations.read_only,
            destructive: self.annotations.destructive,
            idempotent: self.annotations.idempotent,
        }
    }
}

/// A time limit, unless it is too far off to matter: timers can't hold every number.
pub(crate) fn duration(ms: u64) -> Option<Duration> {
    const CENTURY_MS: u64 = 100 * 365 * 24 * 60 * 60 * 1000;
    (ms < CENTURY_MS).then(|| Duration::from_millis(ms))
}

#[derive(Default)]
pub(crate) struct Catalog(RwLock<Tools>);

#[derive(Default)]
struct Tools {
    by_name: FxHashMap<String, Arc<Tool>>,
    ordered: Vec<Arc<Tool>>,
}

impl Catalog {
    /// A catalog of `read_result` alone.
    pub fn new(policy: Policy, limits: &Limits) -> Result<Self> {
        let catalog = Self::default();
        catalog.add(Tool::read_result(policy, limits)?)?;
        Ok(catalog)
    }

    pub fn add(&self, tool: Tool) -> Result<()> {
        let tools = &mut *self.0.write();
        if let Some(taken) = tools.by_name.get(&*tool.name) {
            return Err(taken.name_is_taken());
        }
        let tool = Arc::new(tool);
        tools.by_name.insert(tool.name.to_string(), tool.clone());
        tools.ordered.push(tool);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Arc<Tool>> {
        self.0.read().by_name.get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Tool>> {
        self.0.read().ordered.clone()
    }
}

/// A tool, as its author would look it up.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Listing {
    /// Its name.
    pub name: Text,
    /// What the model is told of it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Arc<Value>,
    /// The JSON Schema of its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Arc<Value>>,
    /// What its author says of its effects.
    pub annotations: Annotations,
    /// `never`, `always` or `sometimes`.
    pub approval: &'static str,
    /// Whether its results may have been written by an outsider.
    pub result_trust: Trust,
}

impl Engine {
    /// The error for a name that no tool has. It offers the nearest names, as the model knows them.
    pub(crate) fn unknown_tool(&self, name: &str, dialect: Option<&Dialect>) -> Error {
        let tools = self.offered_tools();
        let may_mean_read_result = name[..name.floor_char_boundary(128)].to_lowercase().contains("result");
        let known = tools
            .iter()
            .filter(|tool| !matches!(tool.work, Work::ReadResult) || may_mean_read_result)
            .map(|tool| dialect.map_or(&*tool.name, |dialect| dialect.exported_name(&tool.name)));
        let (message, nearest) = nearest("tool", name, known, 3);
        Error::new(Code::UnknownTool, message).with_details(json!({ "nearest": nearest }))
    }

    /// The registered tools, in order.
    pub fn tools(&self) -> Vec<Listing> {
        let list = |tool: &Arc<Tool>| Listing {
            name: tool.name.clone(),
            description: tool.description.clone(),
            input_schema: tool.input.schema.document().clone(),
            output_schema: tool.output.as_ref().map(|output| output.schema.document().clone()),
            annotations: tool.annotations,
            approval: match tool.approval {
                Approval::Never => "never",
                Approval::Always => "always",
                Approval::When(_) => "sometimes",
            },
            result_trust: tool.result_trust,
        };
        self.offered_tools().iter().filter(|tool| !matches!(tool.work, Work::ReadResult)).map(list).collect()
    }

    /// The tools as they are now, exported for a provider.
    #[doc(hidden)]
    pub fn dialect(&self, provider: Provider, strict: bool) -> Result<Dialect> {
        let tools = self.offered_tools();
        Dialect::new(provider, strict, &tools.iter().map(|tool| tool.for_dialect()).collect::<Vec<_>>())
    }

    /// What a provider would refuse or lose of the tools.
    #[doc(hidden)]
    pub fn check(&self, provider: Provider, strict: bool) -> Report {
        let tools = self.offered_tools();
        providers::check(provider, strict, &tools.iter().map(|tool| tool.for_dialect()).collect::<Vec<_>>())
    }
}
