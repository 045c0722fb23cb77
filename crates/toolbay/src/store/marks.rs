//! Untrusted sessions, runs and users, in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
};

use parking_lot::RwLock;

use super::TrustKey;
use crate::clock::now_ms;

/// A set that takes 16 bytes for each session, however long its ids are.
///
/// It never evicts an unexpired mark: a call with no hook or gate may skip the store, and would take a forgotten session
/// for a trusted one. What is kept is a keyed 128-bit hash, so two sessions are no likelier to collide than two calls' ids.
#[derive(Default)]
pub struct Marks {
    hashes: RwLock<Hashes>,
    keys: [RandomState; 2],
}

#[derive(Default)]
struct Hashes {
    lasting: BTreeSet<[u64; 2]>,
    /// With when each was written.
    expiring: BTreeMap<[u64; 2], u64>,
    /// The size at which expired marks are next dropped.
    prune_at: usize,
}

impl Marks {
    pub(crate) fn is_empty(&self) -> bool {
        let hashes = self.hashes.read();
        hashes.lasting.is_empty() && hashes.expiring.is_empty()
    }

    pub(crate) fn contains(&self, key: &TrustKey) -> bool {
        self.written_since(key, |now| key.marked_since(now))
    }

    /// Whether writing the mark again would add nothing.
    pub(crate) fn is_fresh(&self, key: &TrustKey) -> bool {
        self.written_since(key, |now| now.saturating_sub(TrustKey::REFRESH_MS))
    }

    fn written_since(&self, key: &TrustKey, since: impl FnOnce(u64) -> u64) -> bool {
        let (hash, hashes) = (self.hash(key), self.hashes.read());
        hashes.lasting.contains(&hash) || hashes.expiring.get(&hash).is_some_and(|at| *at >= since(now_ms()))
    }

    pub(crate) fn insert(&self, key: &TrustKey) {
        let (hash, hashes) = (self.hash(key), &mut *self.hashes.write());
        if key.lasts_ms().is_none() {
            hashes.lasting.insert(hash);
            return;
        }
        let now = now_ms();
        hashes.expiring.insert(hash, now);
        if hashes.expiring.len() > hashes.prune_at {
            hashes.expiring.retain(|_, at| *at >= key.marked_since(now));
            hashes.prune_at = 2 * hashes.expiring.len();
        }
    }

    fn hash(&self, key: &TrustKey) -> [u64; 2] {
        self.keys.each_ref().map(|state| state.hash_one(key))
    }
}
