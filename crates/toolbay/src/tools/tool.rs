//! A tool whose definition has been checked and compiled.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    definition::{Overridden, check_name},
    fixed::FixedArguments,
    revision::Revision,
    search::SearchCache,
};
use crate::{
    Annotations, Approval, Code, Contract, Definition, Error, Executor, InputValidator, Limits, OutputValidator,
    Result, Text, Trust, blame,
    clock::duration,
    pipeline::{ResultHook, Retry},
    providers::{self, ExportCache},
    results::{self, Policy},
    schema::{Schema, Validator, extensions::REQUEST},
    script::ScriptEngine,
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
    pub reads_trust: bool,
    /// Whether its calls may run beside their neighbours in a turn.
    pub parallel: bool,
    pub timeout: Option<Duration>,
    pub policy: Policy,
    pub retry: Option<Retry>,
    pub concurrency: Option<u32>,
    pub fixed: Option<FixedArguments>,
    pub result_hooks: Vec<ResultHook>,
    /// Whether the app has waived its own gate.
    pub is_gate_waived: bool,
    pub revision: Revision,
    pub search: SearchCache,
    pub exports: ExportCache,
    pub work: Work,
}

pub(crate) struct Compiled<J: ?Sized> {
    pub schema: Schema,
    pub validator: Option<Arc<J>>,
    /// See [`REQUEST`].
    pub request: Option<String>,
}

pub(crate) enum Work {
    Executor(Arc<dyn Executor>),
    /// The one tool that sets its own `content` and trust, as it passes on another tool's result.
    ReadResult,
    FindTools,
    /// It never runs: the look-up makes its call that of the tool which it names.
    CallTool,
    /// `run_script`, whose calls come through the pipeline again.
    Script(Arc<dyn ScriptEngine>),
}

impl<J: ?Sized> Compiled<J> {
    fn new(Contract { schema, validator }: Contract<J>) -> Result<Self> {
        let request = schema[REQUEST].as_str().map(str::to_owned);
        let has_library = validator.is_some() && request.is_none();
        let validated_by = if has_library { Validator::Library } else { Validator::Core { formats: true } };
        Ok(Self { schema: Schema::new(schema, validated_by)?, validator, request })
    }
}

impl Tool {
    pub fn new(definition: Definition, policy: Policy, limits: &Limits) -> Result<Self> {
        let Definition { name, input, output, timeout_ms, annotations, retry, concurrency, .. } = definition;
        let Overridden { fixed, result_hooks, is_sequential, is_gate_waived } = definition.overridden;
        check_name(&name).map_err(blame(&name, "name"))?;
        if timeout_ms == Some(0) {
            let error = Error::new(Code::InvalidDefinition, "must be above 0. Use Infinity for no deadline.");
            return Err(blame(&name, "timeoutMs")(error));
        }
        if concurrency == Some(0) {
            return Err(blame(&name, "concurrency")(Error::new(Code::InvalidDefinition, "must be above 0.")));
        }
        retry.map_or(Ok(()), |retry| retry.check(annotations)).map_err(blame(&name, "retry"))?;
        let input = input.unwrap_or_else(|| json!({ "type": "object", "properties": {} }).into());
        let to_offer = (!fixed.is_empty()).then(|| input.schema.clone());
        let input = Compiled::new(input).map_err(blame(&name, "input"))?;
        let fixed = to_offer.map(|schema| FixedArguments::new(&name, fixed, schema, input.schema.validator()));
        Ok(Self {
            input,
            fixed: fixed.transpose()?,
            output: output.map(Compiled::new).transpose().map_err(blame(&name, "output"))?,
            policy: policy.with(&definition.results).map_err(blame(&name, "results"))?,
            name: name.into(),
            description: definition.description,
            annotations,
            approval: definition.approval,
            result_trust: definition.result_trust,
            reads_trust: definition.reads_trust,
            parallel: definition.parallel || (annotations.read_only == Some(true) && !is_sequential),
            timeout: duration(timeout_ms.unwrap_or(limits.timeout_ms)),
            retry,
            concurrency,
            result_hooks,
            is_gate_waived,
            revision: Revision::new(),
            search: SearchCache::default(),
            exports: ExportCache::default(),
            work: Work::Executor(definition.executor),
        })
    }

    pub(super) fn read_result(policy: Policy, limits: &Limits) -> Result<Self> {
        let (name, description) = (results::READ_RESULT, results::READ_RESULT_DESCRIPTION);
        let tool = Self::built_in(name, description, results::read_result_schema(), Work::ReadResult, policy, limits)?;
        Ok(Self { annotations: Annotations::HARMLESS, parallel: true, ..tool })
    }

    /// A tool that the pipeline runs itself.
    pub fn built_in(
        name: &str,
        description: &str,
        input: Value,
        work: Work,
        policy: Policy,
        limits: &Limits,
    ) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            description: description.to_owned(),
            input: Compiled::new(input.into())?,
            output: None,
            annotations: Annotations::default(),
            approval: Approval::Never,
            result_trust: Trust::Trusted,
            reads_trust: false,
            parallel: false,
            timeout: duration(limits.timeout_ms),
            policy,
            retry: None,
            concurrency: None,
            fixed: None,
            result_hooks: Vec::new(),
            is_gate_waived: false,
            revision: Revision::new(),
            search: SearchCache::default(),
            exports: ExportCache::default(),
            work,
        })
    }

    pub async fn ready(&self) -> Result<()> {
        match &self.work {
            Work::Executor(executor) => executor.ready().await.map_err(blame(&self.name, "implementation")),
            Work::Script(engine) => engine.ready().await,
            Work::ReadResult | Work::FindTools | Work::CallTool => Ok(()),
        }
    }

    /// The schema of the arguments that the model writes.
    pub fn offered_schema(&self) -> &Schema {
        self.fixed.as_ref().map_or(&self.input.schema, |fixed| &fixed.offered)
    }

    pub fn has_output_library(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.validator.is_some())
    }

    pub fn may_write(&self) -> bool {
        self.annotations.read_only != Some(true)
    }

    pub(super) fn is_read_result(&self) -> bool {
        matches!(self.work, Work::ReadResult)
    }

    pub fn is_call_tool(&self) -> bool {
        matches!(self.work, Work::CallTool)
    }

    pub fn is_script(&self) -> bool {
        matches!(self.work, Work::Script(_))
    }

    /// Whether it is the engine's own, and so is offered whatever skills are active.
    pub fn is_built_in(&self) -> bool {
        !matches!(self.work, Work::Executor(_))
    }

    pub(super) fn name_is_taken(&self) -> Error {
        let owner = if self.is_built_in() { "a built-in tool" } else { "another tool" };
        blame(&self.name, "name")(Error::new(
            Code::InvalidDefinition,
            format!("duplicate name: {owner} already has it."),
        ))
    }

    pub fn listing(&self) -> Listing {
        Listing {
            name: self.name.clone(),
            description: self.description.clone(),
            input_schema: self.offered_schema().document().clone(),
            output_schema: self.output.as_ref().map(|output| output.schema.document().clone()),
            annotations: self.annotations,
            approval: match self.approval {
                Approval::Never => "never",
                Approval::Always => "always",
                Approval::When(_) => "sometimes",
            },
            result_trust: self.result_trust,
        }
    }

    pub(super) fn for_dialect(&self) -> providers::Definition<'_> {
        providers::Definition {
            name: &self.name,
            description: &self.description,
            input: self.offered_schema().document(),
            output: self.output.as_ref().map(|output| output.schema.document()),
            annotations: self.annotations,
            exports: &self.exports,
            is_foreign: self.input.schema.is_foreign(),
            is_built_in: self.is_built_in(),
        }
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
