//! The thread that does a store's I/O.
//!
//! Callers only hand work over and wait for a channel, so they need no runtime, may block their own, and can't cut a
//! write short by going away.

use std::{rc::Rc, thread};

use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::{JoinSet, LocalSet},
};
use toolbay::{Code, Error, Result};

use super::{
    fault::Fault,
    link::Link,
    pool::{LONGEST_IDLE, Pools, Priority},
};

type Job = Box<dyn FnOnce(Rc<Pools>) -> LocalBoxFuture<'static, ()> + Send>;

pub struct Driver(Mutex<State>);

enum State {
    Unused(Box<Pools>),
    /// The sender of `alive` is dropped when the thread has ended its connections.
    Open {
        jobs: mpsc::UnboundedSender<Job>,
        alive: watch::Receiver<()>,
    },
    Closed {
        alive: Option<watch::Receiver<()>>,
    },
}

impl Driver {
    /// The thread starts with the first job.
    pub fn new(pools: Pools) -> Self {
        Self(Mutex::new(State::Unused(Box::new(pools))))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        priority: Priority,
        operation: impl AsyncFn(&mut Link<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.submit(Box::new(move |pools| {
            Box::pin(async move { drop(reply.send(pools.run(priority, operation).await)) })
        }))?;
        answer.await.map_err(|_| stopped("it has failed"))?
    }

    /// Waits for the work that has been handed over.
    pub async fn close(&self) {
        let alive = {
            let mut state = self.0.lock();
            let alive = match &*state {
                State::Unused(_) => None,
                State::Open { alive, .. } => Some(alive.clone()),
                State::Closed { alive } => alive.clone(),
            };
            *state = State::Closed { alive: alive.clone() };
            alive
        };
        if let Some(mut alive) = alive {
            let _ended = alive.changed().await;
        }
    }

    fn submit(&self, job: Job) -> Result<()> {
        let mut state = self.0.lock();
        if matches!(*state, State::Unused(_)) {
            start(&mut state).map_err(stopped)?;
        }
        match &*state {
            State::Open { jobs, .. } => jobs.send(job).map_err(|_| stopped("it has failed")),
            _ => Err(Error::new(Code::Closed, "The runtime has been closed.")),
        }
    }
}

/// If there is no thread to be had, the state stays as it is, for the next job to try again.
fn start(state: &mut State) -> std::io::Result<()> {
    let (jobs, queue) = mpsc::unbounded_channel();
    let (living, alive) = watch::channel(());
    let (hand_over, handed) = std::sync::mpsc::channel::<(tokio::runtime::Runtime, Box<Pools>)>();
    thread::Builder::new().name("toolbay-postgres".into()).spawn(move || {
        let Ok((runtime, pools)) = handed.recv() else { return };
        LocalSet::new().block_on(&runtime, serve(pools.into(), queue));
        // A look-up of a host's name can't be cut short, and isn't worth waiting for.
        runtime.shutdown_background();
        drop(living);
    })?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let State::Unused(pools) = std::mem::replace(state, State::Open { jobs, alive }) {
        let _received = hand_over.send((runtime, pools));
    }
    Ok(())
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
