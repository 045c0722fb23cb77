//! Passes a guest's events and outcome to its call, and keeps what it prints in order with what it emits.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::json;
use toolbay::{
    Code, Error, Outcome, Result, Run,
    mask::{Credentials, Cut},
};

use super::output::{Capture, Channel, Printed};
use crate::Sandbox;

/// What a guest has said of its result.
pub(super) enum Report {
    Outcome(Outcome),
    /// The last partial result stands. `content` replaces what the model would get of it.
    Nothing {
        content: Option<String>,
    },
}

impl Report {
    pub(super) fn outcome(self) -> Option<Outcome> {
        if let Self::Outcome(outcome) = self { Some(outcome) } else { None }
    }
}

pub(super) struct Reporter {
    /// Absent outside a call, as while a component describes itself.
    run: Option<Run>,
    secrets: Credentials,
    stdout: Mutex<Capture>,
    stderr: Mutex<Capture>,
    finished: AtomicBool,
}

impl Reporter {
    pub(super) fn new(run: Option<Run>, sandbox: &Sandbox) -> Self {
        let secrets = sandbox.printed_credentials.clone();
        Self { run, secrets, stdout: Mutex::default(), stderr: Mutex::default(), finished: false.into() }
    }

    pub(super) fn run(&self) -> Result<&Run> {
        self.run.as_ref().ok_or_else(|| Error::new(Code::Unsupported, "`describe` runs outside any call."))
    }

    /// Gives the event's sequence number, or `None` once the call is over.
    pub(super) fn report(&self, event: impl FnOnce(&Run) -> Option<u64>) -> Option<u64> {
        for channel in [Channel::Stdout, Channel::Stderr] {
            self.show(channel, Capture::take_unfinished_line);
        }
        event(self.run.as_ref()?)
    }

    pub(super) fn finish(&self, report: Report) -> Option<u64> {
        let sequence = self.report(|run| match report {
            Report::Outcome(outcome) => run.finish(Some(outcome)),
            Report::Nothing { content } => run.finish_with_latest(content),
        })?;
        self.finished.store(true, Ordering::Relaxed);
        Some(sequence)
    }

    /// Ends the call on the guest's behalf, unless it is over already.
    pub(super) fn conclude(&self, outcome: Outcome) {
        self.report(|run| run.finish(Some(outcome)));
    }

    /// Whether the guest ended the call itself.
    pub(super) fn has_finished(&self) -> bool {
        self.finished.load(Ordering::Relaxed)
    }

    pub(super) fn print(&self, channel: Channel, bytes: &[u8]) {
        self.show(channel, |capture| capture.write(bytes));
    }

    pub(super) fn last_stderr(&self) -> String {
        let stderr = self.stderr.lock();
        let cut = if stderr.is_tail_whole() { Cut::Neither } else { Cut::Start };
        self.masked(&String::from_utf8_lossy(stderr.tail()), cut)
    }

    fn show(&self, channel: Channel, take: impl FnOnce(&mut Capture) -> Option<Printed>) {
        let (kind, capture) = match channel {
            Channel::Stdout => ("stdout", &self.stdout),
            Channel::Stderr => ("stderr", &self.stderr),
        };
        let printed = take(&mut capture.lock());
        if let Some((Printed { bytes, truncated }, run)) = printed.zip(self.run.as_ref()) {
            let cut = if truncated { Cut::End } else { Cut::Neither };
            let mut event = json!({ "text": self.masked(&String::from_utf8_lossy(&bytes), cut) });
            if truncated {
                event["truncated"] = true.into();
            }
            run.emit(kind, event.to_string().into());
        }
    }

    pub(super) fn masked(&self, text: &str, cut: Cut) -> String {
        self.secrets.mask_text(text, cut).into_owned()
    }
}
