//! What a standing approval covers. Nothing here does I/O.

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Code, Error, Id, Identity, Limits, Result, StandingId, Text, Trust,
    clock::{DAY_MS, now_ms},
    hooks::{HeldFor, Proposal},
    json::{self, Node},
    limits::MAX_DEPTH,
    store::Record,
    tools::Tool,
};

/// Whose calls a standing approval answers. Either way, they are of one tenant and one user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RememberPer {
    /// Those of the approved call's session.
    Session,
    /// Those of its user, in any session.
    User,
}

/// Asks that a yes also answer later calls. Start from [`Remember::per`], and set its fields.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Remember {
    /// Whose calls.
    pub per: RememberPer,
    /// The fields of the input that must equal those that were approved. `None` is the whole input.
    pub same: Option<Vec<String>>,
    /// How long it lasts. `None` is a day.
    pub for_ms: Option<u64>,
}

impl Remember {
    /// For a day, and for the same input.
    pub fn per(per: RememberPer) -> Self {
        Self { per, same: None, for_ms: None }
    }
}

/// A yes that answers later calls. Its serialised form is part of the store format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StandingApproval {
    /// Its id, which the decision of each call that it answers has.
    pub id: StandingId,
    /// The tool.
    pub name: Text,
    /// Its tenant and user, and its session if it is for one.
    pub identity: Identity,
    /// Whose calls it answers.
    pub per: RememberPer,
    /// As in [`Remember`], sorted.
    pub same: Option<Vec<String>>,
    /// The JSON text of what must be the same.
    pub input: Text,
    /// The gates that it answers for.
    pub held_for: Vec<HeldFor>,
    /// The trust of the call that was approved. If that was trusted, it answers no untrusted call.
    pub trust: Trust,
    /// Who gave it.
    pub by: Option<String>,
    /// The call that was approved.
    pub approved_call: Id,
    /// When it was given, in Unix milliseconds.
    pub created_at: u64,
    /// When it ends, if it does.
    pub expires_at: Option<u64>,
    /// The digest of the tool that the approved call was made for.
    pub(super) tool_hash: Option<String>,
}

impl StandingApproval {
    /// The standing approval for a yes to a call, on `approved` arguments. Only with its `tool` can `same` name a field
    /// that the call leaves out.
    pub(crate) fn new(
        Remember { per, mut same, for_ms }: Remember,
        Record { call, tool_hash, .. }: &Record,
        approved: &str,
        by: Option<String>,
        tool: Option<&Tool>,
    ) -> Result<Self> {
        let refuse = |problem: String| Err(Error::new(Code::InvalidArgument, format!("remember.{problem}")));
        let Identity { tenant_id, user_id, session_id, .. } = call.identity.clone();
        let (kind, owner) = if per == RememberPer::Session { ("session", &session_id) } else { ("user", &user_id) };
        if owner.is_none() {
            return refuse(format!("per is {kind:?}, but call {} has no {kind}Id.", call.id));
        }
        let for_ms = for_ms.unwrap_or(DAY_MS);
        if for_ms == 0 {
            return refuse("forMs must be above 0.".into());
        }
        let input = parse(approved)?;
        let declared = tool.and_then(|tool| tool.input.schema.document().get("properties"));
        let is_known = |field: &str| input.get(field).is_some() || declared.is_some_and(|it| it.get(field).is_some());
        if let Some(unknown) = same.iter().flatten().find(|field| !is_known(field)) {
            let fields: Vec<_> = input.as_object().unwrap_or_default().iter().map(|(key, _)| key).take(32).collect();
            return refuse(format!("same names {unknown:?}, which is no field of this call. It has {fields:?}."));
        }
        if let Some(same) = &mut same {
            same.sort_unstable();
            same.dedup();
        }
        // Older store formats don't say which gate held a call.
        let mut held_for = if call.held_for.is_empty() { vec![HeldFor::Tool] } else { call.held_for.clone() };
        held_for.retain(may_be_answered);
        let (session_id, created_at) = (session_id.filter(|_| per == RememberPer::Session), now_ms());
        Ok(Self {
            id: StandingId::random(),
            name: call.name.clone(),
            identity: Identity { tenant_id, user_id, session_id, ..Identity::default() },
            per,
            input: pick(&input, same.as_deref()).into(),
            same,
            held_for,
            trust: call.trust,
            by,
            approved_call: call.id,
            created_at,
            expires_at: (for_ms < Limits::NONE).then(|| created_at + for_ms),
            tool_hash: tool_hash.clone(),
        })
    }

    /// Whether it answers a call that has its [key](Self::key_for). Like any yes, it is for one definition of a pinned tool.
    pub(super) fn covers(&self, call: &Proposal, tool: &Tool) -> bool {
        let has_changed = tool.is_pinned() && tool.differs_from(self.tool_hash.as_deref());
        let count = |gates: &[HeldFor], gate| gates.iter().filter(|other| *other == gate).count();
        let is_covered = |gate| count(&call.held_for, gate) <= count(&self.held_for, gate);
        !has_changed && call.trust <= self.trust && call.held_for.iter().all(is_covered)
    }

    /// The start of the keys of a user's standing approvals for a tool.
    pub(super) fn tool_prefix(name: &str, identity: &Identity) -> String {
        key_part(&json!([name, identity.user_id]).to_string())
    }

    /// The start of the keys of those that also have its `per` and `same`.
    pub(super) fn terms_prefix(&self) -> String {
        Self::tool_prefix(&self.name, &self.identity) + &key_part(&json!([self.per, self.same]).to_string())
    }

    /// The key of those with its terms that were given for this call's session and values.
    pub(super) fn key_for(&self, identity: &Identity, input: &Node<'_>) -> String {
        let session = identity.session_id.as_ref().filter(|_| self.per == RememberPer::Session);
        self.terms_prefix() + &key_part(&json!(session).to_string()) + &key_part(&pick(input, self.same.as_deref()))
    }
}

/// A quota's limit is never waived in advance.
pub(super) fn may_be_answered(gate: &HeldFor) -> bool {
    matches!(gate, HeldFor::Tool | HeldFor::Hook { .. })
}

pub(super) fn parse(input: &str) -> Result<Node<'_>> {
    json::parse(input, MAX_DEPTH)
        .map_err(|error| Error::new(Code::InvalidInput, format!("The input isn't JSON: {error}.")))
}

/// The JSON of these fields of an input, in any spelling, or of all of it. A field that is absent stays so.
fn pick(input: &Node<'_>, fields: Option<&[String]>) -> String {
    let Some(fields) = fields else { return input.to_json() };
    let members = input.as_object().unwrap_or_default().iter();
    let named = members.filter(|(key, _)| fields.iter().any(|field| json::may_read_as(key, field)));
    Node::Object(named.cloned().collect()).to_json()
}

fn key_part(json: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json::digest(json)) + "."
}
