//! Stores the results that can't be inlined, and hands them back to their owners.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::{
    Page, Policy, fit,
    inline::{cut, fits},
    mark,
    notice::{self, Disposition},
    off_thread,
    page::Request,
    present_inline, spills,
    sweep::Sweeper,
    view::{self, Views},
};
use crate::{
    Access, ArtifactRef, Code, Error, Id, Identity, Limits, Output, Result, Text, Trust,
    artifacts::{Artifact, Artifacts, Metadata, lost},
    clock::now_ms,
};

const URL_PREFIX: &str = "toolbay://results/";

/// The call that a result belongs to.
pub struct Origin<'a> {
    pub id: Id,
    pub owner: &'a Identity,
    pub trust: Trust,
    /// The tool's policy.
    pub policy: &'a Policy,
    /// The app's own URL for the result.
    pub link: Option<&'a str>,
}

/// What the model and the app are told of a result.
#[derive(Debug, Clone)]
pub struct Presented {
    pub content: Text,
    pub artifact: Option<ArtifactRef>,
    /// Why storage failed, for the app. The model is told only that it did.
    pub storage_error: Option<Error>,
}

impl From<Text> for Presented {
    fn from(content: Text) -> Self {
        Self { content, artifact: None, storage_error: None }
    }
}

pub struct ResultStorage {
    artifacts: Arc<dyn Artifacts>,
    policy: Policy,
    result_bytes: usize,
    views: Views,
    sweeper: Sweeper,
}

impl ResultStorage {
    /// `policy` is the runtime's, and sets the size of a page.
    pub fn new(artifacts: Arc<dyn Artifacts>, policy: Policy, limits: &Limits) -> Self {
        let sweeper = Sweeper::new(policy.keep_ms);
        Self { artifacts, policy, result_bytes: limits.result_bytes, views: Views::new(), sweeper }
    }

    /// Checks that the storage can be used.
    pub async fn open(&self) -> Result<()> {
        self.artifacts.open().await?;
        self.sweeper.start_if_due(&self.artifacts, self.policy.keep_ms);
        Ok(())
    }

    /// Applies the size policy. It never fails: where a result can't be stored, its summary says so.
    pub async fn present(&self, output: &Output, origin: &Origin<'_>) -> Presented {
        match (present_inline(output, origin.trust, origin.policy), &output.content) {
            (Some(content), _) => content.into(),
            (None, Some(own)) => self.present_own(own, output, origin).await,
            (None, None) => self.store_and_summarise(output, origin, origin.policy.inline_bytes).await,
        }
    }

    /// For a tool that gave its own text, where that or the value is too large. What is left out of the text can be read.
    async fn present_own(&self, own: &str, output: &Output, origin: &Origin<'_>) -> Presented {
        let Origin { trust, policy, .. } = *origin;
        let is_whole = fits(own, trust, policy);
        // Where the text is a few words and then the value, the words are kept and the value is summarised.
        let preface = output.body.json().filter(|_| !is_whole).and_then(|json| own.strip_suffix(&**json));
        let preface = preface.map(|words| format!("{}\n", mark::apply(words.trim_end(), trust)));
        if let Some(preface) =
            preface.filter(|words| words.len() + 2 * notice::LEAST_NOTICE_BYTES <= policy.inline_bytes / 2)
        {
            let presented = self.store_and_summarise(output, origin, policy.inline_bytes - preface.len()).await;
            return Presented { content: (preface + &*presented.content).into(), ..presented };
        }
        let mut presented = Presented::from(fit(own, trust, policy));
        if let Some(json) = output.body.json().filter(|json| !policy.inlines(json.len(), trust)) {
            let (disposition, artifact) = self.store_value(json, output, origin).await;
            (presented.artifact, presented.storage_error) = (artifact, disposition.storage_error());
        }
        if !is_whole {
            let id = Id::random();
            let disposition = self.store(id, &Value::from(own).to_string().into(), origin).await;
            presented.storage_error = disposition.storage_error().or(presented.storage_error);
            presented.content = cut(own, matches!(disposition, Disposition::Stored(_)).then_some(id), trust, policy);
        }
        presented
    }

    /// Like [`Self::present`], for a result that has only `budget` bytes of its turn left.
    ///
    /// The content passes the budget only where the shortest notice does.
    pub async fn shrink(&self, output: &Output, origin: &Origin<'_>, budget: usize) -> Presented {
        let budget = budget.min(origin.policy.inline_bytes);
        // The result may be stored already, and for longer than the tool's policy says, as a recorded call's is.
        let stored = self.artifacts.find(origin.id).await.ok().flatten();
        let left_ms = stored.map_or(0, |stored| stored.metadata().expires_at_ms.saturating_sub(now_ms()));
        let policy = Policy { keep_ms: origin.policy.keep_ms.max(left_ms), ..*origin.policy };
        let origin = &Origin { policy: &policy, ..*origin };
        // Storing a text that is no longer than its notice would save nothing.
        let fits = |content: &Text| content.len() <= budget.max(notice::LEAST_NOTICE_BYTES);
        let Some(own) = &output.content else {
            return match present_inline(output, origin.trust, origin.policy).filter(fits) {
                Some(content) => content.into(),
                None => self.store_and_summarise(output, origin, budget).await,
            };
        };
        let mut presented = self.present(output, origin).await;
        if !fits(&presented.content) {
            // The tool chose what the model sees, so it is that text, not the value, that the notice leads to.
            let json = Text::from(Value::from(own.as_str()).to_string());
            let disposition = self.store(Id::random(), &json, origin).await;
            presented.storage_error = disposition.storage_error().or(presented.storage_error);
            presented.content = summarise(&json, disposition, origin.trust, budget).await;
        }
        presented
    }

    async fn store_and_summarise(&self, output: &Output, origin: &Origin<'_>, budget: usize) -> Presented {
        let Some(json) = output.body.json() else {
            return Text::from(notice::over_limit(self.result_bytes)).into();
        };
        let (disposition, artifact) = self.store_value(json, output, origin).await;
        let storage_error = disposition.storage_error();
        Presented { content: summarise(json, disposition, origin.trust, budget).await, artifact, storage_error }
    }

    async fn store_value(
        &self,
        json: &Text,
        output: &Output,
        origin: &Origin<'_>,
    ) -> (Disposition, Option<ArtifactRef>) {
        let mut disposition = self.store(origin.id, json, origin).await;
        let mut artifact = None;
        if matches!(disposition, Disposition::Stored(_)) && spills(output, origin.policy) {
            let ours = format!("{URL_PREFIX}{}", origin.id);
            let url = origin.link.unwrap_or(&ours).to_owned();
            artifact = Some(ArtifactRef { url: url.clone(), bytes: json.len() as u64 });
            disposition = Disposition::Spilled(origin.id, vec![url, ours]);
        }
        (disposition, artifact)
    }

    async fn store(&self, id: Id, json: &Text, origin: &Origin<'_>) -> Disposition {
        if json.len() > self.result_bytes {
            return Disposition::OverLimit(self.result_bytes);
        }
        let owner = Identity { run_id: None, ..origin.owner.clone() };
        let expires_at_ms = now_ms().saturating_add(origin.policy.keep_ms).min(Limits::NONE);
        let metadata = Metadata::new(owner, origin.trust, json.len() as u64, expires_at_ms);
        let stored = self.artifacts.put(id, metadata, json.to_bytes()).await;
        // After a failure too: a full disk is a likely cause.
        self.sweeper.start_if_due(&self.artifacts, origin.policy.keep_ms);
        stored.map_or_else(Disposition::StorageFailed, |()| Disposition::Stored(id))
    }

    /// Answers a call of `read_result`. Errors are worded for the model.
    pub async fn read_result(&self, arguments_json: &str, reader: &Identity) -> Result<Page> {
        let request = Request::parse(arguments_json)?;
        let is_reader = |owner: &Identity| {
            owner.tenant() == reader.tenant()
                && owner.user_id == reader.user_id
                && owner.session_id == reader.session_id
        };
        let found = self.find(&request.id, is_reader).await.map_err(view::for_model)?;
        let (id, artifact) = found.ok_or_else(|| not_found(&request.id))?;
        let view = self.views.get(id, &*artifact, request.path.as_deref().unwrap_or_default()).await?;
        request.answer(&view, &*artifact, self.policy.inline_bytes).await
    }

    /// The whole JSON text of a stored result.
    pub async fn read(&self, url_or_id: &str, access: &Access) -> Result<Bytes> {
        let found = self.find(url_or_id, |owner| access.reaches(owner)).await?;
        let (_, artifact) = found.ok_or_else(|| not_found(url_or_id))?;
        let json = artifact.read(0..artifact.metadata().bytes).await?;
        let checked = off_thread(json.len(), move || view::intact(&json).is_some().then_some(json)).await;
        checked.flatten().ok_or_else(|| lost("its text is damaged"))
    }

    /// Deletes every stored result whose owner the access reaches.
    pub async fn delete(&self, access: &Access) -> Result<()> {
        let deleted = self.artifacts.delete(access).await;
        self.views.forget(access);
        deleted
    }

    /// A result that has expired or is someone else's is the same as none.
    async fn find(
        &self,
        url_or_id: &str,
        may_read: impl FnOnce(&Identity) -> bool,
    ) -> Result<Option<(Id, Box<dyn Artifact>)>> {
        let Some(id) = id_in(url_or_id) else { return Ok(None) };
        let found = self.artifacts.find(id).await?;
        let readable =
            found.filter(|found| !found.metadata().has_expired(now_ms()) && may_read(&found.metadata().owner));
        Ok(readable.map(|artifact| (id, artifact)))
    }
}

async fn summarise(json: &Text, disposition: Disposition, trust: Trust, budget: usize) -> Text {
    let (json, shortest) = (json.clone(), notice::shortest(json.len(), &disposition, budget));
    off_thread(json.len(), move || notice::write(&json, &disposition, trust, budget)).await.unwrap_or(shortest).into()
}

/// Takes an id, our URL, or an app's link that has the id in it.
fn id_in(reference: &str) -> Option<Id> {
    if reference.starts_with("https://") || reference.starts_with("http://") {
        return reference.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').find_map(|word| word.parse().ok());
    }
    reference.strip_prefix(URL_PREFIX).unwrap_or(reference).parse().ok()
}

fn not_found(reference: &str) -> Error {
    let shown = &reference[..reference.floor_char_boundary(80)];
    Error::new(Code::NotFound, format!("No stored result is at {shown:?}. Check the id; the result may have expired."))
}
