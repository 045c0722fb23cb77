//! From argument text to the input that is shown and run.

use super::library_defaults::Library;
use crate::{
    Code, Error, Opaque, Outcome, Text,
    arguments::{self, Arguments, Decode, Rules, Step},
    engine::Engine,
    tools::tool::Tool,
};

/// How one text is to be read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading<'a> {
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

impl Engine {
    /// Parses, repairs and judges argument text. A library is asked again if its refusal leads to a repair.
    pub(crate) async fn validate(
        &self,
        tool: &Tool,
        raw: &Text,
        reading: Reading<'_>,
        locals: &Opaque,
    ) -> Result<Validated, Outcome> {
        let (schema, limits) = (&tool.input.schema, &self.0.limits);
        let rules = Rules { repair: reading.repair, limits, decoder: reading.decoder };
        let mut step = arguments::prepare(schema, raw, &rules);
        loop {
            step = match (step, tool.input.validator.as_deref()) {
                (Step::Accepted(arguments), _) => {
                    return Ok(Validated { as_written: arguments.json.clone(), arguments });
                }
                (Step::Refused(error), _) => return Err(error.into()),
                (Step::Validate(candidate), Some(validator)) => {
                    match validator
                        .validate(&candidate, reading.library_defaults, locals)
                        .await
                        .map_err(Outcome::Error)?
                    {
                        Err(issues) => candidate.rejected(schema, issues, &rules),
                        Ok(output) => {
                            let mut arguments = candidate.accepted();
                            let as_written = arguments.json.clone();
                            if let Some(output) = output {
                                let rules = Rules { repair: false, limits, decoder: None };
                                let library =
                                    Library { schema, validator, rules, locals, last_validated: as_written.clone() };
                                arguments.json = Box::pin(library.fill_defaults(arguments.json, &output)).await?;
                            }
                            return Ok(Validated { arguments, as_written });
                        }
                    }
                }
                (Step::Validate(_), None) => {
                    return Err(Error::new(Code::Internal, "The schema has no validator.").into());
                }
            };
        }
    }
}
