//! The Rust end of one JavaScript call or operation.
//!
//! The engine carries the [`Task`] as the call's `locals`, so that a hook or an executor can reach JavaScript.

use std::{sync::Arc, task::Wake};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolbay::{CallOptions, Code, Error, Failure, Identity, Opaque, Outcome, Run, Text, schema::Issue};

use super::{
    callbacks::{CALLERS_HOOK, Js},
    inbox::{Inbox, Token},
};
use crate::wire::{KnownCall, Message, Question, Short};

pub struct Task {
    pub token: Token,
    pub inbox: Arc<Inbox>,
    pub signal: Option<CancellationToken>,
    pub call: Option<KnownCall>,
    flags: Flags,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    asked: u32,
    open_questions: Vec<(u32, oneshot::Sender<Answer>)>,
    /// The input that JavaScript has.
    pub input: Option<Text>,
    /// Present once a JavaScript handler has been started.
    pub run: Option<Run>,
    /// The JSON of the value that the handler finished with, which JavaScript still holds.
    pub final_value: Option<Text>,
}

pub enum Answer {
    Outcome(Outcome),
    Issues(Vec<Issue>),
    /// A schema library's output equals its input. It crosses as empty text.
    Unchanged,
    /// `onToolResult` has failed, as opposed to answering with a failure.
    Withheld(Failure),
    /// A `finish()` or a return with no value.
    Nothing {
        content: Option<String>,
    },
}

/// Bits that describe a call's options and arguments. `Flag` in `js/native/index.ts` has the same.
#[derive(Clone, Copy, Default)]
pub struct Flags(pub u32);

impl Flags {
    const SIGNAL: u32 = 1;
    pub const HOOK: u32 = 2;
    /// The arguments could not be serialized, and their text is the JSON of the error instead.
    pub const UNWRITABLE: u32 = 4;
    /// The arguments came as an object, and their text was written from that.
    pub const PARSED: u32 = 8;
    /// The hook isn't asked about a script's calls.
    const OWN_CALL_ONLY: u32 = 16;
    /// JavaScript could run the call on the fast path.
    pub const FAST: u32 = 32;

    pub fn has(self, bit: u32) -> bool {
        self.0 & bit != 0
    }
}

impl Task {
    pub fn new(token: Token, inbox: &Arc<Inbox>, flags: Flags) -> Arc<Self> {
        Self::for_call(token, inbox, flags, None)
    }

    pub fn for_call(token: Token, inbox: &Arc<Inbox>, flags: Flags, call: Option<KnownCall>) -> Arc<Self> {
        let signal = flags.has(Flags::SIGNAL).then(CancellationToken::new);
        Arc::new(Self { token, inbox: inbox.clone(), signal, call, flags, state: Mutex::default() })
    }

    pub fn options(self: &Arc<Self>, identity: Identity) -> CallOptions {
        let on_tool_call = self.flags.has(Flags::HOOK).then(|| Arc::new(Js(CALLERS_HOOK)) as _);
        CallOptions {
            identity,
            signal: self.signal.clone(),
            locals: Opaque::new(self.clone()),
            on_tool_call,
            is_hook_for_own_call: self.flags.has(Flags::OWN_CALL_ONLY),
            on_claim: Some(claimed),
            place: None,
            children: Some(&super::children::Tasks),
            inner: None,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Sends JavaScript the input that the next messages are about, unless it has that.
    pub fn share_input(&self, input: &Text) {
        let mut state = self.state();
        if !state.input.as_ref().is_some_and(|shared| shared.is(input)) {
            state.input = Some(input.clone());
            self.inbox.post(Message::Short(Short::input(self.token, input.clone())));
        }
    }

    /// Whether JavaScript still holds the value that this JSON was written from.
    pub fn holds(&self, json: &Text) -> bool {
        self.state().final_value.as_ref().is_some_and(|held| held.is(json))
    }

    pub fn answer(&self, number: u32, answer: Answer) {
        if let Some(reply) = self.take_question(number) {
            let _abandoned = reply.send(answer);
        }
    }

    /// Questions are numbered so that a late answer to an abandoned one can't be taken for another's.
    fn take_question(&self, number: u32) -> Option<oneshot::Sender<Answer>> {
        let questions = &mut self.state().open_questions;
        Some(questions.swap_remove(questions.iter().position(|(open, _)| *open == number)?).1)
    }

    /// Drops the run, which refers back to the task and would leak it.
    pub fn close(&self) {
        let run = self.state().run.take();
        drop(run);
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.inbox.wake(self.token);
    }
}

fn claimed(locals: &Opaque) {
    locals.get::<Task>().inspect(|task| task.inbox.post(Message::Claimed(task.token)));
}

pub fn gone() -> Failure {
    Error::new(Code::Internal, "The JavaScript side of the call is gone.").into()
}

/// An answer that is a failure, such as a throw, is the `Err`.
pub async fn ask(locals: &Opaque, question: impl Into<Question>) -> Result<Answer, Failure> {
    match exchange(locals, question).await? {
        Answer::Outcome(Outcome::Error(failure)) => Err(failure),
        answer => Ok(answer),
    }
}

pub async fn exchange(locals: &Opaque, question: impl Into<Question>) -> Result<Answer, Failure> {
    let task = locals.get::<Task>().ok_or_else(gone)?;
    let (reply, answer) = oneshot::channel();
    let number = {
        let mut state = task.state();
        let number = state.asked;
        state.asked += 1;
        state.open_questions.push((number, reply));
        number
    };
    task.inbox.post(match question.into() {
        Question::Json(question) => Message::Ask(task.token, number, question),
        Question::Short(mut question) => {
            question.number = number;
            Message::Short(question)
        }
    });
    let _asking = Asking(task, number);
    answer.await.map_err(|_| gone())
}

/// Withdraws a question that is dropped before its answer.
struct Asking<'a>(&'a Task, u32);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        if self.0.take_question(self.1).is_some() {
            self.0.inbox.post(Message::Withdrawn(self.0.token, self.1));
        }
    }
}
