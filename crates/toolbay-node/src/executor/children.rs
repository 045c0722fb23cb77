//! A task for each call of a turn or a script. It has no future of its own, as the task of the whole polls it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use toolbay::{CallResult, Identity, Opaque, script::Children};

use super::{Flags, Inbox, Task, Token};
use crate::wire::{KnownCall, Message, Short};

/// JavaScript numbers its own tasks below this, and the children have as many numbers again.
const FIRST_TOKEN: Token = 1 << 28;

/// The children that are open.
#[derive(Default)]
pub struct ChildTasks {
    pub open: FxHashMap<Token, Arc<Task>>,
    last: Token,
}

fn open(inbox: &Arc<Inbox>, flags: Flags, call: Option<KnownCall>) -> Arc<Task> {
    let children = &mut *inbox.children.lock();
    let token = loop {
        children.last = (children.last + 1) % FIRST_TOKEN;
        if !children.open.contains_key(&(FIRST_TOKEN + children.last)) {
            break FIRST_TOKEN + children.last;
        }
    };
    let child = Task::for_call(token, inbox, flags, call);
    children.open.insert(token, child.clone());
    child
}

fn close(child: &Task) {
    child.inbox.children.lock().open.remove(&child.token);
    child.close();
}

/// The task of one call of a turn, which is open until this is dropped.
pub struct TurnTask(pub Arc<Task>);

impl TurnTask {
    pub fn new(inbox: &Arc<Inbox>, flags: Flags, call: Option<KnownCall>) -> Self {
        Self(open(inbox, flags, call))
    }
}

impl Drop for TurnTask {
    fn drop(&mut self) {
        close(&self.0);
    }
}

/// Those of a script's calls.
pub struct Tasks;

impl Children for Tasks {
    fn begin(&self, parent: &Opaque, identity: &Identity, is_script: bool) -> Opaque {
        let Some(parent) = parent.get::<Task>() else { return Opaque::default() };
        let child = open(&parent.inbox, Flags::default(), None);
        let session_id = identity.session_id.as_deref();
        parent.inbox.post(Message::Short(Short::child(parent.token, child.token, is_script, session_id)));
        Opaque::new(child)
    }

    fn end(&self, child: &Opaque, result: Option<Arc<CallResult>>) {
        let Some(child) = child.get::<Task>() else { return };
        child.inbox.post(Message::Ended(child.token, result));
        close(child);
    }
}
