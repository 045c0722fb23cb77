//! `runtime.begin()` and a transaction's own methods. Its steps begin as any call does.

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    Access, Code, Identity,
    engine::{OnFailure, References, Transaction},
};

use crate::{executor::RuntimeRef, from_json, to_json, wire::Throws};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Begin {
    identity: Identity,
    #[serde(default)]
    on_failure: OnFailure,
    references: Option<bool>,
    /// For `runtime.transaction()`.
    #[serde(default)]
    commits_itself: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Ending {
    Rewind(u32),
    Commit,
    Finish,
    Rollback,
}

/// Opens a transaction. The task `token` gets its id.
#[napi(catch_unwind, namespace = "transactions")]
pub fn begin(runtime: RuntimeRef, token: u32, request: String) {
    let engine = runtime.engine.clone();
    runtime.operate(token, async move {
        let Begin { identity, on_failure, references, commits_itself } = from_json(&request, Code::InvalidArgument)?;
        let references = references.map_or(on_failure.default_references(), references_if);
        let on_failure = if commits_itself { on_failure.for_finish() } else { on_failure };
        Ok(to_json(&engine.begin(identity, on_failure, references).await?.id()))
    });
}

#[napi(catch_unwind, namespace = "transactions")]
pub fn find(runtime: RuntimeRef, id: String) -> Throws<External<Transaction>> {
    Throws(id.parse().and_then(|id| runtime.engine.transaction(id, &Access::Operator)).map(External::new))
}

/// The same transaction, for a step that has options of its own.
#[napi(catch_unwind, namespace = "transactions")]
pub fn for_step(
    transaction: &External<Transaction>,
    references: Option<bool>,
    optional: bool,
) -> External<Transaction> {
    let transaction = if optional { transaction.optional() } else { Transaction::clone(transaction) };
    External::new(match references {
        Some(resolve) => transaction.with_references(references_if(resolve)),
        None => transaction,
    })
}

fn references_if(resolve: bool) -> References {
    if resolve { References::Resolve } else { References::Ignore }
}

/// A transaction's status and next step, as JSON.
#[napi(catch_unwind, namespace = "transactions")]
pub fn summary(transaction: &External<Transaction>) -> String {
    to_json(&transaction.summary())
}

/// Begins a rewind, a commit or a rollback.
#[napi(catch_unwind, namespace = "transactions")]
pub fn end(runtime: RuntimeRef, token: u32, transaction: &External<Transaction>, ending: String) {
    let transaction = Transaction::clone(transaction);
    runtime.operate(token, async move {
        Ok(match from_json(&ending, Code::InvalidArgument)? {
            Ending::Rewind(step) => to_json(&transaction.rewind(step).await?),
            Ending::Commit => to_json(&transaction.commit().await?),
            Ending::Finish => to_json(&transaction.finish().await?),
            Ending::Rollback => to_json(&transaction.rollback().await?),
        })
    });
}
