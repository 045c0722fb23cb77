//! Waiting for a record to change. Other processes can't notify this one, so one task asks a shared store what has
//! changed, however many wait.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use crate::{
    Id,
    clock::{duration, now_ms, sleep_or_never},
    engine::Services,
    store::Record,
};

/// Most waits are short, so each begins with a few reads of its own, at pauses that double from this one.
const FIRST_POLL: Duration = Duration::from_millis(5);
const SHARED_POLL: Duration = Duration::from_millis(250);

pub(super) struct Pollers {
    services: Arc<Services>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_call: HashMap<Id, watch::Sender<()>>,
    is_following: bool,
}

impl Pollers {
    pub fn new(services: &Arc<Services>) -> Arc<Self> {
        Arc::new(Self { services: services.clone(), state: Mutex::default() })
    }

    pub fn add(self: &Arc<Self>, id: Id) -> Poller<'_> {
        let changed = self.state.lock().by_call.entry(id).or_default().subscribe();
        Poller { pollers: self, id, changed: Some(changed), interval: FIRST_POLL }
    }

    pub fn wake(&self, id: Id) {
        if let Some(pollers) = self.state.lock().by_call.get(&id) {
            pollers.send_replace(());
        }
    }

    fn start_following(self: &Arc<Self>) {
        if !std::mem::replace(&mut self.state.lock().is_following, true) {
            tokio::spawn(self.clone().follow());
        }
    }

    async fn follow(self: Arc<Self>) {
        let mut cursor = None;
        while self.keeps_following() {
            let changes = self.services.store.changes(cursor.clone()).await.ok();
            match &changes {
                Some(changes) if changes.is_complete => changes.calls.iter().for_each(|call| self.wake(call.id)),
                // Each reads its own record, and so learns of an outage too.
                _ => self.state.lock().by_call.values().for_each(|pollers| pollers.send_replace(())),
            }
            cursor = changes.map(|changes| changes.cursor).or(cursor);
            sleep(SHARED_POLL).await;
        }
    }

    fn keeps_following(&self) -> bool {
        let mut state = self.state.lock();
        state.is_following = !state.by_call.is_empty() && !self.services.shutdown.halted.is_cancelled();
        state.is_following
    }
}

/// Paces a loop that reads one record until it changes.
pub(crate) struct Poller<'a> {
    pollers: &'a Arc<Pollers>,
    id: Id,
    /// It is dropped under the lock, so that the last poller of a call knows that it is the last.
    changed: Option<watch::Receiver<()>>,
    interval: Duration,
}

impl Poller<'_> {
    /// Makes the next pause a short one. It is for a read that failed, as the record may never change again.
    pub fn retry_soon(&mut self) {
        self.interval = SHARED_POLL / 2;
    }

    /// Waits until the record may have changed.
    pub async fn pause(&mut self, record: &Record) {
        let pause = if !self.pollers.services.store.is_durable() {
            record.due_at().and_then(|due_at| duration(due_at.saturating_sub(now_ms()) + 1))
        } else if self.interval < SHARED_POLL {
            self.interval *= 2;
            Some(self.interval / 2)
        } else {
            self.pollers.start_following();
            None
        };
        let Some(changed) = &mut self.changed else { return };
        tokio::select! {
            _ = changed.changed() => {}
            () = sleep_or_never(pause) => {}
        }
    }
}

impl Drop for Poller<'_> {
    fn drop(&mut self) {
        let mut state = self.pollers.state.lock();
        self.changed = None;
        if state.by_call.get(&self.id).is_some_and(watch::Sender::is_closed) {
            state.by_call.remove(&self.id);
        }
    }
}
