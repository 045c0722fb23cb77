//! Calls and trust in one SQLite file, which any number of processes on a machine may share.
//!
//! `file.rs` opens it, `lane.rs` runs transactions on it, and `format-1.sql`, `tables.rs` and `row.rs` say what is in it.

mod annex;
mod fault;
mod file;
mod lane;
mod log;
mod row;
mod tables;

use std::{path::Path, sync::Arc, time::Instant};

use async_trait::async_trait;
use toolbay::{
    Code, Emission, Error, Id, Result,
    artifacts::Artifacts,
    clock::now_ms,
    store::{Change, JoinKeys, Query, Record, Renewal, Store, Tenure, TrustKey, Updated},
};

use lane::{Lane, Mode};

/// A durable store. Writes that arrive together share a commit, and reads don't wait for it.
///
/// The file is opened, and made if need be, on first use. After `close`, every method fails with `closed`.
pub struct SqliteStore {
    path: Arc<Path>,
    reader: Lane,
    writer: Lane,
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
        Ok(Self { reader: Lane::new(path.clone(), Mode::Read), writer: Lane::new(path.clone(), Mode::Write), path })
    }

    pub(crate) fn artifacts(&self) -> Result<Arc<dyn Artifacts>> {
        annex::beside(&self.path)
    }

    /// Writes down what time has done to every call that was due by now.
    async fn catch_up(&self) -> Result<()> {
        let now = now_ms();
        while self.reader.run(move |db| tables::any_due(db, now)).await? {
            self.writer.run(move |db| tables::age_some(db, now)).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn is_durable(&self) -> bool {
        true
    }

    async fn open(&self) -> Result<()> {
        self.writer.run(|_| Ok(())).await
    }

    async fn close(&self) {
        // One after the other, as only a connection that finds itself the last folds the log back into the file.
        self.reader.close().await;
        self.writer.close().await;
    }

    async fn admit(&self, record: Record, keys: JoinKeys) -> Result<Record> {
        self.writer.run(move |db| tables::admit(db, &record, &keys)).await
    }

    async fn update(&self, id: Id, change: Change, emissions: Vec<Emission>) -> Result<Option<Updated>> {
        self.writer.run(move |db| tables::update(db, id, &change, &emissions)).await
    }

    async fn renew(&self, id: Id, renewal: Renewal, emissions: Vec<Emission>) -> Result<Tenure> {
        self.writer.run(move |db| tables::renew(db, id, renewal, &emissions)).await
    }

    async fn get(&self, id: Id) -> Result<Option<Record>> {
        match self.reader.run(move |db| tables::get(db, id)).await? {
            // A claim or a renewal may be on its way to disk, so only the writer may say that time has run out.
            Some(record) if record.due_at().is_some_and(|due_at| due_at <= now_ms()) => {
                self.writer.run(move |db| tables::get_aged(db, id)).await
            }
            found => Ok(found),
        }
    }

    async fn list(&self, query: Query) -> Result<Vec<Record>> {
        self.catch_up().await?;
        self.reader.run(move |db| tables::list(db, &query)).await
    }

    async fn emissions(&self, id: Id, from: u64) -> Result<Vec<Emission>> {
        self.reader.run(move |db| tables::emissions(db, id, from)).await
    }

    async fn taint(&self, key: TrustKey) -> Result<()> {
        self.writer.run(move |db| tables::taint(db, &key)).await
    }

    async fn is_tainted(&self, key: TrustKey) -> Result<bool> {
        self.reader.run(move |db| tables::is_tainted(db, &key)).await
    }

    async fn prune(&self, keep_ms: u64) -> Result<()> {
        self.catch_up().await?;
        let Some(cutoff) = now_ms().checked_sub(keep_ms) else { return Ok(()) };
        while self.reader.run(move |db| tables::any_stale(db, cutoff)).await? {
            let began = Instant::now();
            self.writer.run(move |db| tables::prune_some(db, cutoff)).await?;
            // A long backlog leaves the file to calls at least half of the time.
            tokio::time::sleep(began.elapsed()).await;
        }
        Ok(())
    }
}
