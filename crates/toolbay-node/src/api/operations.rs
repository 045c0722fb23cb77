//! The runtime's asynchronous methods, other than `call` and `begin`.

use std::{sync::Arc, time::Duration};

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    Access, CallOptions, Code, Engine, Error, Id, Identity, Result, Status,
    engine::{AccessRequest, CallList, ListRequest, Place, Remember, StandingApproval},
    store::{Query, Record, Undelivered},
};

use super::calls::deliver;
use crate::{
    executor::{Answer, Flags, RuntimeRef, Task},
    from_json, to_json,
    wire::{MediaBytes, Message, Object, Throws, incoming, list},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Method {
    Ready,
    Close,
    Get,
    Wait,
    Cancel,
    Events,
    Resume,
    Resolve,
    #[serde(rename = "approvals.list")]
    Approvals,
    Approve,
    Deny,
    Review,
    PreviewEdit,
    #[serde(rename = "standing.list")]
    Standing,
    #[serde(rename = "standing.revoke")]
    Revoke,
    #[serde(rename = "calls.list")]
    List,
    Records,
    Record,
    Item,
    SetKey,
    #[serde(rename = "artifacts.read")]
    ReadArtifact,
    Recover,
    #[serde(rename = "outbox.list")]
    Outbox,
    #[serde(rename = "outbox.retry")]
    Retry,
    #[serde(rename = "outbox.discard")]
    Discard,
    EndSession,
    MarkDelivered,
}

/// The arguments of all methods. Each takes those that it needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Operation {
    method: Method,
    #[serde(default)]
    id: String,
    #[serde(default)]
    access: AccessRequest,
    by: Option<String>,
    reason: Option<String>,
    /// An approver's edit, as JSON text.
    input: Option<String>,
    remember: Option<Remember>,
    grace_ms: Option<u64>,
    /// Leaves the store open, for a second `close`.
    #[serde(default)]
    keep_store: bool,
    status: Option<Status>,
    limit: Option<usize>,
    #[serde(default)]
    request: ListRequest,
    #[serde(default)]
    key_id: String,
    /// The results that a model has been given.
    #[serde(default)]
    delivered: Vec<(Id, Status)>,
    /// The channel and key of an effect of the transaction `id`.
    #[serde(default)]
    effect: (String, String),
}

/// Throws if the runtime's own methods would refuse these access options.
#[napi(catch_unwind, namespace = "operations")]
pub fn check_access(runtime: RuntimeRef, access: String) -> Throws<()> {
    Throws(from_json(&access, Code::InvalidArgument).and_then(|access| runtime.engine.access(access)).map(drop))
}

/// Begins an operation. Only `resolve` comes with an outcome.
#[napi(catch_unwind, namespace = "operations")]
#[allow(clippy::too_many_arguments, reason = "an outcome crosses as three values")]
pub fn begin(
    runtime: RuntimeRef,
    token: u32,
    operation: String,
    flags: u32,
    place: Option<&External<Place>>,
    json: Option<String>,
    notes: Option<String>,
    media: MediaBytes<'_>,
) {
    let outcome = incoming::read(&runtime.inbox, json, notes, media);
    let task = Task::new(token, &runtime.inbox, Flags(flags));
    let place = place.map(|place| Place::clone(place));
    let options = CallOptions { place, ..task.options(Identity::default()) };
    let engine = runtime.engine.clone();
    runtime.spawn(task.clone(), async move {
        if let Err(error) = operate(&engine, &task, &operation, outcome, options).await {
            task.inbox.post(Message::Failed(token, error.into()));
        }
    });
}

async fn operate(
    engine: &Engine,
    task: &Arc<Task>,
    operation: &str,
    outcome: Answer,
    options: CallOptions,
) -> Result<()> {
    let Operation {
        method,
        id,
        access,
        by,
        reason,
        input,
        remember,
        grace_ms,
        keep_store,
        status,
        limit,
        request,
        key_id,
        delivered,
        effect,
    } = from_json(operation, Code::InvalidArgument)?;
    let access = match method {
        Method::Ready | Method::Close | Method::MarkDelivered => Access::Operator,
        _ => engine.access(access)?,
    };
    let value = |json: String| Message::Value(task.token, json);
    let result = |result| Message::Result { task: task.clone(), result, more: false };
    let (locals, calls, grace) = (&options.locals, &engine.pipeline.calls, grace_ms.map(Duration::from_millis));

    let answer = match method {
        Method::Ready => value(to_json(&engine.ready().await?)),
        Method::Close if keep_store => value(to_json(&engine.drain(grace).await)),
        Method::Close => value(to_json(&engine.close(grace).await)),
        Method::Get => result(engine.get(id.parse()?, &access).await?),
        Method::Wait => result(engine.wait(id.parse()?, &access).await?),
        Method::Cancel => result(engine.cancel_with(id.parse()?, &access, &options).await?),
        Method::Events => {
            let mut events = engine.events(id.parse()?, access);
            while let Some(batch) = events.next_batch().await? {
                task.inbox.post(Message::Events(task.token, batch));
            }
            value("null".into())
        }
        Method::Resume => {
            deliver(engine, task.clone(), engine.resume(id.parse()?, &access, options).await?).await;
            return Ok(());
        }
        Method::Resolve => {
            let Answer::Outcome(outcome) = outcome else {
                return Err(Error::new(Code::InvalidArgument, "resolve needs an outcome."));
            };
            result(engine.pipeline.resolve(id.parse()?, &access, outcome, by, locals).await?)
        }
        Method::Approvals => {
            let records = calls.records.list(&access, Query { undecided: true, ..Query::default() }).await?;
            value(list(records.iter().map(|record| entry(engine, record))))
        }
        Method::List => {
            let CallList { calls, cursor, total, .. } = engine.list_calls(access, request).await?;
            let page = Object::new().raw("calls", &list(calls.iter().map(|record| entry(engine, record))));
            value(page.optional("cursor", cursor.as_ref()).optional("total", total.as_ref()).end())
        }
        Method::Item => value(entry(engine, &calls.item(id.parse()?, &access).await?)),
        Method::SetKey => value(to_json(&calls.records.set_key(id.parse()?, key_id).await?)),
        Method::Approve => result(
            engine.approve_and_remember(id.parse()?, &access, by, input.map(Into::into), remember, locals).await?,
        ),
        Method::Review => value(to_json(&engine.review(id.parse()?, &access).await?)),
        Method::PreviewEdit => {
            let edit = input.unwrap_or_default().into();
            value(to_json(&Box::pin(engine.preview_edit(id.parse()?, &access, edit, &options)).await?))
        }
        Method::Standing => value(list(engine.standing_approvals(&access).await?.iter().map(standing_entry))),
        Method::Revoke => value(standing_entry(&engine.revoke_standing(id.parse()?, &access).await?)),
        Method::Deny => result(engine.deny(id.parse()?, &access, by, reason).await?),
        Method::Records => {
            let records = calls.records.list(&access, Query { status, limit, brief: true, ..Query::default() }).await?;
            value(list(records.iter().map(|record| entry(engine, record))))
        }
        Method::Record => value(entry(engine, &calls.records.get(id.parse()?, &access).await?)),
        Method::EndSession => {
            let tenant = access.tenant().unwrap_or(toolbay::DEFAULT_TENANT);
            value(to_json(&engine.end_session(tenant.to_owned(), id, &options).await?))
        }
        Method::MarkDelivered => value(to_json(&calls.records.mark_delivered(delivered).await)),
        Method::Recover => value(to_json(&Box::pin(engine.recover(&access)).await?)),
        Method::Outbox => value(list(engine.outbox(&access).await?.iter().map(|effect| outbox_entry(engine, effect)))),
        Method::Retry => value(to_json(&Box::pin(engine.retry_outbox(&access)).await?)),
        Method::Discard => value(to_json(&engine.discard_effect(id.parse()?, &effect.0, &effect.1, &access).await?)),
        Method::ReadArtifact => Message::Bytes(task.token, engine.read_artifact(&id, &access).await?),
    };
    task.inbox.post(answer);
    Ok(())
}

/// A record, as lists show it.
fn entry(engine: &Engine, record: &Record) -> String {
    let result = engine.pipeline.results.for_record(record);
    let object = Object::new()
        .proposal(&record.call)
        .optional("callId", record.call_id.as_ref())
        .field("status", &result.status)
        .field("createdAt", &record.created_at)
        .field("updatedAt", &record.updated_at)
        .optional("expiresAt", Some(&record.expires_at).filter(|_| record.stage.is_waiting()))
        .optional("durationMs", record.duration_ms().as_ref())
        .optional("keyId", record.key_id.as_ref())
        .field("repairs", &record.repairs)
        .optional("decision", record.decision.as_ref())
        .optional("editRefusal", record.edit_refusal.as_ref())
        .optional("resolution", record.resolution.as_ref())
        .optional("waitingFor", Some(&result.waiting_for).filter(|calls| !calls.is_empty()))
        .field("content", &result.content)
        .optional("error", result.error.as_ref());
    match &record.edit {
        Some(edit) => object.raw("editedInput", edit).end(),
        None => object.end(),
    }
}

fn standing_entry(standing: &StandingApproval) -> String {
    Object::new()
        .field("id", &standing.id)
        .field("name", &standing.name)
        .identity(&standing.identity)
        .field("per", &standing.per)
        .optional("same", standing.same.as_ref())
        .raw("input", &standing.input)
        .field("heldFor", &standing.held_for)
        .field("trust", &standing.trust)
        .optional("by", standing.by.as_ref())
        .field("approvedCall", &standing.approved_call)
        .field("createdAt", &standing.created_at)
        .optional("expiresAt", standing.expires_at.as_ref())
        .end()
}

fn outbox_entry(engine: &Engine, undelivered: &Undelivered) -> String {
    let Undelivered { effect, tenant, transaction, committed_at, attempts, error, .. } = undelivered;
    let notice = engine.pipeline.results.notice_in(effect).map(|notice| Object::new().notice(&notice).end());
    Object::new()
        .field("transactionId", transaction)
        .field("tenantId", tenant)
        .field("channel", &effect.channel)
        .field("key", &effect.key)
        .raw("payload", notice.as_deref().unwrap_or(&effect.payload))
        .field("committedAt", committed_at)
        .field("attempts", attempts)
        .optional("error", error.as_ref())
        .end()
}
