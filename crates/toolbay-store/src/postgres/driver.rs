//! The thread that does a store's I/O.
//!
//! Callers only hand work over and wait for a channel, so they need no runtime, may block their own, and can't cut a
//! write short by going away.

use std::{rc::Rc, thread};

use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    task::{JoinSet, LocalSet},
};
use toolbay::{Code, Error, Result};

use super::{
    connection::Connection,
    error::DbResult,
    pool::{LONGEST_IDLE, Pools, Priority},
};
use crate::thread::{AliveGuard, Thread};

type Job = Box<dyn FnOnce(Rc<Pools>) -> LocalBoxFuture<'static, ()> + Send>;

pub struct Driver {
    /// Until the thread takes them.
    pools: Mutex<Option<Box<Pools>>>,
    thread: Thread<mpsc::UnboundedSender<Job>>,
}

impl Driver {
    pub fn new(pools: Pools) -> Self {
        Self { pools: Mutex::new(Some(Box::new(pools))), thread: Thread::unused() }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        priority: Priority,
        operation: impl AsyncFn(&mut Connection<'_>) -> DbResult<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job: Job =
            Box::new(move |pools| Box::pin(async move { drop(reply.send(pools.run(priority, operation).await)) }));
        let start = |guard| self.start(guard).map_err(stopped);
        self.thread.submit(start, |jobs| jobs.send(job).map_err(|_| stopped("it has failed")))?;
        answer.await.map_err(|_| stopped("it has failed"))?
    }

    /// Waits for the work that has been handed over.
    pub async fn close(&self) {
        self.thread.close().await;
    }

    /// The pools are handed over last, so that a failure leaves them for the next attempt.
    fn start(&self, guard: AliveGuard) -> std::io::Result<mpsc::UnboundedSender<Job>> {
        let (jobs, queue) = mpsc::unbounded_channel();
        let (hand_over, handed) = std::sync::mpsc::channel::<(tokio::runtime::Runtime, Box<Pools>)>();
        thread::Builder::new().name("toolbay-postgres".into()).spawn(move || {
            let Ok((runtime, pools)) = handed.recv() else { return };
            LocalSet::new().block_on(&runtime, serve(pools.into(), queue));
            // A look-up of a host's name can't be cut short, and isn't worth waiting for.
            runtime.shutdown_background();
            drop(guard);
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        if let Some(pools) = self.pools.lock().take() {
            let _received = hand_over.send((runtime, pools));
        }
        Ok(jobs)
    }
}

async fn serve(pools: Rc<Pools>, mut queue: mpsc::UnboundedReceiver<Job>) {
    let mut running = JoinSet::new();
    let mut tidying = tokio::time::interval(LONGEST_IDLE / 2);
    loop {
        tokio::select! {
            job = queue.recv() => match job {
                Some(job) => drop(running.spawn_local(job(pools.clone()))),
                None => break,
            },
            Some(_) = running.join_next() => {}
            _ = tidying.tick() => pools.drop_idle(LONGEST_IDLE),
        }
    }
    while running.join_next().await.is_some() {}
}

fn stopped(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::StoreUnavailable, format!("The store's thread can't do the work: {cause}."))
}
