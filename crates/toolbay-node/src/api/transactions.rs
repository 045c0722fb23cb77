//! `runtime.begin()`, a transaction's own methods, and recovery. Its steps begin as any call does.

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    Access, Code, Identity,
    engine::{AccessRequest, OnFailure, References, Transaction},
    store::Undelivered,
};

use crate::{
    executor::RuntimeRef,
    from_json, to_json,
    wire::{Object, Throws, list},
};

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Request {
    Begin {
        identity: Identity,
        #[serde(default)]
        on_failure: OnFailure,
        references: Option<bool>,
        /// For `runtime.transaction()`.
        #[serde(default)]
        commits_itself: bool,
    },
    Recover {
        access: AccessRequest,
    },
    Outbox {
        access: AccessRequest,
    },
    Retry {
        access: AccessRequest,
    },
    Discard {
        access: AccessRequest,
        transaction_id: String,
        channel: String,
        key: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Ending {
    Rewind(u32),
    Commit,
    Finish,
    Rollback,
}

/// Begins one of the runtime's methods for transactions.
#[napi(catch_unwind, namespace = "transactions")]
pub fn request(runtime: RuntimeRef, token: u32, request: String) {
    let engine = runtime.engine.clone();
    runtime.operate(token, async move {
        Ok(match from_json(&request, Code::InvalidArgument)? {
            Request::Begin { identity, on_failure, references, commits_itself } => {
                let references = references.map_or(on_failure.default_references(), references_if);
                let on_failure = if commits_itself { on_failure.for_finish() } else { on_failure };
                to_json(&engine.begin(identity, on_failure, references).await?.id())
            }
            Request::Recover { access } => to_json(&engine.recover(&engine.access(access)?).await?),
            Request::Outbox { access } => list(engine.outbox(&engine.access(access)?).await?.iter().map(write)),
            Request::Retry { access } => to_json(&engine.retry_outbox(&engine.access(access)?).await?),
            Request::Discard { access, transaction_id, channel, key } => {
                to_json(&engine.discard_effect(transaction_id.parse()?, &channel, &key, &engine.access(access)?).await?)
            }
        })
    });
}

/// The transaction with this id.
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

fn write(undelivered: &Undelivered) -> String {
    let Undelivered { effect, tenant, transaction, committed_at, attempts, error, .. } = undelivered;
    Object::new()
        .field("transactionId", transaction)
        .field("tenantId", tenant)
        .field("channel", &effect.channel)
        .field("key", &effect.key)
        .raw("payload", &effect.payload)
        .field("committedAt", committed_at)
        .field("attempts", attempts)
        .optional("error", error.as_ref())
        .end()
}
