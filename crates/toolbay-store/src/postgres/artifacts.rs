//! Large results in the store's own schema, cut into chunks so that no statement is large or long.
//!
//! A result is written as a draft, which `find` ignores, and is published once all its chunks are there.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use tokio_postgres::Row;
use toolbay::{
    Access, Code, Error, Id, Identity, Result,
    artifacts::{Artifact, Artifacts, Metadata, lost},
};

use super::{PostgresStore, column::parsed, error::DbResult, pool::Priority::Ordinary};
use crate::columns::integer;

/// Part of the format: every chunk but a result's last has this size.
const CHUNK_BYTES: usize = 1024 * 1024;

const DRAFT: &str = "WITH draft AS (
       INSERT INTO artifacts (version, id, tenant, user_id, session_id, metadata, expires_at)
       VALUES ($1, $2, $3, $4, $5, $6, now_ms() + 3600000)
     )
     INSERT INTO artifact_chunks VALUES ($1, 0, $7)";

const CHUNK: &str = "INSERT INTO artifact_chunks VALUES ($1, $2, $3)";

const PUBLISH: &str = "WITH replaced AS (DELETE FROM artifacts WHERE id = $2 AND published IS NOT NULL)
     UPDATE artifacts SET published = nextval('arrivals'), expires_at = $3 WHERE version = $1 RETURNING true";

/// Two that were published at once may both be there.
const FIND: &str =
    "SELECT version, metadata FROM artifacts WHERE id = $1 AND published IS NOT NULL ORDER BY published DESC LIMIT 1";

const READ: &str = "SELECT (SELECT substr(bytes, $3, $4) FROM artifact_chunks WHERE version = $1 AND number = $2)
     FROM artifacts WHERE version = $1";

/// A machine whose clock is ahead must not delete what the others can still read.
const EXPIRED: &str = "DELETE FROM artifacts WHERE version = ANY (array(
       SELECT version FROM artifacts WHERE expires_at <= least($1, (SELECT now_ms()))
       ORDER BY expires_at LIMIT 16 FOR UPDATE SKIP LOCKED
     )) RETURNING true";

pub struct Tables(pub Arc<PostgresStore>);

#[async_trait]
impl Artifacts for Tables {
    /// Opening the store has made the tables.
    async fn open(&self) -> Result<()> {
        Ok(())
    }

    /// Each chunk queues for a connection, so a large result holds up no other call.
    async fn put(&self, id: Id, metadata: Metadata, json: Bytes) -> Result<()> {
        let (driver, version, expires_at) = (&self.0.driver, Id::random(), integer(metadata.expires_at_ms));
        let chunk = |start: usize| json.slice(start..json.len().min(start + CHUNK_BYTES));

        let first = chunk(0);
        let drafting = driver.run(Ordinary, async move |db| {
            let (owner, written) = (&metadata.owner, serde_json::to_vec(&metadata)?);
            let [user, session] =
                [&owner.user_id, &owner.session_id].map(|id| id.as_deref().unwrap_or_default().as_bytes());
            let tenant = owner.tenant().as_bytes();
            db.write(DRAFT, params![version.to_string(), id.to_string(), tenant, user, session, written, &*first]).await
        });
        drafting.await?;
        for (number, start) in (0_i64..).zip((0..json.len()).step_by(CHUNK_BYTES)).skip(1) {
            let bytes = chunk(start);
            let writing = driver
                .run(Ordinary, async move |db| db.write(CHUNK, params![version.to_string(), number, &*bytes]).await);
            writing.await?;
        }
        let publishing = driver.run(Ordinary, async move |db| {
            db.write(PUBLISH, params![version.to_string(), id.to_string(), expires_at]).await
        });
        if publishing.await?.is_empty() {
            return Err(Error::new(Code::StoreUnavailable, "The result was deleted while it was being stored."));
        }
        Ok(())
    }

    async fn find(&self, id: Id) -> Result<Option<Box<dyn Artifact>>> {
        let rows = self.0.driver.run(Ordinary, async move |db| db.read(FIND, params![id.to_string()]).await).await?;
        let decode = |row: &Row| -> DbResult<Box<dyn Artifact>> {
            let metadata = serde_json::from_slice(row.try_get("metadata")?)?;
            Ok(Box::new(Stored { store: Arc::clone(&self.0), version: parsed(row, "version")?, metadata }))
        };
        rows.first().map(decode).transpose().map_err(|_| lost("its row in PostgreSQL is damaged"))
    }

    async fn prune(&self, now_ms: u64, _stored_before_ms: u64) -> Result<()> {
        self.0.prune_up_to(now_ms, EXPIRED).await
    }

    async fn delete(&self, access: &Access) -> Result<()> {
        let anyone = Identity::default();
        let Identity { user_id, session_id, run_id, .. } = if let Access::Matching(it) = access { it } else { &anyone };
        if run_id.as_deref().is_some_and(|run| !run.is_empty()) {
            // No result belongs to a run.
            return Ok(());
        }
        let given =
            [("tenant", access.tenant()), ("user_id", user_id.as_deref()), ("session_id", session_id.as_deref())];
        let (mut filter, mut ids) = (String::from("true"), Vec::new());
        for (column, id) in given.into_iter().filter_map(|(column, id)| Some((column, id?))) {
            ids.push(id.as_bytes().to_vec());
            filter += &format!(" AND sha256({column}) = sha256(($1::bytea[])[{}])", ids.len());
        }
        let sql = format!(
            "DELETE FROM artifacts WHERE version = ANY (array(
               SELECT version FROM artifacts WHERE $1::bytea[] IS NOT NULL AND {filter} LIMIT 16 FOR UPDATE
             )) RETURNING true"
        );
        loop {
            let (sql, ids) = (sql.clone(), ids.clone());
            if self.0.driver.run(Ordinary, async move |db| db.write(&sql, params![ids]).await).await?.is_empty() {
                return Ok(());
            }
        }
    }
}

struct Stored {
    store: Arc<PostgresStore>,
    /// Makes a read fail, rather than mix two results, if this one has been replaced.
    version: Id,
    metadata: Metadata,
}

impl Stored {
    /// `length` bytes from `start`, all of which lie in one chunk.
    async fn read_chunk(&self, start: u64, length: u64, into: &mut Vec<u8>) -> Result<()> {
        let (version, number) = (self.version, integer(start / CHUNK_BYTES as u64));
        let (from, count) = ((start % CHUNK_BYTES as u64) as i32 + 1, length as i32);
        let reading = (self.store.driver)
            .run(Ordinary, async move |db| db.read(READ, params![version.to_string(), number, from, count]).await);
        let Some(row) = reading.await?.pop() else {
            return Err(Error::new(Code::StoreUnavailable, "The result was replaced or deleted while it was read."));
        };
        let bytes = row.try_get::<_, &[u8]>(0).ok().filter(|bytes| bytes.len() as u64 == length);
        into.extend_from_slice(bytes.ok_or_else(|| lost("its rows in PostgreSQL are damaged"))?);
        Ok(())
    }
}

#[async_trait]
impl Artifact for Stored {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (mut bytes, mut start) = (Vec::new(), range.start);
        while start < range.end {
            let length = (range.end - start).min(CHUNK_BYTES as u64 - start % CHUNK_BYTES as u64);
            self.read_chunk(start, length, &mut bytes).await?;
            start += length;
        }
        Ok(bytes.into())
    }
}
