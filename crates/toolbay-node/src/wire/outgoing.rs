//! The messages that Rust sends to JavaScript, and their encoding. `js/native/messages.ts` is the other half.

use std::{cell::Cell, sync::Arc};

use bytes::Bytes;
use napi::bindgen_prelude::{Buffer, Either3};
use napi_derive::napi;
use serde::Serialize;
use serde_json::json;
use toolbay::{
    CallDetails, CallResult, Code, Error, Event, Identity, Measurement, Media, Opaque, Run, Status, Text,
    engine::Notice, hooks::Proposal,
};

use super::{SharedText, Short, header::Numbers, incoming::Kept};
use crate::executor::{Task, Token};

/// What a task asks of JavaScript, before it has a number.
pub enum Question {
    Json(Object),
    Short(Short),
}

impl From<Object> for Question {
    fn from(question: Object) -> Self {
        Self::Json(question)
    }
}

pub enum Message {
    Short(Short),
    /// A question, with the number that its answer must have.
    Ask(Token, u32, Object),
    /// The answer to this question is no longer wanted.
    Withdrawn(Token, u32),
    Start {
        token: Token,
        tool: u32,
        run: Run,
    },
    Interrupted(Token, Status),
    /// A call's answer. With `more`, its handler is still running, and `Ended` follows.
    Result {
        task: Arc<Task>,
        result: Arc<CallResult>,
        more: bool,
    },
    /// The fields that only a step has. Its `Result` follows.
    Step(Token, String),
    /// This task has claimed its approved call, and will run it.
    Claimed(Token),
    /// The end of a child, or of a call that went to the background, with its final result if that is known.
    Ended(Token, Option<Arc<CallResult>>),
    /// An operation's answer, as JSON text.
    Value(Token, String),
    Bytes(Token, Bytes),
    Failed(Token, Box<Error>),
    /// The next events of an `events` operation.
    Events(Token, Vec<Event>),
    /// For the runtime's listeners.
    Event(Box<Event>),
    Measurement(Box<Measurement>),
    Warning {
        code: &'static str,
        message: String,
    },
    /// Nothing refers to this kept JavaScript value any more.
    Release(u32),
}

#[napi(object, object_from_js = false)]
pub struct BytesMessage {
    pub token: u32,
    pub bytes: Buffer,
}

/// A message's JSON, a short message's text, or bytes.
pub type Encoded = Either3<String, SharedText, BytesMessage>;

/// A little under the longest string that V8 can make. Trying for a longer one would throw where nothing catches.
const LONGEST_MESSAGE: usize = 500 * 1024 * 1024;

impl Message {
    /// Whether it settles a promise, after which there is often nothing more to take.
    pub fn is_answer(&self) -> bool {
        matches!(self, Self::Result { .. } | Self::Value(..)) || matches!(self, Self::Short(short) if short.is_result())
    }

    /// A short message also fills in `numbers`, and may have no text.
    pub fn encode(self, numbers: &mut Numbers) -> Option<Encoded> {
        let short = match self {
            Self::Short(short) => short,
            Self::Value(token, json) => Short::value(token, json.into()),
            Self::Ended(token, result) => Short::ended(token, result.map(|result| Object::new().ending(&result).end())),
            Self::Result { ref task, ref result, .. } if let Some(short) = Short::result(task, result) => short,
            other => return other.encode_in_full(),
        };
        if short.text.as_ref().is_some_and(|text| text.len() > LONGEST_MESSAGE) {
            return Self::too_long(Some(short.token)).encode_in_full();
        }
        *numbers = short.numbers();
        short.text.map(|text| Either3::B(SharedText(text)))
    }

    #[inline(never)]
    fn encode_in_full(self) -> Option<Encoded> {
        let addressee = Cell::new(None);
        let addressed = |message: Object, token: Token| {
            addressee.set(Some(token));
            message.field("token", &token)
        };
        let object = match self {
            Self::Short(_) | Self::Value(..) | Self::Ended(..) => unreachable!("these are always short"),
            Self::Bytes(token, bytes) => {
                return Some(Either3::C(BytesMessage { token, bytes: Vec::from(bytes).into() }));
            }
            Self::Ask(token, number, question) => addressed(question, token).field("number", &number),
            Self::Withdrawn(token, number) => addressed(kind("withdrawn"), token).field("number", &number),
            Self::Start { token, tool, run } => addressed(kind("start"), token)
                .field("tool", &tool)
                .field("id", &run.id())
                .field("trust", &run.trust())
                .identity(run.identity())
                .optional("approved", run.needed_approval().then_some(&true))
                .optional("retried", run.is_retry().then_some(&true))
                .optional("step", run.is_step().then(|| json!({ "deadline": run.deadline_ms() })).as_ref()),
            Self::Interrupted(token, status) => addressed(kind("interrupted"), token).field("status", &status),
            Self::Result { task, result, more } => {
                let message = addressed(kind("result"), task.token).field("more", &more);
                message.result("result", Object::new(), &result, Some(&task))
            }
            Self::Step(token, json) => addressed(kind("step"), token).raw("fields", &json),
            Self::Claimed(token) => addressed(kind("claimed"), token),
            Self::Failed(token, error) => addressed(kind("failed"), token).field("error", &error),
            Self::Events(token, events) => addressed(kind("events"), token)
                .raw("events", &list(events.iter().map(|event| Object::new().event(event).end()))),
            Self::Event(happened) => kind("event").event(&happened),
            Self::Measurement(point) => kind("measurement").field("point", &point),
            Self::Warning { code, message } => kind("warning").field("code", &code).field("message", &message),
            Self::Release(kept) => kind("release").field("kept", &kept),
        };
        if object.0.len() <= LONGEST_MESSAGE {
            return Some(Either3::A(object.end()));
        }
        Self::too_long(addressee.get()).encode_in_full()
    }

    fn too_long(addressee: Option<Token>) -> Self {
        let problem = "is over 500 MiB, which is more than JavaScript can take at once.";
        match addressee {
            Some(token) => Self::Failed(token, Error::new(Code::LimitExceeded, format!("The answer {problem}")).into()),
            None => Self::Warning { code: "TOOLBAY_LISTENER", message: format!("An event was dropped: it {problem}") },
        }
    }
}

/// Starts a message or a question of this kind.
pub fn kind(kind: &str) -> Object {
    Object::new().field("kind", &kind)
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

/// Writes a JSON object whose fields may be JSON text already, which is then copied in without being parsed.
pub struct Object(Vec<u8>);

impl Object {
    pub fn new() -> Self {
        Self(Vec::with_capacity(512))
    }

    fn key(&mut self, name: &str) {
        self.0.extend_from_slice(if self.0.is_empty() { b"{\"" } else { b",\"" });
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
    }

    pub fn raw(mut self, name: &str, json: &str) -> Self {
        self.key(name);
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    pub fn field(mut self, name: &str, value: &impl Serialize) -> Self {
        self.key(name);
        if serde_json::to_writer(&mut self.0, value).is_err() {
            self.0.extend_from_slice(b"null");
        }
        self
    }

    pub fn optional(self, name: &str, value: Option<&impl Serialize>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    pub fn end(mut self) -> String {
        self.0.push(b'}');
        String::from_utf8(self.0).unwrap_or_default()
    }

    pub fn identity(self, identity: &Identity) -> Self {
        self.field("tenantId", &identity.tenant())
            .optional("userId", identity.user_id.as_ref())
            .optional("sessionId", identity.session_id.as_ref())
            .optional("runId", identity.run_id.as_ref())
    }

    pub fn proposal(self, call: &Proposal) -> Self {
        self.field("id", &call.id)
            .field("name", &call.name)
            .raw("input", &call.input)
            .field("annotations", &call.annotations)
            .field("trust", &call.trust)
            .identity(&call.identity)
            .optional("parentId", call.parent_id.as_ref())
            .optional("isScript", call.is_script.then_some(&true))
            .optional("heldFor", Some(&call.held_for).filter(|gates| !gates.is_empty()))
    }

    /// The fields of a list's item that a result doesn't have.
    fn details(self, CallDetails { call, edit, created_at, duration_ms, .. }: &CallDetails) -> Self {
        let fields = self
            .raw("input", &call.input)
            .field("annotations", &call.annotations)
            .identity(&call.identity)
            .optional("isScript", call.is_script.then_some(&true))
            .optional("heldFor", Some(&call.held_for).filter(|gates| !gates.is_empty()))
            .field("createdAt", created_at)
            .optional("durationMs", duration_ms.as_ref());
        match edit {
            Some(edit) => fields.raw("editedInput", edit),
            None => fields,
        }
    }

    pub fn notice(self, Notice { id, event, call, at, expires_at, .. }: &Notice) -> Self {
        let fields =
            self.field("type", &event.event_type()).field("seq", &event.seq()).field("noticeId", id).field("at", at);
        let Event::Result { result, .. } = event else {
            return fields.proposal(call).optional("expiresAt", expires_at.as_ref());
        };
        fields.identity(&call.identity).field("heldFor", &call.held_for).result_fields(result, true)
    }

    /// Says where JavaScript finds a value: among those that it keeps, with the call, or here.
    pub fn value(self, task: Option<&Task>, json: Option<&Text>, media: &[Media], original: &Opaque) -> Self {
        if let Some(kept) = original.get::<Kept>() {
            return self.field("kept", &kept.number);
        }
        match json {
            Some(json) if task.is_some_and(|task| task.holds(json)) => self.field("held", &true),
            Some(json) => self.raw("value", json),
            None => self,
        }
        .optional("media", Some(&media).filter(|media| !media.is_empty()))
    }

    fn event(self, event: &Event) -> Self {
        let fields = Object::new().field("type", &event.event_type()).field("seq", &event.seq());
        let fields = match event {
            Event::Call(call) | Event::AwaitingApproval(call) => fields.proposal(call),
            Event::Emitted { id, name, parent_id, emission } => fields
                .field("id", id)
                .field("name", name)
                .optional("parentId", parent_id.as_ref())
                .field("kind", &emission.kind)
                .raw("data", &emission.data),
            Event::Result { result, details, .. } => {
                return self.result("event", fields.details(details), result, None);
            }
            _ => fields,
        };
        self.raw("event", &fields.end())
    }

    /// Writes a result, after `fields`, as the app gets it. If JavaScript must fill in its value, `from` says how.
    fn result(self, name: &str, fields: Self, result: &CallResult, task: Option<&Task>) -> Self {
        let CallResult { value, media, original, .. } = result;
        let held = value.as_ref().zip(task).is_some_and(|(json, task)| task.holds(json));
        let whole = !held && media.is_empty() && original.get::<Kept>().is_none();
        let message = self.raw(name, &fields.result_fields(result, whole).end());
        if whole {
            return message;
        }
        message.raw("from", &Object::new().value(task, value.as_ref(), media, original).end())
    }

    /// How a call ended, for its span.
    fn ending(self, result: &CallResult) -> Self {
        self.field("id", &result.id)
            .optional("callId", result.call_id.as_ref())
            .field("name", &result.name)
            .field("status", &result.status)
            .field("content", &result.content)
            .optional("error", result.error.as_ref())
    }

    /// [`Short::result`] must give `None` for a result that has a field which it can't carry.
    fn result_fields(self, result: &CallResult, with_value: bool) -> Self {
        let CallResult { value, media, original, .. } = result;
        let fields = self
            .field("id", &result.id)
            .optional("callId", result.call_id.as_ref())
            .optional("parentId", result.parent_id.as_ref())
            .optional("waitingFor", Some(&result.waiting_for).filter(|calls| !calls.is_empty()))
            .field("name", &result.name)
            .field("status", &result.status);
        if with_value { fields.value(None, value.as_ref(), media, original) } else { fields }
            .field("content", &result.content)
            .optional("error", result.error.as_ref())
            .raw("media", "[]")
            .optional("artifact", result.artifact.as_ref())
            .field("trust", &result.trust)
            .field("repairs", &result.repairs)
            .optional("decision", result.decision.as_ref())
            .optional("usage", result.usage.as_ref())
    }
}
