//! The engine's methods for calls and approvals. The work is in `pipeline/`, `calls/` and `approval/`.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::{
    AccessRequest, CallList, CallOptions, CallRequest, Engine, Events, ListRequest, Proposal, Remember,
    StandingApproval,
};
use crate::{Access, CallResult, Code, Id, Identity, Opaque, Result, StandingId, Text, Trust, approval::decision::Yes};

impl Engine {
    /// Takes a call to its result, or as far as it can go for now: `pending` or `running`.
    /// Nothing that a model or a tool does makes it fail. Dropping the future cancels the call.
    pub async fn call(&self, request: CallRequest, options: CallOptions) -> Arc<CallResult> {
        self.pipeline.call(request, options).await
    }

    /// Runs calls of one identity in order: one at a time, but neighbours that are read-only or `parallel` side by
    /// side. They don't taint each other, and together they inline no more than `results.turnBytes`.
    pub async fn call_turn(&self, calls: Vec<(CallRequest, CallOptions)>) -> Vec<Arc<CallResult>> {
        self.pipeline.call_turn(calls).await
    }

    /// Runs an approved call under the identity that made it. Every other resumer, in any process, gets the same
    /// result. A call that is undecided or over comes back as it is.
    pub async fn resume(&self, id: Id, access: &Access, options: CallOptions) -> Result<Arc<CallResult>> {
        self.pipeline.resume(id, access, options).await
    }

    /// A call's current result, which may be `pending` or `running`.
    pub async fn get(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        self.pipeline.calls.get(id, access).await
    }

    /// A call's final result, whichever process brings it about. Fails with `closed` if the engine closes first.
    pub async fn wait(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        self.pipeline.calls.wait(id, access).await
    }

    /// Cancels a call, and gives its result. One that another process runs stays `running` until that one finds out.
    pub async fn cancel(&self, id: Id, access: &Access) -> Result<Arc<CallResult>> {
        self.pipeline.cancel(id, access, &CallOptions::default()).await
    }

    /// As [`Engine::cancel`], for a host whose hooks need `locals`: a script's last result passes `onToolResult`.
    #[doc(hidden)]
    pub async fn cancel_with(&self, id: Id, access: &Access, options: &CallOptions) -> Result<Arc<CallResult>> {
        self.pipeline.cancel(id, access, options).await
    }

    /// A call's events, from the first.
    pub fn events(&self, id: Id, access: Access) -> Events {
        Events::new(self.pipeline.calls.clone(), self.pipeline.tools.clone(), id, access)
    }

    /// A page of the stored calls.
    ///
    /// # Errors
    /// `invalid_argument` for a cursor that no page in this order gave, or text that is too long.
    pub async fn list_calls(&self, access: Access, request: ListRequest) -> Result<CallList> {
        self.pipeline.calls.list(access, request).await
    }

    /// The calls that wait for a decision, oldest first.
    pub async fn approvals(&self, access: &Access) -> Result<Vec<Proposal>> {
        self.pipeline.approvals.list(access).await
    }

    /// Records a yes, once. An `edit` that is invalid or that `onToolCall` denies is refused, and the call stays
    /// undecided. If this engine lacks the tool or the hook, the one that runs the call checks the edit.
    pub async fn approve(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        edit: Option<Text>,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        self.approve_and_remember(id, access, by, edit, None, locals).await
    }

    /// As [`Engine::approve`]. With `remember`, the same write makes a standing approval for the arguments that run.
    ///
    /// # Errors
    /// `invalid_argument` if the call lacks the session, the user or a field that `remember` names. It stays undecided.
    pub async fn approve_and_remember(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        edit: Option<Text>,
        remember: Option<Remember>,
        locals: &Opaque,
    ) -> Result<Arc<CallResult>> {
        self.pipeline.approvals.approve(id, access, Yes { by, edit, remember }, &self.pipeline.tools, locals).await
    }

    /// A stored call's arguments as they were written, and its tool's description.
    #[doc(hidden)]
    pub async fn review(&self, id: Id, access: &Access) -> Result<impl Serialize + use<>> {
        self.pipeline.approvals.review(id, access, &self.pipeline.tools).await
    }

    /// Completes and checks an edit as [`Engine::approve`] would, and decides nothing.
    #[doc(hidden)]
    pub async fn preview_edit(
        &self,
        id: Id,
        access: &Access,
        edit: Text,
        options: &CallOptions,
    ) -> Result<impl Serialize + use<>> {
        self.pipeline.approvals.preview_edit(id, access, edit, &self.pipeline.tools, options).await
    }

    /// The standing approvals that are in force, oldest first.
    pub async fn standing_approvals(&self, access: &Access) -> Result<Vec<StandingApproval>> {
        self.pipeline.approvals.standing.list(access).await
    }

    /// Ends a standing approval, and gives it. A call that it has answered and that has yet to start is parked instead.
    pub async fn revoke_standing(&self, id: StandingId, access: &Access) -> Result<StandingApproval> {
        self.pipeline.approvals.standing.revoke(id, access).await
    }

    /// Revokes a session's standing approvals, cancels its calls that have yet to start, and deletes its stored results.
    #[doc(hidden)]
    pub async fn end_session(&self, tenant: String, session: String, options: &CallOptions) -> Result<()> {
        let (tenant_id, session_id) = (Some(tenant.clone()), Some(session.clone()));
        let access = Access::Matching(Identity { tenant_id, session_id, ..Identity::default() });
        for standing in self.standing_approvals(&access).await? {
            match self.revoke_standing(standing.id, &access).await {
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => {}
            }
        }
        for script in self.pipeline.stopped_scripts(&access).await? {
            self.pipeline.cancel(script.id(), &access, options).await?;
        }
        self.pipeline.calls.end_session(tenant, session).await
    }

    /// Starts recovery ahead of the first use, for a host whose `notify` is to hear what a crash left.
    #[doc(hidden)]
    pub fn start_recovery(&self) {
        self.pipeline.transactions.start_recovery();
    }

    /// Records a no, once. The reason reaches the model.
    pub async fn deny(
        &self,
        id: Id,
        access: &Access,
        by: Option<String>,
        reason: Option<String>,
    ) -> Result<Arc<CallResult>> {
        self.pipeline.approvals.deny(id, access, by, reason).await
    }

    /// Marks a session (else a run, else a user) as having read untrusted content that came by another way than a tool.
    pub async fn distrust(&self, identity: &Identity) -> Result<()> {
        self.pipeline.calls.trust.mark_if_untrusted(Trust::Untrusted, identity).await
    }

    /// The bytes of a stored result, by its URL or id.
    pub async fn read_artifact(&self, url: &str, access: &Access) -> Result<Bytes> {
        let access = match access {
            // A stored result belongs to a session, and not to one run of it.
            Access::Matching(owner) => &Access::Matching(Identity { run_id: None, ..owner.clone() }),
            other => other,
        };
        self.pipeline.results.storage.read(url, access).await
    }

    /// What a host's access options reach.
    #[doc(hidden)]
    pub fn access(&self, request: AccessRequest) -> Result<Access> {
        request.resolve(self.pipeline.require_tenant)
    }

    /// Waits for the undos of a failed call. They run once its tool has stopped, which may be after its result.
    #[doc(hidden)]
    pub async fn undone(&self, id: Id) {
        if let Some(undone) = self.pipeline.calls.registry.get(id).and_then(|call| call.undone()) {
            self.pipeline.transactions.stopped().run_until_cancelled(undone.cancelled()).await;
        }
    }
}
