//! The way from any thread to the JavaScript thread.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU32, Ordering},
};

use napi::{
    Env, Status,
    bindgen_prelude::Function,
    threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode},
};
use parking_lot::Mutex;
use toolbay::{Event, EventType, Observer};

use crate::wire::outgoing::Message;

/// JavaScript's number for one call or operation.
pub type Token = u32;

/// Calls the function that makes JavaScript take messages. It is weak: by itself it doesn't keep Node alive.
type Doorbell = ThreadsafeFunction<(), (), (), Status, false, true>;

pub struct Channel {
    inbox: Mutex<Inbox>,
    doorbell: Mutex<Doorbell>,
    /// A bit for each type of event that has a listener.
    listening: AtomicU32,
}

#[derive(Default)]
struct Inbox {
    messages: VecDeque<Message>,
    woken: VecDeque<Token>,
    /// How many messages go before the next poll. They are counted anew after each.
    ahead_of_polls: Option<usize>,
    /// JavaScript is taking messages or is about to, so the doorbell needn't ring.
    attended: bool,
}

pub enum Work {
    Deliver(Message),
    Poll(Token),
}

impl Channel {
    pub fn new(take_messages: &Function<'_, (), ()>) -> napi::Result<Self> {
        let doorbell = take_messages.build_threadsafe_function().weak::<true>().callee_handled::<false>().build()?;
        Ok(Self { inbox: Mutex::default(), doorbell: Mutex::new(doorbell), listening: AtomicU32::new(0) })
    }

    pub fn post(&self, message: Message) {
        self.add(|inbox| inbox.messages.push_back(message));
    }

    pub fn wake(&self, token: Token) {
        self.add(|inbox| inbox.woken.push_back(token));
    }

    fn add(&self, add: impl FnOnce(&mut Inbox)) {
        let mut inbox = self.inbox.lock();
        add(&mut inbox);
        if !std::mem::replace(&mut inbox.attended, true) {
            drop(inbox);
            self.doorbell.lock().call((), ThreadsafeFunctionCallMode::NonBlocking);
        }
    }

    /// JavaScript promises to take messages as soon as the current native call returns.
    pub fn attend(&self) {
        self.inbox.lock().attended = true;
    }

    /// A task is polled only once JavaScript has seen what was posted up to the last poll, so it sees each task's
    /// messages before that task goes on. What another thread has posted since can't keep the task waiting.
    pub fn take(&self) -> Option<Work> {
        let inbox = &mut *self.inbox.lock();
        let ahead = inbox.ahead_of_polls.unwrap_or(inbox.messages.len());
        let poll = if ahead == 0 { inbox.woken.pop_front() } else { None };
        inbox.ahead_of_polls = (poll.is_none() && !inbox.messages.is_empty()).then(|| ahead.saturating_sub(1));
        let work = poll.map(Work::Poll).or_else(|| inbox.messages.pop_front().map(Work::Deliver));
        inbox.attended = work.is_some();
        work
    }

    /// Drops what is undelivered. Messages refer back to the channel, and would keep it for good.
    pub fn clear(&self) {
        let undelivered = std::mem::take(&mut self.inbox.lock().messages);
        drop(undelivered);
    }

    #[allow(deprecated, reason = "napi offers no other way to change this on a live function")]
    pub fn keep_node_alive(&self, env: &Env, keep: bool) -> napi::Result<()> {
        let mut doorbell = self.doorbell.lock();
        if keep { doorbell.refer(env) } else { doorbell.unref(env) }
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

impl Observer for Channel {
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
