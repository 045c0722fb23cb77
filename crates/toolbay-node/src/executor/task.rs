//! The Rust end of one JavaScript call or operation, and the engine's traits as requests to it.
//!
//! The engine carries a [`Port`] as the call's `locals`, which is how a hook or an executor finds its way back.

use std::{sync::Arc, task::Wake};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolbay::{
    CallOptions, Code, Error, Executor, Failure, Id, Identity, InputValidator, Opaque, Outcome, Output,
    OutputValidator, Run, Status, Text,
    arguments::Candidate,
    hooks::{Approver, CallHook, Consent, Linker, Predicate, Proposal, Verdict, predicate_answer},
    model::{self, Model},
    schema::Issue,
};

use super::inbox::{Channel, Token};
use crate::{
    from_json, to_json,
    wire::{
        incoming::Kept,
        outgoing::{Hook, Message, Question},
    },
};

pub struct Port {
    pub token: Token,
    pub channel: Arc<Channel>,
    pub signal: Option<CancellationToken>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    asked: u32,
    open_questions: Vec<(u32, oneshot::Sender<Answer>)>,
    /// Present once a JavaScript handler has been started.
    pub run: Option<Run>,
    /// The JSON of the value that the handler finished with, which JavaScript still holds.
    pub final_value: Option<Text>,
}

pub enum Answer {
    Outcome(Outcome),
    Issues(Vec<Issue>),
    /// A `finish()` or a return with no value.
    Nothing {
        content: Option<String>,
    },
}

/// What a caller's options hold besides identity.
#[derive(Clone, Copy, Default)]
pub struct Extras(pub u32);

impl Extras {
    const SIGNAL: u32 = 1;
    const HOOK: u32 = 2;
    const UNWRITABLE: u32 = 4;
    const PARSED: u32 = 8;

    /// Whether the arguments came as an object, and their text was written from that.
    pub fn parsed(self) -> bool {
        self.0 & Self::PARSED != 0
    }

    /// Whether the arguments' place is taken by the JSON of an error that says why they have no JSON.
    pub fn unwritable(self) -> bool {
        self.0 & Self::UNWRITABLE != 0
    }
}

impl Port {
    pub fn new(token: Token, channel: &Arc<Channel>, extras: Extras) -> Arc<Self> {
        let signal = (extras.0 & Extras::SIGNAL != 0).then(CancellationToken::new);
        Arc::new(Self { token, channel: channel.clone(), signal, state: Mutex::default() })
    }

    pub fn options(self: &Arc<Self>, identity: Identity, extras: Extras) -> CallOptions {
        let on_tool_call =
            (extras.0 & Extras::HOOK != 0).then(|| Arc::new(Js(Hook::CallersOnToolCall)) as Arc<dyn CallHook>);
        CallOptions {
            identity,
            signal: self.signal.clone(),
            locals: Opaque::new(self.clone()),
            on_tool_call,
            on_claim: Some(claimed),
            place: None,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Whether JavaScript still holds the value that this JSON was written from.
    pub fn holds(&self, json: &Text) -> bool {
        self.state().final_value.as_ref().is_some_and(|held| held.is(json))
    }

    pub fn answer(&self, number: u32, answer: Answer) {
        if let Some(reply) = self.take_question(number) {
            let _unheard = reply.send(answer);
        }
    }

    /// Questions are numbered so that a late answer to an abandoned one can't be taken for another's.
    fn take_question(&self, number: u32) -> Option<oneshot::Sender<Answer>> {
        let questions = &mut self.state().open_questions;
        Some(questions.swap_remove(questions.iter().position(|(open, _)| *open == number)?).1)
    }

    /// Lets go of the run, which refers back to the port.
    pub fn close(&self) {
        let run = self.state().run.take();
        drop(run);
    }
}

impl Wake for Port {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.channel.wake(self.token);
    }
}

fn claimed(locals: &Opaque) {
    locals.get::<Port>().inspect(|port| port.channel.post(Message::Claimed(port.token)));
}

fn gone() -> Failure {
    Error::new(Code::Internal, "The JavaScript side of the call is gone.").into()
}

pub async fn ask(locals: &Opaque, question: Question) -> Result<Answer, Failure> {
    let port = locals.shared::<Port>().ok_or_else(gone)?;
    let (reply, answer) = oneshot::channel();
    let number = {
        let mut state = port.state();
        let number = state.asked;
        state.asked += 1;
        state.open_questions.push((number, reply));
        number
    };
    port.channel.post(Message::Ask { port: port.clone(), number, question });
    let _asking = Asking(&port, number);
    match answer.await.map_err(|_| gone())? {
        Answer::Outcome(Outcome::Error(failure)) => Err(failure),
        answer => Ok(answer),
    }
}

/// Withdraws a question that is dropped before its answer.
struct Asking<'a>(&'a Port, u32);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        if self.0.take_question(self.1).is_some() {
            self.0.channel.post(Message::Withdrawn(self.0.token, self.1));
        }
    }
}

/// Asks a hook, and gives the JSON of what it returned.
async fn ask_for_json(locals: &Opaque, question: Question) -> Result<Option<Text>, Failure> {
    match ask(locals, question).await? {
        Answer::Outcome(Outcome::Ok(Output { body: toolbay::Body::Json(json), .. })) => Ok(Some(json)),
        Answer::Outcome(Outcome::Ok(Output { body: toolbay::Body::Absent, .. })) => Ok(None),
        _ => Err(Error::new(Code::PolicyError, "The hook's answer can't be read.").into()),
    }
}

/// A function that lives in JavaScript.
pub struct Js<T>(pub T);

#[async_trait]
impl CallHook for Js<Hook> {
    async fn verdict(&self, call: &Proposal, locals: &Opaque) -> Result<Verdict, Failure> {
        let answer = ask_for_json(locals, Question::Hook(self.0, Box::new(call.clone()))).await?;
        Ok(Verdict::from_answer(answer.as_deref())?)
    }
}

#[async_trait]
impl Approver for Js<Hook> {
    async fn consent(&self, call: &Proposal, locals: &Opaque) -> Result<Consent, Failure> {
        let answer = ask_for_json(locals, Question::Hook(self.0, Box::new(call.clone()))).await?;
        Ok(Consent::from_answer(answer.as_deref()))
    }
}

#[async_trait]
impl Linker for Js<()> {
    async fn link(&self, id: Id, locals: &Opaque) -> Result<String, Failure> {
        let answer = ask_for_json(locals, Question::Link(id)).await?;
        let link = answer.and_then(|json| serde_json::from_str(&json).ok());
        link.ok_or_else(|| Error::new(Code::InvalidDefinition, "It must return a string.").into())
    }
}

#[async_trait]
impl Model for Js<()> {
    async fn generate(&self, request: &model::Request, locals: &Opaque) -> Result<model::Answer, Failure> {
        let answer = ask_for_json(locals, Question::Model(to_json(request))).await?;
        Ok(from_json(&answer.unwrap_or_default(), Code::ModelError)?)
    }
}

/// The parts of a tool that JavaScript keeps.
pub type ToolParts = Js<Kept>;

#[async_trait]
impl Predicate for ToolParts {
    async fn needs_approval(&self, call: &Proposal, locals: &Opaque) -> Result<bool, Failure> {
        let question = Question::NeedsApproval { tool: self.0.number, call: Box::new(call.clone()) };
        Ok(predicate_answer(ask_for_json(locals, question).await?.as_deref())?)
    }
}

#[async_trait]
impl InputValidator for ToolParts {
    async fn validate(
        &self,
        candidate: &Candidate,
        with_output: bool,
        locals: &Opaque,
    ) -> Result<Result<Option<Text>, Vec<Issue>>, Failure> {
        let (json, revivals) = (candidate.json().clone(), candidate.revivals().to_vec());
        match ask(locals, Question::Input { tool: self.0.number, json, revivals, with_output }).await? {
            Answer::Issues(issues) => Ok(Err(issues)),
            Answer::Outcome(Outcome::Ok(output)) => Ok(Ok(output.body.json().cloned())),
            _ => Err(gone()),
        }
    }
}

#[async_trait]
impl OutputValidator for ToolParts {
    async fn validate(&self, output: Output, locals: &Opaque) -> Result<Result<Output, Vec<Issue>>, Failure> {
        let content = output.content.clone();
        match ask(locals, Question::Output { tool: self.0.number, output: Box::new(output) }).await? {
            Answer::Issues(issues) => Ok(Err(issues)),
            Answer::Outcome(Outcome::Ok(parsed)) => Ok(Ok(Output { content, ..parsed })),
            _ => Err(gone()),
        }
    }
}

impl Executor for ToolParts {
    fn start(&self, run: Run) {
        if let Some(port) = run.locals().get::<Port>() {
            port.state().run = Some(run.clone());
            port.channel.post(Message::Start { token: port.token, tool: self.0.number, run: run.clone() });
        }
    }

    fn interrupted(&self, locals: &Opaque, status: Status) {
        if let Some(port) = locals.get::<Port>() {
            // Nothing stops a JavaScript handler. It says when it has stopped by itself.
            port.state().run.iter().for_each(Run::detach);
            port.channel.post(Message::Interrupted(port.token, status));
        }
    }
}
