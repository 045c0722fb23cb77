//! The connections, and when an operation may start over.

use std::{cell::Cell, time::Duration};

use deadpool_postgres::{Client, Manager, Pool, PoolError, Runtime, TimeoutType, Timeouts};
use tokio_postgres::error::SqlState;
use toolbay::Result;

use super::{
    connection::{Connection, Progress},
    error::{DbResult, StoreError},
    format,
    location::Location,
    session::{Scope, Settings},
};
use crate::damage::DamagedRows;

/// A connection that has been idle for this long is given back to the server.
pub const LONGEST_IDLE: Duration = Duration::from_secs(60);
/// Our writes take their locks in one order, so a deadlock needs another program's write, and is rare.
const MOST_DEADLOCKS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Ordinary,
    /// It renews a lease, and so has connections of its own for when the others are busy.
    Renewal,
}

pub struct Pools {
    location: Location,
    settings: Settings,
    /// Once a connection has led to a pooler, every one is treated so.
    scope: Cell<Scope>,
    ordinary: Pool,
    reserve: Pool,
    damage: DamagedRows,
    /// Once the store has been seen, its absence is an error: an empty one would trust every session again.
    opened: Cell<bool>,
}

impl Pools {
    /// It connects to nothing yet.
    pub fn new(location: Location, damage: DamagedRows) -> Result<Self, deadpool_postgres::BuildError> {
        let pool = |size| {
            Pool::builder(Manager::new(location.config.clone(), location.tls.clone()))
                .max_size(size)
                .wait_timeout(Some(location.pool_timeout))
                .create_timeout(Some(location.connect_timeout))
                .runtime(Runtime::Tokio1)
                .build()
        };
        let reserved = location.pool_size.div_ceil(5);
        let (ordinary, reserve) = (pool(location.pool_size - reserved)?, pool(reserved)?);
        let scope = Cell::new(if location.is_pooled { Scope::Transaction } else { Scope::Session });
        Ok(Self {
            settings: Settings::of(&location),
            scope,
            location,
            ordinary,
            reserve,
            damage,
            opened: Cell::new(false),
        })
    }

    pub async fn run<T>(
        &self,
        priority: Priority,
        operation: impl AsyncFn(&mut Connection<'_>) -> DbResult<T>,
    ) -> Result<T> {
        let (mut may_reconnect, mut deadlocks) = (true, 0);
        loop {
            let client = self.connection(priority).await.map_err(|error| error.at(&self.location, false))?;
            let is_new = Client::metrics(&client).recycle_count == 0;
            let time_limit = self.location.statement_timeout;
            let mut db = Connection::new(&client, &self.settings, self.scope.get(), time_limit, &self.damage);
            let attempt = async {
                self.set_up(&mut db, is_new).await?;
                operation(&mut db).await
            };
            let error = match attempt.await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let progress = db.progress;
            // It may be in a transaction, or still have a statement running.
            drop(Client::take(client));

            let is_unwritten = progress.is_unwritten();
            if error.is_disconnection() {
                // Whatever ended this connection has probably ended the idle ones too.
                self.drop_idle(Duration::ZERO);
                if is_unwritten && !is_new && std::mem::take(&mut may_reconnect) {
                    continue;
                }
            }
            if is_unwritten && error.state() == Some(&SqlState::T_R_DEADLOCK_DETECTED) && deadlocks < MOST_DEADLOCKS {
                deadlocks += 1;
                continue;
            }
            return Err(error.at(&self.location, progress == Progress::Uncertain));
        }
    }

    /// Ends the connections that were last taken at least so long ago, and are not in use.
    pub fn drop_idle(&self, idle: Duration) {
        for pool in [&self.ordinary, &self.reserve] {
            drop(pool.retain(|_, metrics| metrics.last_used() < idle));
        }
    }

    async fn connection(&self, priority: Priority) -> DbResult<Client> {
        let at_once = Timeouts { wait: Some(Duration::ZERO), ..self.ordinary.timeouts() };
        let client = match priority {
            Priority::Ordinary => self.ordinary.get().await,
            Priority::Renewal => match self.ordinary.timeout_get(&at_once).await {
                Err(PoolError::Timeout(TimeoutType::Wait)) => self.reserve.get().await,
                client => client,
            },
        };
        client.map_err(|error| match error {
            PoolError::Backend(error) => StoreError::Driver(error),
            PoolError::Timeout(TimeoutType::Wait) => StoreError::Busy,
            _ => StoreError::Unreachable,
        })
    }

    async fn set_up(&self, db: &mut Connection<'_>, is_new: bool) -> DbResult<()> {
        if is_new && db.scope == Scope::Session {
            db.start_session(self.location.config.get_application_name()).await?;
            if db.scope == Scope::Transaction {
                self.scope.set(db.scope);
            }
        }
        if !self.opened.get() {
            format::open(db, &self.location).await?;
            self.opened.set(true);
        }
        Ok(())
    }
}
