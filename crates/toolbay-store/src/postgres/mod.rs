//! A store in one schema of a PostgreSQL database, which any number of machines may share.
//!
//! `location.rs` says what the URL asks for, `driver.rs` runs each operation on a connection from `pool.rs`, and the `format-*.sql`
//! files say what is in the schema. All times are on the database's clock.

/// The parameters of a statement.
macro_rules! params {
    ($($value:expr),*) => { &[$(&$value as &dyn $crate::postgres::parameter::Parameter),*] };
}

mod artifacts;
mod calls;
mod changes;
mod charges;
mod column;
mod connection;
mod documents;
mod driver;
mod error;
mod format;
mod location;
mod pages;
mod parameter;
mod pool;
mod prune;
mod row;
mod session;
mod tls;
mod transactions;
mod url;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use toolbay::{
    Code, Emission, Error, Id, Result, TransactionId,
    artifacts::Artifacts,
    store::{
        Address, Balance, CallFilter, CallSummary, Change, ChangeFeed, Changes, Charge, ChargeOutcome, Charges,
        ClaimStatus, Commit, CommitOutcome, Cursor, Document, Documents, Entry, Expect, JoinKeys, LeaseHolder, Listed,
        Marks, Page, PageQuery, Query, Record, Renewal, Revision, Selection, Store, Sweep, TakenOver, TransactionStore,
        TrustKey, Undelivered, Unfinished, Updated,
    },
};

use crate::{
    columns::integer,
    damage::{DamagedRows, check_record, check_updated, skip_damaged_records},
    uncertain_commit::UncertainCommit,
};
use driver::Driver;
use location::Location;
use pool::{
    Pools,
    Priority::{self, Ordinary},
};
pub use url::is_url;

/// The location that a `postgres://` URL names.
pub fn locate(url: &str) -> Result<crate::Place> {
    Location::parse(url).map(|_| crate::Place::Postgres)
}

/// A durable store for many machines.
///
/// It connects, and makes its tables if need be, on first use. After `close`, every method fails with `closed`.
pub struct PostgresStore {
    driver: Driver,
    marks: Marks,
    damage: DamagedRows,
}

impl PostgresStore {
    /// The store at a `postgres://` URL.
    ///
    /// # Errors
    ///
    /// `invalid_definition`, if the URL or one of its parameters is not valid.
    pub fn at(url: &str) -> Result<Self> {
        let (location, damage) = (Location::parse(url)?, DamagedRows::default());
        let pools =
            Pools::new(location, damage.clone()).map_err(|error| Error::new(Code::Internal, error.to_string()))?;
        Ok(Self { driver: Driver::new(pools), marks: Marks::default(), damage })
    }

    /// Each batch queues for a connection, so a backlog holds up neither calls nor `close`.
    async fn prune_up_to(&self, cutoff: u64, sql: &'static str) -> Result<()> {
        while !self
            .driver
            .run(Ordinary, async move |db| db.write(sql, params![integer(cutoff)]).await)
            .await?
            .is_empty()
        {}
        Ok(())
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn is_durable(&self) -> bool {
        true
    }

    fn artifacts(self: Arc<Self>) -> Result<Option<Arc<dyn Artifacts>>> {
        Ok(Some(Arc::new(artifacts::Tables(self))))
    }

    async fn open(&self) -> Result<()> {
        self.driver.run(Ordinary, async |db| prune::now(db).await.map(drop)).await
    }

    async fn close(&self) {
        self.driver.close().await;
    }

    async fn insert_or_join(&self, record: Record, keys: JoinKeys) -> Result<Record> {
        self.driver
            .run(Ordinary, async move |db| calls::insert_or_join(db, &record, &keys).await)
            .await
            .and_then(check_record)
    }

    async fn would_join(&self, keys: JoinKeys) -> Result<bool> {
        self.driver.run(Ordinary, async move |db| calls::would_join(db, &keys).await).await
    }

    async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Option<Updated>> {
        check_updated(
            self.driver.run(Ordinary, async move |db| calls::update(db, id, &change, &emissions, &[]).await).await?,
        )
    }

    async fn update_and_save(&self, id: Id, change: Change, documents: Vec<Revision>) -> Result<Option<Updated>> {
        check_updated(
            self.driver.run(Ordinary, async move |db| calls::update(db, id, &change, &[], &documents).await).await?,
        )
    }

    async fn age_due_calls(&self) -> Result<()> {
        self.driver.run(Ordinary, async |db| calls::age_due_calls(db).await).await
    }

    async fn renew(&self, id: Id, renewal: Renewal, emissions: Vec<Emission>) -> Result<ClaimStatus> {
        self.driver.run(Priority::Renewal, async move |db| calls::renew(db, id, renewal, &emissions).await).await
    }

    async fn get(&self, id: Id) -> Result<Option<Record>> {
        self.driver.run(Ordinary, async move |db| calls::get(db, id).await).await?.map(check_record).transpose()
    }

    async fn list(&self, query: Query) -> Result<Listed> {
        self.driver.run(Ordinary, async move |db| calls::list(db, &query).await).await.map(skip_damaged_records)
    }

    async fn page(&self, query: PageQuery) -> Result<Page> {
        self.age_due_calls().await?;
        let (mut after, mut damaged) = (0, Vec::new());
        while let Some((last, skipped)) =
            self.driver.run(Ordinary, async move |db| pages::index_some(db, after).await).await?
        {
            after = last;
            damaged.extend(skipped);
        }
        let mut page = self.driver.run(Ordinary, async move |db| pages::page(db, &query).await).await?;
        page.damaged.extend(damaged);
        Ok(page)
    }

    async fn count(&self, filter: CallFilter) -> Result<u64> {
        self.driver.run(Ordinary, async move |db| pages::count(db, &filter).await).await
    }

    async fn emissions(&self, id: Id, from: u64) -> Result<Vec<Emission>> {
        let emissions = self.driver.run(Ordinary, async move |db| calls::emissions(db, id, from).await).await?;
        Ok(self.damage.skip_damaged_emissions(id, emissions))
    }

    async fn taint(&self, key: TrustKey) -> Result<()> {
        self.driver.run(Ordinary, async move |db| calls::taint(db, &key).await).await
    }

    async fn is_tainted(&self, key: TrustKey) -> Result<bool> {
        self.driver.run(Ordinary, async move |db| calls::is_tainted(db, &key).await).await
    }

    fn known_marks(&self) -> &Marks {
        &self.marks
    }

    async fn prune(&self, keep_ms: u64) -> Result<()> {
        self.age_due_calls().await?;
        let now = self.driver.run(Ordinary, async |db| prune::now(db).await).await?;
        self.prune_up_to(now, prune::EXPIRED_DOCUMENTS).await?;
        let Some(cutoff) = now.checked_sub(keep_ms) else { return Ok(()) };
        self.prune_up_to(cutoff, prune::ENDED_CALLS).await?;
        self.prune_up_to(cutoff, prune::CHARGES).await?;
        self.prune_up_to(cutoff, prune::TOMBSTONES).await?;
        self.prune_up_to(cutoff, prune::DELIVERED_EFFECTS).await
    }
}

#[async_trait]
impl TransactionStore for PostgresStore {
    async fn read(&self, tenant: &str, key: &str) -> Result<(Option<Bytes>, u64)> {
        let (tenant, key) = (tenant.to_owned(), key.to_owned());
        self.driver.run(Ordinary, async move |db| transactions::read(db, &tenant, &key).await).await
    }

    async fn begin(&self, holder: LeaseHolder, tenant: &str) -> Result<u64> {
        let tenant = tenant.to_owned();
        self.driver.run(Ordinary, async move |db| transactions::begin(db, holder, &tenant).await).await
    }

    async fn write(&self, holder: LeaseHolder, entry: Entry) -> Result<bool> {
        let priority = if matches!(entry, Entry::Renew) { Priority::Renewal } else { Ordinary };
        self.driver.run(priority, async move |db| transactions::write(db, holder, &entry).await).await
    }

    async fn commit(&self, holder: LeaseHolder, commit: Commit) -> Result<CommitOutcome> {
        let uncertain = UncertainCommit::default();
        let flag = uncertain.clone();
        let answer = self.driver.run(Ordinary, async move |db| {
            flag.set(true);
            transactions::commit(db, holder, &commit).await.inspect_err(|_| flag.set(!db.progress.is_unwritten()))
        });
        uncertain.classify(answer.await)
    }

    async fn take_over(&self, sweep: Sweep, claim: Id, lease_ms: u64) -> Result<Option<TakenOver>> {
        self.driver.run(Ordinary, async move |db| transactions::take_over(db, &sweep, claim, lease_ms).await).await
    }

    async fn unfinished(&self, after: Option<TransactionId>, limit: usize) -> Result<Vec<Unfinished>> {
        self.driver.run(Ordinary, async move |db| transactions::unfinished(db, after, limit).await).await
    }

    async fn undelivered(&self, tenant: Option<&str>) -> Result<Vec<Undelivered>> {
        let tenant = tenant.map(str::to_owned);
        self.driver.run(Ordinary, async move |db| transactions::undelivered(db, tenant.as_deref()).await).await
    }

    fn take_damaged(&self) -> Vec<String> {
        self.damage.take()
    }
}

#[async_trait]
impl Documents for PostgresStore {
    async fn load(&self, address: Address) -> Result<Option<Document>> {
        self.driver.run(Ordinary, async move |db| documents::load(db, &address).await).await?
    }

    async fn select(&self, selection: Selection) -> Result<Vec<Document>> {
        self.driver.run(Ordinary, async move |db| documents::select(db, &selection).await).await
    }

    async fn save(&self, revisions: Vec<Revision>, version: Id) -> Result<bool> {
        let renews = |it: &Revision| it.keep_ms.is_some() && matches!(it.expect, Expect::Version(_));
        let priority = if revisions.iter().all(renews) { Priority::Renewal } else { Ordinary };
        self.driver.run(priority, async move |db| documents::save(db, &revisions, version).await).await
    }
}

#[async_trait]
impl Charges for PostgresStore {
    async fn charge(&self, charges: Arc<[Charge]>) -> Result<ChargeOutcome> {
        self.driver.run(Ordinary, async move |db| charges::charge(db, &charges).await).await
    }

    async fn balances(&self, charges: Arc<[Charge]>) -> Result<Vec<Balance>> {
        self.driver.run(Ordinary, async move |db| charges::balances(db, &charges).await).await
    }

    async fn refund(&self, charges: Arc<[Charge]>, times: Vec<u64>) -> Result<()> {
        self.driver.run(Ordinary, async move |db| charges::refund(db, &charges, &times).await).await
    }
}

#[async_trait]
impl ChangeFeed for PostgresStore {
    async fn changes(&self, since: Option<Cursor>) -> Result<Changes> {
        self.driver.run(Ordinary, async move |db| changes::since(db, since.as_ref()).await).await
    }

    async fn open_calls(&self) -> Result<Vec<CallSummary>> {
        self.driver.run(Ordinary, async |db| changes::open_calls(db).await).await
    }
}
