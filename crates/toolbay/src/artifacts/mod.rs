//! Where results that are too large to inline are kept.
//!
//! Storage only keeps and fetches. Who may read a result, and whether it has expired, is decided by the engine.

mod memory;

use std::{fmt::Display, ops::Range};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use memory::MemoryArtifacts;

use crate::{Access, Code, Error, Id, Identity, Result, Trust};

/// The error for a stored result that is damaged, which trying again can't mend.
pub fn lost(cause: impl Display) -> Error {
    Error::new(Code::StoreUnavailable, format!("The stored result is lost: {cause}.")).with_retryable(false)
}

/// Whether the error is one that [`lost`] gave.
pub(crate) fn is_lost(error: &Error) -> bool {
    error.code == Code::StoreUnavailable && error.retryable == Some(false)
}

/// What is kept beside a result. Its serialised form is part of the artifact format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// Whose call gave the result.
    pub owner: Identity,
    /// Whether an outsider may have written it.
    pub trust: Trust,
    /// The size of its JSON text.
    pub bytes: u64,
    /// When it stops being readable, in Unix time.
    pub expires_at_ms: u64,
    /// Tells apart results that were stored under one id, as those of a running call are.
    pub revision: u32,
}

impl Metadata {
    /// Describes a result that is about to be stored.
    pub fn new(owner: Identity, trust: Trust, bytes: u64, expires_at_ms: u64) -> Self {
        Self { owner, trust, bytes, expires_at_ms, revision: rand::random() }
    }

    /// Whether the result's time is up.
    pub fn has_expired(&self, now_ms: u64) -> bool {
        self.expires_at_ms <= now_ms
    }
}

/// Storage for whole results.
///
/// Its futures may be polled on a thread that must not block. Every failure is `store_unavailable`, and damage is
/// [`lost`].
#[async_trait]
pub trait Artifacts: Send + Sync + 'static {
    /// Checks that the storage can be used. The other methods work without it.
    async fn open(&self) -> Result<()>;

    /// Stores a result, replacing any with that id. A reader sees the old one or the new one, never a part.
    async fn put(&self, id: Id, metadata: Metadata, json: Bytes) -> Result<()>;

    /// Looks a result up without loading it.
    async fn find(&self, id: Id) -> Result<Option<Box<dyn Artifact>>>;

    /// Deletes the results that have expired by `now_ms`, and nothing else.
    ///
    /// Where looking at a result is costly, those stored after `stored_before_ms` may be left for a later time.
    async fn prune(&self, now_ms: u64, stored_before_ms: u64) -> Result<()>;

    /// Deletes every result whose owner the access reaches, and nothing else.
    async fn delete(&self, access: &Access) -> Result<()>;
}

/// One stored result, as it was when it was found.
#[async_trait]
pub trait Artifact: Send + Sync {
    /// What was stored with it.
    fn metadata(&self) -> &Metadata;

    /// A part of its JSON text. The range is not empty, and lies within [`Metadata::bytes`].
    async fn read(&self, range: Range<u64>) -> Result<Bytes>;
}
