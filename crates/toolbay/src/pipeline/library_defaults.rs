//! Writes a schema library's defaults into the arguments, so that hooks and approvers see all that the tool runs on.
//!
//! No library lists its defaults, and its exported schema would freeze a random one. So the keys that its output gained
//! are put into the input, and kept if the library then gives the same output. That leaves out what a transform adds.
//! The same goes for a fallback that replaced a value, and then for exported defaults, which a transform may have hidden.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    mem::discriminant,
};

use serde_json::Value;

use crate::{
    Code, Error, InputValidator, Opaque, Outcome, Text,
    arguments::{self, Rules, Step},
    json::{self, Node, differences},
    limits::MAX_DEPTH,
    schema::{Issue, Schema, Segment, analyzer::Purpose, issue::Place},
};

/// Each trial that fails rules out some keys. Few schemas need a second.
const MOST_TRIALS: usize = 6;

/// A path with `None` for each index, as a default is the same field in every item of an array.
type Field = Vec<Option<String>>;

/// One tool's library, for one call.
pub(crate) struct Library<'a> {
    pub schema: &'a Schema,
    pub validator: &'a dyn InputValidator,
    pub rules: Rules<'a>,
    pub locals: &'a Opaque,
    /// The text that it validated last, and so the one that its tool would run on.
    pub last_validated: Text,
}

impl Library<'_> {
    /// `input` with its defaults, where `output` is what the library has just parsed it to. The tool runs on the library's
    /// last output, so the returned text is always the last that it validated.
    pub async fn fill_defaults(mut self, input: Text, output: &Text) -> Result<Text, Outcome> {
        // Defaults that are too large to show are refused before a tree is built of them.
        let most_bytes = self.rules.limits.argument_bytes;
        if output.len() > most_bytes.saturating_add(input.len()) {
            let what = "The arguments' defaults are too large";
            let refusal = Error::limit(what, "limits.argumentBytes", most_bytes);
            return if has_default(self.schema.document()) { Err(refusal.into()) } else { Ok(input) };
        }
        let Ok(expected) = json::parse(output, MAX_DEPTH) else { return Ok(input) };
        let mut shown = self.take_from(&expected, input, &expected).await?;
        if let Some(exported) = self.with_exported_defaults(&shown) {
            shown = self.take_from(&exported, shown, &expected).await?;
        }
        if shown != self.last_validated && self.parse(&shown).await?.is_err() {
            let message = "The tool's schema accepted the arguments, and then refused the same ones.";
            return Err(Error::new(Code::InvalidInput, message).into());
        }
        Ok(shown)
    }

    fn with_exported_defaults(&self, input: &str) -> Option<Node<'static>> {
        let node = json::parse(input, MAX_DEPTH).ok()?;
        let reading = self.schema.analyze(&node, Purpose::Complete);
        self.schema.fill(&node, &reading, self.rules.limits).ok().flatten().map(Node::into_owned)
    }

    /// `input` with as many values of `source` as leave the library's output as `expected`.
    async fn take_from(&mut self, source: &Node<'_>, input: Text, expected: &Node<'_>) -> Result<Text, Outcome> {
        let Ok(written) = json::parse(&input, MAX_DEPTH) else { return Ok(input.clone()) };
        // The library accepted a value that its own schema rules out, so it has replaced it with a fallback.
        let has_fallback = self.schema.analyze(&written, Purpose::ExplainWithoutLibrary).faults > 0;
        let mut filler = Filler {
            schema: self.schema,
            has_fallback,
            omitted: HashSet::new(),
            added: HashSet::new(),
            field: Field::new(),
        };
        for _ in 0..MOST_TRIALS {
            let mut filled = written.clone();
            filler.fill(&mut filled, source);
            let added = std::mem::take(&mut filler.added);
            if added.is_empty() {
                break;
            }
            let filled = Text::from(filled.to_json());
            let copied = std::ptr::eq(source, expected).then_some(&added);
            let faults = self.faults(&input, &filled, expected, copied).await?;
            if faults.is_empty() {
                return Ok(filled);
            }
            filler.omitted.extend(to_blame(added, &faults));
        }
        Ok(input.clone())
    }

    /// Where the library refuses `filled`, or makes something else of it than `expected`, which it made of `input`.
    /// Fields that were `copied` from that output must come back as they are.
    async fn faults(
        &mut self,
        input: &Text,
        filled: &Text,
        expected: &Node<'_>,
        copied: Option<&HashSet<Field>>,
    ) -> Result<HashSet<Field>, Outcome> {
        let output = match self.parse(filled).await? {
            Ok(output) => output,
            Err(refused) => return Ok(refused),
        };
        let mut faults = differing(expected, &output);
        let is_copied = |fault: &Field| copied.into_iter().flatten().any(|field| fault.starts_with(field));
        if faults.is_empty() || faults.iter().any(is_copied) {
            return Ok(faults);
        }
        // Ignore a difference that comes from a transform's random id or timestamp. Either it also differs between two
        // runs on `filled`, or the clock hasn't moved and a run on `input` between those two gives the same value.
        let (between, again) = (self.parse(input).await?, self.parse(filled).await?);
        if let (Ok(between), Ok(again), Ok(output)) = (between, again, json::parse(&output, MAX_DEPTH)) {
            let (changed, unsteady) = (differing(&output, &between), differing(&output, &again));
            faults.retain(|fault| changed.contains(fault) && !unsteady.contains(fault));
        }
        Ok(faults)
    }

    /// The JSON of what the library makes of a text, or the fields that are refused.
    async fn parse(&mut self, text: &Text) -> Result<Result<Text, HashSet<Field>>, Outcome> {
        let issues: Vec<Issue> = match arguments::prepare(self.schema, text, &self.rules) {
            Step::Refused(error) if error.code == Code::LimitExceeded => return Err(error.into()),
            Step::Refused(error) => {
                error.details.and_then(|mut it| serde_json::from_value(it["issues"].take()).ok()).unwrap_or_default()
            }
            Step::Validate(candidate) => {
                self.last_validated = text.clone();
                match self.validator.validate(&candidate, true, self.locals).await {
                    Ok(Ok(output)) => return Ok(Ok(output.unwrap_or_default())),
                    Ok(Err(issues)) => issues,
                    // A transform may throw for a value that only its own output has.
                    Err(_) => Vec::new(),
                }
            }
            Step::Accepted(_) => Vec::new(),
        };
        let fields = issues.iter().map(|issue| field_of(issue.path.iter().map(Segment::as_place)));
        Ok(Err(fields.chain(issues.is_empty().then(Field::new)).collect()))
    }
}

struct Filler<'s> {
    schema: &'s Schema,
    /// Whether values that were written may be replaced or removed too, as by Zod's `catch`. A `null` always may.
    has_fallback: bool,
    /// The fields whose values didn't work as input.
    omitted: HashSet<Field>,
    added: HashSet<Field>,
    field: Field,
}

impl Filler<'_> {
    /// Adds the keys that `source` has and `input` lacks.
    fn fill<'a>(&mut self, input: &mut Node<'a>, source: &Node<'a>) {
        let schema = self.schema;
        match (input, source) {
            (Node::Array(items), Node::Array(theirs)) if items.len() == theirs.len() => {
                self.field.push(None);
                items.iter_mut().zip(theirs).for_each(|(item, theirs)| self.fill(item, theirs));
                self.field.pop();
            }
            (Node::Object(members), Node::Object(theirs)) => {
                if self.has_fallback {
                    let kept: HashSet<_> = theirs.iter().map(|(key, _)| key).collect();
                    members.retain(|(key, _)| kept.contains(key) || !self.at(key, Self::may_change));
                }
                let is_described = LazyCell::new(|| theirs.iter().any(|(key, _)| schema.has_property(key)));
                let positions: HashMap<_, _> =
                    members.iter().enumerate().map(|(at, (key, _))| (key.clone(), at)).collect();
                for (key, value) in theirs {
                    match positions.get(key) {
                        Some(&at) => self.at(key, |filler| filler.fill(&mut members[at].1, value)),
                        None if self
                            .at(key, |filler| filler.may_add(|| *is_described && !schema.has_property(key))) =>
                        {
                            members.push((key.clone(), value.clone()))
                        }
                        None => {}
                    }
                }
            }
            (input, _) => {
                let is_replaced = input.is_null() || (self.has_fallback && discriminant(input) == discriminant(source));
                if is_replaced && !input.is_same(source) && self.may_change() {
                    *input = source.clone();
                }
            }
        }
    }

    fn at<T>(&mut self, key: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        self.field.push(Some(key.to_owned()));
        let done = work(self);
        self.field.pop();
        done
    }

    /// A key beside an object's properties has no default. It is a transform's, though a loose object would take it.
    fn may_add(&mut self, is_undeclared: impl FnOnce() -> bool) -> bool {
        if !self.added.contains(&self.field) && !self.omitted.contains(&self.field) && is_undeclared() {
            self.omitted.insert(self.field.clone());
        }
        self.may_change()
    }

    /// Whether the current field is still worth a trial. If so, it is noted as part of this one.
    fn may_change(&mut self) -> bool {
        let may = !self.omitted.contains(&self.field);
        self.added.extend(may.then(|| self.field.clone()));
        may
    }
}

/// The added fields that have a fault; failing those, the ones inside a faulty value; failing those, all.
fn to_blame(added: HashSet<Field>, faults: &HashSet<Field>) -> Vec<Field> {
    let those = |is_near: fn(&Field, &Field) -> bool| {
        let near = added.iter().filter(|field| faults.iter().any(|fault| is_near(field, fault)));
        Some(near.cloned().collect::<Vec<_>>()).filter(|near| !near.is_empty())
    };
    those(|field, fault| fault.starts_with(field))
        .or_else(|| those(|field, fault| field.starts_with(fault)))
        .unwrap_or_else(|| added.into_iter().collect())
}

fn has_default(schema: &Value) -> bool {
    match schema {
        Value::Object(keywords) => keywords.contains_key("default") || keywords.values().any(has_default),
        Value::Array(schemas) => schemas.iter().any(has_default),
        _ => false,
    }
}

fn differing(expected: &Node<'_>, actual: &str) -> HashSet<Field> {
    let Ok(actual) = json::parse(actual, MAX_DEPTH) else { return HashSet::from([Field::new()]) };
    let mut fields = HashSet::new();
    differences::visit(expected, &actual, &mut |path, _, _| fields.extend([field_of(path.iter().copied())]));
    fields
}

fn field_of<'a>(path: impl Iterator<Item = Place<'a>>) -> Field {
    path.map(|place| if let Place::Key(key) = place { Some(key.to_owned()) } else { None }).collect()
}
