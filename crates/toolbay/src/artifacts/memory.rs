//! The default storage: bounded memory.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Artifact, Artifacts, Metadata, lost};
use crate::{Access, Id, Result, capped_map::CappedMap};

const MIB: usize = 1024 * 1024;
const LARGE_RESULT: usize = 8 * MIB;
const SMALL_POOL_BYTES: usize = 64 * MIB;
const LARGE_POOL_BYTES: usize = 256 * MIB;
const POOL_COUNT: usize = 10_000;

/// Keeps results in this process, and drops the oldest when it is full.
///
/// Results of up to 8 MiB share 64 MiB, and number 10,000 at most. Larger ones share another 256 MiB, so that neither
/// kind pushes out the other. The newest result is kept whatever its size.
pub struct MemoryArtifacts {
    pools: Mutex<[CappedMap<Id, Held>; 2]>,
}

impl Default for MemoryArtifacts {
    fn default() -> Self {
        Self { pools: Mutex::new([SMALL_POOL_BYTES, LARGE_POOL_BYTES].map(|bytes| CappedMap::new(POOL_COUNT, bytes))) }
    }
}

#[derive(Clone)]
struct Held {
    metadata: Arc<Metadata>,
    json: Bytes,
}

impl Held {
    fn weight(&self) -> usize {
        let owner = &self.metadata.owner;
        let names = [&owner.tenant_id, &owner.user_id, &owner.session_id, &owner.run_id];
        self.json.len() + names.into_iter().flatten().map(String::len).sum::<usize>()
    }
}

#[async_trait]
impl Artifacts for MemoryArtifacts {
    async fn open(&self) -> Result<()> {
        Ok(())
    }

    async fn put(&self, id: Id, metadata: Metadata, json: Bytes) -> Result<()> {
        let held = Held { metadata: Arc::new(metadata), json };
        let [small, large] = &mut *self.pools.lock();
        let weight = held.weight();
        let (pool, other) = if weight > LARGE_RESULT { (large, small) } else { (small, large) };
        other.remove(&id);
        pool.insert(id, held, weight.min(LARGE_POOL_BYTES), drop);
        Ok(())
    }

    async fn find(&self, id: Id) -> Result<Option<Box<dyn Artifact>>> {
        Ok(self.pools.lock().iter().find_map(|pool| pool.get(&id)).map(|held| Box::new(held.clone()) as _))
    }

    async fn prune(&self, now_ms: u64, _stored_before_ms: u64) -> Result<()> {
        self.pools.lock().iter_mut().for_each(|pool| pool.retain(|held| !held.metadata.has_expired(now_ms)));
        Ok(())
    }

    async fn delete(&self, access: &Access) -> Result<()> {
        self.pools.lock().iter_mut().for_each(|pool| pool.retain(|held| !access.reaches(&held.metadata.owner)));
        Ok(())
    }
}

#[async_trait]
impl Artifact for Held {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let part = self.json.get(range.start as usize..range.end as usize);
        part.map(|part| self.json.slice_ref(part)).ok_or_else(|| lost(format_args!("it has no bytes {range:?}")))
    }
}
