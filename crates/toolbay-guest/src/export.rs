//! The bodies of the component's exports, which `tool!` calls.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    Context, Empty, Error, Result,
    bindings::{Invocation, ToolError},
    schema,
};

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Annotations {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
}

pub fn run<Input: DeserializeOwned, Options: DeserializeOwned, Output: Serialize>(
    tool: impl FnOnce(Input, &Context<Options>) -> Result<Output>,
    call: Invocation,
) -> Result<String, ToolError> {
    let attempt = || {
        let input = serde_json::from_str(&call.input_json)
            .map_err(|error| Error::new("invalid_input", format!("The arguments don't fit: {error}.")))?;
        let options = serde_json::from_str(&call.configuration_json)
            .map_err(|error| Error::internal(format!("The tool's options don't fit: {error}.")))?;
        let output = tool(input, &Context { options, deadline_at_ms: call.deadline_at_ms })?;
        serde_json::to_string(&output)
            .map_err(|error| Error::new("invalid_output", format!("The result can't be written as JSON: {error}.")))
    };
    attempt().map_err(Error::for_host)
}

/// Takes the tool only for its types.
pub fn describe<Input: JsonSchema, Options: JsonSchema, Output: JsonSchema>(
    _tool: impl FnOnce(Input, &Context<Options>) -> Result<Output>,
    name: &str,
    description: &str,
    annotations: Annotations,
) -> String {
    let mut tool = json!({
        "name": name,
        "description": description,
        "input": schema::read_as::<Input>(),
        "output": schema::written_from::<Output>(),
    });
    if Options::schema_id() != Empty::schema_id() {
        tool["options"] = schema::read_as::<Options>();
    }
    if annotations != Annotations::default() {
        tool["annotations"] = json!(annotations);
    }
    tool.to_string()
}
