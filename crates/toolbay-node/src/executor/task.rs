//! The Rust end of one JavaScript call or operation, and the engine's traits as requests to it.
//!
//! The engine carries a [`Port`] as the call's `locals`, which is how a hook or an executor finds its way back.

use std::{sync::Arc, task::Wake};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolbay::{CallOptions, Code, Error, Failure, Identity, Opaque, Outcome, Run, Text, schema::Issue};

use super::{
    callbacks::Js,
    inbox::{Channel, Token},
};
use crate::wire::outgoing::{Hook, Message, Question};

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
        let on_tool_call = (extras.0 & Extras::HOOK != 0).then(|| Arc::new(Js(Hook::CallersOnToolCall)) as _);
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

pub fn gone() -> Failure {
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
