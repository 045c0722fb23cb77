//! A task for each call that a script makes. It has no future of its own, as its script's task polls it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use toolbay::{CallResult, Identity, Opaque, script::Children};

use super::{Flags, Task, Token};
use crate::wire::Message;

/// JavaScript numbers its own tasks below this, and the children have as many numbers again.
const FIRST_TOKEN: Token = 1 << 30;

/// The children that are open.
#[derive(Default)]
pub struct ChildTasks {
    pub open: FxHashMap<Token, Arc<Task>>,
    last: Token,
}

pub struct Tasks;

impl Children for Tasks {
    fn begin(&self, parent: &Opaque, identity: &Identity, is_script: bool) -> Opaque {
        let Some(parent) = parent.get::<Task>() else { return Opaque::default() };
        let children = &mut *parent.inbox.children.lock();
        let token = loop {
            children.last = (children.last + 1) % FIRST_TOKEN;
            if !children.open.contains_key(&(FIRST_TOKEN + children.last)) {
                break FIRST_TOKEN + children.last;
            }
        };
        let child = Task::new(token, &parent.inbox, Flags::default());
        children.open.insert(token, child.clone());
        parent.inbox.post(Message::Child {
            parent: parent.token,
            token,
            is_script,
            session_id: identity.session_id.clone(),
        });
        Opaque::new(child)
    }

    fn end(&self, child: &Opaque, result: Option<Arc<CallResult>>) {
        let Some(child) = child.get::<Task>() else { return };
        child.inbox.children.lock().open.remove(&child.token);
        child.inbox.post(Message::Ended(child.token, result));
        child.close();
    }
}
