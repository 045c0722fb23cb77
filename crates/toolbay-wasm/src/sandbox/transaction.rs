//! What a guest may do in its call's transaction.

use std::collections::BTreeSet;

use serde::Deserialize;
use toolbay::{Code, Error, Result, engine::RESERVED_KINDS};

use super::Permission;

/// The `transaction` option of `wasmEnv`.
#[derive(Debug, Clone, Deserialize)]
#[serde(
    untagged,
    expecting = r#"transaction must be true, or { state: "read" or "write", undo: ["KIND"], effects: ["CHANNEL"] }"#
)]
pub enum TransactionGrant {
    /// All of the tenant's state, and every undo kind and effect channel of the runtime; or none of them.
    Whole(bool),
    /// Only what is named.
    Parts(TransactionParts),
}

/// The parts of a transaction that a guest may use.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TransactionParts {
    /// The tenant's state.
    pub state: Option<Permission>,
    /// The kinds of undo that it may register.
    pub undo: BTreeSet<String>,
    /// The channels on which it may stage effects.
    pub effects: BTreeSet<String>,
}

impl Default for TransactionGrant {
    fn default() -> Self {
        Self::Whole(false)
    }
}

impl TransactionGrant {
    /// `None` if it grants nothing.
    pub(super) fn checked(self) -> Result<Option<Self>, String> {
        match &self {
            Self::Whole(false) => Ok(None),
            Self::Parts(parts) if parts.undo.iter().any(|kind| kind.starts_with(RESERVED_KINDS)) => {
                Err(format!("transaction.undo can't grant kinds that start with {RESERVED_KINDS:?}."))
            }
            _ => Ok(Some(self)),
        }
    }

    pub(super) fn can_change(&self) -> bool {
        self.can_send() || self.allow_state(Permission::Write).is_ok()
    }

    /// The app's handlers of effects and undos may pass a payload on to anyone.
    pub(super) fn can_send(&self) -> bool {
        match self {
            Self::Whole(is_granted) => *is_granted,
            Self::Parts(parts) => !parts.effects.is_empty() || !parts.undo.is_empty(),
        }
    }

    pub(crate) fn allow_state(&self, wanted: Permission) -> Result<()> {
        let word = if wanted == Permission::Read { "read" } else { "write" };
        let covers =
            |parts: &TransactionParts| parts.state.is_some_and(|has| has == wanted || has == Permission::Write);
        self.allow(covers, || (format!("{word} state"), format!("state: {word:?}")))
    }

    pub(crate) fn allow_undo(&self, kind: &str) -> Result<()> {
        let missing = || ("register this undo".to_owned(), format!("undo: [{:?}]", shown(kind)));
        self.allow(|parts| parts.undo.contains(kind), missing)
    }

    pub(crate) fn allow_effect(&self, channel: &str) -> Result<()> {
        let missing = || ("stage this effect".to_owned(), format!("effects: [{:?}]", shown(channel)));
        self.allow(|parts| parts.effects.contains(channel), missing)
    }

    /// `missing` gives what the guest tried to do, and the grant that would let it.
    fn allow(
        &self,
        covers: impl FnOnce(&TransactionParts) -> bool,
        missing: impl FnOnce() -> (String, String),
    ) -> Result<()> {
        let is_granted = match self {
            Self::Whole(is_granted) => *is_granted,
            Self::Parts(parts) => covers(parts),
        };
        if is_granted {
            return Ok(());
        }
        let (act, grant) = missing();
        let message = format!("The tool may not {act}. Grant that with wasmEnv({{ transaction: {{ {grant} }} }}).");
        Err(Error::new(Code::Denied, message))
    }
}

/// The name is the guest's, and may be of any length.
fn shown(name: &str) -> &str {
    &name[..name.floor_char_boundary(128)]
}
