//! The default storage: bounded memory.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Artifact, Artifacts, Metadata, lost};
use crate::{Access, Id, Result};

const MIB: usize = 1024 * 1024;
const LARGE_RESULT: usize = 8 * MIB;
const SMALL_POOL_BYTES: usize = 64 * MIB;
const LARGE_POOL_BYTES: usize = 256 * MIB;
const POOL_COUNT: usize = 10_000;

/// Keeps results in this process, and drops the oldest when it is full.
///
/// Results of up to 8 MiB share 64 MiB, and number 10,000 at most. Larger ones share another 256 MiB, so that neither
/// kind pushes out the other. The newest result is kept whatever its size.
#[derive(Default)]
pub struct MemoryArtifacts {
    pools: Mutex<[Pool; 2]>,
}

#[derive(Default)]
struct Pool {
    by_age: BTreeMap<u64, (Id, Held)>,
    ages: HashMap<Id, u64>,
    next_age: u64,
    weight: usize,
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

impl Pool {
    fn get(&self, id: Id) -> Option<&Held> {
        self.by_age.get(self.ages.get(&id)?).map(|(_, held)| held)
    }

    fn remove(&mut self, id: Id) {
        if let Some((_, held)) = self.ages.remove(&id).and_then(|age| self.by_age.remove(&age)) {
            self.weight -= held.weight();
        }
    }

    fn insert(&mut self, id: Id, held: Held, capacity: usize) {
        self.weight += held.weight();
        while (self.weight > capacity || self.by_age.len() >= POOL_COUNT)
            && let Some((_, &(oldest, _))) = self.by_age.first_key_value()
        {
            self.remove(oldest);
        }
        self.next_age += 1;
        self.ages.insert(id, self.next_age);
        self.by_age.insert(self.next_age, (id, held));
    }

    fn remove_where(&mut self, goes: impl Fn(&Metadata) -> bool) {
        let going = self.by_age.values().filter(|(_, held)| goes(&held.metadata));
        for id in going.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.remove(id);
        }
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
        small.remove(id);
        large.remove(id);
        if held.weight() > LARGE_RESULT {
            large.insert(id, held, LARGE_POOL_BYTES);
        } else {
            small.insert(id, held, SMALL_POOL_BYTES);
        }
        Ok(())
    }

    async fn find(&self, id: Id) -> Result<Option<Box<dyn Artifact>>> {
        Ok(self.pools.lock().iter().find_map(|pool| pool.get(id)).map(|held| Box::new(held.clone()) as _))
    }

    async fn prune(&self, now_ms: u64, _stored_before_ms: u64) -> Result<()> {
        self.pools.lock().iter_mut().for_each(|pool| pool.remove_where(|it| it.has_expired(now_ms)));
        Ok(())
    }

    async fn delete(&self, access: &Access) -> Result<()> {
        self.pools.lock().iter_mut().for_each(|pool| pool.remove_where(|it| access.reaches(&it.owner)));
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
