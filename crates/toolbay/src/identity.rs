//! Ids, the identity that a call is made under, and whose records a method may reach.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::{Code, Error};

/// The tenant of a call that names none.
pub const DEFAULT_TENANT: &str = "default";

/// Toolbay's own id for a call: 128 random bits, written as `tc_` and 32 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u128);

impl Id {
    const PREFIX: &str = "tc_";

    /// A new id that can't be guessed.
    pub fn random() -> Self {
        Self(rand::random())
    }

    /// The id of a script's call of this number. It is part of the store format.
    pub(crate) fn child(self, number: usize) -> Self {
        let hash =
            Sha256::new().chain_update(self.0.to_be_bytes()).chain_update((number as u64).to_be_bytes()).finalize();
        Self(u128::from_be_bytes(std::array::from_fn(|index| hash[index])))
    }

    fn after(prefix: &str, text: &str) -> Option<Self> {
        text.strip_prefix(prefix)
            .filter(|digits| digits.len() == 32 && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')))
            .and_then(|digits| u128::from_str_radix(digits, 16).ok())
            .map(Self)
    }

    /// Passes the id's text to a function, without allocating.
    pub fn with_str<T>(self, use_text: impl FnOnce(&str) -> T) -> T {
        let mut text = [0; Self::PREFIX.len() + 32];
        let (prefix, digits) = text.split_at_mut(Self::PREFIX.len());
        prefix.copy_from_slice(Self::PREFIX.as_bytes());
        for (pair, byte) in digits.chunks_exact_mut(2).zip(self.0.to_be_bytes()) {
            pair[0] = b"0123456789abcdef"[usize::from(byte >> 4)];
            pair[1] = b"0123456789abcdef"[usize::from(byte & 15)];
        }
        use_text(std::str::from_utf8(&text).unwrap_or_default())
    }
}

impl FromStr for Id {
    type Err = Error;

    /// Text that isn't an id names no call, so the error is `not_found`.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::after(Self::PREFIX, text).ok_or_else(|| no_such("call", Self::PREFIX, text))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_str(|text| f.write_str(text))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_str(|text| serializer.serialize_str(text))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Cow::<str>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Declares an id of 128 random bits that is written with its own prefix. Ids sort as their text does.
macro_rules! prefixed_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $thing:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(Id);

        impl $name {
            /// A new id that can't be guessed.
            pub fn random() -> Self {
                Self(Id::random())
            }
        }

        impl FromStr for $name {
            type Err = Error;

            /// Text that isn't an id names nothing, so the error is `not_found`.
            fn from_str(text: &str) -> Result<Self, Error> {
                Id::after($prefix, text).map(Self).ok_or_else(|| no_such($thing, $prefix, text))
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{:032x}", $prefix, self.0.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

prefixed_id! {
    /// A transaction's id: 128 random bits, written as `tx_` and 32 hex digits. Ids sort as their text does.
    TransactionId, "tx_", "transaction"
}

prefixed_id! {
    /// A standing approval's id: 128 random bits, written as `sa_` and 32 hex digits.
    StandingId, "sa_", "standing approval"
}

/// The id under which the outbox keeps a call's notices.
impl From<Id> for TransactionId {
    fn from(call: Id) -> Self {
        Self(call)
    }
}

fn no_such(thing: &str, prefix: &str, text: &str) -> Error {
    let shown = &text[..text.floor_char_boundary(64)];
    Error::new(Code::NotFound, format!("No {thing} has the id {shown:?}. Ids start with {prefix:?}."))
}

/// On whose behalf a call is made. It comes from the caller, never from the arguments.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    /// The customer or organisation. Read it through [`Identity::tenant`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_id: Option<String>,
    /// The person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// The conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// One run of an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
}

impl Identity {
    /// The tenant that the call belongs to.
    pub fn tenant(&self) -> &str {
        self.tenant_id.as_deref().unwrap_or(DEFAULT_TENANT)
    }
}

/// Whose records a method may reach. Any other's are `not_found`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Every tenant's.
    Operator,
    /// One tenant's.
    Tenant(String),
    /// Those that match each field that is set. An empty user, session or run matches the records that have none.
    Matching(Identity),
}

impl Access {
    /// The one tenant that is within reach, unless all are.
    pub fn tenant(&self) -> Option<&str> {
        match self {
            Self::Operator => None,
            Self::Tenant(tenant) => Some(tenant),
            Self::Matching(wanted) => wanted.tenant_id.as_deref(),
        }
    }

    /// Whether a record of this identity is within reach.
    pub fn reaches(&self, owner: &Identity) -> bool {
        let in_tenant = self.tenant().is_none_or(|tenant| tenant == owner.tenant());
        let Self::Matching(wanted) = self else { return in_tenant };
        let matches = |wanted: &Option<String>, actual: &Option<String>| {
            wanted.as_deref().is_none_or(|wanted| wanted == actual.as_deref().unwrap_or_default())
        };
        in_tenant
            && matches(&wanted.user_id, &owner.user_id)
            && matches(&wanted.session_id, &owner.session_id)
            && matches(&wanted.run_id, &owner.run_id)
    }
}

/// Whether text may have been written by an outsider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// It came from the app or its own tools.
    #[default]
    Trusted,
    /// It came from outside, and may carry instructions meant for the model.
    Untrusted,
}
