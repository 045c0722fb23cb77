//! What has changed.

use std::{
    collections::{HashSet, VecDeque},
    hash::Hash,
};

use async_trait::async_trait;

use super::MemoryStore;
use crate::{
    Result,
    store::{CallSummary, ChangeFeed, Changes, Cursor, Store, changes::LOGGED_CHANGES},
};

/// The newest changes. It keeps none until it has been read once.
pub struct Log<T> {
    newest: Option<VecDeque<T>>,
    count: i64,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self { newest: None, count: 0 }
    }
}

impl<T: Clone + Eq + Hash> Log<T> {
    pub fn add(&mut self, change: impl FnOnce() -> T) {
        let Some(newest) = &mut self.newest else { return };
        if newest.len() == LOGGED_CHANGES {
            newest.pop_front();
        }
        newest.push_back(change());
        self.count += 1;
    }

    /// How many there have been, and the distinct ones after the first `seen`, unless some of those are forgotten.
    pub fn after(&mut self, seen: Option<i64>) -> (i64, Option<Vec<T>>) {
        let newest = self.newest.get_or_insert_default();
        let unseen = seen.and_then(|seen| usize::try_from(self.count - seen).ok());
        let from = unseen.and_then(|unseen| newest.len().checked_sub(unseen));
        let mut distinct = HashSet::new();
        (self.count, from.map(|from| newest.range(from..).filter(|it| distinct.insert(*it)).cloned().collect()))
    }
}

#[async_trait]
impl ChangeFeed for MemoryStore {
    async fn changes(&self, since: Option<Cursor>) -> Result<Changes> {
        self.age_due_calls().await?;
        let seen = |place: usize| since.as_ref().and_then(|cursor| cursor.0.get(place).copied());
        let mut tables = self.calls.lock();
        let (call_count, calls) = tables.log.after(seen(0));
        let (document_count, documents) = self.documents.lock().log.after(seen(1));
        let inserted = seen(2).unwrap_or(i64::MAX).unsigned_abs();
        Ok(Changes {
            cursor: Cursor(vec![call_count, document_count, tables.inserted as i64]),
            is_complete: calls.is_some() && documents.is_some(),
            calls: calls.into_iter().flatten().map(|(id, tenant)| tables.summary(id, tenant, inserted)).collect(),
            documents: documents.unwrap_or_default(),
        })
    }

    async fn open_calls(&self) -> Result<Vec<CallSummary>> {
        self.age_due_calls().await?;
        Ok(self.calls.lock().open())
    }
}
