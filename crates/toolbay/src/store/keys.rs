//! How stores recognise a session, an allowance, and a call that has been made before. All are part of the store format.

use std::path::Path;

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Record;
use crate::{
    Identity, Status,
    clock::DAY_MS,
    hooks::Proposal,
    json::{self, Node},
    limits::MAX_DEPTH,
};

/// What trust belongs to, within a tenant: a session, or else a run, or else a user.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TrustKey {
    text: String,
    is_user: bool,
}

impl TrustKey {
    /// A user's mark is written at most this often, and lasts this much longer than a day to make up for it.
    pub(crate) const REFRESH_MS: u64 = 1000;

    /// Calls that have no user either share one key.
    pub fn of(identity: &Identity) -> Self {
        let (kind, id) = conversation(identity).unwrap_or(("user", identity.user_id.as_deref().unwrap_or_default()));
        let tenant = identity.tenant();
        Self { text: format!("{}:{tenant}:{kind}:{id}", tenant.len()), is_user: kind == "user" }
    }

    /// A file goes by its contents, so that the mark follows it through links and renames within its workspace.
    pub(crate) fn of_file(workspace: &Path, contents: &[u8]) -> Self {
        let mut hasher = Sha256::new();
        hash_part(&mut hasher, Some(&workspace.to_string_lossy()));
        hasher.update(contents);
        Self { text: format!("file:{:x}", hasher.finalize()), is_user: false }
    }

    /// The key as a store writes it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// How long a mark lasts after it was last written. A session's or a run's lasts for good.
    pub fn lasts_ms(&self) -> Option<u64> {
        self.is_user.then_some(DAY_MS + Self::REFRESH_MS)
    }

    /// The earliest time at which a mark that is unexpired at `now` was written.
    pub fn marked_since(&self, now: u64) -> u64 {
        self.lasts_ms().map_or(0, |lasts_ms| now.saturating_sub(lasts_ms))
    }
}

/// One caller's allowance under one quota.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct AllowanceKey(pub [u8; 16]);

impl AllowanceKey {
    pub(crate) fn of<const N: usize>(parts: [Option<&str>; N]) -> Self {
        let mut hasher = Sha256::new();
        parts.into_iter().for_each(|part| hash_part(&mut hasher, part));
        let hash = hasher.finalize();
        Self(std::array::from_fn(|index| hash[index]))
    }
}

/// The same for any two spellings of one input.
pub(crate) fn input_hash(input: &str) -> String {
    let mut hasher = Sha256::new();
    match json::parse(input, MAX_DEPTH) {
        Ok(input) => hash_value(&mut hasher, &input),
        Err(_) => hasher.update(input),
    }
    BASE64_URL_SAFE_NO_PAD.encode(hasher.finalize())
}

/// The keys under which a repeat of a gated call finds the original.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinKeys {
    /// The caller, the tool, the arguments and the provider's call id.
    pub exact: Option<String>,
    /// The same without the call id. Absent with no session, run or user.
    pub waiting: Option<String>,
    /// Whether the call has a session or a run. Outside one, equal calls are likely to be distinct.
    pub in_conversation: bool,
    /// Whether a standing approval answers the call, so that no person would notice a duplicate.
    pub is_preapproved: bool,
    /// Whether nothing tells this call from a retry of an earlier one, so that it joins more readily.
    pub may_be_retry: bool,
}

impl JoinKeys {
    /// The keys of a call whose id is the app's own. An empty id counts as none.
    pub fn of(call: &Proposal, call_id: Option<&str>) -> Self {
        Self::hash(call, call_id.filter(|call_id| !call_id.is_empty()), None)
    }

    /// The keys of a script's call. It joins nothing but an earlier attempt to record that very call.
    pub(crate) fn of_inner_call(id: crate::Id) -> Self {
        Self { exact: Some(id.to_string()), ..Self::default() }
    }

    /// The keys of a call whose id a model chose. `turn` tells the turn that made it from the conversation's others.
    pub fn of_model_call(call: &Proposal, call_id: Option<&str>, turn: Option<&str>) -> Self {
        let is_unique = call_id.is_some_and(|id| !crate::providers::call_ids::may_repeat(id, &call.name));
        if is_unique || (turn.is_some() && conversation(&call.identity).is_some()) {
            return Self::hash(call, Some(call_id.unwrap_or_default()), turn);
        }
        Self { may_be_retry: true, ..Self::hash(call, None, None) }
    }

    /// Whether the call joins this one, which its `waiting` key leads to.
    pub fn joins(&self, earlier: &Record) -> bool {
        let is_unanswered = matches!(earlier.stage.status(), Status::Running | Status::Unknown) || earlier.result_owed;
        // No approval would stop a second script from repeating the calls of one that has yet to end.
        let is_waiting = earlier.stage.status() == Status::Pending || (earlier.call.is_script && !earlier.has_ended());
        let is_repeat = is_waiting || (self.may_be_retry && is_unanswered);
        (self.in_conversation && is_repeat) || (self.is_preapproved && earlier.result_owed)
    }

    /// The keys that only calls with these fixed values share.
    pub(crate) fn with_fixed(self, values: &str) -> Self {
        let narrow = |key: String| BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(key + values));
        Self { exact: self.exact.map(narrow), waiting: self.waiting.map(narrow), ..self }
    }

    /// What the equal calls of one turn share.
    pub fn of_turn(&self) -> Option<&String> {
        self.waiting.as_ref().filter(|_| self.in_conversation)
    }

    fn hash(call: &Proposal, call_id: Option<&str>, turn: Option<&str>) -> Self {
        let conversation = conversation(&call.identity);
        let has_caller = conversation.is_some() || call.identity.user_id.is_some();
        if call_id.is_none() && !has_caller {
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
            hash_part(&mut hasher, part);
        }
        hash_value(&mut hasher, &input);
        let key = |call_id, turn: Option<&str>| {
            let mut hasher = hasher.clone();
            hash_part(&mut hasher, call_id);
            turn.inspect(|turn| hash_part(&mut hasher, Some(turn)));
            BASE64_URL_SAFE_NO_PAD.encode(hasher.finalize())
        };
        let (exact, waiting) = (call_id.map(|_| key(call_id, turn)), has_caller.then(|| key(None, None)));
        Self { exact, waiting, in_conversation: conversation.is_some(), ..Self::default() }
    }
}

fn conversation(identity: &Identity) -> Option<(&'static str, &str)> {
    let session = identity.session_id.as_deref().map(|id| ("session", id));
    session.or_else(|| identity.run_id.as_deref().map(|id| ("run", id)))
}

/// Each part is prefixed with its length, so that no two lists of parts hash alike.
fn hash_part(hasher: &mut Sha256, part: Option<&str>) {
    hasher.update(part.map_or(u64::MAX, |part| part.len() as u64).to_be_bytes());
    hasher.update(part.unwrap_or_default());
}

/// Arguments hash alike if they differ only in spacing, escapes, key order or the spelling of a number.
fn hash_value(hasher: &mut Sha256, node: &Node<'_>) {
    match node {
        Node::Null => hasher.update(b"n"),
        Node::Bool(value) => hasher.update(if *value { b"t" } else { b"f" }),
        Node::Number(_) => {
            hasher.update(b"d");
            hasher.update(node.as_f64().unwrap_or_default().to_be_bytes());
        }
        Node::String(text) => {
            hasher.update(b"s");
            hash_part(hasher, Some(text));
        }
        Node::Array(items) => {
            hasher.update(b"[");
            items.iter().for_each(|item| hash_value(hasher, item));
            hasher.update(b"]");
        }
        Node::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            hasher.update(b"{");
            for (key, value) in members {
                hasher.update(b"k");
                hash_part(hasher, Some(key));
                hash_value(hasher, value);
            }
            hasher.update(b"}");
        }
    }
}
