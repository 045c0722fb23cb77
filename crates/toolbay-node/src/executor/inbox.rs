//! The messages and woken tasks that wait for the JavaScript thread. Any thread may add to them.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
};

use napi::{
    Env, Status,
    bindgen_prelude::Function,
    threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode},
};
use parking_lot::Mutex;
use toolbay::{Event, EventType, Measurement, Observer};

use super::children::ChildTasks;
use crate::wire::Message;

/// JavaScript's number for one call or operation.
pub type Token = u32;

/// Calls the function that makes JavaScript take messages. It is weak: by itself it doesn't keep Node alive.
type Notifier = ThreadsafeFunction<(), (), (), Status, false, true>;

pub struct Inbox {
    queues: Mutex<Queues>,
    notifier: Mutex<Notifier>,
    /// A bit for each type of event that has a listener.
    listening: AtomicU32,
    /// Whether the app has a meter provider.
    pub has_metrics: AtomicBool,
    pub children: Mutex<ChildTasks>,
    /// How many [`KeepAlive`] there are.
    kept_alive: AtomicU32,
}

#[derive(Default)]
struct Queues {
    messages: VecDeque<Message>,
    woken: VecDeque<Token>,
    /// How many messages must be delivered before the next poll. It is counted again after each poll.
    ahead_of_polls: Option<usize>,
    /// JavaScript is taking messages or is about to, so it needn't be notified.
    draining: bool,
}

pub enum Work {
    Deliver(Message),
    Poll(Token),
}

impl Inbox {
    pub fn new(take_messages: &Function<'_, (), ()>) -> napi::Result<Self> {
        let notifier = take_messages.build_threadsafe_function().weak::<true>().callee_handled::<false>().build()?;
        Ok(Self {
            queues: Mutex::default(),
            notifier: Mutex::new(notifier),
            listening: AtomicU32::new(0),
            has_metrics: AtomicBool::new(false),
            children: Mutex::default(),
            kept_alive: AtomicU32::new(0),
        })
    }

    pub fn post(&self, message: Message) {
        self.add(|queues| queues.messages.push_back(message));
    }

    pub fn wake(&self, token: Token) {
        self.add(|queues| queues.woken.push_back(token));
    }

    fn add(&self, add: impl FnOnce(&mut Queues)) {
        let mut queues = self.queues.lock();
        add(&mut queues);
        if !std::mem::replace(&mut queues.draining, true) {
            drop(queues);
            self.notifier.lock().call((), ThreadsafeFunctionCallMode::NonBlocking);
        }
    }

    /// Skips the notification, because JavaScript will take messages as soon as the current native call returns.
    pub fn will_drain(&self) {
        self.queues.lock().draining = true;
    }

    /// A task is polled only once JavaScript has seen what was posted up to the last poll, so it sees each task's
    /// messages before that task goes on. What another thread has posted since can't keep the task waiting.
    pub fn take(&self) -> Option<Work> {
        let queues = &mut *self.queues.lock();
        let ahead = queues.ahead_of_polls.unwrap_or(queues.messages.len());
        let poll = if ahead == 0 { queues.woken.pop_front() } else { None };
        queues.ahead_of_polls = (poll.is_none() && !queues.messages.is_empty()).then(|| ahead.saturating_sub(1));
        let work = poll.map(Work::Poll).or_else(|| queues.messages.pop_front().map(Work::Deliver));
        queues.draining = work.is_some();
        work
    }

    /// Says whether there is nothing to take. If so, JavaScript is notified of whatever comes next.
    pub fn end_drain_if_empty(&self) -> bool {
        let queues = &mut *self.queues.lock();
        let is_empty = queues.messages.is_empty() && queues.woken.is_empty();
        if is_empty {
            (queues.ahead_of_polls, queues.draining) = (None, false);
        }
        is_empty
    }

    /// Drops what is undelivered. Messages refer back to the inbox, and would leak it.
    pub fn clear(&self) {
        let undelivered = std::mem::take(&mut self.queues.lock().messages);
        drop(undelivered);
    }

    #[allow(deprecated, reason = "napi offers no other way to change this on a live function")]
    pub fn keep_node_alive(&self, env: &Env, keep: bool) -> napi::Result<()> {
        let mut notifier = self.notifier.lock();
        if keep { notifier.refer(env) } else { notifier.unref(env) }
    }

    pub fn is_kept_alive(&self) -> bool {
        self.kept_alive.load(Ordering::SeqCst) > 0
    }

    pub fn listen(&self, event_type: EventType, listening: bool) {
        let bit = 1 << event_type as u32;
        if listening {
            self.listening.fetch_or(bit, Ordering::Relaxed);
        } else {
            self.listening.fetch_and(!bit, Ordering::Relaxed);
        }
    }
}

/// Keeps Node alive for work that is no task. Any thread may make or drop one: JavaScript is notified, and then looks.
pub struct KeepAlive(Arc<Inbox>);

impl KeepAlive {
    pub fn new(inbox: &Arc<Inbox>) -> Self {
        inbox.kept_alive.fetch_add(1, Ordering::SeqCst);
        inbox.add(|_| {});
        Self(inbox.clone())
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.0.kept_alive.fetch_sub(1, Ordering::SeqCst);
        self.0.add(|_| {});
    }
}

impl Observer for Inbox {
    fn wants_measurements(&self) -> bool {
        self.has_metrics.load(Ordering::Relaxed)
    }

    fn measure(&self, measurement: Measurement) {
        self.post(Message::Measurement(Box::new(measurement)));
    }

    fn wants(&self, event_type: EventType) -> bool {
        self.listening.load(Ordering::Relaxed) & (1 << event_type as u32) != 0
    }

    fn observe(&self, event: Event) {
        self.post(Message::Event(Box::new(event)));
    }

    fn warn(&self, code: &'static str, message: String) {
        self.post(Message::Warning { code, message });
    }
}
