//! Calls and session trust.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{MemoryStore, changes::Log, transactions::Tables};
use crate::{
    Emission, Id, Limits, Result,
    capped_map::CappedMap,
    clock::now_ms,
    store::{
        CallFilter, CallState, CallSummary, Change, JoinKeys, Listed, Marks, Page, PageQuery, Position, Query, Record,
        Revision, Store, TrustKey, Updated,
    },
};

pub struct Calls {
    /// A call is pinned until it has finished.
    calls: CappedMap<Id, Entry>,
    keys: HashMap<String, Id>,
    pub(super) by_position: BTreeMap<Position, Id>,
    pub inserted: u64,
    /// The calls that time alone will change, and when.
    due: BTreeSet<(u64, Id)>,
    /// Each call with its tenant.
    pub log: Log<(Id, String)>,
    outbox: Arc<Mutex<Tables>>,
}

pub(super) struct Entry {
    pub record: Record,
    order: u64,
    keys: Vec<String>,
    emissions: Vec<Emission>,
}

impl Entry {
    fn position(&self) -> Position {
        Position { created_at: self.record.created_at.cast_signed(), number: self.order.cast_signed() }
    }
}

impl Calls {
    pub fn new(keep_calls: usize, outbox: Arc<Mutex<Tables>>) -> Self {
        Self {
            calls: CappedMap::new(keep_calls, Limits::KEEP_BYTES),
            keys: HashMap::new(),
            by_position: BTreeMap::new(),
            inserted: 0,
            due: BTreeSet::new(),
            log: Log::default(),
            outbox,
        }
    }

    /// Ages a call and works on it. If that leaves it finished, it starts to count against the bound.
    pub(super) fn with<T>(&mut self, id: Id, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let entry = self.calls.get_mut(&id)?;
        let progress = |it: &Record| (it.due_at(), CallState::of(&it.stage), it.updated_at, it.next_seq);
        let before = progress(&entry.record);
        entry.record.age(now_ms());
        write_notice(&mut entry.record, &self.outbox);
        let answer = work(entry);
        write_notice(&mut entry.record, &self.outbox);
        if progress(&entry.record) != before {
            if let Some(due_at) = before.0 {
                self.due.remove(&(due_at, id));
            }
            self.due.extend(entry.record.due_at().map(|due_at| (due_at, id)));
            self.log.add(|| (id, entry.record.call.identity.tenant().to_owned()));
        }
        let is_needed = entry.record.is_needed || entry.record.may_be_claimed();
        if entry.record.stage.status().is_final() && !is_needed {
            let weigh =
                |entry: &Entry| entry.record.weight() + entry.emissions.iter().map(Emission::weight).sum::<usize>();
            self.calls.unpin(id, weigh, |(_, evicted)| unlink(&mut self.keys, &mut self.by_position, evicted));
        }
        Some(answer)
    }

    fn find(&mut self, key: Option<&String>) -> Option<Record> {
        let id = *self.keys.get(key?)?;
        self.with(id, |entry| entry.record.clone())
    }

    fn link(&mut self, key: Option<String>, id: Id) {
        if let (Some(key), Some(entry)) = (key, self.calls.get_mut(&id)) {
            entry.keys.push(key.clone());
            self.keys.insert(key, id);
        }
    }

    /// It is new if it wasn't among the first `inserted`.
    pub fn summary(&self, id: Id, tenant: String, inserted: u64) -> CallSummary {
        let (state, number, input_bytes) = self.calls.get(&id).map_or((CallState::Ended, 0, 0), |entry| {
            (CallState::of(&entry.record.stage), entry.order, entry.record.call.input.len() as u64)
        });
        CallSummary { id, tenant, state, number, input_bytes, is_new: number > inserted }
    }

    pub fn open(&self) -> Vec<CallSummary> {
        let open = self.calls.values().map(|entry| &entry.record).filter(|record| !record.has_ended());
        open.map(|record| self.summary(record.id(), record.call.identity.tenant().to_owned(), u64::MAX)).collect()
    }

    fn ids(&self) -> Vec<Id> {
        let mut entries: Vec<_> = self.calls.values().map(|entry| (entry.order, entry.record.id())).collect();
        entries.sort_unstable();
        entries.into_iter().map(|(_, id)| id).collect()
    }
}

fn write_notice(record: &mut Record, outbox: &Mutex<Tables>) {
    if let Ok(Some(notice)) = record.take_own_notice() {
        outbox.lock().add_notice(&record.call, notice);
    }
}

fn unlink(keys: &mut HashMap<String, Id>, by_position: &mut BTreeMap<Position, Id>, removed: Entry) {
    by_position.remove(&removed.position());
    for key in removed.keys {
        if keys.get(&key) == Some(&removed.record.id()) {
            keys.remove(&key);
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn is_durable(&self) -> bool {
        false
    }

    async fn open(&self) -> Result<()> {
        Ok(())
    }

    async fn close(&self) {}

    async fn insert_or_join(&self, mut record: Record, keys: JoinKeys) -> Result<Record> {
        let mut tables = self.calls.lock();
        if let Some(same) = tables.find(keys.exact.as_ref()) {
            return Ok(same);
        }
        if let Some(earlier) = tables.find(keys.waiting.as_ref()).filter(|earlier| keys.joins(earlier)) {
            tables.link(keys.exact, earlier.id());
            return Ok(earlier);
        }
        record.stamp(now_ms());
        write_notice(&mut record, &tables.outbox);
        tables.inserted += 1;
        let (id, order) = (record.id(), tables.inserted);
        let entry = Entry { record: record.clone(), order, keys: Vec::new(), emissions: Vec::new() };
        tables.by_position.insert(entry.position(), id);
        tables.calls.pin(id, entry);
        tables.due.extend(record.due_at().map(|due_at| (due_at, id)));
        tables.log.add(|| (id, record.call.identity.tenant().to_owned()));
        tables.link(keys.exact, id);
        tables.link(keys.waiting, id);
        tables.with(id, |_| ());
        Ok(record)
    }

    async fn would_join(&self, keys: JoinKeys) -> Result<bool> {
        let mut tables = self.calls.lock();
        Ok(tables.find(keys.exact.as_ref()).is_some()
            || tables.find(keys.waiting.as_ref()).is_some_and(|earlier| keys.joins(&earlier)))
    }

    async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Option<Updated>> {
        Ok(self.calls.lock().with(id, |entry| {
            let applied = entry.record.apply(change, now_ms());
            if applied {
                for emission in emissions {
                    if let Err(place) = entry.emissions.binary_search_by_key(&emission.seq, |kept| kept.seq) {
                        entry.emissions.insert(place, emission);
                    }
                }
            }
            Updated { record: entry.record.clone(), applied }
        }))
    }

    async fn update_and_save(&self, id: Id, change: Change, documents: Vec<Revision>) -> Result<Option<Updated>> {
        Ok(self.calls.lock().with(id, |entry| {
            let (now, version) = (now_ms(), Id::random());
            let applied = entry.record.apply(change, now);
            if applied {
                let mut map = self.documents.lock();
                documents.into_iter().for_each(|document| map.revise(document, version, now));
            }
            Updated { record: entry.record.clone(), applied }
        }))
    }

    async fn age_due_calls(&self) -> Result<()> {
        let mut tables = self.calls.lock();
        let now = now_ms();
        let due: Vec<_> = tables.due.iter().take_while(|(due_at, _)| *due_at <= now).map(|(_, id)| *id).collect();
        for id in due {
            tables.with(id, |_| ());
        }
        Ok(())
    }

    async fn get(&self, id: Id) -> Result<Option<Record>> {
        Ok(self.calls.lock().with(id, |entry| entry.record.clone()))
    }

    async fn list(&self, query: Query) -> Result<Listed> {
        let mut tables = self.calls.lock();
        let mut records = Vec::new();
        for id in tables.ids() {
            records
                .extend(tables.with(id, |entry| query.matches(&entry.record).then(|| entry.record.clone())).flatten());
        }
        let records = records.split_off(records.len().saturating_sub(query.limit.unwrap_or(usize::MAX)));
        Ok(Listed { records: records.into_iter().map(|record| query.cut(record)).collect(), damaged: Vec::new() })
    }

    async fn page(&self, query: PageQuery) -> Result<Page> {
        Ok(self.calls.lock().page(&query))
    }

    async fn count(&self, filter: CallFilter) -> Result<u64> {
        Ok(self.calls.lock().count(filter))
    }

    async fn emissions(&self, id: Id, from: u64) -> Result<Vec<Emission>> {
        let since = |entry: &mut Entry| entry.emissions[entry.emissions.partition_point(|e| e.seq < from)..].to_vec();
        Ok(self.calls.lock().with(id, since).unwrap_or_default())
    }

    async fn taint(&self, key: TrustKey) -> Result<()> {
        self.marks.insert(&key);
        Ok(())
    }

    async fn is_tainted(&self, key: TrustKey) -> Result<bool> {
        Ok(self.marks.contains(&key))
    }

    fn known_marks(&self) -> &Marks {
        &self.marks
    }

    async fn prune(&self, keep_ms: u64) -> Result<()> {
        self.documents.lock().expire(now_ms());
        if let Some(cutoff) = now_ms().checked_sub(keep_ms) {
            self.transactions.lock().prune(cutoff);
            self.allowances.lock().prune(cutoff);
        }
        let tables = &mut *self.calls.lock();
        for id in tables.ids() {
            if tables.with(id, |entry| entry.record.is_stale(now_ms(), keep_ms)) == Some(true)
                && let Some(stale) = tables.calls.remove(&id)
            {
                unlink(&mut tables.keys, &mut tables.by_position, stale);
            }
        }
        Ok(())
    }
}
