//! A map that evicts its oldest entries to stay within a count and a total weight.

use std::hash::Hash;

use hashlink::LinkedHashMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Its hash is fast but can be made to collide, so keys must be random, or the count small.
pub(crate) struct CappedMap<K, V> {
    /// Never evicted, and not counted.
    pinned: FxHashMap<K, V>,
    /// With their weights, oldest first.
    evictable: LinkedHashMap<K, (V, usize), FxBuildHasher>,
    weight: usize,
    max_len: usize,
    max_weight: usize,
}

impl<K: Eq + Hash, V> CappedMap<K, V> {
    pub fn new(max_len: usize, max_weight: usize) -> Self {
        Self { pinned: FxHashMap::default(), evictable: LinkedHashMap::default(), weight: 0, max_len, max_weight }
    }

    /// Adds or replaces an entry as the newest, and passes each entry that it evicts to `evicted`. An entry that could
    /// never fit is the only one evicted.
    pub fn insert(&mut self, key: K, value: V, weight: usize, mut evicted: impl FnMut((K, V))) {
        self.remove(&key);
        if weight > self.max_weight {
            return evicted((key, value));
        }
        self.evictable.insert(key, (value, weight));
        self.weight += weight;
        while (self.evictable.len() > self.max_len || self.weight > self.max_weight)
            && let Some((key, (value, weight))) = self.evictable.pop_front()
        {
            self.weight -= weight;
            evicted((key, value));
        }
    }

    /// Adds or replaces an entry that stays until it is unpinned or removed.
    pub fn pin(&mut self, key: K, value: V) {
        self.remove(&key);
        self.pinned.insert(key, value);
    }

    /// Makes a pinned entry evictable, as [`Self::insert`] would. Any other entry is left as it is.
    pub fn unpin(&mut self, key: K, weigh: impl FnOnce(&V) -> usize, evicted: impl FnMut((K, V))) {
        if let Some(value) = self.pinned.remove(&key) {
            let weight = weigh(&value);
            self.insert(key, value, weight, evicted);
        }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.pinned.get(key).or_else(|| Some(&self.evictable.get(key)?.0))
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.pinned.get_mut(key).or_else(|| Some(&mut self.evictable.get_mut(key)?.0))
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.pinned.remove(key).or_else(|| {
            let (value, weight) = self.evictable.remove(key)?;
            self.weight -= weight;
            Some(value)
        })
    }

    pub fn retain(&mut self, keeps: impl Fn(&V) -> bool) {
        self.pinned.retain(|_, value| keeps(value));
        self.evictable.retain(|_, (value, _)| keeps(value));
        self.weight = self.evictable.values().map(|(_, weight)| weight).sum();
    }

    /// The evictable values from the oldest, and then the pinned ones.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.evictable.values().map(|(value, _)| value).chain(self.pinned.values())
    }
}
