//! The app's handlers that run undos and deliver effects.

use async_trait::async_trait;

use crate::{
    Code, Error, Opaque, TransactionId,
    store::{Effect, Undo},
};

/// How the built-in tools' undo kinds start. They act with the host's rights, so no other tool may register one.
pub const RESERVED_KINDS: &str = "toolbay.";

pub(crate) fn check_unreserved(kind: &str) -> Result<(), Error> {
    if kind.starts_with(RESERVED_KINDS) {
        let message = format!("Undo kinds that start with {RESERVED_KINDS:?} are the built-in tools' own.");
        return Err(Error::new(Code::InvalidArgument, message));
    }
    Ok(())
}

/// Whose undo or effect it is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// The transaction.
    pub transaction: TransactionId,
    /// Its tenant.
    pub tenant: String,
}

/// Runs undos. One runs at least once, so it must be safe to repeat, and to run for an effect that never happened.
#[async_trait]
pub trait Undoer: Send + Sync {
    /// Whether it can run this kind. Any other is refused when a tool registers it.
    fn knows(&self, kind: &str) -> bool;

    /// `action` is what the tool registered beside the payload, and is empty after a crash.
    /// The future is dropped after `limits.stepTimeoutMs`.
    async fn undo(&self, undo: &Undo, owner: &Owner, action: &Opaque) -> Result<(), String>;
}

/// Delivers committed effects. One is delivered at least once, always under the same key.
#[async_trait]
pub trait Dispatcher: Send + Sync {
    /// Whether it serves this channel. Any other is refused when a tool stages an effect.
    fn knows(&self, channel: &str) -> bool;

    /// The future is dropped after `limits.stepTimeoutMs`.
    async fn deliver(&self, effect: &Effect, owner: &Owner) -> Result<(), String>;
}
