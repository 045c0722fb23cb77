//! The Node.js binding. It converts, and decides nothing.
//!
//! The engine's futures are polled on the JavaScript thread, in [`executor`]. Where the pipeline needs JavaScript (a
//! validator, a hook, a handler) it posts a message and waits; JavaScript takes the message, does the work and
//! answers. So a call to a JavaScript tool never changes threads, while stores and wasm work on tokio and wake the
//! JavaScript thread when they are done. `js/native/index.ts` declares what [`api`] exports.

// Only Node calls the exported functions, so a test build sees no use of them.
#![cfg_attr(test, allow(dead_code))]

mod api;
mod executor;
mod wire;

use serde::{Serialize, de::DeserializeOwned};
use toolbay::{Code, Error};

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| "null".to_owned())
}

/// Reads what an app passed. The error names the field.
fn from_json<T: DeserializeOwned>(json: &str, code: Code) -> Result<T, Error> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let (path, problem) = (error.path().to_string(), error.inner().to_string());
        // The position is in text that the app never saw, and the type names are Rust's.
        let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
        let problem = problem
            .replace("expected u64", WHOLE_NUMBER)
            .replace("expected usize", WHOLE_NUMBER)
            .replace("expected u32", WHOLE_NUMBER);
        let problem = match problem.strip_prefix("unknown field ") {
            Some(rest) => {
                let mut names = rest.split('`').skip(1).step_by(2);
                format!("{problem}. {}", toolbay::nearest("option", names.next().unwrap_or_default(), names, 1).0)
            }
            None => problem,
        };
        Error::new(code, if path == "." { problem } else { format!("{path}: {problem}") })
    })
}

const WHOLE_NUMBER: &str = "expected a whole number of 0 or more";
