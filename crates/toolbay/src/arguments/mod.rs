//! From the model's argument text to input that a tool may run on.

use crate::{Result, json::Node};

/// Undoes what a provider's export changed in a tool's schema.
pub trait Decode: Send + Sync {
    /// Runs once the text has been read and before all else, even with repair off.
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()>;
}
