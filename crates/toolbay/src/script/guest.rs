//! The guest that runs a script's code. It is told one thing at a time, and answers with what the script did next. The
//! same steps always give the same answers. `guests/javascript/js/script` is the other half.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::journal::Ended;
use crate::{Code, Error, Limits, Result, Text};

/// Makes guests.
#[async_trait]
pub trait ScriptEngine: Send + Sync {
    /// Does ahead of time what the first script would have to do.
    async fn ready(&self) -> Result<()>;

    /// A fresh guest, with nothing granted.
    async fn instantiate(&self) -> Result<Box<dyn ScriptInstance>>;
}

/// One guest.
#[async_trait]
pub trait ScriptInstance: Send {
    /// Takes a step and gives the answer, both as JSON text. Dropping the future stops the guest for good.
    ///
    /// One that is still at work at the deadline, in Unix milliseconds, tries to stop and say where it was.
    async fn step(&mut self, step: String, deadline_ms: Option<u64>) -> Result<String>;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    #[serde(default)]
    pub calls: Vec<Request>,
    #[serde(default)]
    pub logs: Vec<String>,
    /// When its earliest timer is due, in Unix milliseconds.
    pub wake_at: Option<f64>,
    pub end: Option<End>,
    /// Whether it was stopped by the deadline.
    #[serde(default)]
    pub is_out_of_time: bool,
    /// The line that it was stopped at, or that set the timer which is all that it waits for.
    pub line: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct Request {
    pub name: String,
    pub input: Text,
    pub line: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct End {
    pub value: Option<String>,
    pub error: Option<Uncaught>,
}

#[derive(Deserialize)]
pub(super) struct Uncaught {
    pub code: Code,
    pub message: String,
    pub line: Option<u32>,
}

impl Answer {
    pub fn read(json: &str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|error| Error::new(Code::Trap, format!("The script's guest gave a malformed answer: {error}.")))
    }
}

/// What the guest is told of itself. It is journalled, since a later process may have other limits.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Setup {
    seed: String,
    calls: usize,
    log_bytes: usize,
    argument_bytes: usize,
}

impl Setup {
    pub fn new(limits: &Limits) -> Self {
        Self {
            seed: format!("{:032x}", rand::random::<u128>()),
            calls: limits.script_calls,
            log_bytes: limits.event_bytes,
            argument_bytes: limits.argument_bytes,
        }
    }

    pub fn first_step(&self, now: u64, code: &str) -> String {
        let limits = json!({ "calls": self.calls, "logBytes": self.log_bytes, "argumentBytes": self.argument_bytes });
        json!({ "now": now, "code": code, "seed": self.seed, "limits": limits }).to_string()
    }
}

pub(super) fn result_step(now: u64, Ended { call, status, value, error, .. }: &Ended) -> String {
    match (error, value) {
        (Some(error), _) => {
            let mut error = json!(error);
            error["status"] = json!(status);
            json!({ "now": now, "call": call, "error": error }).to_string()
        }
        (None, Some(value)) => format!(r#"{{"now":{now},"call":{call},"value":{value}}}"#),
        (None, None) => format!(r#"{{"now":{now},"call":{call}}}"#),
    }
}

pub(super) fn timer_step(now: u64) -> String {
    format!(r#"{{"now":{now}}}"#)
}
