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
    /// The keys of a call. An empty call id, which some providers send for every call, counts as none.
    pub fn of(call: &Proposal, call_id: Option<&str>) -> Self {
        let conversation = conversation(&call.identity);
        let call_id = call_id.filter(|call_id| !call_id.is_empty());
        if call_id.is_none() && conversation.is_none() {
            return Self::default();
        }
        let Ok(input) = json::parse(&call.input, MAX_DEPTH) else { return Self::default() };
        let mut hasher = Sha256::new();
        for part in [
            Some(call.identity.tenant()),
            call.identity.user_id.as_deref(),
            conversation.map(|(kind, _)| kind),
            conversation.map(|(_, id)| id),
            Some(&call.name),
        ] {
            absorb(&mut hasher, part);
        }
        absorb_value(&mut hasher, &input);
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

/// Arguments hash alike if they differ only in spacing, escapes, key order or the spelling of a number.
fn absorb_value(hasher: &mut Sha256, node: &Node<'_>) {
    match node {
        Node::Null => hasher.update(b"n"),
        Node::Bool(value) => hasher.update(if *value { b"t" } else { b"f" }),
        Node::Number(_) => {
            hasher.update(b"d");
            hasher.update(node.as_f64().unwrap_or_default().to_be_bytes());
        }
        Node::String(text) => {
            hasher.update(b"s");
            absorb(hasher, Some(text));
        }
        Node::Array(items) => {
            hasher.update(b"[");
            items.iter().for_each(|item| absorb_value(hasher, item));
            hasher.update(b"]");
        }
        Node::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            hasher.update(b"{");
            for (key, value) in members {
                hasher.update(b"k");
                absorb(hasher, Some(key));
                absorb_value(hasher, value);
            }
            hasher.update(b"}");
        }
    }
}
