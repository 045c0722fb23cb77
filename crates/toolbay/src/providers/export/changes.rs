//! The record of what an export did, and where.

use serde_json::json;

use crate::{
    Code, Error,
    providers::{Provider, clip},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Change {
    pub path: String,
    /// Whether the provider no longer enforces something, or can't express it. Otherwise only the form has changed.
    pub is_lost: bool,
    pub message: String,
}

impl Change {
    pub fn reshaped(path: &str, message: impl Into<String>) -> Self {
        Self { path: path.to_owned(), is_lost: false, message: message.into() }
    }

    pub fn lost(path: &str, message: impl Into<String>) -> Self {
        Self { is_lost: true, ..Self::reshaped(path, message) }
    }
}

/// Why a schema can't be exported.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub code: Code,
    pub path: String,
    pub reason: String,
}

impl Refusal {
    pub fn into_error(self, tool: &str, provider: Provider) -> Error {
        let Self { code, path, reason } = self;
        let place = if path.is_empty() { "the root of its input" } else { &path };
        Error::new(code, format!("The tool \"{tool}\" can't be exported for {provider}, at {place}: {reason}"))
            .with_details(json!({ "tool": tool, "path": path }))
    }
}

/// A way down from a schema to one within it.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Property(&'a str),
    OtherKeys,
    Position(usize),
    Items,
    /// To another schema for the same value, such as a branch.
    Same,
}

/// Follows a walk through a schema, so that each change and refusal knows its path.
#[derive(Default)]
pub(super) struct Log {
    pub path: String,
    pub changes: Vec<Change>,
}

impl Log {
    /// Starts on a definition, or with `None` on the root.
    pub fn begin(&mut self, definition: Option<&str>) {
        self.path = definition.map(|name| format!("$defs.{name}")).unwrap_or_default();
    }

    /// Takes a step, and gives what [`Log::leave`] needs to undo it.
    pub fn enter(&mut self, step: Step<'_>) -> usize {
        let before = self.path.len();
        let dot = if before == 0 { "" } else { "." };
        match step {
            Step::Property(name) => self.path.extend([dot, &clip(name, 100)]),
            Step::OtherKeys => self.path.extend([dot, "*"]),
            Step::Position(index) => self.path.push_str(&format!("[{index}]")),
            Step::Items => self.path.push_str("[]"),
            Step::Same => {}
        }
        before
    }

    pub fn leave(&mut self, before: usize) {
        self.path.truncate(before);
    }

    pub fn reshaped(&mut self, message: impl Into<String>) {
        self.changes.push(Change::reshaped(&self.path, message));
    }

    pub fn lost(&mut self, message: impl Into<String>) {
        self.changes.push(Change::lost(&self.path, message));
    }

    pub fn refusal(&self, reason: impl Into<String>) -> Refusal {
        Refusal { code: Code::InvalidDefinition, path: self.path.clone(), reason: reason.into() }
    }

    pub fn over_limit(&self, reason: impl Into<String>) -> Refusal {
        Refusal { code: Code::LimitExceeded, ..self.refusal(reason) }
    }
}
