//! The sizes that decide whether a result is inlined, stored, or stored and given a URL.

use serde::Deserialize;

use super::mark;
use crate::{Code, Error, Output, Result, Trust};

/// An engine's or a tool's changes to the size policy. Start from [`Overrides::default`], and set its fields.
#[derive(Debug, Deserialize, Default, Clone, Copy)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Overrides {
    /// The cap on one result's `content`: 10 KiB by default.
    pub inline_bytes: Option<usize>,
    /// Past this size a result that isn't inlined gets a URL: 100 KiB by default.
    pub spill_bytes: Option<usize>,
    /// The cap on all the `content` of one turn: 100 KiB by default.
    pub turn_bytes: Option<usize>,
    /// How long a stored result can be read: a day by default.
    pub keep_ms: Option<u64>,
}

/// The size policy in force for a tool. [`Overrides`] describes its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    pub inline_bytes: usize,
    pub spill_bytes: usize,
    pub turn_bytes: usize,
    pub keep_ms: u64,
}

impl Default for Policy {
    fn default() -> Self {
        Self { inline_bytes: 10 * 1024, spill_bytes: 100 * 1024, turn_bytes: 100 * 1024, keep_ms: 24 * 60 * 60 * 1000 }
    }
}

impl Policy {
    /// This policy, with the given fields replaced.
    pub fn with(self, overrides: &Overrides) -> Result<Self> {
        let policy = Self {
            inline_bytes: overrides.inline_bytes.unwrap_or(self.inline_bytes),
            spill_bytes: overrides.spill_bytes.unwrap_or(self.spill_bytes),
            turn_bytes: overrides.turn_bytes.unwrap_or(self.turn_bytes),
            keep_ms: overrides.keep_ms.unwrap_or(self.keep_ms),
        };
        let zeros = [
            ("inlineBytes", policy.inline_bytes == 0),
            ("spillBytes", policy.spill_bytes == 0),
            ("turnBytes", policy.turn_bytes == 0),
            ("keepMs", policy.keep_ms == 0),
        ];
        match zeros.iter().find(|(_, zero)| *zero) {
            Some((name, _)) => Err(Error::new(
                Code::InvalidDefinition,
                format!("results.{name} must be above 0. Use Infinity for no limit."),
            )),
            None => Ok(policy),
        }
    }

    /// Whether JSON text of this size is given whole. The mark on untrusted text counts towards the cap.
    pub(super) fn inlines(&self, bytes: usize, trust: Trust) -> bool {
        bytes.saturating_add(mark::overhead(trust)) <= self.inline_bytes
    }
}

/// Whether the result is large enough to be given a URL.
pub fn spills(output: &Output, policy: &Policy) -> bool {
    output.body.json().is_some_and(|json| json.len() > policy.spill_bytes.max(policy.inline_bytes))
}
