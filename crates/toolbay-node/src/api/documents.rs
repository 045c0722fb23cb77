//! Documents and trust in the store, for the agent loop and the server.

use napi::bindgen_prelude::External;
use napi_derive::napi;
use serde::Deserialize;
use toolbay::{
    Code, Identity,
    documents::{self, Sweeper},
    store::{Address, Document, Revision, Selection},
};

use crate::{
    executor::RuntimeRef,
    from_json, to_json,
    wire::{Object, list},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Load(Address),
    Select(Selection),
    Save(Vec<Revision>),
    Distrust(Identity),
    Trust(Identity),
}

/// Begins one of the requests above.
#[napi(catch_unwind, namespace = "documents")]
pub fn request(runtime: RuntimeRef, token: u32, request: String) {
    let engine = runtime.engine.clone();
    runtime.operate(token, async move {
        Ok(match from_json(&request, Code::InvalidArgument)? {
            Request::Load(address) => {
                documents::load(&engine.pipeline, address).await?.as_ref().map_or("null".into(), write)
            }
            Request::Select(selection) => list(documents::select(&engine.pipeline, selection).await?.iter().map(write)),
            Request::Save(revisions) => to_json(&documents::save(&engine.pipeline, revisions).await?),
            Request::Distrust(identity) => to_json(&engine.distrust(&identity).await?),
            Request::Trust(identity) => to_json(&engine.pipeline.calls.trust.stored(&identity).await?),
        })
    });
}

#[napi(catch_unwind, namespace = "documents")]
pub fn create_sweeper(only_runs: bool) -> External<Sweeper> {
    External::new(Sweeper::new(only_runs))
}

/// Begins a sweep. `failed` is a list of calls' ids.
#[napi(catch_unwind, namespace = "documents")]
pub fn sweep(runtime: RuntimeRef, token: u32, sweeper: &External<Sweeper>, failed: String) {
    let (pipeline, sweeper) = (runtime.engine.pipeline.clone(), Sweeper::clone(sweeper));
    runtime.operate(token, async move {
        Ok(to_json(&sweeper.sweep(pipeline, from_json(&failed, Code::InvalidArgument)?).await?))
    });
}

fn write(Document { address, version, json }: &Document) -> String {
    Object::new()
        .field("collection", &address.collection)
        .field("tenantId", &address.tenant_id)
        .field("id", &address.id)
        .field("version", version)
        .raw("value", json)
        .end()
}
