//! Untrusted sessions, in memory.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
};

use parking_lot::RwLock;

use super::TrustKey;

/// A set of sessions that takes 16 bytes for each, however long its ids are.
///
/// It forgets none: a call that nothing judges may not ask the store, and would take a forgotten session for a trusted
/// one. What is kept is a keyed 128-bit hash, so two sessions are no likelier to meet than two calls' ids.
#[derive(Default)]
pub struct Marks {
    hashes: RwLock<BTreeSet<[u64; 2]>>,
    keys: [RandomState; 2],
}

impl Marks {
    pub(crate) fn is_empty(&self) -> bool {
        self.hashes.read().is_empty()
    }

    pub(crate) fn contains(&self, session: &TrustKey) -> bool {
        let hash = self.hash(session);
        self.hashes.read().contains(&hash)
    }

    pub(crate) fn insert(&self, session: &TrustKey) {
        let hash = self.hash(session);
        self.hashes.write().insert(hash);
    }

    fn hash(&self, session: &TrustKey) -> [u64; 2] {
        self.keys.each_ref().map(|key| key.hash_one(session))
    }
}
