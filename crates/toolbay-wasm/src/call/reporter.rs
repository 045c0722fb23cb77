//! The one way from a guest to its call, which keeps what it prints in order with what it emits.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use serde_json::json;
use toolbay::{Outcome, Run};

use super::output::{Capture, Channel, Printed};
use crate::{Sandbox, sandbox::Mounts};

/// Masking shorter values would garble ordinary text.
const SHORTEST_MASKED: usize = 6;

pub(super) struct Reporter {
    /// Absent while a component describes itself.
    run: Option<Run>,
    mounts: Option<Arc<Mounts>>,
    stdout: Mutex<Capture>,
    stderr: Mutex<Capture>,
    finished: AtomicBool,
}

impl Reporter {
    pub(super) fn new(run: Option<Run>, sandbox: &Sandbox) -> Self {
        let mounts = sandbox.mounts.clone();
        Self { run, mounts, stdout: Mutex::default(), stderr: Mutex::default(), finished: false.into() }
    }

    /// Gives the event's sequence number, or `None` once the call is over.
    pub(super) fn report(&self, event: impl FnOnce(&Run) -> Option<u64>) -> Option<u64> {
        for channel in [Channel::Stdout, Channel::Stderr] {
            self.show(channel, Capture::take_unfinished_line);
        }
        event(self.run.as_ref()?)
    }

    pub(super) fn finish(&self, outcome: Option<Outcome>) -> Option<u64> {
        let sequence = self.report(|run| run.finish(outcome))?;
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
        self.readable(self.stderr.lock().tail())
    }

    fn show(&self, channel: Channel, take: impl FnOnce(&mut Capture) -> Option<Printed>) {
        let (kind, capture) = match channel {
            Channel::Stdout => ("stdout", &self.stdout),
            Channel::Stderr => ("stderr", &self.stderr),
        };
        let printed = take(&mut capture.lock());
        if let Some((Printed { bytes, truncated }, run)) = printed.zip(self.run.as_ref()) {
            let mut event = json!({ "text": self.readable(&bytes) });
            if truncated {
                event["truncated"] = true.into();
            }
            run.emit(kind, event.to_string().into());
        }
    }

    /// Output ends up in logs and before the model, so a secret that was printed by accident is masked.
    /// It is shown line by line, and so are secrets masked.
    fn readable(&self, bytes: &[u8]) -> String {
        let secrets = self.mounts.iter().flat_map(|mounts| mounts.secret_values()).flat_map(str::lines);
        secrets
            .filter(|line| line.len() >= SHORTEST_MASKED)
            .fold(String::from_utf8_lossy(bytes).into_owned(), |text, line| text.replace(line, "[secret]"))
    }
}
