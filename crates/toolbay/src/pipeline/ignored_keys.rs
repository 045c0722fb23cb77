//! Finds the undeclared keys that a schema library's preprocess was given and made no use of.
//!
//! A preprocess may read a key that its inner schema doesn't declare, such as an old name. But that schema strips the
//! rest in silence. Only running the library tells the two apart: a key was ignored if the output is the same without it.

use crate::{
    InputValidator, Opaque, Outcome,
    arguments::{self, Candidate, Rules, Step},
    schema::Schema,
};

/// Refuses a candidate that has such a key. One that the library rejects is left for the caller to explain.
pub(super) async fn refuse_any(
    candidate: &Candidate,
    schema: &Schema,
    validator: &dyn InputValidator,
    rules: &Rules<'_>,
    locals: &Opaque,
) -> Result<(), Outcome> {
    let Ok(Some(output)) = validator.validate(candidate, true, locals).await.map_err(Outcome::Error)? else {
        return Ok(());
    };
    let as_written = Rules { repair: false, decoder: None, ..*rules };
    for key in candidate.preprocessed_keys() {
        let Step::Validate(trial) = arguments::prepare(schema, &candidate.without(key), &as_written) else { continue };
        if matches!(validator.validate(&trial, true, locals).await, Ok(Ok(Some(same))) if same == output) {
            return Err(candidate.refusal_of_key(key, rules).into());
        }
    }
    Ok(())
}
