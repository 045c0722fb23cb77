//! Standing approvals in the store. `terms.rs` says what one covers.
//!
//! Each is two documents, which are written and expire together: one under its id, and one under the key by which a
//! call finds it.

mod terms;

use std::sync::Arc;

pub use self::terms::{Remember, RememberPer, StandingApproval};
use self::terms::{may_be_answered, parse};
use crate::{
    Access, Code, Error, Id, Result, StandingId,
    engine::Services,
    hooks::Proposal,
    store::{Address, Document, Expect, Revision, Selection},
    tools::Tool,
};

const BY_ID: &str = "toolbay.standing";
const BY_KEY: &str = "toolbay.standing-keys";

#[derive(Clone)]
pub(crate) struct StandingApprovals(pub Arc<Services>);

impl StandingApproval {
    /// Its documents, to be saved with the decision that gave it.
    pub(super) fn revisions(&self) -> Result<Vec<Revision>> {
        let keep_ms = self.expires_at.map(|expires_at| expires_at - self.created_at);
        let put = |address, standing: &Self| Revision::put(address, serde_json::json!(standing).to_string(), keep_ms);
        // The key stands for the values, which may be large.
        let brief = Self { input: "null".into(), ..self.clone() };
        Ok(vec![put(by_id(self.identity.tenant(), self.id), self), put(self.by_key()?, &brief)])
    }

    fn by_key(&self) -> Result<Address> {
        let id = format!("{}{}", self.key_for(&self.identity, &parse(&self.input)?), self.id);
        Ok(Address::new(BY_KEY, self.identity.tenant(), id))
    }
}

fn by_id(tenant: &str, id: StandingId) -> Address {
    Address::new(BY_ID, tenant, id)
}

impl StandingApprovals {
    /// One that answers a gated call. It takes two reads for each `per` and `same` that the user has for the tool,
    /// however many values have been approved, and one read where there are none.
    pub async fn answering(&self, call: &Proposal, tool: &Tool) -> Result<Option<StandingApproval>> {
        let (identity, mut after) = (&call.identity, None);
        if identity.session_id.is_none() && identity.user_id.is_none() || !call.held_for.iter().all(may_be_answered) {
            return Ok(None);
        }
        let under = |prefix| Selection { prefix, ..Selection::all(BY_KEY, Some(identity.tenant())) };
        let of_tool = under(StandingApproval::tool_prefix(&call.name, identity));
        while let Some(next) = self.0.store.select(Selection { after, limit: Some(1), ..of_tool.clone() }).await?.pop()
        {
            let Some(example) = self.read(&next) else {
                after = Some(next.address.id);
                continue;
            };
            let key = example.key_for(identity, &parse(&call.input)?);
            if let Some((_, found)) = self.select(under(key)).await?.into_iter().find(|(_, it)| it.covers(call, tool)) {
                return Ok(Some(found));
            }
            // No key has a character above this one.
            after = Some(example.terms_prefix() + "~");
        }
        Ok(None)
    }

    /// Whether it has been neither revoked nor outlived.
    pub async fn is_in_force(&self, tenant: &str, id: StandingId) -> Result<bool> {
        Ok(self.0.store.load(by_id(tenant, id)).await?.is_some())
    }

    /// Oldest first.
    pub async fn list(&self, access: &Access) -> Result<Vec<StandingApproval>> {
        let found =
            self.select(Selection::all(BY_ID, access.tenant())).await?.into_iter().map(|(_, standing)| standing);
        let mut reached: Vec<_> = found.filter(|standing| access.reaches(&standing.identity)).collect();
        reached.sort_by_key(|standing| standing.created_at);
        Ok(reached)
    }

    pub async fn revoke(&self, id: StandingId, access: &Access) -> Result<StandingApproval> {
        let found = self.select(Selection { prefix: id.to_string(), ..Selection::all(BY_ID, access.tenant()) }).await?;
        if let Some((version, standing)) = found.into_iter().find(|(_, standing)| access.reaches(&standing.identity)) {
            let own = Revision::delete(by_id(standing.identity.tenant(), id)).expecting(Expect::Version(version));
            if self.0.store.save(vec![own, Revision::delete(standing.by_key()?)], Id::random()).await? {
                return Ok(standing);
            }
        }
        let message = format!("No standing approval has the id {id}. It may have expired, or been revoked.");
        Err(Error::new(Code::NotFound, message))
    }

    /// Each with its document's version.
    async fn select(&self, selection: Selection) -> Result<Vec<(Id, StandingApproval)>> {
        let documents = self.0.store.select(selection).await?;
        self.0.warn_of_damaged_rows();
        Ok(documents.iter().filter_map(|document| Some((document.version, self.read(document)?))).collect())
    }

    /// One that is damaged answers nothing.
    fn read(&self, Document { address, json, .. }: &Document) -> Option<StandingApproval> {
        let is_in_place =
            |it: &StandingApproval| address.collection == BY_ID || address.id.starts_with(&it.terms_prefix());
        let standing = serde_json::from_str(json).ok().filter(is_in_place);
        if standing.is_none() {
            let Address { collection, id, .. } = address;
            let message =
                format!("The document {id:?} in {collection} is damaged, so it is passed over. Delete its row.");
            self.0.listeners.warn_once("TOOLBAY_STORE", message);
        }
        standing
    }
}
