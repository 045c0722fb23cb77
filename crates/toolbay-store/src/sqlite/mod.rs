//! A store in one SQLite file, which any number of processes on a machine may share.
//!
//! `file.rs` opens it, `worker.rs` runs transactions on it, and the `format-*.sql` files say what is in it.

mod calls;
mod changes;
mod charges;
mod column;
mod documents;
mod error;
mod file;
mod log;
mod outbox;
mod pages;
mod row;
mod state;
mod transactions;
mod worker;

use std::{path::Path, sync::Arc, time::Instant};

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::Connection;
use toolbay::{
    Code, Emission, Error, Id, Result, TransactionId,
    artifacts::Artifacts,
    clock::now_ms,
    store::{
        Address, Balance, CallFilter, CallSummary, Change, ChangeFeed, Changes, Charge, ChargeOutcome, Charges,
        ClaimStatus, Commit, CommitOutcome, Cursor, Document, Documents, Entry, JoinKeys, LeaseHolder, Listed, Marks,
        Page, PageQuery, Query, Record, Renewal, Revision, Selection, Store, Sweep, TakenOver, TransactionStore,
        TrustKey, Undelivered, Unfinished, Updated,
    },
};

use crate::{
    artifacts::folder::Folder,
    damage::{DamagedRows, check_record, check_updated, skip_damaged_records},
    uncertain_commit::UncertainCommit,
};
use column::integer;
use error::DbResult;
use worker::{ConnectionWorker, Mode, repeat_briefly};

/// A durable store. Writes that arrive together share a commit, and reads don't wait for it.
///
/// The file is opened, and made if need be, on first use. After `close`, every method fails with `closed`.
pub struct SqliteStore {
    path: Arc<Path>,
    reader: ConnectionWorker,
    /// A search for text may be long, and must not hold up the reads that calls wait for.
    searcher: ConnectionWorker,
    writer: ConnectionWorker,
    marks: Marks,
    damage: DamagedRows,
}

impl SqliteStore {
    /// The store at a path. A relative one is resolved now, so that a later change of directory doesn't move it.
    ///
    /// # Errors
    ///
    /// `invalid_definition`, if the path is empty or the working directory is gone.
    pub fn at(path: impl AsRef<Path>) -> Result<Self> {
        let path: Arc<Path> = std::path::absolute(path)
            .map_err(|error| Error::new(Code::InvalidDefinition, format!("store: the path is unusable: {error}.")))?
            .into();
        toolbay::own_files::protect_store(&path);
        let (reader, writer) =
            (ConnectionWorker::new(path.clone(), Mode::Read), ConnectionWorker::new(path.clone(), Mode::Write));
        let searcher = ConnectionWorker::new(path.clone(), Mode::Read);
        Ok(Self { path, reader, searcher, writer, marks: Marks::default(), damage: DamagedRows::default() })
    }

    /// Calls `delete_one` for as long as `table` has a row whose `column` is `cutoff` or earlier.
    async fn prune_up_to(
        &self,
        cutoff: u64,
        (table, column): (&'static str, &'static str),
        delete_one: fn(&Connection, u64) -> DbResult<bool>,
    ) -> Result<()> {
        let sql = move || format!("SELECT 1 FROM {table} WHERE {column} <= ?");
        while self.reader.run(move |db| Ok(db.prepare_cached(&sql())?.exists([integer(cutoff)])?)).await? {
            let began = Instant::now();
            self.writer.run(move |db| repeat_briefly(|| delete_one(db, cutoff))).await?;
            // A long backlog leaves the file to calls at least half of the time.
            tokio::time::sleep(began.elapsed()).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn is_durable(&self) -> bool {
        true
    }

    fn artifacts(self: Arc<Self>) -> Result<Option<Arc<dyn Artifacts>>> {
        Ok(Some(Arc::new(Folder::beside(&self.path)?)))
    }

    async fn open(&self) -> Result<()> {
        self.writer.run(|_| Ok(())).await
    }

    fn prepare_to_close(&self) {
        self.searcher.prepare_to_close();
        self.reader.prepare_to_close();
        self.writer.prepare_to_close();
    }

    async fn close(&self) {
        // One after the other, as only a connection that finds itself the last checkpoints the log.
        self.searcher.close().await;
        self.reader.close().await;
        self.writer.close().await;
    }

    async fn insert_or_join(&self, record: Record, keys: JoinKeys) -> Result<Record> {
        self.writer.run(move |db| calls::insert_or_join(db, &record, &keys)).await.and_then(check_record)
    }

    async fn would_join(&self, keys: JoinKeys) -> Result<bool> {
        self.reader.run(move |db| calls::would_join(db, &keys)).await
    }

    async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Option<Updated>> {
        let updated = self.writer.run(move |db| calls::update(db, id, &change, &emissions)).await?;
        check_updated(updated)
    }

    async fn update_and_save(&self, id: Id, change: Change, documents: Vec<Revision>) -> Result<Option<Updated>> {
        let work = move |db: &Connection| {
            let updated = calls::update(db, id, &change, &[])?;
            if updated.as_ref().is_some_and(|updated| updated.applied) {
                documents::save(db, &documents, Id::random())?;
            }
            Ok(updated)
        };
        check_updated(self.writer.run(work).await?)
    }

    async fn age_due_calls(&self) -> Result<()> {
        let now = now_ms();
        while self.reader.run(move |db| calls::any_due(db, now)).await? {
            self.writer.run(move |db| calls::age_some(db, now)).await?;
        }
        Ok(())
    }

    async fn renew(&self, id: Id, renewal: Renewal, emissions: Vec<Emission>) -> Result<ClaimStatus> {
        self.writer.run(move |db| calls::renew(db, id, renewal, &emissions)).await
    }

    async fn get(&self, id: Id) -> Result<Option<Record>> {
        let found = match self.reader.run(move |db| calls::get(db, id)).await? {
            // A claim or a renewal may be on its way to disk, so only the writer may expire the call.
            Some(record) if record.due_at().is_some_and(|due_at| due_at <= now_ms()) => {
                self.writer.run(move |db| calls::get_aged(db, id)).await?
            }
            found => found,
        };
        found.map(check_record).transpose()
    }

    async fn list(&self, query: Query) -> Result<Listed> {
        self.age_due_calls().await?;
        self.reader.run(move |db| calls::list(db, &query)).await.map(skip_damaged_records)
    }

    async fn page(&self, query: PageQuery) -> Result<Page> {
        self.age_due_calls().await?;
        let (mut after, mut damaged) = (0, Vec::new());
        while self.reader.run(move |db| pages::any_unindexed(db, after)).await? {
            let (last, skipped) = self.writer.run(move |db| pages::index_some(db, after)).await?;
            // Other processes try for the lock each millisecond.
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            after = last;
            damaged.extend(skipped);
        }
        let mut page = self.searcher.run(move |db| pages::page(db, &query)).await?;
        page.damaged.extend(damaged);
        Ok(page)
    }

    async fn count(&self, filter: CallFilter) -> Result<u64> {
        self.searcher.run(move |db| pages::count(db, &filter)).await
    }

    async fn emissions(&self, id: Id, from: u64) -> Result<Vec<Emission>> {
        Ok(self.damage.skip_damaged_emissions(id, self.reader.run(move |db| calls::emissions(db, id, from)).await?))
    }

    async fn taint(&self, key: TrustKey) -> Result<()> {
        self.writer.run(move |db| calls::taint(db, &key)).await
    }

    async fn is_tainted(&self, key: TrustKey) -> Result<bool> {
        self.reader.run(move |db| calls::is_tainted(db, &key)).await
    }

    fn known_marks(&self) -> &Marks {
        &self.marks
    }

    async fn prune(&self, keep_ms: u64) -> Result<()> {
        self.age_due_calls().await?;
        let now = now_ms();
        self.prune_up_to(now, ("documents", "expires_at"), documents::forget_one_expired).await?;
        let Some(cutoff) = now.checked_sub(keep_ms) else { return Ok(()) };
        self.prune_up_to(cutoff, ("calls", "ended_at"), calls::prune_one).await?;
        self.prune_up_to(cutoff, ("charges", "expires_at"), charges::prune_one).await?;
        self.prune_up_to(cutoff, ("state", "deleted_at"), state::prune_one).await?;
        self.prune_up_to(cutoff, ("delivered", "delivered_at"), outbox::prune_one).await
    }
}

#[async_trait]
impl TransactionStore for SqliteStore {
    async fn read(&self, tenant: &str, key: &str) -> Result<(Option<Bytes>, u64)> {
        let (tenant, key) = (tenant.to_owned(), key.to_owned());
        self.reader.run(move |db| Ok((state::value(db, &tenant, &key)?, state::version(db, &tenant)?))).await
    }

    async fn begin(&self, holder: LeaseHolder, tenant: &str) -> Result<u64> {
        let tenant = tenant.to_owned();
        self.writer.run(move |db| transactions::begin(db, holder, &tenant)).await
    }

    async fn write(&self, holder: LeaseHolder, entry: Entry) -> Result<bool> {
        self.writer.run(move |db| transactions::write(db, holder, &entry)).await
    }

    async fn commit(&self, holder: LeaseHolder, commit: Commit) -> Result<CommitOutcome> {
        let uncertain = UncertainCommit::default();
        let flag = uncertain.clone();
        // The worker commits only work that has run to its end.
        let work = move |db: &Connection| transactions::commit(db, holder, &commit).inspect(|_| flag.set(true));
        uncertain.classify(self.writer.run(work).await)
    }

    async fn take_over(&self, sweep: Sweep, claim: Id, lease_ms: u64) -> Result<Option<TakenOver>> {
        let damage = self.damage.clone();
        self.writer.run(move |db| transactions::take_over(db, &sweep, claim, lease_ms, &damage)).await
    }

    async fn unfinished(&self, after: Option<TransactionId>, limit: usize) -> Result<Vec<Unfinished>> {
        let damage = self.damage.clone();
        self.reader.run(move |db| transactions::unfinished(db, after, limit, &damage)).await
    }

    async fn undelivered(&self, tenant: Option<&str>) -> Result<Vec<Undelivered>> {
        let (tenant, damage) = (tenant.map(str::to_owned), self.damage.clone());
        self.reader.run(move |db| outbox::undelivered(db, tenant.as_deref(), &damage)).await
    }

    fn take_damaged(&self) -> Vec<String> {
        self.damage.take()
    }
}

#[async_trait]
impl Documents for SqliteStore {
    async fn load(&self, address: Address) -> Result<Option<Document>> {
        self.reader.run(move |db| documents::load(db, &address)).await?
    }

    async fn select(&self, selection: Selection) -> Result<Vec<Document>> {
        let damage = self.damage.clone();
        self.reader.run(move |db| documents::select(db, &selection, &damage)).await
    }

    async fn save(&self, revisions: Vec<Revision>, version: Id) -> Result<bool> {
        self.writer.run(move |db| documents::save(db, &revisions, version)).await
    }
}

#[async_trait]
impl Charges for SqliteStore {
    async fn charge(&self, charges: Arc<[Charge]>) -> Result<ChargeOutcome> {
        self.writer.run(move |db| charges::charge(db, &charges)).await
    }

    async fn balances(&self, charges: Arc<[Charge]>) -> Result<Vec<Balance>> {
        self.reader.run(move |db| charges::balances(db, &charges)).await
    }

    async fn refund(&self, charges: Arc<[Charge]>, times: Vec<u64>) -> Result<()> {
        self.writer.run(move |db| charges::refund(db, &charges, &times)).await
    }
}

#[async_trait]
impl ChangeFeed for SqliteStore {
    async fn changes(&self, since: Option<Cursor>) -> Result<Changes> {
        if since.is_some() {
            self.age_due_calls().await?;
        }
        self.reader.run(move |db| changes::since(db, since.as_ref())).await
    }

    async fn open_calls(&self) -> Result<Vec<CallSummary>> {
        self.reader.run(changes::open_calls).await
    }
}
