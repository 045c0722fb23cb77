//! The stage that parses, repairs and validates arguments. It gives the input that is shown and run.

use super::{ignored_keys, library_defaults::Library};
use crate::{
    Code, Error, InputValidator, Limits, Opaque, Outcome, Text,
    arguments::{self, Arguments, Candidate, Decode, Rules, Step},
    tools::Tool,
};

/// How arguments are validated.
#[derive(Clone, Copy, Default)]
pub(crate) struct Validation<'a> {
    /// Off for arguments that a person has seen or written, which must run as they are.
    pub repair: bool,
    pub decoder: Option<&'a dyn Decode>,
    /// Whether a schema library's defaults are written in, which is needless if nobody is shown the call.
    pub library_defaults: bool,
}

/// Valid arguments.
pub(crate) struct Validated {
    pub arguments: Arguments,
    /// The same before a library's defaults, which may be random. Repeats are compared by this.
    pub as_written: Text,
}

/// A schema library is asked again if its refusal leads to a repair.
pub(crate) async fn validate(
    tool: &Tool,
    raw: &Text,
    Validation { repair, decoder, library_defaults }: Validation<'_>,
    limits: &Limits,
    locals: &Opaque,
) -> Result<Validated, Outcome> {
    let (schema, rules) = (&tool.input.schema, Rules { repair, tool: &tool.name, limits, decoder });
    let mut step = arguments::prepare(schema, raw, &rules);
    loop {
        let candidate = match step {
            Step::Accepted(mut arguments) => {
                if let Some(validator) = tool.input.validator.as_deref() {
                    arguments = Box::pin(check_request(validator, arguments, locals)).await?;
                }
                return Ok(Validated { as_written: arguments.json.clone(), arguments });
            }
            Step::Refused(error) => return Err(error.into()),
            Step::Validate(candidate) => candidate,
        };
        let absent = || Error::new(Code::Internal, "The schema has no validator.");
        let validator = tool.input.validator.as_deref().ok_or_else(absent)?;
        // This comes first, as the tool runs on the library's last output.
        if !candidate.preprocessed_keys().is_empty() {
            Box::pin(ignored_keys::refuse_any(&candidate, schema, validator, &rules, locals)).await?;
        }
        match validator.validate(&candidate, library_defaults, locals).await.map_err(Outcome::Error)? {
            Err(issues) => step = candidate.rejected(schema, issues, &rules),
            Ok(output) => {
                let mut arguments = candidate.accepted();
                let as_written = arguments.json.clone();
                if let Some(output) = output.filter(|output| *output != as_written) {
                    let rules = Rules { repair: false, decoder: None, ..rules };
                    let library = Library { schema, validator, rules, locals, last_validated: as_written.clone() };
                    arguments.json = Box::pin(library.fill_defaults(arguments.json, &output)).await?;
                }
                return Ok(Validated { arguments, as_written });
            }
        }
    }
}

/// Refuses arguments that fit their schema and still can't go into the tool's request, before anyone approves them.
async fn check_request(
    validator: &dyn InputValidator,
    arguments: Arguments,
    locals: &Opaque,
) -> Result<Arguments, Outcome> {
    let candidate = Candidate::of_valid(arguments);
    let issues = validator.validate(&candidate, false, locals).await.map_err(Outcome::Error)?.err();
    match issues.into_iter().flatten().next() {
        Some(issue) => Err(arguments::refusal_of(issue).into()),
        None => Ok(candidate.accepted()),
    }
}
