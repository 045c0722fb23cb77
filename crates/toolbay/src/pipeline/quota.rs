//! The stage that holds a call to its quotas.
//!
//! Only the charge is atomic, so that decides, as the tool starts. A call that may wait for a person is also checked
//! beforehand, so that nobody is asked about one that can't run, and an approver sees which quotas a yes would pass.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{CallGuard, CallOptions, Gated, Gates, Pipeline, approval::IfApproved};
use crate::{
    CallResult, Outcome, Text, Trust,
    hooks::{HeldFor, Proposal},
    quota::Reservation,
    store::{JoinKeys, Record, input_hash},
    tools::Tool,
};

/// How quotas recognise a call's repeats. Both are of the input as the model wrote it, as a library's defaults may be
/// random.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RepeatKeys {
    /// Present if a quota has `sameInput`.
    pub input_hash: Option<String>,
    /// Present if a quota may park the call.
    pub join: Option<JoinKeys>,
    /// A step joins nothing, and nor does a script's call.
    pub is_step: bool,
    /// Present if it is a script, which joins an earlier one as it is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Box<JoinKeys>>,
}

impl Gates {
    /// `keys` are worked out only if they may be needed.
    pub(super) fn repeat_keys(
        &self,
        tool: &str,
        as_written: &str,
        keys: impl Fn() -> JoinKeys,
        is_step: bool,
    ) -> RepeatKeys {
        RepeatKeys {
            input_hash: self.quotas.compare_inputs(tool).then(|| input_hash(as_written)),
            join: self.quotas.deferring(tool).next().map(|_| keys()),
            is_step,
            script: None,
        }
    }

    /// The quotas that would hold the call if it started now. An `Err` is a denial.
    ///
    /// A repeat of a gated call costs nothing, so it is let through to join that call.
    pub(super) async fn check_quotas(
        &self,
        call: &Proposal,
        tool: &Tool,
        other_gates: Vec<HeldFor>,
        repeat: &RepeatKeys,
        keys: impl Fn() -> JoinKeys,
        options: &CallOptions,
    ) -> Result<Vec<HeldFor>, Outcome> {
        let cost =
            self.quotas.cost(call, repeat.input_hash.as_deref(), &options.locals).await.map_err(Outcome::Error)?;
        let Some(cost) = cost else { return Ok(Vec::new()) };
        let Some(exceeded) = cost.check().await? else { return Ok(Vec::new()) };
        let verdict = exceeded.held_for();
        let gated = Proposal { held_for: other_gates, ..call.clone() };
        let is_preapproved = !gated.held_for.is_empty() && self.standing.answering(&gated, tool).await?.is_some();
        // A deferred call joins as any gated one does, unless it needs its standing approval to.
        let may_miss_original = !repeat.is_step && (verdict.is_err() || is_preapproved);
        if may_miss_original && self.is_repeat(&JoinKeys { is_preapproved, ..keys() }, options).await? {
            return Ok(Vec::new());
        }
        Ok(verdict?)
    }

    /// The gates of a call that repeats one which a quota has parked. There may be room for it by now, but if it ran, a
    /// yes to the first would do the work twice.
    pub(super) async fn join_deferred(
        &self,
        tool: &str,
        repeat: &RepeatKeys,
        options: &CallOptions,
    ) -> Result<Vec<HeldFor>, Outcome> {
        Ok(match &repeat.join {
            Some(keys) if !repeat.is_step && self.is_repeat(keys, options).await? => {
                self.quotas.deferring(tool).map(|name| HeldFor::Quota { name: name.to_owned() }).collect()
            }
            _ => Vec::new(),
        })
    }

    async fn is_repeat(&self, keys: &JoinKeys, options: &CallOptions) -> Result<bool, Outcome> {
        let is_in_turn = options.place.as_ref().is_some_and(|place| place.repeats().has(|| keys.clone()));
        Ok(is_in_turn || self.quotas.would_join(keys).await?)
    }
}

impl Pipeline {
    /// Charges a call that is about to start on this `input`. It gives the gates of one that must wait for a person instead.
    pub(super) async fn charge(&self, guard: &mut CallGuard, input: &Text) -> Result<Option<Gated>, Outcome> {
        guard.check_live()?;
        let call = guard.call().shown().ok_or(Outcome::Cancelled)?;
        let call = Proposal { input: input.clone(), trust: guard.trust, ..call };
        let (locals, input_hash) = (guard.locals().clone(), guard.repeat.input_hash.clone());
        let charge = async {
            let cost = self.gates.quotas.cost(&call, input_hash.as_deref(), &locals).await.map_err(Outcome::Error)?;
            Ok::<_, Outcome>(if let Some(cost) = cost { Some(cost.charge().await?) } else { None })
        };
        match (guard.race(charge).await?, guard.claim().map(|claim| claim.writer())) {
            (None, _) => {}
            (Some(Ok(reservation)), writer) => {
                guard.reservation = Some(reservation);
                // The store may have taken longer than an approved call's claim lasts.
                if let Some(writer) = writer {
                    guard.race(writer.confirm()).await?;
                }
            }
            // Its approver didn't see these quotas, and a call is approved only once.
            (Some(Err(exceeded)), Some(_)) => return Err(exceeded.denial().into()),
            (Some(Err(exceeded)), None) => {
                let keys = guard.repeat.join.take().unwrap_or_default();
                return Ok(Some(Gated { held_for: exceeded.held_for()?, keys }));
            }
        }
        Ok(None)
    }

    /// Charges an approved call that can still be parked. An `Err` has the quotas that would park it.
    ///
    /// After a denial or a failure it stays uncharged, and [`Pipeline::charge`] says why.
    pub(super) async fn charge_before_claim(
        &self,
        record: &Record,
        trust: Trust,
        options: &CallOptions,
    ) -> Result<Option<Reservation>, Vec<HeldFor>> {
        let call = Proposal { trust, ..record.call.clone() };
        let charge = async {
            let cost = self.gates.quotas.cost(&call, record.input_hash.as_deref(), &options.locals).await.ok()??;
            cost.charge().await.ok()
        };
        match self.results.record_context(record, &options.locals).within_time_limit(charge).await {
            Ok(Some(Ok(reservation))) => Ok(Some(reservation)),
            Ok(Some(Err(exceeded))) => exceeded.held_for().map_or(Ok(None), Err),
            _ => Ok(None),
        }
    }

    /// [`Pipeline::hold`], which leads back to `execute` if the call joins an approved one.
    pub(super) fn hold_for_quotas<'a>(
        self: &'a Arc<Self>,
        guard: Box<CallGuard>,
        gated: Gated,
        options: &'a CallOptions,
    ) -> BoxFuture<'a, Arc<CallResult>> {
        Box::pin(self.hold(guard, gated, options, IfApproved::Run))
    }

    /// For a framework that must know now whether a call will wait: the gates of one that a quota would park.
    pub(super) async fn check_deferring(
        &self,
        guard: &mut CallGuard,
        options: &CallOptions,
    ) -> Result<Option<Gated>, Outcome> {
        let Some(keys) = guard.repeat.join.clone() else { return Ok(None) };
        let repeat = guard.repeat.clone();
        let (call, tool) = guard.call().shown().zip(guard.tool().cloned()).ok_or(Outcome::Cancelled)?;
        let held_for =
            guard.race(self.gates.check_quotas(&call, &tool, Vec::new(), &repeat, || keys.clone(), options)).await?;
        Ok((!held_for.is_empty()).then_some(Gated { held_for, keys }))
    }
}
