//! Telling a commit that failed with nothing written from one that may have been stored.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use toolbay::{Result, store::CommitOutcome};

/// Whether a commit may have reached the disk. A store's thread sets it, and the commit's caller reads it.
#[derive(Clone, Default)]
pub struct UncertainCommit(Arc<AtomicBool>);

impl UncertainCommit {
    pub fn set(&self, may_be_stored: bool) {
        self.0.store(may_be_stored, SeqCst);
    }

    /// Turns a failure into `Refused` if nothing can have been stored.
    pub fn classify(&self, answer: Result<CommitOutcome>) -> Result<CommitOutcome> {
        answer.or_else(|error| if self.0.load(SeqCst) { Err(error) } else { Ok(CommitOutcome::Refused(error)) })
    }
}
