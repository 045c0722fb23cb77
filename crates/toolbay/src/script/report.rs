//! What the model is told of a script: its logs and its value, or why it stopped and what it had done by then.

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use serde_json::{Value, json};

use super::{
    Conclusion,
    guest::Uncaught,
    journal::{Effect, Ended, Fault, Made},
    media::Placeholders,
    run::Call,
};
use crate::{Body, Code, Error, Failure, Id, Output, Result, Status, transaction::UndoError};

/// Past this many calls in a list, the rest are counted by tool.
const LISTED: usize = 50;
const MESSAGE_BYTES: usize = 2000;
/// What a line of the log counts for besides its text.
const LINE_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Logs {
    text: String,
    weight: usize,
}

impl Logs {
    pub fn add(&mut self, lines: Vec<String>, limit: usize) -> Result<()> {
        for line in lines {
            self.weight += LINE_BYTES + line.len();
            if self.weight > limit {
                return Err(Error::limit("The script logged too much", "limits.eventBytes", limit));
            }
            self.text.extend([&line, "\n"]);
        }
        Ok(())
    }
}

/// Where a script was when it was stopped, as far as is known.
pub(super) enum Place<'a> {
    Running(u32),
    /// With the line that set the timer.
    Sleeping(u32),
    Awaiting(&'a Made),
    After(&'a Made),
    Start,
}

impl Made {
    fn describe(&self) -> String {
        let line = self.line.map(|line| format!(", at line {line}")).unwrap_or_default();
        format!("{}({}){line}", self.name, self.preview)
    }
}

impl From<Uncaught> for Fault {
    fn from(Uncaught { code, mut message, line }: Uncaught) -> Self {
        if message.len() > MESSAGE_BYTES {
            message.replace_range(message.floor_char_boundary(MESSAGE_BYTES).., "…");
        }
        Self { status: Status::Error, error: Error::new(code, message), line }
    }
}

impl Fault {
    pub fn cancelled(place: Place<'_>) -> Self {
        Self::stopped(Status::Cancelled, Code::Cancelled, "The script was cancelled", place)
    }

    pub fn timed_out(limit: Option<Duration>, place: Place<'_>) -> Self {
        let what = format!("The script timed out after {} ms", limit.unwrap_or_default().as_millis());
        Self::stopped(Status::Timeout, Code::Timeout, &what, place)
    }

    fn stopped(status: Status, code: Code, what: &str, place: Place<'_>) -> Self {
        let (message, line) = match place {
            Place::Running(line) => (format!("{what}, while it ran line {line}."), Some(line)),
            Place::Sleeping(line) => (format!("{what}, while it waited for a timer, at line {line}."), Some(line)),
            Place::Awaiting(call) => (format!("{what}, while it waited for {}.", call.describe()), call.line),
            Place::After(call) => (format!("{what}. Its last call was {}.", call.describe()), call.line),
            Place::Start => (format!("{what}, before it made any call."), None),
        };
        Self { status, error: Error::new(code, message), line }
    }

    pub fn in_doubt(call: &Made, ended: &Ended) -> Self {
        let (code, how) = match ended.status {
            Status::Timeout => (Code::Timeout, "timed out"),
            _ => (Code::Cancelled, "was cancelled"),
        };
        let message =
            format!("The script was stopped, because a call {how} after it had started: {}.", call.describe());
        Self { status: Status::Error, error: Error::new(code, message), line: call.line }
    }

    pub fn rolled_back_in_doubt() -> Self {
        let error = Error::new(Code::Conflict, "The script was stopped, because the outcome of a call was lost.");
        Self { status: Status::Error, error, line: None }
    }
}

pub(super) struct Report<'a> {
    pub script: Id,
    pub calls: &'a [Call],
    pub logs: &'a Logs,
    pub media: &'a Placeholders,
    pub is_atomic: bool,
}

impl Report<'_> {
    /// It has the media whose placeholders the script has returned or logged.
    pub fn returned(&self, mut body: Body) -> Output {
        let (mut content, mut logged, mut shown) = (self.edits(), self.logged(), Placeholders::default());
        if !self.media.parts.is_empty() {
            if let Some(json) = body.json() {
                body = Body::Json(shown.take_from(self.media, json).into());
            }
            logged = shown.take_from(self.media, &logged);
        }
        let media = shown.parts;
        if content.is_empty() && self.logs.text.is_empty() && body.json().is_some() {
            return Output { body, media, ..Output::default() };
        }
        // The value comes first, as it is the end of a long text that is cut.
        match body.json() {
            Some(json) => content.extend(["Returned: ", json]),
            None => {
                let count = self.calls.len();
                let calls = if count == 1 { "1 call".to_owned() } else { format!("{count} calls") };
                content
                    .push_str(&format!("The script made {calls}, and returned nothing. Use `return` to see a value."));
            }
        }
        Output { body, content: Some(content + &logged), media, ..Output::default() }
    }

    pub fn failed(&self, Fault { mut error, line, .. }: Fault, undo_errors: &[UndoError]) -> Failure {
        error.message = format!("{}\n{}", error.message, self.effects());
        for UndoError { step, kind, .. } in undo_errors.iter().take(LISTED) {
            let _ = write!(error.message, "\nThe undo {kind:?} of step {step} failed, and will be tried again.");
        }
        let content = Some(format!("{}{}{}", self.edits(), error.message, self.logged()));
        if self.with_effect(Effect::Taken).chain(self.with_effect(Effect::InDoubt)).next().is_some() {
            error.retryable = Some(false);
        }
        Failure { content, ..self.with_details(error, line).into() }
    }

    /// The numbers of the calls that must be resolved before it can go on.
    pub fn unknown_calls(&self) -> Vec<usize> {
        let ended = self.calls.iter().filter_map(|call| call.ended.as_ref());
        ended.filter(|ended| ended.stops_script && ended.status == Status::Unknown).map(|ended| ended.call).collect()
    }

    pub fn unknown(&self) -> Conclusion {
        let numbers = self.unknown_calls();
        let first = numbers.first().map(|number| &self.calls[*number].made);
        let message = format!(
            "The script has stopped, because the outcome of a call is unknown: {}. Don't repeat it. It goes on once the \
             app has resolved that call.\n{}",
            first.map(Made::describe).unwrap_or_default(),
            self.effects(),
        );
        let error = self.with_details(Error::new(Code::Unknown, message), first.and_then(|call| call.line));
        Conclusion::Unknown(error, numbers.into_iter().map(|number| self.script.child(number)).collect())
    }

    pub fn interrupted(&self, cause: Error) -> Conclusion {
        let message = format!(
            "The script was interrupted by a failure in the app ({}). Don't repeat it: the app can resume it.",
            cause.code
        );
        let error = Error::new(Code::Unknown, message).with_details(json!({ "cause": cause }));
        Conclusion::Unknown(error, Vec::new())
    }

    fn logged(&self) -> String {
        if self.logs.text.is_empty() { String::new() } else { format!("\nLogged:\n{}", self.logs.text.trim_end()) }
    }

    fn edits(&self) -> String {
        let edit = |call: &Call| Some(format!("{}: {}\n", call.made.describe(), call.ended.as_ref()?.edit.as_ref()?));
        self.calls.iter().filter_map(edit).take(LISTED).collect()
    }

    fn with_effect(&self, effect: Effect) -> impl Iterator<Item = (usize, &Call)> {
        self.calls.iter().enumerate().filter(move |(_, call)| call.ended.as_ref().is_some_and(|it| it.effect == effect))
    }

    fn effects(&self) -> String {
        let taken = if self.is_atomic { "These calls had no undo, so they stand" } else { "These calls took effect" };
        let lists = [
            self.list(Effect::Taken, &format!("{taken}. Don't repeat them:")),
            self.list(Effect::InDoubt, "These calls may have taken effect. Check before repeating them:"),
        ];
        let lists = lists.into_iter().flatten().collect::<Vec<_>>().join("\n");
        match (self.is_atomic && !self.calls.is_empty(), lists.is_empty()) {
            (true, true) => "It has been undone, so no call took effect.".to_owned(),
            (true, false) => format!("It has been undone, except as follows.\n{lists}"),
            (false, true) => "No call took effect.".to_owned(),
            (false, false) => lists,
        }
    }

    fn list(&self, effect: Effect, heading: &str) -> Option<String> {
        let mut calls = self.with_effect(effect).map(|(_, call)| &call.made);
        let mut lines: Vec<_> = calls.by_ref().take(LISTED).map(Made::describe).collect();
        let mut others = BTreeMap::<&str, usize>::new();
        calls.for_each(|call| *others.entry(&call.name).or_default() += 1);
        lines.extend(others.into_iter().map(|(name, count)| format!("{count} more of {name}")));
        (!lines.is_empty()).then(|| format!("{heading}\n- {}", lines.join("\n- ")))
    }

    /// Adds the line and the whole lists, for the app.
    fn with_details(&self, error: Error, line: Option<u32>) -> Error {
        let entry = |(number, call): (usize, &Call)| json!({ "id": self.script.child(number), "name": call.made.name, "line": call.made.line });
        let list = |effect| self.with_effect(effect).map(entry).collect::<Value>();
        let mut details = error.details.as_deref().filter(|it| it.is_object()).cloned().unwrap_or_else(|| json!({}));
        (details["tookEffect"], details["inDoubt"]) = (list(Effect::Taken), list(Effect::InDoubt));
        if let Some(line) = line {
            details["line"] = line.into();
        }
        error.with_details(details)
    }
}
