//! Which runs or scripts wait for each call.

use std::{collections::HashMap, hash::Hash};

use crate::Id;

pub struct Dependents<K> {
    of_call: HashMap<Id, Vec<K>>,
    calls: HashMap<K, Vec<Id>>,
}

impl<K> Default for Dependents<K> {
    fn default() -> Self {
        Self { of_call: HashMap::new(), calls: HashMap::new() }
    }
}

impl<K: Clone + Eq + Hash> Dependents<K> {
    pub fn of(&self, call: Id) -> impl Iterator<Item = K> {
        self.of_call.get(&call).into_iter().flatten().cloned()
    }

    /// Replaces the calls that one waits for.
    pub fn set(&mut self, dependent: &K, calls: Vec<Id>) {
        for call in self.calls.remove(dependent).into_iter().flatten() {
            let mut others = self.of_call.remove(&call).unwrap_or_default();
            others.retain(|other| other != dependent);
            if !others.is_empty() {
                self.of_call.insert(call, others);
            }
        }
        for call in &calls {
            self.of_call.entry(*call).or_insert_with(|| Vec::with_capacity(1)).push(dependent.clone());
        }
        if !calls.is_empty() {
            self.calls.insert(dependent.clone(), calls);
        }
    }
}
