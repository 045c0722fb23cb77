//! Unfinished transactions, grouped by the handlers that they need. Recovery works on the groups side by side, so that a
//! handler which fails or hangs holds up only the transactions that need it.

use std::collections::{BTreeSet, HashMap};

use super::Transactions;
use crate::{Result, store::Unfinished};

pub(super) const PAGE: usize = 256;
/// How many transactions of one group are worked on at once.
pub(super) const AT_ONCE: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Handlers {
    undo_kinds: BTreeSet<String>,
    channels: BTreeSet<String>,
}

pub(super) fn by_handlers(transactions: Vec<Unfinished>) -> HashMap<Handlers, Vec<Unfinished>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for left in transactions {
        let undo_kinds = left.undo_kinds.iter().cloned().collect();
        let channels = left.effects.iter().map(|effect| effect.channel.clone()).collect();
        groups.entry(Handlers { undo_kinds, channels }).or_default().push(left);
    }
    groups
}

impl Transactions {
    /// Every transaction that nobody holds.
    pub(super) async fn unfinished(&self) -> Result<Vec<Unfinished>> {
        let mut found: Vec<Unfinished> = Vec::new();
        loop {
            let page = self.services.store.unfinished(found.last().map(|last| last.transaction), PAGE).await?;
            self.services.warn_of_damaged_rows();
            let is_last = page.len() < PAGE;
            found.extend(page);
            if is_last {
                return Ok(found);
            }
        }
    }
}
