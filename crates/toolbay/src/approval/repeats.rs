//! Gated calls that repeat an earlier one: finding the original, and telling the model that nothing more ran.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{
    CallResult, Id, Identity, Result, Status,
    engine::Busy,
    engine::{CallOptions, Engine},
    results::no_value as notice,
    store::{Change, JoinKeys, Record},
};

/// The gated calls of one turn. Equal ones are one call, even if the first is over before the second begins.
#[derive(Default)]
pub(crate) struct TurnRepeats {
    /// The recorded call for each [`JoinKeys::waiting`].
    recorded: Mutex<HashMap<String, Arc<OnceCell<Id>>>>,
    resumed: Mutex<HashSet<Id>>,
}

impl TurnRepeats {
    /// Whether the turn has a gated call with these keys. They are worked out only if it has any.
    pub fn has(&self, keys: impl FnOnce() -> JoinKeys) -> bool {
        let recorded = self.recorded.lock();
        !recorded.is_empty() && keys().waiting.is_some_and(|key| recorded.contains_key(&key))
    }

    /// Whether the turn has resumed this call before.
    pub fn resumes_again(&self, id: Id) -> bool {
        !self.resumed.lock().insert(id)
    }
}

impl Engine {
    /// Records a gated call, unless it repeats one. Gives whichever stands for it.
    pub(crate) async fn record_or_join(&self, record: Record, keys: JoinKeys, options: &CallOptions) -> Result<Record> {
        let Some((place, key)) = options.place.as_ref().zip(keys.waiting.clone()) else {
            return self.admit(record, keys).await;
        };
        let first = place.repeats().recorded.lock().entry(key).or_default().clone();
        let mut own = None;
        let id = *first.get_or_try_init(async || self.admit(record, keys).await.map(|it| own.insert(it).id())).await?;
        match own {
            Some(record) => Ok(record),
            None => self.stored(id).await,
        }
    }

    /// The original's result, as the answer to a repeat.
    pub(crate) async fn answer_repeat(&self, result: &CallResult, owner: &Identity) -> Arc<CallResult> {
        self.with_note(result, owner, &notice::repeat(result.status)).await
    }

    /// Notes that the model has been given these results, so that an equal call from now on is a new one.
    #[doc(hidden)]
    pub async fn mark_delivered(&self, results: impl IntoIterator<Item = (Id, Status)>) {
        let _busy = Busy::new(&self.0.services);
        for (id, _) in results.into_iter().filter(|(_, status)| status.is_final() && *status != Status::Unknown) {
            // If this fails, one more repeat gets the result, and is told that nothing ran.
            let _marked = self.update(id, Change::Deliver, Vec::new()).await;
        }
    }
}
