//! Which finished calls memory still keeps.

use std::collections::VecDeque;

use crate::{Id, Limits};

/// The newest ids that fit in `limits.keepCalls` and [`Limits::KEEP_BYTES`].
pub(crate) struct Recent {
    kept: VecDeque<(Id, usize)>,
    bytes: usize,
    capacity: usize,
}

impl Recent {
    pub fn new(capacity: usize) -> Self {
        Self { kept: VecDeque::new(), bytes: 0, capacity }
    }

    /// Adds a call, and names those that must go. One that could never fit goes alone, and spares the rest.
    pub fn push(&mut self, id: Id, weight: usize, mut forget: impl FnMut(Id)) {
        if weight > Limits::KEEP_BYTES {
            return forget(id);
        }
        self.kept.push_back((id, weight));
        self.bytes += weight;
        while self.kept.len() > self.capacity || self.bytes > Limits::KEEP_BYTES {
            let Some((oldest, weight)) = self.kept.pop_front() else { break };
            self.bytes -= weight;
            forget(oldest);
        }
    }
}
