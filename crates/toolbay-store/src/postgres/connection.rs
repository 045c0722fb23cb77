//! One operation's use of a connection.
//!
//! Nothing is written before the connection has answered a read. So one that died in the pool is detected while the
//! operation can still start over on another, and a write is never sent twice.

use std::{cell::Cell, time::Duration};

use deadpool_postgres::Client;
use tokio::{sync::Mutex, time::timeout};
use tokio_postgres::{Row, SimpleQueryMessage, error::SqlState, types::ToSql};

use super::{
    error::{DbResult, StoreError},
    format,
    parameter::Parameter,
    session::{STARTUP_NAME, Scope, Settings},
};
use crate::damage::DamagedRows;

/// The server has the same time limit, and its error says more than ours, so it gets to time out first.
const GRACE: Duration = Duration::from_secs(1);

pub type Params<'a> = &'a [&'a dyn Parameter];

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
    settings: &'a Settings,
    time_limit: Duration,
    in_transaction: Cell<bool>,
    /// Some poolers hand a server connection on when a transaction ends, though the next has been sent already.
    one_transaction: Mutex<()>,
    pub scope: Scope,
    pub progress: Progress,
    pub damage: &'a DamagedRows,
}

impl<'a> Connection<'a> {
    pub fn new(
        client: &'a Client,
        settings: &'a Settings,
        scope: Scope,
        statement_timeout: Duration,
        damage: &'a DamagedRows,
    ) -> Self {
        Self {
            client,
            settings,
            time_limit: statement_timeout + GRACE,
            in_transaction: Cell::new(false),
            one_transaction: Mutex::new(()),
            scope,
            progress: Progress::Unchecked,
            damage,
        }
    }

    /// Gives a new connection its settings, unless it turns out to lead to a pooler.
    pub async fn start_session(&mut self, application_name: Option<&str>) -> DbResult<()> {
        let is_ours = |message: &_| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == application_name);
        if self.in_time(self.client.simple_query(STARTUP_NAME)).await?.iter().any(is_ours) {
            return self.in_time(self.client.batch_execute(&self.settings.for_session)).await;
        }
        self.scope = Scope::Transaction;
        Ok(())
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
        let params: Vec<_> = params.iter().map(|it| (*it as &(dyn ToSql + Sync), it.sql_type())).collect();
        if self.scope == Scope::Session {
            let (values, types): (Vec<_>, Vec<_>) = params.into_iter().unzip();
            let prepared = self.client.prepare_typed_cached(sql, &types);
            return self.in_time(async { self.client.query(&prepared.await?, &values).await }).await;
        }
        let rows = self.client.query_typed(sql, &params);
        if self.in_transaction.get() {
            return self.in_time(rows).await;
        }
        let _alone = self.one_transaction.lock().await;
        let (begin, commit) = (self.client.batch_execute(&self.settings.begin), self.client.batch_execute("COMMIT"));
        // The three are sent together, in this order, so they take one round trip and no lock waits for this process.
        self.in_time(async { Ok(tokio::try_join!(biased; begin, rows, commit)?.1) }).await
    }

    /// Begins a transaction with these statements. It lasts until [`commit`](Self::commit), or the connection's end.
    pub async fn begin(&self, statements: &str) -> DbResult<()> {
        self.in_transaction.set(true);
        self.in_time(self.client.batch_execute(&format!("{}; {statements}", self.settings.begin))).await
    }

    /// Ends a transaction with these statements, which make or upgrade the store. It doesn't update `progress`.
    pub async fn commit_format(&self, statements: &str) -> DbResult<()> {
        self.in_transaction.set(false);
        self.in_time(self.client.batch_execute(&format!("{statements} COMMIT"))).await
    }

    /// Ends a transaction that has only read.
    pub async fn roll_back(&self) -> DbResult<()> {
        self.in_transaction.set(false);
        self.in_time(self.client.batch_execute("ROLLBACK")).await
    }

    /// Commits an operation's writes.
    pub async fn commit(&mut self) -> DbResult<()> {
        self.write("COMMIT", &[]).await?;
        self.in_transaction.set(false);
        Ok(())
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
