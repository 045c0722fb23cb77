//! What a transaction has done so far. Each piece is marked with its step, so that undoing steps costs only as
//! much as they did.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Code, Error, Opaque, Result, Text,
    store::{Commit, Effect, Undo},
};

/// What each piece costs besides its text, which bounds a flood of empty ones.
const OVERHEAD: usize = 128;

/// An undo that a tool has registered.
pub(super) struct RegisteredUndo {
    pub undo: Mutex<Undo>,
    pub action: Opaque,
}

impl RegisteredUndo {
    pub fn new(undo: Undo, action: Opaque) -> Arc<Self> {
        Arc::new(Self { undo: Mutex::new(undo), action })
    }

    pub fn number(&self) -> u64 {
        self.undo.lock().number
    }

    pub fn get(&self) -> Undo {
        self.undo.lock().clone()
    }
}

struct Write {
    step: u32,
    /// `None` deletes the key.
    value: Option<Bytes>,
}

#[derive(Default)]
pub(super) struct Changes {
    /// Each key that was read from the store, with the tenant's version then. Undoing a step leaves these, as
    /// whoever made the later steps has seen what it read.
    reads: HashMap<String, u64>,
    read_bytes: usize,
    writes: HashMap<String, Write>,
    /// The first write of each step to each key, with the earlier step's write that it replaced.
    replaced: Vec<(u32, String, Option<Write>)>,
    effects: Vec<(u32, Effect)>,
    /// Each effect's place in `effects`, by its channel and key.
    effect_keys: HashMap<(String, String), usize>,
    undos: Vec<Arc<RegisteredUndo>>,
    last_undo_number: u64,
    /// Undos that were due, and failed.
    pub owed: Vec<Arc<RegisteredUndo>>,
    /// Each step that did anything, and how much it and those before it hold.
    weights: Vec<(u32, usize)>,
}

impl Changes {
    /// Counts `added` bytes against the limit, in place of `freed` ones of the same step.
    fn count_bytes(&mut self, step: u32, added: usize, freed: usize, limit: usize) -> Result<()> {
        let total = self.weights.last().map_or(0, |(_, total)| *total).saturating_sub(freed) + added;
        if total > limit {
            return Err(Error::limit("The transaction holds too much", "limits.transactionBytes", limit));
        }
        match self.weights.last_mut() {
            Some((last, before)) if *last >= step => *before = total,
            _ => self.weights.push((step, total)),
        }
        Ok(())
    }

    /// Whether this step, which must be the last, wrote, staged or registered anything.
    pub fn has_any_of(&self, step: u32) -> bool {
        self.weights.last().is_some_and(|(last, _)| *last == step)
    }

    /// The key's value, if the transaction has written it.
    pub fn read(&self, key: &str) -> Option<Option<Bytes>> {
        self.writes.get(key).map(|write| write.value.clone())
    }

    pub fn note_read(&mut self, key: String, version: u64, limit: usize) -> Result<()> {
        if let Some(earliest) = self.reads.get_mut(&key) {
            *earliest = version.min(*earliest);
            return Ok(());
        }
        let total = self.read_bytes + OVERHEAD + key.len();
        if total > limit {
            return Err(Error::limit("The transaction has read too many keys", "limits.transactionBytes", limit));
        }
        self.read_bytes = total;
        self.reads.insert(key, version);
        Ok(())
    }

    pub fn write(&mut self, step: u32, key: String, value: Option<Bytes>, limit: usize) -> Result<()> {
        let weight = |value: &Option<Bytes>| OVERHEAD + key.len() + value.as_ref().map_or(0, Bytes::len);
        let own = self.writes.get(&key).filter(|write| write.step == step).map(|write| weight(&write.value));
        self.count_bytes(step, weight(&value), own.unwrap_or(0), limit)?;
        let before = self.writes.insert(key.clone(), Write { step, value });
        if own.is_none() {
            self.replaced.push((step, key, before));
        }
        Ok(())
    }

    /// A repeat is left out, and another payload under the same key is a `conflict`.
    pub fn stage(&mut self, step: u32, effect: Effect, limit: usize) -> Result<()> {
        let key = (effect.channel.clone(), effect.key.clone());
        if let Some(&place) = self.effect_keys.get(&key) {
            return if self.effects[place].1.digest() == effect.digest() { Ok(()) } else { Err(key_reused(&effect)) };
        }
        self.count_bytes(step, OVERHEAD + effect.channel.len() + effect.key.len() + effect.payload.len(), 0, limit)?;
        self.effect_keys.insert(key, self.effects.len());
        self.effects.push((step, effect));
        Ok(())
    }

    pub fn register(&mut self, mut undo: Undo, action: Opaque, limit: usize) -> Result<Arc<RegisteredUndo>> {
        self.count_bytes(undo.step, OVERHEAD + undo.kind.len() + undo.payload.len(), 0, limit)?;
        self.last_undo_number += 1;
        undo.number = self.last_undo_number;
        let registered = RegisteredUndo::new(undo, action);
        self.undos.push(registered.clone());
        Ok(registered)
    }

    pub fn amend(&mut self, registered: &RegisteredUndo, payload: Text, limit: usize) -> Result<()> {
        let undo = &mut *registered.undo.lock();
        self.count_bytes(undo.step, payload.len(), undo.payload.len(), limit)?;
        undo.payload = payload;
        Ok(())
    }

    /// The step of the newest undo.
    pub fn last_undo_step(&self) -> Option<u32> {
        self.undos.last().map(|registered| registered.undo.lock().step)
    }

    /// Drops the writes and effects of `step` and all later ones, and returns their undos, oldest first.
    pub fn discard_from(&mut self, step: u32) -> Vec<Arc<RegisteredUndo>> {
        while let Some((_, key, before)) = self.replaced.pop_if(|(of, ..)| *of >= step) {
            match before {
                Some(write) => self.writes.insert(key, write),
                None => self.writes.remove(&key),
            };
        }
        while let Some((_, effect)) = self.effects.pop_if(|(of, _)| *of >= step) {
            self.effect_keys.remove(&(effect.channel, effect.key));
        }
        self.weights.truncate(self.weights.partition_point(|(of, _)| *of < step));
        self.undos.split_off(self.undos.partition_point(|registered| registered.undo.lock().step < step))
    }

    pub fn to_commit(&self, since: u64) -> Commit {
        // A key that was also written is checked from `since`, which is no later.
        let changes_anything = !self.writes.is_empty() || !self.effects.is_empty();
        let reads = self.reads.iter().filter(|(key, _)| changes_anything && !self.writes.contains_key(*key));
        Commit {
            since,
            reads: reads.map(|(key, version)| (key.clone(), *version)).collect(),
            writes: self.writes.iter().map(|(key, write)| (key.clone(), write.value.clone())).collect(),
            effects: self.effects.iter().map(|(_, effect)| effect.clone()).collect(),
            owed: self.owed_after_commit(),
        }
    }

    /// The failed undos, except those that a kept step has registered too: running one would undo that step.
    fn owed_after_commit(&self) -> Vec<u64> {
        if self.owed.is_empty() {
            return Vec::new();
        }
        let kept: HashSet<_> = self.undos.iter().map(|it| it.get()).map(|undo| (undo.kind, undo.payload)).collect();
        let owed = self.owed.iter().map(|registered| registered.get());
        owed.filter_map(|undo| (!kept.contains(&(undo.kind, undo.payload))).then_some(undo.number)).collect()
    }
}

pub(super) fn key_reused(Effect { channel, key, .. }: &Effect) -> Error {
    let message = format!("The key {key:?} has been used for another effect on {channel:?}. Give each its own key.");
    Error::new(Code::Conflict, message).with_retryable(false).with_details(json!({ "channel": channel, "key": key }))
}
