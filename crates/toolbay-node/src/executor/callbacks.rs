//! The engine's traits, implemented as questions to JavaScript.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use toolbay::{
    Code, Error, Executor, Failure, Id, InputValidator, Opaque, Outcome, Output, OutputValidator, Run, Status, Text,
    arguments::Candidate,
    engine::{AmountFunction, Dispatcher, Embedder, Notice, Notifier, Owner, Undoer},
    hooks::{Approver, CallHook, Consent, Linker, Predicate, Proposal, Verdict, predicate_answer},
    model::{self, Model},
    schema::Issue,
    store::{Effect, Undo},
};
use toolbay_wasm::ModuleLoader;

use super::{
    inbox::KeepAlive,
    task::{Answer, Task, ask, gone},
};
use crate::{
    from_json,
    wire::{Kept, Message, Object, Question, Short, kind},
};

/// Asks a hook, and gives the JSON of what it returned.
pub(super) async fn ask_for_json(locals: &Opaque, question: impl Into<Question>) -> Result<Option<Text>, Failure> {
    match ask(locals, question).await? {
        Answer::Outcome(Outcome::Ok(Output { body: toolbay::Body::Json(json), .. })) => Ok(Some(json)),
        Answer::Outcome(Outcome::Ok(Output { body: toolbay::Body::Absent, .. })) => Ok(None),
        _ => Err(Error::new(Code::PolicyError, "The hook's answer can't be read.").into()),
    }
}

/// A function that lives in JavaScript.
pub struct Js<T>(pub T);

/// `onToolCall` or `onApproval`, by its name in `js/native/messages.ts`.
type Hook = Js<&'static str>;

pub(super) const CALLERS_HOOK: &str = "callersOnToolCall";

impl Hook {
    fn question(&self, call: &Proposal) -> Object {
        kind("hook").field("hook", &self.0).raw("call", &Object::new().proposal(call).end())
    }
}

#[async_trait]
impl CallHook for Hook {
    async fn verdict(&self, call: &Proposal, locals: &Opaque) -> Result<Verdict, Failure> {
        let task = locals.get::<Task>().ok_or_else(gone)?;
        let question = match Short::hook(task, call, self.0 == CALLERS_HOOK) {
            Some(short) => {
                task.share_input(&call.input);
                Question::Short(short)
            }
            None => self.question(call).into(),
        };
        Ok(Verdict::from_answer(ask_for_json(locals, question).await?.as_deref())?)
    }
}

#[async_trait]
impl Approver for Hook {
    async fn consent(&self, call: &Proposal, locals: &Opaque) -> Result<Consent, Failure> {
        Ok(Consent::from_answer(ask_for_json(locals, self.question(call)).await?.as_deref()))
    }
}

/// A quota's `amount`, by the quota's place.
#[async_trait]
impl AmountFunction for Js<usize> {
    async fn amount(&self, call: &Proposal, locals: &Opaque) -> Result<f64, Failure> {
        let question = kind("amount").field("quota", &self.0).raw("call", &Object::new().proposal(call).end());
        Ok(ask_for_json(locals, question).await?.and_then(|json| json.parse().ok()).unwrap_or(f64::NAN))
    }
}

#[async_trait]
impl Linker for Js<()> {
    async fn link(&self, id: Id, locals: &Opaque) -> Result<String, Failure> {
        let answer = ask_for_json(locals, kind("link").field("id", &id)).await?;
        let link = answer.and_then(|json| serde_json::from_str(&json).ok());
        link.ok_or_else(|| Error::new(Code::InvalidDefinition, "It must return a string.").into())
    }
}

#[async_trait]
impl Model for Js<()> {
    async fn generate(&self, request: &model::Request, locals: &Opaque) -> Result<model::Answer, Failure> {
        let answer = ask_for_json(locals, kind("model").field("request", request)).await?;
        Ok(from_json(&answer.unwrap_or_default(), Code::ModelError)?)
    }
}

#[async_trait]
impl Embedder for Js<()> {
    async fn embed(&self, texts: &[String], locals: &Opaque) -> Result<Vec<Vec<f32>>, Failure> {
        let answer = ask_for_json(locals, kind("embed").field("texts", &texts)).await?;
        let vectors = answer.and_then(|json| serde_json::from_str(&json).ok());
        vectors.ok_or_else(|| Error::new(Code::InvalidDefinition, "it must give arrays of finite numbers.").into())
    }
}

/// The parts of a tool that JavaScript keeps.
pub type ToolParts = Js<Kept>;

#[async_trait]
impl Predicate for ToolParts {
    async fn needs_approval(&self, call: &Proposal, locals: &Opaque) -> Result<bool, Failure> {
        let question = kind("needsApproval").field("tool", &self.0.number).proposal(call);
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
        let task = locals.get::<Task>().ok_or_else(gone)?;
        task.share_input(candidate.json());
        let question = match candidate.revivals() {
            [] => Question::Short(Short::validate_input(task, self.0.number, with_output)),
            revivals => {
                let question = kind("validateInput").field("tool", &self.0.number).field("revivals", &revivals);
                question.field("withOutput", &with_output).into()
            }
        };
        match ask(locals, question).await? {
            Answer::Issues(issues) => Ok(Err(issues)),
            Answer::Unchanged => Ok(Ok(Some(candidate.json().clone()))),
            Answer::Outcome(Outcome::Ok(output)) => Ok(Ok(output.body.json().cloned())),
            _ => Err(gone()),
        }
    }
}

#[async_trait]
impl OutputValidator for ToolParts {
    async fn validate(&self, output: Output, locals: &Opaque) -> Result<Result<Output, Vec<Issue>>, Failure> {
        let Output { body, content, media, original } = output;
        let question = kind("validateOutput").field("tool", &self.0.number);
        match ask(locals, question.value(locals.get::<Task>(), body.json(), &media, &original)).await? {
            Answer::Issues(issues) => Ok(Err(issues)),
            Answer::Outcome(Outcome::Ok(parsed)) => Ok(Ok(Output { content, ..parsed })),
            _ => Err(gone()),
        }
    }
}

#[async_trait]
impl ModuleLoader for ToolParts {
    async fn load(&self, locals: &Opaque) -> Result<(), Failure> {
        ask(locals, kind("ready").field("tool", &self.0.number)).await.map(drop)
    }
}

impl Executor for ToolParts {
    fn start(&self, run: Run) {
        if let Some(task) = run.locals().get::<Task>() {
            task.state().run = Some(run.clone());
            task.share_input(run.input());
            let (token, tool) = (task.token, self.0.number);
            let in_full = || Message::Start { token, tool, run: run.clone() };
            task.inbox.post(Short::start(task, tool, &run).map_or_else(in_full, Message::Short));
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
    async fn run(&self, owner: &Owner, info: Object, question: Object) -> Result<(), String> {
        let info = info.field("transactionId", &owner.transaction).field("tenantId", &owner.tenant).end();
        let answer = ask(&Opaque::new(self.task.clone()), question.raw("info", &info)).await;
        answer.map(drop).map_err(|failure| failure.thrown.message)
    }
}

#[async_trait]
impl Undoer for Handlers {
    fn knows(&self, kind: &str) -> bool {
        self.names.contains(kind)
    }

    async fn undo(&self, undo: &Undo, owner: &Owner, _action: &Opaque) -> Result<(), String> {
        let question = kind("handler").field("table", &"undo").field("name", &undo.kind);
        self.run(owner, Object::new().field("step", &undo.step), question.raw("payload", &undo.payload)).await
    }
}

#[async_trait]
impl Dispatcher for Handlers {
    fn knows(&self, channel: &str) -> bool {
        self.names.contains(channel)
    }

    async fn deliver(&self, effect: &Effect, owner: &Owner) -> Result<(), String> {
        let question = kind("handler").field("table", &"effects").field("name", &effect.channel);
        self.run(owner, Object::new().field("key", &effect.key), question.raw("payload", &effect.payload)).await
    }
}

/// The runtime's `notify`, which is asked through the same task.
#[async_trait]
impl Notifier for Js<Arc<Task>> {
    async fn notify(&self, notice: Notice) -> Result<(), String> {
        let question = kind("handler").field("table", &"notify").raw("payload", &Object::new().notice(&notice).end());
        let question = question.raw("info", &Object::new().field("key", &notice.id).end());
        ask(&Opaque::new(self.0.clone()), question).await.map(drop).map_err(|failure| failure.thrown.message)
    }

    fn keep_alive(&self) -> Opaque {
        Opaque::new(Arc::new(KeepAlive::new(&self.0.inbox)))
    }
}
