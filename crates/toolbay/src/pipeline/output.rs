//! The stage that checks a tool's value against its output schema.

use super::result::ResultContext;
use crate::{Body, Code, Error, Failure, Outcome, Output, schema::describe_issues};

/// Gives the value as a schema library parsed it, or why it is refused.
pub(super) async fn check(context: &ResultContext<'_>, output: Output) -> Outcome {
    let Some(contract) = context.tool.and_then(|tool| tool.output.as_ref()) else { return Outcome::Ok(output) };
    if let Some(Err(mut error)) = output.body.json().map(|json| contract.schema.check_pattern_cost(json)) {
        error.message.insert_str(0, "The tool ran, but its result can't be checked. ");
        return error.into();
    }
    let validated = match (&contract.validator, &output.body) {
        (Some(validator), _) => match context.within_time_limit(validator.validate(output, context.locals)).await {
            Ok(validated) => validated,
            Err(cause) => return cause,
        },
        (None, Body::Oversized) => {
            let what = "The result is too large to check against the output schema";
            return Error::limit(what, "limits.resultBytes", context.results.services.limits.result_bytes).into();
        }
        (None, body) => {
            let issues = contract.schema.check(body.json().map_or("null", |json| json));
            Ok(if issues.is_empty() { Ok(output) } else { Err(issues) })
        }
    };
    match validated {
        Ok(Ok(output)) => Outcome::Ok(output),
        Ok(Err(issues)) => {
            let message =
                format!("The tool ran, but its result doesn't fit its output schema:\n{}", describe_issues(&issues));
            Error::new(Code::InvalidOutput, message).into()
        }
        Err(failure) => Outcome::Error(Failure { code: Code::InvalidOutput, ..failure }),
    }
}
