//! The engine's traits, implemented as questions to JavaScript.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use toolbay::{
    Code, Error, Executor, Failure, Id, InputValidator, Opaque, Outcome, Output, OutputValidator, Run, Status, Text,
    arguments::Candidate,
    engine::{Dispatcher, Owner, Undoer},
    hooks::{Approver, CallHook, Consent, Linker, Predicate, Proposal, Verdict, predicate_answer},
    model::{self, Model},
    schema::Issue,
    store::{Effect, Undo},
};

use super::task::{Answer, Task, ask, gone};
use crate::{
    from_json, to_json,
    wire::{Hook, Kept, Message, Object, Question},
};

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
        if let Some(task) = run.locals().get::<Task>() {
            task.state().run = Some(run.clone());
            task.inbox.post(Message::Start { token: task.token, tool: self.0.number, run: run.clone() });
        }
    }

    fn interrupted(&self, locals: &Opaque, status: Status) {
        if let Some(task) = locals.get::<Task>() {
            // Nothing stops a JavaScript handler. It reports when it has stopped.
            task.state().run.iter().for_each(Run::detach);
            task.inbox.post(Message::Interrupted(task.token, status));
        }
    }
}

/// The runtime's `undo` or `effects` functions. They have a task of their own, since they may be needed at any time.
pub struct Handlers {
    pub names: HashSet<String>,
    pub task: Arc<Task>,
}

impl Handlers {
    async fn run(&self, owner: &Owner, info: Object, question: impl FnOnce(String) -> Question) -> Result<(), String> {
        let info = info.field("transactionId", &owner.transaction).field("tenantId", &owner.tenant).end();
        ask(&Opaque::new(self.task.clone()), question(info)).await.map(drop).map_err(|failure| failure.thrown.message)
    }
}

#[async_trait]
impl Undoer for Handlers {
    fn knows(&self, kind: &str) -> bool {
        self.names.contains(kind)
    }

    async fn undo(&self, undo: &Undo, owner: &Owner, _action: &Opaque) -> Result<(), String> {
        let (name, payload) = (undo.kind.clone(), undo.payload.clone());
        let question = |info| Question::Handler { table: "undo", name, payload, info };
        self.run(owner, Object::new().field("step", &undo.step), question).await
    }
}

#[async_trait]
impl Dispatcher for Handlers {
    fn knows(&self, channel: &str) -> bool {
        self.names.contains(channel)
    }

    async fn deliver(&self, effect: &Effect, owner: &Owner) -> Result<(), String> {
        let (name, payload) = (effect.channel.clone(), effect.payload.clone());
        let question = |info| Question::Handler { table: "effects", name, payload, info };
        self.run(owner, Object::new().field("key", &effect.key), question).await
    }
}
