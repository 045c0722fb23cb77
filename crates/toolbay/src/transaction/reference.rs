//! `${steps.2.customer.id}`: an argument that stands for part of an earlier step's output.
//!
//! Only strings that the model wrote are searched, once. What a reference brings in is never searched again.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{
    Transaction,
    live::{FinishedStep, LiveTransaction},
};
use crate::{
    CallRequest, Code, Error, Result,
    arguments::Decode,
    json::{self, Node},
    results,
    schema::Issue,
};

const OPEN: &str = "${steps.";
/// Each different reference costs a pass over a step's output.
const MOST_DISTINCT: usize = 256;
/// Only keys up to this long are noted for a hint to blame: copying a huge one for each reference beneath it would cost their product.
const LONGEST_NOTED_KEY: usize = 256;

/// A reference that a step's arguments made.
#[derive(Clone)]
pub(super) struct Use {
    /// The argument that it was in.
    pub key: String,
    pub step: u32,
}

/// What `${steps.1.id}` means in a step's arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum References {
    /// It is text like any other. For arguments that may hold what a user wrote.
    Ignore,
    /// It stands for part of step 1's output, and `$${steps.` for the text `${steps.`. For steps that a model writes.
    Resolve,
}

/// Resolves a call's references, after the decoding that its provider's export needs.
pub(super) struct ReferenceDecoder {
    transaction: LiveTransaction,
    first_failure: u32,
    exported: Option<Arc<dyn Decode>>,
    used: Mutex<Vec<Use>>,
}

impl ReferenceDecoder {
    /// Steps from `first_failure` on can't be referred to.
    pub fn attach(request: &mut CallRequest, transaction: &Transaction, first_failure: u32) -> Arc<Self> {
        let exported = request.decoder.clone();
        let references =
            Arc::new(Self { transaction: transaction.live.clone(), first_failure, exported, used: Mutex::default() });
        let may_refer = |text: &str| text.contains('$') || text.contains("u0024");
        if transaction.references == References::Resolve && request.arguments.as_ref().is_ok_and(|text| may_refer(text))
        {
            request.decoder = Some(references.clone());
        }
        references
    }

    pub fn used(&self) -> Vec<Use> {
        self.used.lock().clone()
    }
}

impl Decode for ReferenceDecoder {
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()> {
        if let Some(exported) = &self.exported {
            exported.decode(arguments)?;
        }
        let limits = self.transaction.limits();
        let mut resolver = Resolver { of: self, found: HashMap::new(), room: limits.argument_bytes };
        resolver.walk(arguments, "")
    }

    fn is_alias(&self, key: &str) -> bool {
        self.exported.as_ref().is_some_and(|exported| exported.is_alias(key))
    }

    fn translate_issues(&self, decoded: &Node<'_>, issues: &mut [Issue]) {
        if let Some(exported) = &self.exported {
            exported.translate_issues(decoded, issues);
        }
    }
}

struct Resolver<'a> {
    of: &'a ReferenceDecoder,
    /// By what is between the braces: the step, the value, and the size of its JSON.
    found: HashMap<String, (u32, Node<'static>, usize)>,
    /// How much more may be brought in.
    room: usize,
}

impl Resolver<'_> {
    fn walk(&mut self, node: &mut Node<'_>, key: &str) -> Result<()> {
        match node {
            Node::Array(items) => items.iter_mut().try_for_each(|item| self.walk(item, key)),
            Node::Object(members) => members.iter_mut().try_for_each(|(key, value)| self.walk(value, key)),
            Node::String(text) if text.contains(OPEN) => {
                *node = self.resolve(text, key)?;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn resolve(&mut self, text: &str, key: &str) -> Result<Node<'static>> {
        let (mut written, mut rest) = (String::new(), text);
        while let Some((before, opened)) = rest.split_once(OPEN) {
            let escaped = before.strip_suffix('$');
            written.push_str(escaped.unwrap_or(before));
            if escaped.is_some() || !opened.starts_with(|first: char| first.is_ascii_digit()) {
                written.push_str(OPEN);
                rest = opened;
                continue;
            }
            let (path, after) = split_at_close(opened)
                .ok_or_else(|| refusal(opened, "It has no closing brace, or a badly quoted key."))?;
            match self.look_up(path, key)? {
                whole if OPEN.len() + path.len() + 1 == text.len() => return Ok(whole.clone()),
                Node::String(text) => written.push_str(text),
                other => written.push_str(&other.to_json()),
            }
            rest = after;
        }
        Ok(Node::String((written + rest).into()))
    }

    fn look_up(&mut self, path: &str, key: &str) -> Result<&Node<'static>> {
        if !self.found.contains_key(path) {
            let found = self.find(path)?;
            self.found.insert(path.to_owned(), found);
        }
        let (step, value, bytes) = &self.found[path];
        self.room = self.room.checked_sub(*bytes).ok_or_else(|| self.too_large())?;
        let used = &mut *self.of.used.lock();
        let has_room = used.len() < MOST_DISTINCT && key.len() <= LONGEST_NOTED_KEY;
        if has_room && !used.iter().any(|noted| noted.step == *step && noted.key == key) {
            used.push(Use { key: key.to_owned(), step: *step });
        }
        Ok(value)
    }

    fn find(&self, path: &str) -> Result<(u32, Node<'static>, usize)> {
        if self.found.len() >= MOST_DISTINCT {
            let message =
                format!("The arguments have over {MOST_DISTINCT} different references. Refer to whole lists.");
            return Err(Error::new(Code::LimitExceeded, message));
        }
        let (digits, within) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let step = digits.parse::<u32>().map_err(|_| refusal(path, "Write it like ${steps.2.customer.id}."))?;
        let FinishedStep { output, trust, .. } = self.finished(step).map_err(|problem| refusal(path, &problem))?;
        let output = output.ok_or_else(|| refusal(path, &format!("Step {step} gave no value.")))?;
        let place = results::locate(&output, within.strip_prefix('.').unwrap_or(within), trust);
        let json = &output[place.map_err(|error| refusal(path, &error.message))?];
        if json.len() > self.room {
            return Err(self.too_large());
        }
        let value = json::parse(json, self.of.transaction.limits().depth);
        let value = value.map_err(|error| refusal(path, &format!("Its value can't be an argument: {error}.")))?;
        Ok((step, value.into_owned(), json.len()))
    }

    fn finished(&self, step: u32) -> Result<FinishedStep, String> {
        if step >= self.of.first_failure {
            return Err(format!(
                "Step {} failed in this turn, so later calls have other numbers.",
                self.of.first_failure
            ));
        }
        let steps = &self.of.transaction.state().steps;
        let found = (step as usize).checked_sub(1).and_then(|index| steps.get(index));
        found.cloned().ok_or_else(|| match steps.len() {
            0 => "No step has finished yet.".to_owned(),
            1 => "Only step 1 has finished.".to_owned(),
            count => format!("Only steps 1 to {count} have finished."),
        })
    }

    fn too_large(&self) -> Error {
        let limit = self.of.transaction.limits().argument_bytes;
        Error::limit("What the arguments refer to is too large", "limits.argumentBytes", limit)
    }
}

/// A reference's path, and what follows its closing brace. A brace in a quoted key, as in `["/users/{id}"]`, is part of it.
fn split_at_close(opened: &str) -> Option<(&str, &str)> {
    let mut rest = opened;
    loop {
        let (mark, after) = rest[rest.find(['}', '['])?..].split_at(1);
        rest = match (mark, after.as_bytes().first()) {
            ("}", _) => return Some((&opened[..opened.len() - after.len() - 1], after)),
            (_, Some(b'\'')) => after[1..].split_once("']")?.1,
            (_, Some(b'"')) => {
                let mut key = json::Scanner::new(after).allowing(json::Slips::CONTROL);
                key.parse_value(0).ok()?;
                key.rest()
            }
            _ => after,
        };
    }
}

fn refusal(path: &str, problem: &str) -> Error {
    let shown = path[..path.floor_char_boundary(80)].escape_debug();
    Error::new(Code::InvalidInput, format!("Invalid arguments: {OPEN}{shown}}} can't be resolved. {problem}"))
}
