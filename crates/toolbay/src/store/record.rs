//! A recorded call, and the only changes that it can go through.
//!
//! ```text
//! Pending -> Approved -> Running -> Done
//!    |          |           \-> Lost -> Done   (a late outcome, or an operator's resolution)
//!    \----------+-> Denied, Expired or Cancelled
//! ```
//!
//! No arrow leads back from `Running`, so a call starts at most once. One that a standing approval answers begins as
//! `Approved`, and goes back to `Pending` if that approval ends, or a quota runs out, before the call starts. So does one
//! whose edit is refused by the engine that was to run it.
//!
//! A script is the exception, since a replay repeats none of its work: it goes from `Running` to `Suspended` and back, and
//! can be claimed again while it is `unknown`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Notified;
use crate::{
    CallResult, Decision, Id, Repair, StandingId, Status, Text, TransactionId, Trust,
    call_result::is_default,
    hooks::{HeldFor, Proposal},
    script::Terms,
};

/// How far a recorded call has come.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Stage {
    /// It waits for a decision.
    Pending,
    /// It may start.
    Approved,
    /// One engine has the right to run it.
    Running {
        /// The token that identifies the claimant on every write.
        claim: Id,
        /// When the claim runs out, unless it is renewed.
        lease_until: u64,
        /// Whether someone has asked the claimant to stop.
        cancel_requested: bool,
        /// What the caller was given when the tool went to the background.
        interim: Option<Arc<CallResult>>,
    },
    /// It is a script that no engine is running, and that can't go on until one of its calls is decided.
    Suspended {
        /// Those calls.
        waiting_for: Vec<Id>,
        /// When a timer of its own lets it go on anyway.
        wake_at: Option<u64>,
    },
    /// It started, and its claim ran out.
    Lost {
        /// The claimant may still report a late outcome.
        claim: Id,
    },
    /// An approver said no.
    Denied,
    /// It didn't start in time.
    Expired,
    /// It was cancelled before it started.
    Cancelled,
    /// It has a result.
    Done {
        /// The result.
        result: Arc<CallResult>,
    },
}

impl Stage {
    /// The status that an app sees.
    pub fn status(&self) -> Status {
        match self {
            Self::Pending | Self::Approved | Self::Suspended { .. } => Status::Pending,
            Self::Running { .. } => Status::Running,
            Self::Lost { .. } => Status::Unknown,
            Self::Denied | Self::Expired => Status::Denied,
            Self::Cancelled => Status::Cancelled,
            Self::Done { result } => result.status,
        }
    }

    /// Whether the call has yet to start, and still could.
    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Pending | Self::Approved)
    }

    /// A claim with no time on it yet: [`Record::stamp`] adds the store's clock to `lease_ms`.
    pub fn claimed(claim: Id, lease_ms: u64) -> Self {
        Self::Running { claim, lease_until: lease_ms, cancel_requested: false, interim: None }
    }
}

/// An operator's resolution of a call whose outcome was lost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolution {
    /// Who gave it.
    pub by: Option<String>,
    /// When, in Unix milliseconds.
    pub at: u64,
}

/// A claimant's request to extend its claim.
#[derive(Debug, Clone, Copy)]
pub struct Renewal {
    /// The claim that it holds.
    pub claim: Id,
    /// How much longer the claim is to last.
    pub lease_ms: u64,
    /// It has used the event numbers below this.
    pub next_seq: u64,
}

/// What a claimant learns by renewing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClaimStatus {
    /// The claim is still held.
    Held,
    /// The claim is still held, and someone has asked for the call to stop.
    CancelRequested,
    /// The claim has run out, or the call is over.
    Ended,
}

impl ClaimStatus {
    /// Reads the stage that a renewal left behind.
    pub fn after(applied: bool, stage: &Stage) -> Self {
        match stage {
            _ if !applied => Self::Ended,
            Stage::Running { cancel_requested: true, .. } => Self::CancelRequested,
            _ => Self::Held,
        }
    }
}

/// An approver's arguments, and how far they have been checked.
#[derive(Debug, Clone)]
pub struct Edit {
    /// JSON text.
    pub input: Text,
    /// See [`Record::input_complete`].
    pub is_complete: bool,
    /// See [`Record::edit_passed_hook`].
    pub passed_hook: bool,
}

impl<T: Into<Text>> From<T> for Edit {
    fn from(unchecked: T) -> Self {
        Self { input: unchecked.into(), is_complete: false, passed_hook: false }
    }
}

/// Something that may happen to a recorded call.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Change {
    /// `onApproval` left it undecided, so it is parked.
    Park,
    /// An approver decides, perhaps with other arguments.
    Decide { approved: bool, by: Option<String>, reason: Option<String>, edit: Option<Edit> },
    /// The standing approval that answered it has ended, or these quotas have no room for it, so it is parked.
    Reopen { standing: StandingId, quotas: Vec<HeldFor> },
    /// The edit that was made at this time can't run, so the call is parked as it was before.
    RefuseEdit { decided_at: u64, reason: String },
    /// Ends a call that hasn't started, or asks the claimant of a running one to stop.
    Cancel,
    /// Ends a call that hasn't started, and leaves any other as it is.
    CancelIfWaiting,
    /// Takes the one right to run it.
    Claim { claim: Id, lease_ms: u64 },
    /// Extends the claim. With `interim`, its tool has gone to the background.
    Renew { renewal: Renewal, interim: Option<Arc<CallResult>> },
    /// The claimant reports the result, which is event `next_seq`.
    Finish { claim: Id, next_seq: u64, result: Arc<CallResult> },
    /// An operator says how an `unknown` call really ended.
    Resolve { result: Arc<CallResult>, by: Option<String> },
    /// The model has been given the result that it was owed.
    Deliver,
    /// The claimant of a script gives its claim up, unless it has been asked to stop.
    Suspend { claim: Id, waiting_for: Vec<Id>, wake_at: Option<u64> },
    /// The script that made the call has ended, and no longer needs its record.
    Release,
    /// A server says which API key made the call. Only the first counts.
    SetKey(String),
}

/// All that a store keeps of a call, but for what it emitted. Its serialised form is part of the store format.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// The call as the model made it.
    pub call: Proposal,
    /// The provider's id.
    pub call_id: Option<String>,
    /// The transaction that it is a step of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transaction: Option<TransactionId>,
    /// Present if it is a script.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Box<Terms>>,
    /// Whether the script that made it still needs this record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_needed: bool,
    /// What was changed in the model's arguments.
    pub repairs: Vec<Repair>,
    /// The trust of what the tool gives, for processes that don't have the tool.
    pub result_trust: Trust,
    /// When it was recorded, in Unix milliseconds on the store's clock, as are all of its times.
    pub created_at: u64,
    /// When it was claimed, if it had been approved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<u64>,
    /// When its stage last changed.
    pub updated_at: u64,
    /// When it is denied if it hasn't started.
    pub expires_at: u64,
    /// Whether `tool_awaiting_approval` is among its events.
    pub parked: bool,
    /// Whether the model was told `pending`, and has not been given the result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result_owed: bool,
    /// Present if the engine that recorded it has a `notify`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notified: Option<Notified>,
    /// The approver's answer.
    pub decision: Option<Decision>,
    /// The approver's arguments, which run in place of the model's.
    pub edit: Option<Text>,
    /// Why its last edit was taken back. A store may still have that edit, and must leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit_refusal: Option<String>,
    /// Whether [`Record::input`] has all of its defaults. Otherwise it gets them when it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_complete: bool,
    /// Whether a runtime's `onToolCall` has seen the edit. Otherwise it is asked when the call runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edit_passed_hook: bool,
    /// What a quota with `sameInput` knows the model's arguments by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_hash: Option<String>,
    /// The hash of its tool's definition, if it was held for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_hash: Option<String>,
    /// The API key that made it, if that key lists only its own calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    /// Who replaced `unknown`.
    pub resolution: Option<Resolution>,
    /// The number of its next event.
    pub next_seq: u64,
    /// How far it has come.
    pub stage: Stage,
}

impl Record {
    /// A record whose times count from zero until a store stamps it.
    pub fn new(call: Proposal, call_id: Option<String>, repairs: Vec<Repair>, stage: Stage, approval_ms: u64) -> Self {
        Self {
            is_needed: call.parent_id.is_some(),
            call,
            call_id,
            script: None,
            transaction: None,
            repairs,
            result_trust: Trust::Trusted,
            created_at: 0,
            started_at: None,
            updated_at: 0,
            expires_at: approval_ms,
            parked: false,
            result_owed: false,
            notified: None,
            decision: None,
            edit: None,
            edit_refusal: None,
            input_complete: false,
            edit_passed_hook: false,
            input_hash: None,
            tool_hash: None,
            key_id: None,
            resolution: None,
            next_seq: 1,
            stage,
        }
    }

    /// The call's id.
    pub fn id(&self) -> Id {
        self.call.id
    }

    /// The arguments that run.
    pub fn input(&self) -> &Text {
        self.edit.as_ref().unwrap_or(&self.call.input)
    }

    /// How long it took to get its own result, without the wait for approval.
    pub fn duration_ms(&self) -> Option<u64> {
        let began = self.started_at.or(self.decision.is_none().then_some(self.created_at))?;
        let has_result = matches!(&self.stage, Stage::Done { result } if result.status.is_final());
        (has_result && self.resolution.is_none()).then(|| self.updated_at.saturating_sub(began))
    }

    /// Starts a new record's times at `now`.
    pub fn stamp(&mut self, now: u64) {
        (self.created_at, self.updated_at) = (now, now);
        self.expires_at = self.expires_at.saturating_add(now);
        self.decision.iter_mut().for_each(|decision| decision.at = now);
        if let Stage::Running { lease_until, .. } = &mut self.stage {
            *lease_until = lease_until.saturating_add(now);
        }
    }

    /// When its approval or its claim expires.
    pub fn due_at(&self) -> Option<u64> {
        match self.stage {
            Stage::Pending | Stage::Approved => Some(self.expires_at),
            Stage::Running { lease_until, .. } => Some(lease_until),
            _ => None,
        }
    }

    /// Expires an approval or a claim that is due. Returns whether that changed the record.
    pub fn age(&mut self, now: u64) -> bool {
        let Some(due_at) = self.due_at().filter(|due_at| *due_at <= now) else { return false };
        self.stage = match self.stage {
            Stage::Running { claim, .. } => Stage::Lost { claim },
            _ => Stage::Expired,
        };
        self.updated_at = due_at;
        true
    }

    /// Whether an aged record may be pruned. An `unknown` call stays until someone resolves it.
    pub fn is_stale(&self, now: u64, keep_ms: u64) -> bool {
        self.has_ended() && !self.is_needed && self.updated_at.saturating_add(keep_ms) <= now
    }

    /// Whether it has a result that nothing will replace.
    pub fn has_ended(&self) -> bool {
        let status = self.stage.status();
        status.is_final() && status != Status::Unknown
    }

    /// Whether an engine may take the right to run it now.
    pub fn may_be_claimed(&self) -> bool {
        match &self.stage {
            Stage::Approved | Stage::Suspended { .. } => true,
            stage if self.call.is_script => stage.status() == Status::Unknown,
            // A script repeats a read that was lost, but a yes is good for one start.
            Stage::Lost { .. } => {
                self.is_needed && self.call.annotations.read_only == Some(true) && self.decision.is_none()
            }
            _ => false,
        }
    }

    /// Ages the record, then makes the change if its stage allows. Returns whether it did.
    pub fn apply(&mut self, change: Change, now: u64) -> bool {
        self.age(now);
        let may_be_claimed = self.may_be_claimed();
        match (change, &mut self.stage) {
            (Change::Park, Stage::Pending) if !self.parked => self.park(),
            (Change::Decide { approved, by, reason, edit }, Stage::Pending) => {
                let edited = edit.is_some();
                self.decision = Some(Decision { approved, by, at: now, reason, edited, standing_id: None });
                if let Some(Edit { input, is_complete, passed_hook }) = edit {
                    (self.edit, self.input_complete, self.edit_passed_hook) = (Some(input), is_complete, passed_hook);
                    self.edit_refusal = None;
                }
                self.result_owed = self.parked;
                self.stage = if approved { Stage::Approved } else { Stage::Denied };
            }
            (Change::Reopen { standing, quotas }, Stage::Approved)
                if self.decision.as_ref().is_some_and(|decision| decision.standing_id == Some(standing)) =>
            {
                (self.stage, self.decision) = (Stage::Pending, None);
                self.call.held_for.extend(quotas);
                self.park();
            }
            (Change::RefuseEdit { decided_at, reason }, Stage::Approved)
                if self.decision.as_ref().is_some_and(|decision| decision.edited && decision.at == decided_at) =>
            {
                (self.stage, self.decision, self.edit, self.edit_refusal) = (Stage::Pending, None, None, Some(reason));
                // Only the calls of an earlier format lack both.
                self.input_complete = self.tool_hash.is_some();
                self.notified = self.notified.and(Some(Notified::Nothing));
                self.park();
            }
            (Change::Cancel | Change::CancelIfWaiting, Stage::Pending | Stage::Approved) => {
                self.stage = Stage::Cancelled
            }
            (Change::Cancel, Stage::Running { cancel_requested, .. }) => *cancel_requested = true,
            (Change::Claim { claim, lease_ms }, stage) if may_be_claimed => {
                if matches!(stage, Stage::Approved) {
                    self.started_at = Some(now);
                }
                self.stage = Stage::claimed(claim, now.saturating_add(lease_ms));
            }
            (
                Change::Renew { renewal: Renewal { claim, lease_ms, next_seq }, interim },
                Stage::Running { claim: held, lease_until, interim: shown, .. },
            ) if claim == *held => {
                *lease_until = now.saturating_add(lease_ms);
                *shown = interim.or(shown.take());
                self.next_seq = self.next_seq.max(next_seq);
            }
            (
                Change::Finish { claim, next_seq, result },
                Stage::Running { claim: held, .. } | Stage::Lost { claim: held },
            ) if claim == *held => {
                self.next_seq = self.next_seq.max(next_seq);
                self.stage = Stage::Done { result };
            }
            (
                Change::Suspend { claim, waiting_for, wake_at },
                Stage::Running { claim: held, cancel_requested: false, .. } | Stage::Lost { claim: held },
            ) if claim == *held => {
                (self.stage, self.result_owed) = (Stage::Suspended { waiting_for, wake_at }, true);
            }
            (Change::Release, _) => return std::mem::take(&mut self.is_needed),
            (Change::SetKey(key_id), _) if self.key_id.is_none() => return self.key_id.replace(key_id).is_none(),
            (Change::Resolve { result, by }, stage) if stage.status() == Status::Unknown => {
                self.resolution = Some(Resolution { by, at: now });
                self.stage = Stage::Done { result };
            }
            (Change::Deliver, stage) if stage.status().is_final() => return std::mem::take(&mut self.result_owed),
            _ => return false,
        }
        self.updated_at = now;
        true
    }

    /// Makes a new record one that a standing approval has answered.
    pub(crate) fn approve_by(&mut self, standing: StandingId, by: Option<String>) {
        let standing_id = Some(standing);
        self.decision = Some(Decision { approved: true, by, at: 0, reason: None, edited: false, standing_id });
        self.stage = Stage::Approved;
    }

    pub(crate) fn park(&mut self) {
        (self.parked, self.result_owed) = (true, true);
        self.next_seq = 2;
    }

    /// About how much memory the record holds.
    pub fn weight(&self) -> usize {
        let result = if let Stage::Done { result } = &self.stage { result.weight() } else { 0 };
        size_of::<Self>() + self.call.input.len() + self.edit.as_ref().map_or(0, |edit| edit.len()) + result
    }
}
