//! The functions of an `override`, and `onToolResult`, as questions to JavaScript.

use std::sync::Arc;

use async_trait::async_trait;
use toolbay::{
    Code, Failure, Opaque, Outcome, Output, Text, Thrown,
    engine::{Review, Shown, Supply},
    hooks::{Predicate, Proposal, predicate_answer},
};

use super::{
    callbacks::{Js, ToolParts, ask_for_json},
    task::{Answer, Task, exchange},
};
use crate::wire::{Object, kind};

/// One of a tool's overrides.
#[derive(Clone)]
pub struct Layer {
    pub tool: Arc<ToolParts>,
    pub index: usize,
}

impl Layer {
    fn address(&self, question: Object) -> Object {
        question.field("tool", &self.tool.0.number).field("layer", &self.index)
    }
}

#[async_trait]
impl Predicate for Layer {
    async fn needs_approval(&self, call: &Proposal, locals: &Opaque) -> Result<bool, Failure> {
        let question = self.address(kind("needsApproval")).proposal(call);
        Ok(predicate_answer(ask_for_json(locals, question).await?.as_deref())?)
    }
}

pub struct FixedKey {
    pub layer: Layer,
    pub key: String,
}

#[async_trait]
impl Supply for FixedKey {
    async fn value(&self, call: &Proposal, locals: &Opaque) -> Result<Option<Text>, Failure> {
        ask_for_json(locals, self.layer.address(kind("fixed")).field("key", &self.key).proposal(call)).await
    }
}

/// The `onToolResult` of an override, or else the runtime's.
#[async_trait]
impl Review for Js<Option<Layer>> {
    async fn review(&self, shown: Shown<'_>, locals: &Opaque) -> Result<Option<Outcome>, Failure> {
        let question = self.0.iter().fold(kind("onToolResult"), |question, layer| layer.address(question));
        let question =
            question.raw("call", &Object::new().proposal(shown.call).end()).optional("event", shown.event.as_ref());
        let (question, content) = match shown.outcome {
            Outcome::Ok(Output { body, content, media, original }) => {
                (question.value(locals.get::<Task>(), body.json(), media, original), content)
            }
            Outcome::Error(Failure { content, original, .. }) => {
                (question.field("error", &shown.error).value(None, None, &[], original), content)
            }
            _ => return Ok(None),
        };
        match exchange(locals, question.optional("content", content.as_ref())).await {
            Ok(Answer::Nothing { .. }) => Ok(None),
            Ok(Answer::Outcome(outcome)) => Ok(Some(outcome)),
            Ok(Answer::Withheld(failure)) => Err(failure),
            _ => Err(Failure::new(Code::PolicyError, Thrown::message("could not be asked"))),
        }
    }
}
