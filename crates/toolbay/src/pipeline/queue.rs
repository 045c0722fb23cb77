//! The stage that keeps the calls of one turn in order.
//!
//! Calls run one at a time, but neighbours whose tools are read-only or `parallel` run side by side. A call gives up
//! its place once it has an answer, so one that is parked or in the background holds up nothing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    future::poll_fn,
    sync::{Arc, Weak},
    task::{Poll, Waker},
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::{Code, Error, Id, Result, approval::repeats::TurnRepeats, calls::LiveCall, tools::Tool};

/// How long a tool that was told to stop has to do so, before later writes are refused.
pub(super) const TIME_TO_STOP: Duration = Duration::from_millis(250);

/// The calls of one turn, in the order that they were written.
#[derive(Clone, Default)]
pub struct CallQueue(Arc<Queue>);

#[derive(Default)]
struct Queue {
    places: Mutex<Places>,
    repeats: TurnRepeats,
}

#[derive(Default)]
struct Places {
    taken: u64,
    /// Those that have not been released.
    open: BTreeSet<u64>,
    /// Those of them that are not known to run side by side.
    exclusive: BTreeSet<u64>,
    waiting: BTreeMap<u64, Waker>,
    /// Writes that timed out or were cancelled, and by when each should have stopped.
    interrupted: Vec<(Arc<LiveCall>, Instant)>,
}

impl Places {
    fn may_start(&self, place: u64) -> bool {
        let ahead = if self.exclusive.contains(&place) { &self.open } else { &self.exclusive };
        ahead.first().is_none_or(|first| *first >= place)
    }

    fn wake(&mut self) {
        while self.waiting.first_key_value().is_some_and(|(place, _)| self.may_start(*place)) {
            self.waiting.pop_first().into_iter().for_each(|(_, waker)| waker.wake());
        }
    }
}

impl CallQueue {
    /// The next place. Until its call arrives or it is released, it holds up all that follow.
    pub fn take(&self) -> Place {
        let places = &mut *self.0.places.lock();
        let number = places.taken;
        places.taken += 1;
        places.open.insert(number);
        places.exclusive.insert(number);
        Place(Arc::new(Ticket { queue: self.0.clone(), number }))
    }
}

/// Approved calls that were not run because an earlier write was still working, each with that write.
#[derive(Default)]
pub(crate) struct HeldBack(Mutex<HashMap<Id, Weak<LiveCall>>>);

impl HeldBack {
    /// Waits for an approved call's place, and says whether it may start. Once held back, it stays so in any queue
    /// until that write has stopped.
    pub async fn wait(&self, id: Id, place: &Place, tool: &Tool) -> bool {
        if let Some(write) = place.wait_for_earlier(tool).await {
            self.0.lock().insert(id, Arc::downgrade(&write));
            return false;
        }
        let write = self.0.lock().get(&id).and_then(Weak::upgrade);
        write.is_none_or(|write| write.tool_has_stopped().now_or_never().is_some())
    }

    pub fn forget(&self, id: Id) {
        self.0.lock().remove(&id);
    }
}

/// A call's place in a [`CallQueue`]. Dropping its last clone releases it.
#[derive(Clone)]
pub struct Place(Arc<Ticket>);

struct Ticket {
    queue: Arc<Queue>,
    number: u64,
}

impl Ticket {
    fn release(&self) {
        let places = &mut *self.queue.places.lock();
        places.open.remove(&self.number);
        places.exclusive.remove(&self.number);
        places.waiting.remove(&self.number).into_iter().for_each(Waker::wake);
        places.wake();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.release();
    }
}

impl Place {
    /// Lets later calls go on. It may be called more than once.
    pub fn release(&self) {
        self.0.release();
    }

    /// Waits until a call to this tool may start. It fails for a write, if an earlier one was interrupted and works on.
    pub(crate) async fn wait(&self, tool: &Tool) -> Result<()> {
        let Some(write) = self.wait_for_earlier(tool).await else { return Ok(()) };
        let message = format!(
            "Not run: the earlier call to {} did not end in time and is still working. \
             Check what it did, then make this call again.",
            write.name
        );
        Err(Error::new(Code::Conflict, message))
    }

    /// Gives the interrupted write that stands in this tool's way, if there is one.
    async fn wait_for_earlier(&self, tool: &Tool) -> Option<Arc<LiveCall>> {
        let Ticket { queue, number } = &*self.0;
        if tool.parallel {
            let places = &mut *queue.places.lock();
            places.exclusive.remove(number);
            places.wake();
        }
        poll_fn(|context| {
            let places = &mut *queue.places.lock();
            if places.may_start(*number) {
                return Poll::Ready(());
            }
            places.waiting.insert(*number, context.waker().clone());
            Poll::Pending
        })
        .await;

        let interrupted = if tool.may_write() { queue.places.lock().interrupted.clone() } else { Vec::new() };
        for (call, deadline) in interrupted {
            if timeout_at(deadline, call.tool_has_stopped()).await.is_err() {
                return Some(call);
            }
        }
        None
    }

    /// Notes that this place's call is over, though its tool may still be writing.
    pub(crate) fn note_interrupted(&self, call: Arc<LiveCall>) {
        self.0.queue.places.lock().interrupted.push((call, Instant::now() + TIME_TO_STOP));
    }

    pub(crate) fn repeats(&self) -> &TurnRepeats {
        &self.0.queue.repeats
    }

    /// Makes the result of resuming this call in this queue say that it answers a repeat.
    #[doc(hidden)]
    pub fn mark_repeat(&self, id: Id) {
        self.repeats().note_resumed(id);
    }
}
