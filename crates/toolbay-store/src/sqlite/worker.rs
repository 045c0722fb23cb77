//! A thread that owns one connection, and runs the jobs that are waiting for it in one transaction.
//!
//! A commit costs one sync however many jobs share it. Each job is answered only after that commit. If the
//! transaction fails, its jobs are run again one by one, so that none fails because of another.

use std::{
    path::Path,
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;
use tokio::sync::oneshot;
use toolbay::{Code, Error, Result};

use super::{
    error::{DbResult, LOCK_WAIT, StoreError},
    file::Database,
};
use crate::thread::{AliveGuard, Thread};

/// A transaction takes no more jobs after this long, as other processes may be waiting for the lock.
const LONGEST_BATCH: Duration = Duration::from_millis(10);
const LOCK_RETRY: Duration = Duration::from_millis(1);
const MOST_READS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    Write,
}

pub struct ConnectionWorker {
    path: Arc<Path>,
    mode: Mode,
    /// When the store was told that it is about to close.
    closing_since: Arc<OnceLock<Instant>>,
    thread: Thread<mpsc::Sender<Box<dyn Job>>>,
}

impl ConnectionWorker {
    pub fn new(path: Arc<Path>, mode: Mode) -> Self {
        Self { path, mode, closing_since: Arc::default(), thread: Thread::unused() }
    }

    /// Runs `work` atomically. It may be run again after a rollback; only the run that commits counts.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> DbResult<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job = Box::new(Request { work, output: None, reply });
        self.thread.submit(|guard| self.start(guard), |jobs| jobs.send(job).map_err(|_| self.stopped()))?;
        answer.await.unwrap_or_else(|_| Err(self.stopped()))
    }

    /// From now on, jobs that find the file locked share one timeout, so that closing waits only once.
    pub fn prepare_to_close(&self) {
        self.closing_since.get_or_init(Instant::now);
    }

    pub async fn close(&self) {
        self.thread.close().await;
    }

    fn start(&self, guard: AliveGuard) -> Result<mpsc::Sender<Box<dyn Job>>> {
        let (jobs, queue) = mpsc::channel();
        let (path, closing_since) = (self.path.clone(), self.closing_since.clone());
        let worker = WorkerThread { path, mode: self.mode, queue, database: None, closing_since, locked_since: None };
        let serve = move || {
            worker.serve();
            drop(guard);
        };
        let spawned = thread::Builder::new().name("toolbay-store".into()).spawn(serve);
        spawned.map(|_| jobs).map_err(|error| StoreError::from(error).at(&self.path))
    }

    fn stopped(&self) -> Error {
        Error::new(Code::StoreUnavailable, format!("The thread of the store {} has stopped.", self.path.display()))
    }
}

/// Repeats `step` until it gives `false` or a batch is long enough, so that housekeeping lets calls have the lock.
pub fn repeat_briefly(mut step: impl FnMut() -> DbResult<bool>) -> DbResult<()> {
    let began = Instant::now();
    while step()? && began.elapsed() < LONGEST_BATCH {}
    Ok(())
}

trait Job: Send {
    fn run(&mut self, connection: &Connection) -> DbResult<()>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Request<F, T> {
    work: F,
    output: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Connection) -> DbResult<T> + Send, T: Send> Job for Request<F, T> {
    fn run(&mut self, connection: &Connection) -> DbResult<()> {
        self.output = Some((self.work)(connection)?);
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let Self { output, reply, .. } = *self;
        if let Some(answer) = committed.map(|()| output).transpose() {
            // The caller may have stopped waiting.
            let _sent = reply.send(answer);
        }
    }
}

struct WorkerThread {
    path: Arc<Path>,
    mode: Mode,
    queue: mpsc::Receiver<Box<dyn Job>>,
    /// Absent until it has been opened. Each batch tries anew, so the store recovers once the cause is gone.
    database: Option<Database>,
    closing_since: Arc<OnceLock<Instant>>,
    /// Since when every attempt has found the file locked.
    locked_since: Option<Instant>,
}

impl WorkerThread {
    fn serve(mut self) {
        while let Ok(first) = self.queue.recv() {
            let mut batch = vec![first];
            // A read may only share a snapshot that is taken after it was asked for.
            if self.mode == Mode::Read {
                batch.extend(self.queue.try_iter().take(MOST_READS));
            }
            self.run_batch(batch, self.mode == Mode::Write);
        }
    }

    fn run_batch(&mut self, mut batch: Vec<Box<dyn Job>>, may_grow: bool) {
        let began = Instant::now();
        let committed = loop {
            match self.transact(&mut batch, may_grow) {
                Err(error) if error.is_lock() && self.may_wait(began) => thread::sleep(LOCK_RETRY),
                committed => break committed,
            }
        };
        if !committed.as_ref().is_err_and(StoreError::is_lock) {
            self.locked_since = None;
        }
        match &committed {
            // Those in the queue have been waiting for the same lock.
            Err(error) if error.is_lock() => batch.extend(self.queue.try_iter()),
            Err(_) if batch.len() > 1 => return batch.into_iter().for_each(|job| self.run_batch(vec![job], false)),
            _ => {}
        }
        let committed = committed.map_err(|error| error.at(&self.path));
        batch.into_iter().for_each(|job| job.answer(committed.clone()));
    }

    /// Whether a batch that `began` then, and has just found the file locked, is to try again.
    fn may_wait(&mut self, began: Instant) -> bool {
        let locked_since = *self.locked_since.get_or_insert(began);
        let from = self.closing_since.get().map_or(began, |closing_since| locked_since.max(*closing_since).min(began));
        from.elapsed() < LOCK_WAIT
    }

    fn transact(&mut self, batch: &mut Vec<Box<dyn Job>>, may_grow: bool) -> DbResult<()> {
        let database = self.database.take().map_or_else(|| Database::open(&self.path), Ok)?;
        let committed = self.run_and_commit(&database, batch, may_grow);
        // A connection that can't roll back is closed, which does.
        if database.connection.is_autocommit() || database.connection.execute_batch("ROLLBACK").is_ok() {
            self.database = Some(database);
        }
        committed
    }

    fn run_and_commit(&self, database: &Database, batch: &mut Vec<Box<dyn Job>>, may_grow: bool) -> DbResult<()> {
        let connection = &database.connection;
        let execute = |sql| connection.prepare_cached(sql)?.execute([]);
        database.check_shared()?;
        execute(if self.mode == Mode::Write { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        database.check_unchanged(&self.path)?;
        let began = Instant::now();
        batch.iter_mut().try_for_each(|job| job.run(connection))?;
        while may_grow
            && began.elapsed() < LONGEST_BATCH
            && let Ok(mut job) = self.queue.try_recv()
        {
            let ran = job.run(connection);
            batch.push(job);
            ran?;
        }
        execute("COMMIT")?;
        Ok(())
    }
}
