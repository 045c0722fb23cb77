//! Idempotency keys. The first request with a key leases it, records what it is about to start, and stores its answer.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{DocumentLease, lease::OnOutage, load, put, read};
use crate::{
    Result,
    clock::DAY_MS,
    pipeline::Pipeline,
    store::{Address, Expect},
};

const KEYS: &str = "idempotency-keys";
const LEASES: &str = "idempotency-leases";
const KEEP_MS: Option<u64> = Some(DAY_MS);

/// What is stored for a key.
#[derive(Serialize, Deserialize)]
pub struct KeyUse {
    /// A digest of all that makes two requests the same.
    fingerprint: String,
    /// The id of what a request was about to start. It must not be started again.
    #[serde(skip_serializing_if = "Option::is_none")]
    started: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Answer>,
}

/// An HTTP status and a JSON object.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    status: u16,
    text: String,
}

/// What a request with a key is to do.
#[derive(Serialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum KeyStatus {
    /// Refuse, since the key was used for another request.
    Mismatch,
    /// Give the stored answer.
    Answered(Answer),
    /// Wait, since another request has the key.
    InProgress,
    /// Serve the request, under the lease.
    Claimed(KeyUse),
}

impl KeyUse {
    fn is_valid(&self) -> bool {
        self.answer.as_ref().is_none_or(|Answer { status, text }| {
            matches!(status, 200 | 202) && text.starts_with('{') && serde_json::from_str::<&RawValue>(text).is_ok()
        })
    }
}

/// Leases a key, if it has no answer and no other request has it.
pub async fn claim(
    pipeline: &Pipeline,
    tenant_id: String,
    id: String,
    fingerprint: String,
    lease_ms: u64,
) -> Result<(KeyStatus, Option<DocumentLease>)> {
    let address = Address { collection: KEYS.into(), tenant_id, id };
    let (key_use, expect) = match load(pipeline, address.clone()).await? {
        Some(found) => (read(pipeline, &found, KeyUse::is_valid)?, Expect::Version(found.version)),
        None => (KeyUse { fingerprint: fingerprint.clone(), started: None, answer: None }, Expect::Absent),
    };
    if key_use.fingerprint != fingerprint {
        return Ok((KeyStatus::Mismatch, None));
    }
    if let Some(answer) = key_use.answer {
        return Ok((KeyStatus::Answered(answer), None));
    }
    let document = put(address, &key_use, KEEP_MS).expecting(expect);
    let lease = DocumentLease::take_with(pipeline, document, Some(LEASES), Vec::new(), lease_ms).await?;
    Ok((if lease.is_some() { KeyStatus::Claimed(key_use) } else { KeyStatus::InProgress }, lease))
}

/// Records what is about to start. If this fails, it must not start.
pub async fn start(lease: &DocumentLease, key_use: KeyUse) -> Result<()> {
    lease.write(put(lease.address().clone(), key_use, KEEP_MS), Vec::new(), false, OnOutage::Fail).await
}

/// Stores the answer, if there is one, and ends the lease. A key that started nothing and has no answer is free again.
pub async fn finish(lease: &DocumentLease, key_use: KeyUse) -> Result<()> {
    let is_used = key_use.started.is_some() || key_use.answer.is_some();
    lease.release(put(lease.address().clone(), key_use, KEEP_MS).json.filter(|_| is_used), KEEP_MS).await
}
