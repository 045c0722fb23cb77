//! How a JavaScript tool says that it ended, on the host or in the sandbox. `js/runtime/bridge/report.ts` writes it.

use serde::Deserialize;

use crate::{Body, Code, Failure, Outcome, Output, Thrown};

/// The kinds of report that are an outcome.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OutcomeKind {
    /// It gave a value.
    Value,
    /// Its value was too large to write.
    Oversized,
    /// It threw.
    Threw,
    /// Toolbay's own code threw.
    Internal,
    /// It gave an error, with a code of its choice.
    Reported,
    /// It ran out of time.
    Timeout,
    /// It was cancelled.
    Cancelled,
    /// It can't tell whether it took effect.
    Unknown,
}

impl OutcomeKind {
    /// The outcome, from the rest of the report. A failure keeps the `content` and `original` of `output`.
    pub fn outcome(self, output: Output, thrown: Thrown) -> Outcome {
        let failure = match self {
            Self::Value => return Outcome::Ok(output),
            Self::Oversized => return Outcome::Ok(Output { body: Body::Oversized, ..output }),
            Self::Timeout => return Outcome::Timeout,
            Self::Cancelled => return Outcome::Cancelled,
            Self::Unknown => return Outcome::Unknown(thrown.message),
            Self::Threw => Failure::new(Code::ToolError, thrown),
            Self::Internal => Failure::new(Code::Internal, thrown),
            Self::Reported => Failure::reported(thrown),
        };
        Outcome::Error(Failure { content: output.content, original: output.original, ..failure })
    }
}
