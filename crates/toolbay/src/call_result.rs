//! What the app gets back for a call.

use serde::{Deserialize, Serialize};

use crate::{Error, Id, Media, Opaque, StandingId, Text, Trust, model::Usage};

/// The status of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The tool gave a value.
    Ok,
    /// The call was refused, or the tool failed.
    Error,
    /// A hook or an approver said no, or nobody said yes in time.
    Denied,
    /// The deadline passed.
    Timeout,
    /// It was cancelled.
    Cancelled,
    /// It started and its outcome was lost.
    Unknown,
    /// It waits for a decision, or to be resumed.
    Pending,
    /// The tool is at work.
    Running,
}

impl Status {
    /// Whether the call is over.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    /// Whether the call is over without a value, which providers flag as an error.
    pub fn is_failure(self) -> bool {
        self.is_final() && self != Self::Ok
    }
}

/// One change that was made to the model's arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// Where, as in `rows[0].qty`. Empty for the text as a whole.
    pub path: String,
    /// What was done, as in `string_to_number`.
    pub kind: std::borrow::Cow<'static, str>,
}

/// Where a whole result was stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArtifactRef {
    /// `toolbay://results/ID`, or the app's own link.
    pub url: String,
    /// Its size.
    pub bytes: u64,
}

/// An approver's answer. Its serialised form is part of the store format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Decision {
    /// Yes or no.
    pub approved: bool,
    /// Who gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When, in Unix milliseconds.
    pub at: u64,
    /// Why not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether the approver changed the arguments.
    pub edited: bool,
    /// The standing approval that answered, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing_id: Option<StandingId>,
}

/// The one answer to a call, whatever happened to it. Its serialised form is part of the store format.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CallResult {
    /// Toolbay's id for the call.
    pub id: Id,
    /// The provider's id, where one was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The script that made the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<Id>,
    /// For a script that is `pending` or `unknown`: its calls that must be decided or resolved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<Id>,
    /// The tool.
    pub name: Text,
    /// Its status.
    pub status: Status,
    /// The tool's whole value as JSON text, for the app.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Text>,
    /// The text for the model, within the size policy.
    pub content: Text,
    /// Why there is no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Images, sounds and files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    /// Where the whole result was stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact: Option<ArtifactRef>,
    /// Whether the result may have been written by an outsider.
    pub trust: Trust,
    /// What was changed in the arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// The approver's answer, for a gated call that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Box<Decision>>,
    /// What the tool's own requests to the model cost, if it made any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<Usage>>,
    /// Whether `content` shows the value, rather than other text in its place.
    #[serde(default)]
    pub(crate) shows_value: bool,
    /// How much of the start of `content` is the engine's own notes, which no shrinking removes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) note_bytes: usize,
    /// For a script's call: whether its tool started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_started: bool,
    /// For a script's call: whether its tool gave a value, which this result withholds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_withheld: bool,
    /// Whether `onToolResult` made a failure of the tool's value, or a value of its failure. Never stored.
    #[serde(skip)]
    pub(crate) is_reversed: bool,
    /// The value or the error as the host holds it. Never stored.
    #[serde(skip)]
    pub original: Opaque,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl CallResult {
    /// A trusted result with nothing but its text.
    pub fn new(id: Id, name: Text, status: Status, content: Text) -> Self {
        Self {
            id,
            call_id: None,
            parent_id: None,
            waiting_for: Vec::new(),
            has_started: false,
            is_withheld: false,
            name,
            status,
            value: None,
            content,
            error: None,
            media: Vec::new(),
            artifact: None,
            trust: Trust::Trusted,
            repairs: Vec::new(),
            decision: None,
            usage: None,
            shows_value: false,
            note_bytes: 0,
            is_reversed: false,
            original: Opaque::default(),
        }
    }

    /// Whether the tool's own outcome was a value, which is what a commit goes by.
    pub(crate) fn tool_succeeded(&self) -> bool {
        (self.status == Status::Ok) != self.is_reversed
    }

    /// For a script's call: whether it didn't start because the store failed.
    pub(crate) fn is_unrecorded(&self) -> bool {
        !self.has_started && self.error.as_ref().is_some_and(|error| error.code == crate::Code::StoreUnavailable)
    }

    /// About how much memory the result holds.
    pub fn weight(&self) -> usize {
        let value = self.value.as_ref().filter(|value| !value.is(&self.content)).map_or(0, |value| value.len());
        let error = self.error.as_ref().map_or(0, |error| error.message.len());
        let media: usize = self.media.iter().map(|part| part.bytes.len()).sum();
        let repairs: usize = self.repairs.iter().map(|repair| size_of::<Repair>() + repair.path.len()).sum();
        let texts = self.name.len() + self.content.len() + self.call_id.as_ref().map_or(0, String::len);
        (texts + value + error + media + repairs).saturating_add(self.original.bytes)
    }
}
