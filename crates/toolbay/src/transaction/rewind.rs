//! How far back a failure goes, under `onFailure: "rewind"`.

use crate::{CallResult, Code, Status};

/// How many steps may always be made again, however short the transaction.
const LEAST_BUDGET: u32 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    /// Undo this step and all later ones, and go on from it.
    From(u32),
    Abort,
}

/// Whether doing earlier steps again can't help: the arguments were bad, a person said no, or the fault may pass.
pub(super) fn needs_no_rewind(result: &CallResult) -> bool {
    result.status != Status::Error
        || result.error.as_ref().is_none_or(|error| {
            error.retryable == Some(true) || matches!(error.code, Code::InvalidInput | Code::StoreUnavailable)
        })
}

/// Chooses where to rewind to, from what has been tried so far.
#[derive(Default)]
pub(super) struct Planner {
    /// How often it has backed up since the transaction last got past a failure.
    backups: u32,
    /// The furthest step that has failed and not worked since.
    stuck_at: u32,
    has_reset: bool,
    longest: u32,
    /// How many steps have had to be made again.
    replayed: u32,
}

impl Planner {
    pub fn note_success(&mut self, step: u32) {
        self.longest = self.longest.max(step);
        if step >= self.stuck_at {
            (self.backups, self.stuck_at) = (0, 0);
        }
    }

    /// Goes to the step that produced the bad value. With none: back one, back two, once to the start, then no more.
    pub fn after_failure(&mut self, step: u32, producer: Option<u32>) -> Plan {
        (self.longest, self.stuck_at) = (self.longest.max(step), self.stuck_at.max(step));
        let target = match producer {
            Some(producer) => producer,
            None if self.backups < 2 => {
                self.backups += 1;
                step.saturating_sub(self.backups).max(1)
            }
            None if !self.has_reset => {
                self.has_reset = true;
                1
            }
            None => return Plan::Abort,
        };
        self.replayed += step - target + 1;
        if self.replayed <= self.budget() { Plan::From(target) } else { Plan::Abort }
    }

    /// 2·N·log2(N), for the most steps that the transaction has had.
    fn budget(&self) -> u32 {
        let steps = f64::from(self.longest);
        ((2.0 * steps * steps.log2()).ceil() as u32).max(LEAST_BUDGET)
    }
}
