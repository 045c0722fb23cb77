//! What a tool can ask of its host.

use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, bindings::brain::tool::host};

/// The input of a tool that takes no arguments, and the options of one that has none.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Empty {}

/// One call of the tool. Methods that record an event give its sequence number.
#[derive(Debug)]
pub struct Context<Options = Empty> {
    pub(crate) options: Options,
    pub(crate) deadline_at_ms: u64,
}

impl<Options> Context<Options> {
    /// The options that the app gave the tool's factory.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// When the tool will be stopped, if ever.
    pub fn deadline(&self) -> Option<SystemTime> {
        (self.deadline_at_ms != 0).then(|| SystemTime::UNIX_EPOCH + Duration::from_millis(self.deadline_at_ms))
    }

    /// A secret that the tool's environment grants.
    pub fn secret(&self, name: &str) -> Result<String> {
        std::fs::read_to_string(format!("/secrets/{name}")).map_err(|_| {
            Error::internal(format!("The secret {name} is not granted. Add it to wasmEnv({{ secrets }})."))
        })
    }

    /// Records an event, such as progress.
    pub fn emit(&self, kind: &str, data: &impl Serialize) -> Result<u64> {
        host::emit(kind, &serde_json::to_string(data)?).map_err(Error::from_host)
    }

    /// Records the result so far.
    pub fn emit_result(&self, value: &impl Serialize) -> Result<u64> {
        host::emit_result(&envelope(value, None)?).map_err(Error::from_host)
    }

    /// Answers the caller with this value and the status `running`, while the tool goes on.
    pub fn returned(&self, value: &impl Serialize) -> Result<u64> {
        host::returned(Some(&envelope(value, None)?)).map_err(Error::from_host)
    }

    /// Ends the call, whatever the function returns afterwards. The model gets `content` in place of the value.
    pub fn finish(&self, value: &impl Serialize, content: Option<&str>) -> Result<u64> {
        host::finish(Some(&envelope(value, content)?)).map_err(Error::from_host)
    }

    /// Records an event of the kind `telemetry`.
    pub fn telemetry(&self, record: &impl Serialize) -> Result<()> {
        host::telemetry(&serde_json::to_string(record)?);
        Ok(())
    }
}

fn envelope(value: &impl Serialize, content: Option<&str>) -> Result<String> {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        status: &'a str,
        value: &'a T,
        #[serde(skip_serializing_if = "Option::is_none")]
        content: Option<&'a str>,
    }
    Ok(serde_json::to_string(&Envelope { status: "ok", value, content })?)
}
