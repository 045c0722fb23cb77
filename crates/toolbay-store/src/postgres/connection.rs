//! One operation's use of a connection.
//!
//! Nothing is written before the connection has answered a read. So one that died in the pool is detected while the
//! operation can still start over on another, and a write is never sent twice.

use std::time::Duration;

use deadpool_postgres::Client;
use tokio::time::timeout;
use tokio_postgres::{Row, error::SqlState, types::ToSql};

use super::{
    error::{DbResult, StoreError},
    format,
};
use crate::damage::DamagedRows;

/// The server has the same time limit, and its error says more than ours, so it gets to time out first.
const GRACE: Duration = Duration::from_secs(1);

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// How far an operation has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Unchecked,
    /// The store has answered, and has our format.
    Checked,
    /// A write has been sent, and has had no answer.
    Uncertain,
    Written,
}

impl Progress {
    /// Whether the store is known to have kept nothing of the operation.
    pub fn is_unwritten(self) -> bool {
        matches!(self, Self::Unchecked | Self::Checked)
    }
}

pub struct Connection<'a> {
    client: &'a Client,
    time_limit: Duration,
    pub progress: Progress,
    pub damage: &'a DamagedRows,
}

impl<'a> Connection<'a> {
    pub fn new(client: &'a Client, statement_timeout: Duration, damage: &'a DamagedRows) -> Self {
        Self { client, time_limit: statement_timeout + GRACE, progress: Progress::Unchecked, damage }
    }

    /// The first read shares its round trip with the check.
    pub async fn read(&mut self, sql: &str, params: Params<'_>) -> DbResult<Vec<Row>> {
        if self.progress != Progress::Unchecked {
            return self.query(sql, params).await;
        }
        let (checked, rows) = tokio::join!(self.check(), self.query(sql, params));
        checked?;
        self.progress = Progress::Checked;
        rows
    }

    pub async fn write(&mut self, sql: &str, params: Params<'_>) -> DbResult<Vec<Row>> {
        if self.progress == Progress::Unchecked {
            self.check().await?;
        }
        let before = std::mem::replace(&mut self.progress, Progress::Uncertain);
        let rows = self.query(sql, params).await;
        match &rows {
            Ok(_) => self.progress = Progress::Written,
            Err(error) if error.is_refusal() => self.progress = before,
            Err(_) => {}
        }
        rows
    }

    /// Sends a statement without the format check, and without updating `progress`.
    pub async fn query(&self, sql: &str, params: Params<'_>) -> DbResult<Vec<Row>> {
        self.in_time(async { self.client.query(&self.client.prepare_cached(sql).await?, params).await }).await
    }

    /// The same for several statements.
    pub async fn script(&self, sql: &str) -> DbResult<()> {
        self.in_time(self.client.batch_execute(sql)).await
    }

    async fn check(&self) -> DbResult<()> {
        match self.query("SELECT version FROM toolbay_format", &[]).await {
            Err(error) if error.state() == Some(&SqlState::UNDEFINED_TABLE) => Err(StoreError::Removed),
            rows => format::check(rows?),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> DbResult<T> {
        Ok(timeout(self.time_limit, work).await.map_err(|_| StoreError::TimedOut)??)
    }
}
