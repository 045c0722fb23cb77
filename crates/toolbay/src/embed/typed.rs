//! A tool whose schemas come from its types.

use async_trait::async_trait;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::transform_subschemas};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Tool, ToolContext, ToolError, settings::settings};

/// A [`Tool`] with typed arguments and a typed value. Their doc comments become the schemas' descriptions.
///
/// ```
/// use schemars::JsonSchema;
/// use serde::Deserialize;
/// use toolbay::engine::{ToolContext, ToolError, ToolRegistry, TypedTool, async_trait};
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Number {
///     /// What to double.
///     n: i32,
/// }
///
/// struct Double;
///
/// #[async_trait]
/// impl TypedTool for Double {
///     type Input = Number;
///     type Output = i64;
///
///     fn name(&self) -> &str {
///         "double"
///     }
///
///     async fn execute(&self, _ctx: &ToolContext, Number { n }: Number) -> Result<i64, ToolError> {
///         Ok(i64::from(n) * 2)
///     }
/// }
///
/// ToolRegistry::new().register(Double)?;
/// # Ok::<(), toolbay::Error>(())
/// ```
#[async_trait]
pub trait TypedTool: Send + Sync + 'static {
    /// Its arguments: a type that is read from a JSON object.
    type Input: DeserializeOwned + JsonSchema + Send;
    /// Its value.
    type Output: Serialize + JsonSchema;

    /// See [`Tool::name`].
    fn name(&self) -> &str;

    /// See [`Tool::execute`].
    async fn execute(&self, ctx: &ToolContext, input: Self::Input) -> Result<Self::Output, ToolError>;

    settings!();
}

#[async_trait]
impl<T: TypedTool> Tool for T {
    fn name(&self) -> &str {
        TypedTool::name(self)
    }

    async fn execute(&self, ctx: &ToolContext, args: Value) -> Result<Value, ToolError> {
        let output = TypedTool::execute(self, ctx, serde_json::from_value(args)?).await?;
        serde_json::to_value(output).map_err(|error| ToolError::internal(format!("Its value is not JSON: {error}.")))
    }

    fn input_schema(&self) -> Option<Value> {
        Some(schema_of::<T::Input>(SchemaSettings::draft2020_12().for_deserialize()))
    }

    fn output_schema(&self) -> Option<Value> {
        Some(schema_of::<T::Output>(SchemaSettings::draft2020_12().for_serialize()))
    }

    settings!(of TypedTool for T);
}

/// With subschemas inlined, and none of Rust's type names.
fn schema_of<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    if schema.get("title").is_some_and(|title| *title == *T::schema_name()) {
        schema.remove("title");
    }
    drop_number_formats(&mut schema);
    schema.to_value()
}

/// `uint32` and `double` are not JSON Schema formats, and providers refuse them.
fn drop_number_formats(schema: &mut Schema) {
    let family = schema.get("format").and_then(Value::as_str).map(|format| format.trim_end_matches(char::is_numeric));
    if matches!(family, Some("int" | "uint" | "float" | "double")) {
        schema.remove("format");
    }
    transform_subschemas(&mut drop_number_formats, schema);
}
