//! How stores recognise a session, and a call that has been made before. Both are part of the store format.

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::{
    Identity,
    json::{self, Node},
    limits::MAX_DEPTH,
    policy::Proposal,
};

/// A session, or else a run, within its tenant.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TrustKey(String);

impl TrustKey {
    /// `None` for a call that belongs to no session and no run.
    pub fn of(identity: &Identity) -> Option<Self> {
        let (kind, id) = conversation(identity)?;
        let tenant = identity.tenant();
        Some(Self(format!("{}:{tenant}:{kind}:{id}", tenant.len())))
    }

    /// The key as a store writes it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The keys under which a repeat of a gated call finds the original.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JoinKeys {
    /// The caller, the tool, the arguments and the provider's call id.
    pub exact: Option<String>,
    /// The same without the call id. Absent outside a session or a run, where equal calls are likely to be distinct.
    pub waiting: Option<String>,
}

impl JoinKeys {
    /// The keys of a call.
    pub fn of(call: &Proposal, call_id: Option<&str>) -> Self {
        let conversation = conversation(&call.identity);
        let mut hasher = Sha256::new();
        for part in [
            Some(call.identity.tenant()),
            call.identity.user_id.as_deref(),
            conversation.map(|(kind, _)| kind),
            conversation.map(|(_, id)| id),
            Some(&call.name),
            Some(&canonical(&call.input)),
        ] {
            absorb(&mut hasher, part);
        }
        let key = |call_id| {
            let mut hasher = hasher.clone();
            absorb(&mut hasher, call_id);
            BASE64_URL_SAFE_NO_PAD.encode(hasher.finalize())
        };
        Self { exact: call_id.map(|call_id| key(Some(call_id))), waiting: conversation.map(|_| key(None)) }
    }
}

fn conversation(identity: &Identity) -> Option<(&'static str, &str)> {
    let session = identity.session_id.as_deref().map(|id| ("session", id));
    session.or_else(|| identity.run_id.as_deref().map(|id| ("run", id)))
}

/// Each part goes in behind its length, so that no two lists of parts read alike.
fn absorb(hasher: &mut Sha256, part: Option<&str>) {
    hasher.update(part.map_or(u64::MAX, |part| part.len() as u64).to_be_bytes());
    hasher.update(part.unwrap_or_default());
}

/// The same text for arguments that differ only in spacing, escapes, key order or the spelling of a number.
fn canonical(input: &str) -> String {
    fn normalise(node: &mut Node<'_>) {
        match node {
            Node::Number(digits) => {
                if let Ok(number) = digits.parse::<f64>() {
                    *digits = format!("{number:e}").into();
                }
            }
            Node::Array(items) => items.iter_mut().for_each(normalise),
            Node::Object(members) => {
                members.sort_by(|a, b| a.0.cmp(&b.0));
                members.iter_mut().for_each(|(_, value)| normalise(value));
            }
            Node::Null | Node::Bool(_) | Node::String(_) => {}
        }
    }

    let Ok(mut root) = json::parse(input, MAX_DEPTH) else { return input.to_owned() };
    normalise(&mut root);
    root.to_json()
}
