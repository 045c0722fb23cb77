//! A thread that owns one connection, and runs the jobs that are waiting for it in one transaction.
//!
//! A commit costs one sync however many jobs share it. Each job is answered only after that commit. If the
//! transaction fails, its jobs are run again one by one, so that none fails for another's fault.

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
    error::{Fault, LOCK_WAIT},
    file::Database,
};
use crate::thread::{Living, Thread};

/// A transaction takes no more jobs after this long, as other processes may be waiting for the lock.
const LONGEST_TURN: Duration = Duration::from_millis(10);
const LOCK_RETRY: Duration = Duration::from_millis(1);
const MOST_READS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    Write,
}

pub struct Lane {
    path: Arc<Path>,
    mode: Mode,
    /// When the store was told that it is about to close.
    hurried_at: Arc<OnceLock<Instant>>,
    thread: Thread<mpsc::Sender<Box<dyn Job>>>,
}

impl Lane {
    pub fn new(path: Arc<Path>, mode: Mode) -> Self {
        Self { path, mode, hurried_at: Arc::default(), thread: Thread::unused() }
    }

    /// Runs `work` atomically. It may be run again after a rollback; only the run that commits counts.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job = Box::new(Request { work, output: None, reply });
        self.thread.submit(|living| self.start(living), |jobs| jobs.send(job).map_err(|_| self.stopped()))?;
        answer.await.unwrap_or_else(|_| Err(self.stopped()))
    }

    /// From now on, jobs that meet one and the same lock wait for it once between them.
    pub fn hurry(&self) {
        self.hurried_at.get_or_init(Instant::now);
    }

    pub async fn close(&self) {
        self.thread.close().await;
    }

    fn start(&self, living: Living) -> Result<mpsc::Sender<Box<dyn Job>>> {
        let (jobs, queue) = mpsc::channel();
        let (path, hurried_at) = (self.path.clone(), self.hurried_at.clone());
        let worker = Worker { path, mode: self.mode, queue, database: None, hurried_at, locked_since: None };
        let serve = move || {
            worker.serve();
            drop(living);
        };
        let spawned = thread::Builder::new().name("toolbay-store".into()).spawn(serve);
        spawned.map(|_| jobs).map_err(|error| Fault::from(error).at(&self.path))
    }

    fn stopped(&self) -> Error {
        Error::new(Code::StoreUnavailable, format!("The thread of the store {} has stopped.", self.path.display()))
    }
}

/// Housekeeping goes in short turns, so that calls get the lock in between.
pub fn for_one_turn(mut step: impl FnMut() -> Result<bool, Fault>) -> Result<(), Fault> {
    let began = Instant::now();
    while step()? && began.elapsed() < LONGEST_TURN {}
    Ok(())
}

trait Job: Send {
    fn run(&mut self, connection: &Connection) -> Result<(), Fault>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Request<F, T> {
    work: F,
    output: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Connection) -> Result<T, Fault> + Send, T: Send> Job for Request<F, T> {
    fn run(&mut self, connection: &Connection) -> Result<(), Fault> {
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

struct Worker {
    path: Arc<Path>,
    mode: Mode,
    queue: mpsc::Receiver<Box<dyn Job>>,
    /// Absent until it has been opened. Each batch tries anew, so the store recovers when the cause goes.
    database: Option<Database>,
    hurried_at: Arc<OnceLock<Instant>>,
    /// Since when every attempt has found the file locked.
    locked_since: Option<Instant>,
}

impl Worker {
    fn serve(mut self) {
        while let Ok(first) = self.queue.recv() {
            let mut batch = vec![first];
            // A read may only share a snapshot that is taken after it was asked for.
            if self.mode == Mode::Read {
                batch.extend(self.queue.try_iter().take(MOST_READS));
            }
            self.settle(batch, self.mode == Mode::Write);
        }
    }

    fn settle(&mut self, mut batch: Vec<Box<dyn Job>>, may_grow: bool) {
        let began = Instant::now();
        let committed = loop {
            match self.transact(&mut batch, may_grow) {
                Err(fault) if fault.is_lock() && self.may_wait(began) => thread::sleep(LOCK_RETRY),
                committed => break committed,
            }
        };
        if !committed.as_ref().is_err_and(Fault::is_lock) {
            self.locked_since = None;
        }
        match &committed {
            // Those in the queue have been waiting for the same lock.
            Err(fault) if fault.is_lock() => batch.extend(self.queue.try_iter()),
            Err(_) if batch.len() > 1 => return batch.into_iter().for_each(|job| self.settle(vec![job], false)),
            _ => {}
        }
        let committed = committed.map_err(|fault| fault.at(&self.path));
        batch.into_iter().for_each(|job| job.answer(committed.clone()));
    }

    /// Whether a batch that `began` then, and has just found the file locked, is to try again.
    fn may_wait(&mut self, began: Instant) -> bool {
        let locked_since = *self.locked_since.get_or_insert(began);
        let from = self.hurried_at.get().map_or(began, |hurried_at| locked_since.max(*hurried_at).min(began));
        from.elapsed() < LOCK_WAIT
    }

    fn transact(&mut self, batch: &mut Vec<Box<dyn Job>>, may_grow: bool) -> Result<(), Fault> {
        let database = self.database.take().map_or_else(|| Database::open(&self.path), Ok)?;
        let committed = self.run_and_commit(&database, batch, may_grow);
        // A connection that can't roll back is closed, which does.
        if database.connection.is_autocommit() || database.connection.execute_batch("ROLLBACK").is_ok() {
            self.database = Some(database);
        }
        committed
    }

    fn run_and_commit(&self, database: &Database, batch: &mut Vec<Box<dyn Job>>, may_grow: bool) -> Result<(), Fault> {
        let connection = &database.connection;
        let execute = |sql| connection.prepare_cached(sql)?.execute([]);
        database.check_shared()?;
        execute(if self.mode == Mode::Write { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        database.check_unchanged(&self.path)?;
        let began = Instant::now();
        batch.iter_mut().try_for_each(|job| job.run(connection))?;
        while may_grow
            && began.elapsed() < LONGEST_TURN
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
