//! Leases on documents, for sessions, queued runs and idempotency keys. `js/runtime/lease-types.ts` describes each request.

use std::{cell::RefCell, rc::Rc};

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    Code, Error, Text,
    documents::{
        DocumentLease,
        idempotency::{self, KeyUse},
        runs,
    },
    store::Revision,
};

use crate::{executor::RuntimeRef, from_json, to_json};

/// Holds a lease once a request has taken one. JavaScript makes it first, since answers cross only as JSON.
type Slot = Rc<RefCell<Option<Rc<DocumentLease>>>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Take(Revision, u64),
    Release(Option<Text>, Option<u64>),
    ClaimRun(Revision, u64),
    WriteRun(Revision, Vec<Revision>),
    ReleaseRun(Revision, Vec<Revision>),
    ClaimKey(String, String, String, u64),
    StartKey(KeyUse),
    FinishKey(KeyUse),
}

#[napi(catch_unwind, namespace = "leases")]
pub fn create() -> External<Slot> {
    External::new(Slot::default())
}

#[napi(catch_unwind, namespace = "leases")]
pub fn abandon(slot: &External<Slot>) {
    slot.take();
}

#[napi(catch_unwind, namespace = "leases")]
pub fn request(runtime: RuntimeRef, token: u32, slot: &External<Slot>, request: String) {
    let (pipeline, slot) = (runtime.engine.pipeline.clone(), Slot::clone(slot));
    let held = slot.borrow().clone().ok_or_else(|| Error::new(Code::Conflict, "The lease has ended."));
    let hold = move |lease: Option<DocumentLease>| {
        slot.replace(lease.map(Rc::new));
        to_json(&slot.borrow().is_some())
    };
    runtime.operate(token, async move {
        Ok(match from_json(&request, Code::InvalidArgument)? {
            Request::Take(document, lease_ms) => hold(DocumentLease::take(&pipeline, document, lease_ms).await?),
            Request::Release(json, keep_ms) => to_json(&held?.release(json, keep_ms).await?),
            Request::ClaimRun(run, lease_ms) => hold(runs::claim(&pipeline, run, lease_ms).await?),
            Request::WriteRun(run, others) => to_json(&runs::write(&*held?, run, others).await?),
            Request::ReleaseRun(run, others) => to_json(&runs::release(&pipeline, &*held?, run, others).await?),
            Request::ClaimKey(tenant_id, id, fingerprint, lease_ms) => {
                let (status, lease) = idempotency::claim(&pipeline, tenant_id, id, fingerprint, lease_ms).await?;
                hold(lease);
                to_json(&status)
            }
            Request::StartKey(key_use) => to_json(&idempotency::start(&*held?, key_use).await?),
            Request::FinishKey(key_use) => to_json(&idempotency::finish(&*held?, key_use).await?),
        })
    });
}
