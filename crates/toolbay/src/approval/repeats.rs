//! Equal gated calls within one turn. The store finds the repeats of earlier turns, by their [`JoinKeys`].

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{
    Id, Result,
    calls::Records,
    store::{JoinKeys, Record},
};

/// The gated calls of one turn. Equal ones are one call, even if the first is over before the second begins.
#[derive(Default)]
pub(crate) struct TurnRepeats {
    /// The recorded call for each [`JoinKeys::of_turn`].
    recorded: Mutex<HashMap<String, Arc<OnceCell<Id>>>>,
    resumed: Mutex<HashSet<Id>>,
}

impl TurnRepeats {
    /// Whether the turn has a gated call with these keys. They are worked out only if it has any.
    pub fn has(&self, keys: impl FnOnce() -> JoinKeys) -> bool {
        let recorded = self.recorded.lock();
        !recorded.is_empty() && keys().of_turn().is_some_and(|key| recorded.contains_key(key))
    }

    /// Notes that the turn resumes this call, and says whether it has done so before.
    pub fn note_resumed(&self, id: Id) -> bool {
        !self.resumed.lock().insert(id)
    }

    /// Records a gated call, unless it repeats one of this turn or an earlier one. Gives whichever is stored.
    pub(super) async fn insert_or_join(&self, records: &Records, record: Record, keys: JoinKeys) -> Result<Record> {
        let Some(key) = keys.of_turn().cloned() else { return records.insert(record, keys).await };
        let first = self.recorded.lock().entry(key).or_default().clone();
        let mut own = None;
        let insert = async || records.insert(record, keys).await.map(|stored| own.insert(stored).id());
        let id = *first.get_or_try_init(insert).await?;
        match own {
            Some(record) => Ok(record),
            None => records.load(id).await,
        }
    }
}
