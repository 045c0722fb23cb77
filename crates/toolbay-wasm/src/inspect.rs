//! What a component says about itself, and what its imports say about it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolbay::{Error, Result};

use crate::{Component, call, environment_error};

/// A tool's definition, as its component gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// The tool's name.
    pub name: String,
    /// What the model is told about the tool.
    pub description: String,
    /// The JSON Schema of the arguments.
    pub input: Map<String, Value>,
    /// The JSON Schema of the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// The JSON Schema of the factory's options.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Value>,
    /// `readOnly`, `destructive`, `idempotent` and `openWorld`, as the component claims them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Map<String, Value>>,
}

/// What can be learnt about a component without granting it anything.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Inspection {
    /// Its definition, if it describes itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Description>,
    /// The names of its imports.
    pub imports: Vec<String>,
    /// The names of its exports.
    pub exports: Vec<String>,
    /// What its imports could use, if it were granted.
    pub grants: Vec<Need>,
    /// Why it wouldn't link, or why its description can't be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// Something outside the sandbox that a component has the imports to reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Need {
    /// The workspace, scratch space or secrets.
    Filesystem,
    /// Outgoing HTTP.
    Network,
    /// State, undos or staged effects.
    Transaction,
    /// Raw sockets, which are never granted.
    Sockets,
    /// The runtime's model.
    Model,
}

const NEEDS: [(Need, &str); 4] = [
    (Need::Filesystem, "wasi:filesystem/preopens"),
    (Need::Network, "wasi:http/outgoing-handler"),
    (Need::Transaction, "toolbay:tool/transaction"),
    (Need::Sockets, "wasi:sockets/"),
];

impl Component {
    /// Runs the component's `describe` export, with nothing granted and under a short deadline.
    pub async fn describe(&self) -> Result<Description> {
        let json = self.describe_as_text().await?;
        serde_json::from_str(&json).map_err(|error| {
            if serde_json::from_str::<Value>(&json).is_ok_and(|described| described["tools"].is_array()) {
                return self.undescribed("it is a JavaScript module, which may have many tools. Use loadSandboxed.");
            }
            self.undescribed(&format!("`describe` must give a JSON object with name, description and input ({error})."))
        })
    }

    /// What `describe` gave, unchecked.
    #[doc(hidden)]
    pub async fn describe_as_text(&self) -> Result<String> {
        let linked = self.linked(self.compiled().await?)?;
        let export = linked.describe.as_ref().ok_or_else(|| {
            self.undescribed(
                "it doesn't export toolbay:tool/describe. Build it with toolbay-guest, or give its name and schema \
                 yourself: tool({ name, description, input, implementation: component(...) }).",
            )
        })?;
        call::describe(linked, export, self.memory_bytes()).await.map_err(|why| self.undescribed(&why.message))
    }

    fn undescribed(&self, why: &str) -> Error {
        environment_error(format!("{} can't be described: {why}", self.label()))
    }

    /// Fails only where the source is not a component at all. One that couldn't run has a `problem`.
    pub async fn inspect(&self) -> Result<Inspection> {
        let compiled = self.compiled().await?;
        let (tool, problem) = match self.linked(compiled) {
            Ok(linked) if linked.describe.is_none() => (None, None),
            Ok(_) => self.describe().await.map_or_else(|error| (None, Some(error)), |tool| (Some(tool), None)),
            Err(error) => (None, Some(error)),
        };
        let is_imported = |prefix: &str| compiled.imports.iter().any(|name| name.starts_with(prefix));
        let needs = NEEDS.into_iter().filter(|(_, prefix)| is_imported(prefix)).map(|(need, _)| need);
        Ok(Inspection {
            tool,
            imports: compiled.imports.clone(),
            exports: compiled.exports.clone(),
            grants: needs.chain(compiled.imports_model.then_some(Need::Model)).collect(),
            problem: problem.map(|error| error.message),
        })
    }
}
